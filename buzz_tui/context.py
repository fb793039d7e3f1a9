"""Turn the command line's options into an open workspace, before any screen is drawn."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from buzz_agents.hosting.own_relay import OwnRelay, own_keys
from buzz_agents.hosting.workspaces import JoinedWorkspace, Workspaces, folder_of
from buzz_agents.watcher.window_use import WindowUse
from buzz_core.client import joining
from buzz_core.client.identity import Identity
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.workspace import Workspace
from buzz_core.errors import InvalidInput
from buzz_core.local.keyfile import given_keys
from buzz_core.nostr import Keys
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat import channels
from buzz_core.protocol.people import profiles
from buzz_tui.current_huddle import CurrentHuddle
from buzz_tui.settings import SettingsFile
from buzz_tui.storage import relay_folder
from buzz_tui.storage.window_state import WindowState

if TYPE_CHECKING:
    from buzz_agents.hosting.agents import AgentHost

FIRST_CHANNEL = "general"

_FIRST_FRAME_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class Options:
    home: Path
    relay: str | None = None
    name: str | None = None
    channel: str | None = None
    port: int | None = None


@dataclass(frozen=True)
class Context:
    """What every screen works with."""

    joined: JoinedWorkspace
    """The workspace on show."""
    workspaces: Workspaces
    window_state: WindowState
    settings: SettingsFile
    use: WindowUse
    wanted_channel: str | None
    drawn: asyncio.Event
    """Set once the cache is on screen. Connecting waits for it."""
    caught_up_on_show: asyncio.Event
    """Set once the first channel has been fetched. Other channels and workspaces wait for it."""
    is_demo: bool = False
    announced: set[str] = field(default_factory=set)
    """The needs for which this window has rung."""
    huddle: CurrentHuddle = field(default_factory=CurrentHuddle)

    @property
    def workspace(self) -> Workspace:
        return self.joined.workspace

    @property
    def agents(self) -> "AgentHost":
        return self.joined.agents

    @property
    def own(self) -> OwnRelay | None:
        """Set when this is the user's own workspace."""
        return self.joined.own

    @property
    def home(self) -> Path:
        return self.joined.home

    @property
    def title(self) -> str:
        return "Demo" if self.is_demo else self.joined.title

    @property
    def public_address(self) -> RelayAddress:
        """Where other machines reach the relay, if they can."""
        relay = self.workspace.relay
        shared = self.own.sharing.address(relay.port) if self.own else None
        return self.own.with_pin(shared) if self.own and shared else relay

    @property
    def folder(self) -> Path:
        """The folder with the cache and outbox of this relay and key."""
        return self.joined.folder

    @property
    def needs_name(self) -> bool:
        return self.workspace.me not in self.workspace.state.people.records

    def switched_to(self, joined: JoinedWorkspace) -> "Context":
        self.window_state.switch_to(joined.remote)
        return replace(self, joined=joined, wanted_channel=None)

    async def set_name(self, name: str, about: str | None = None) -> None:
        await self.workspace.client.set_name(name, about)
        self.window_state.remember_name(name)

    def remembered_channel(self) -> Conversation | None:
        if self.wanted_channel:
            return self.workspace.state.named(self.wanted_channel)
        return self.workspace.state.conversations.get(self.window_state.last_channel)

    def usual_channel(self) -> Conversation | None:
        """Return the channel to open first, if none has to be made or joined."""
        state = self.workspace.state
        if last := state.conversations.get(self.window_state.last_channel):
            return last
        known = state.active_conversations()
        return state.named(FIRST_CHANNEL) or known[0] if any(map(state.is_member, known)) else None

    async def first_channel(self) -> Conversation | None:
        """Return the channel to open first, making or joining it for a newcomer."""
        workspace = self.workspace
        known = workspace.state.active_conversations()
        may_create = self.own is not None or not known
        if self.wanted_channel and (may_create or workspace.state.named(self.wanted_channel)):
            return await workspace.client.create_or_join(self.wanted_channel)
        if usual := self.usual_channel():
            return usual
        if may_create or workspace.state.named(FIRST_CHANNEL):
            return await workspace.client.create_or_join(FIRST_CHANNEL)
        return known[0]


@asynccontextmanager
async def open_context(options: Options, *, has_window: bool = False) -> AsyncIterator[Context]:
    """With a window, no other channel is fetched until that has fetched the one on show."""
    named = RelayAddress.parse(options.relay) if options.relay is not None else None
    name = None if options.name is None else profiles.clean_name(options.name)
    channel = None if options.channel is None else channels.clean_name(options.channel)
    settings = SettingsFile(options.home)
    identity = identity_in(options.home)
    own = OwnRelay(identity.key, options.home)
    remote = None
    if options.relay and named and not own.is_at(named):
        if options.port:
            raise InvalidInput("--port moves your own relay. For another relay, put it in the URL.")
        remote = await joining.join(options.relay, identity, options.home)
    window_state = WindowState(options.home, remote)
    drawn, caught_up_on_show = asyncio.Event(), asyncio.Event()
    relay_folder.merge_aliases(remote, identity.key, options.home, window_state)
    if options.port:
        await asyncio.to_thread(own.start, options.port)
    if name or not folder_of(remote, identity.key, options.home).exists():
        drawn.set()  # The relay is needed before anything can be drawn.

    async def before_connecting() -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_FRAME_SECONDS):
                await drawn.wait()
        if remote is None:
            await asyncio.to_thread(own.start)

    async with Workspaces.of(options.home, identity, shows_presence=True) as workspaces:
        context = Context(
            joined=await workspaces.open(
                remote, before_connecting, caught_up_on_show if has_window else None
            ),
            workspaces=workspaces,
            window_state=window_state,
            settings=settings,
            use=WindowUse(options.home),
            wanted_channel=channel,
            drawn=drawn,
            caught_up_on_show=caught_up_on_show,
        )
        workspace = context.workspace
        name = name or (window_state.name if context.needs_name else None)
        if name and name != workspace.state.people[workspace.me].given_name:
            await context.set_name(name)
        try:
            yield context
        finally:
            await context.huddle.leave()


def keys_from_environment() -> Keys | None:
    return given_keys(os.environ.get("BUZZ_PRIVATE_KEY"), os.environ.get("BUZZ_PRIVATE_KEY_FILE"))


def identity_in(home: Path) -> Identity:
    if keys := keys_from_environment():
        return Identity.with_auth_tag(keys, os.environ.get("BUZZ_AUTH_TAG"))
    return Identity(own_keys(home))
