"""Turn the command line's options into an open workspace, before any screen is drawn."""

import asyncio
import importlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from buzz_agents.hosting.agents import AgentHost
from buzz_agents.hosting.own_relay import OwnRelay, own_keys
from buzz_core.client.identity import Identity
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.transport.http import join_relay
from buzz_core.client.workspace import Workspace
from buzz_core.errors import InvalidInput
from buzz_core.local.keyfile import given_keys
from buzz_core.nostr import Keys
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.chat import channels
from buzz_core.protocol.people import profiles
from buzz_core.protocol.relay_info import STOCK_NAME
from buzz_core.text import one_line
from buzz_tui.settings import SettingsFile
from buzz_tui.storage import relay_folder
from buzz_tui.storage.window_state import WindowState

FIRST_CHANNEL = "general"
OWN_TITLE = "My workspace"

_FIRST_FRAME_SECONDS = 0.5
# Not used as titles: every unnamed relay has the first, and none may pose as the user's own.
_RESERVED_NAMES = (STOCK_NAME.casefold(), OWN_TITLE.casefold(), "")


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

    workspace: Workspace
    agents: AgentHost
    own: OwnRelay | None
    """Set when this is the user's own workspace."""
    window_state: WindowState
    settings: SettingsFile
    home: Path
    wanted_channel: str | None
    drawn: asyncio.Event
    """Set once the cache is on screen. Connecting waits for it."""
    is_demo: bool = False

    @property
    def title(self) -> str:
        if self.own:
            return "Demo" if self.is_demo else OWN_TITLE
        name = one_line(self.workspace.client.relay_info.name or "", 40)
        return self.workspace.relay.authority if name.casefold() in _RESERVED_NAMES else name

    @property
    def public_address(self) -> RelayAddress:
        """Where other machines reach the relay, if they can."""
        relay = self.workspace.relay
        shared = self.own.sharing.address(relay.port) if self.own else None
        return self.own.with_pin(shared) if self.own and shared else relay

    @property
    def folder(self) -> Path:
        """The folder with the cache and outbox of this relay and key."""
        relay = None if self.own else self.workspace.relay
        return relay_folder.folder_of(relay, self.workspace.me, self.home)

    @property
    def needs_name(self) -> bool:
        return self.workspace.me not in self.workspace.state.people.records

    async def set_name(self, name: str, about: str | None = None) -> None:
        await self.workspace.client.set_name(name, about)
        self.window_state.remember_name(name)

    def remembered_channel(self) -> Conversation | None:
        if self.wanted_channel:
            return self.workspace.state.named(self.wanted_channel)
        return self.workspace.state.conversations.get(self.window_state.last_channel)

    async def first_channel(self) -> Conversation | None:
        """Return the channel to open first, making or joining it for a newcomer."""
        workspace = self.workspace
        known = workspace.state.active_conversations()
        may_create = self.own is not None or not known
        if self.wanted_channel and (may_create or workspace.state.named(self.wanted_channel)):
            return await workspace.client.create_or_join(self.wanted_channel)
        if last := workspace.state.conversations.get(self.window_state.last_channel):
            return last
        general = workspace.state.named(FIRST_CHANNEL)
        if not any(map(workspace.state.is_member, known)) and (general or may_create):
            return await workspace.client.create_or_join(FIRST_CHANNEL)
        return general or next(iter(known), None)


@asynccontextmanager
async def open_context(options: Options) -> AsyncIterator[Context]:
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
        remote = await join_relay(options.relay, identity, options.home)
    window_state = WindowState(options.home, remote)
    drawn = asyncio.Event()
    relay_folder.merge_aliases(remote, identity.key, options.home, window_state)
    address = remote or (None if options.port else own.address)
    address = address or await asyncio.to_thread(own.start, options.port)
    folder = relay_folder.folder_of(remote, identity.key, options.home)
    if name or not folder.exists():
        drawn.set()  # The relay is needed before anything can be drawn.
    prepare = _before_connecting(None if remote else own, drawn)
    async with Workspace.open(address, identity, prepare, folder) as workspace:
        context = Context(
            workspace=workspace,
            agents=AgentHost(workspace.client, options.home, is_own_workspace=remote is None),
            own=None if remote else own,
            window_state=window_state,
            settings=settings,
            home=options.home,
            wanted_channel=channel,
            drawn=drawn,
        )
        name = name or (window_state.name if context.needs_name else None)
        if name and name != workspace.state.people[workspace.me].given_name:
            await context.set_name(name)
        yield context


def keys_from_environment() -> Keys | None:
    return given_keys(os.environ.get("BUZZ_PRIVATE_KEY"), os.environ.get("BUZZ_PRIVATE_KEY_FILE"))


def identity_in(home: Path) -> Identity:
    if keys := keys_from_environment():
        return Identity.with_auth_tag(keys, os.environ.get("BUZZ_AUTH_TAG"))
    return Identity(own_keys(home))


def _before_connecting(own: OwnRelay | None, drawn: asyncio.Event) -> Callable[[], Awaitable[None]]:
    is_first = True

    async def prepare() -> None:
        nonlocal is_first
        was_first, is_first = is_first, False
        if was_first:
            with suppress(TimeoutError):
                async with asyncio.timeout(_FIRST_FRAME_SECONDS):
                    await drawn.wait()
        if own:
            await asyncio.to_thread(own.start if was_first else own.restart)
        # In a thread, so that these slow imports do not hold up the first key presses.
        for module in ("aiohttp", "buzz_core.client.transport.connection"):
            await asyncio.to_thread(importlib.import_module, module)

    return prepare
