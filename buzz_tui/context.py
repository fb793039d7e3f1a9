"""Get from the command line to a connected workspace, before any screen is drawn."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from buzz_agents.hosting.agents import AgentHost
from buzz_agents.hosting.own import OwnRelay, own_keys
from buzz_core.client.bridge import Bridge
from buzz_core.client.conversation import Conversation
from buzz_core.client.identity import Identity
from buzz_core.client.workspace import Workspace
from buzz_core.errors import InvalidInput
from buzz_core.local.keyfile import given_keys
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol import channels, profiles, roster
from buzz_tui.memory import Memory

FIRST_CHANNEL = "general"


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
    memory: Memory
    title: str
    wanted_channel: str | None

    @property
    def needs_name(self) -> bool:
        return self.workspace.me not in self.workspace.people.records

    async def set_name(self, name: str) -> None:
        await self.workspace.set_name(name)
        self.memory.remember_name(name)

    def remembered_channel(self) -> Conversation | None:
        if self.wanted_channel:
            return self.workspace.named(self.wanted_channel)
        return self.workspace.conversations.get(self.memory.last_channel)

    async def landing(self) -> Conversation | None:
        """Return the channel to open first, making or joining it for a newcomer."""
        workspace = self.workspace
        known = workspace.active_conversations()
        may_create = self.agents.is_own_workspace or not known
        if self.wanted_channel and (may_create or workspace.named(self.wanted_channel)):
            return await workspace.create_or_join(self.wanted_channel)
        if last := workspace.conversations.get(self.memory.last_channel):
            return last
        general = workspace.named(FIRST_CHANNEL)
        if not any(map(workspace.is_member, known)) and (general or may_create):
            return await workspace.create_or_join(FIRST_CHANNEL)
        return general or next(iter(known), None)


@asynccontextmanager
async def open_context(options: Options) -> AsyncIterator[Context]:
    remote = RelayAddress.parse(options.relay) if options.relay is not None else None
    if remote and options.port:
        raise InvalidInput("--port moves your own relay. For another relay, put it in the URL.")
    name = None if options.name is None else profiles.clean_name(options.name)
    channel = None if options.channel is None else channels.clean_name(options.channel)
    identity = _identity(options.home)
    memory = Memory(options.home, remote)
    if remote and (code := roster.invite_code(options.relay or "")):
        async with Bridge(remote, identity) as bridge:
            await bridge.claim_invite(code)
    own = OwnRelay(identity.key, options.home)
    address = remote or await asyncio.to_thread(own.start, options.port)
    revive = None if remote else partial(asyncio.to_thread, own.revive)
    place = f"{remote.canonical.host}-{remote.port}" if remote else "own"
    folder = options.home / "relays" / f"{place}-{identity.key[:16]}"
    async with Workspace.open(address, identity, revive, folder) as workspace:
        agents = AgentHost(workspace, options.home, is_own_workspace=remote is None)
        title = remote.authority if remote else "My workspace"
        context = Context(workspace, agents, memory, title, channel)
        name = name or (memory.name if context.needs_name else None)
        if name and name != workspace.people[workspace.me].name:
            await context.set_name(name)
        yield context


def _identity(home: Path) -> Identity:
    variables = os.environ
    keys = given_keys(variables.get("BUZZ_PRIVATE_KEY"), variables.get("BUZZ_PRIVATE_KEY_FILE"))
    if keys is None:
        return Identity(own_keys(home))
    return Identity.with_auth_tag(keys, variables.get("BUZZ_AUTH_TAG"))
