"""Your own workspace and each that you have joined, all open at once."""

import asyncio
import importlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from buzz_agents.hosting.own_relay import (
    OWN_WORKSPACE,
    OwnRelay,
    has_own_workspace,
    visited_relays,
)
from buzz_core.client.identity import Identity
from buzz_core.client.state import notifications
from buzz_core.client.state.needs import Need
from buzz_core.client.state.notifications import Notification
from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.local import pins
from buzz_core.local.files import write_private
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.people import roster
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.relay_info import STOCK_NAME
from buzz_core.text import one_line

if TYPE_CHECKING:
    from buzz_agents.hosting.agents import AgentHost

OWN_TITLE = "My workspace"

_CHECK_SECONDS = 2
_RETRY_SECONDS = 30
_TITLE_CHARACTERS = 40
# Not used as titles: every unnamed relay has the first, and none may pose as the user's own.
_RESERVED_NAMES = (STOCK_NAME.casefold(), OWN_TITLE.casefold(), "")


def folder_of(relay: RelayAddress | None, me: str, home: Path) -> Path:
    """The folder with the cache and outbox of a relay and key. `None` is your own relay."""
    place = f"{relay.canonical.host}-{relay.port}" if relay else "own"
    return home / "relays" / f"{place}-{me[:16]}"


@dataclass(eq=False)
class JoinedWorkspace:
    workspace: Workspace
    own: OwnRelay | None
    """Set when it is your own."""
    home: Path
    _title: str = field(init=False, default="")

    def __post_init__(self) -> None:
        with suppress(OSError):
            self._title = one_line(self._title_file.read_text(errors="replace"), _TITLE_CHARACTERS)

    @property
    def remote(self) -> RelayAddress | None:
        return None if self.own else self.workspace.relay

    @property
    def url(self) -> str:
        return _url_of(self.remote)

    @property
    def title(self) -> str:
        return OWN_TITLE if self.own else self._title or self.workspace.relay.authority

    @property
    def folder(self) -> Path:
        return folder_of(self.remote, self.workspace.me, self.home)

    @property
    def agents(self) -> "AgentHost":
        from buzz_agents.hosting.agents import AgentHost  # Late: a first frame does not need it.

        return AgentHost(self.workspace.client, self.home, is_own_workspace=self.own is not None)

    async def read_title(self) -> None:
        """It is the relay's name or else its owner's, and is kept for when we are offline."""
        client, state = self.workspace.client, self.workspace.state
        await client.wait_for_first_sync()
        await state.online()
        title = one_line(client.relay_info.name or "", _TITLE_CHARACTERS)
        with suppress(BuzzError):
            if title.casefold() in _RESERVED_NAMES:
                title = await self._named_after_owner()
            if title != self._title:
                self._title = title
                state.notify(notifications.ChannelsChanged())
                write_private(self._title_file, title.encode())

    async def _named_after_owner(self) -> str:
        client, people = self.workspace.client, self.workspace.state.people
        records = (
            x for x in await client.http.query(roster.current()) if x.pubkey == client.relay_key
        )
        owners = (
            key for x in records for key, role in roster.parse(x).items() if role is Role.OWNER
        )
        owner = next((key for key in owners if key in people.records), None)
        return f"{one_line(people[owner].given_name, 20)}'s workspace" if owner else ""

    @property
    def _title_file(self) -> Path:
        return self.folder / "title"


class Workspaces:
    def __init__(self, home: Path, identity: Identity, *, shows_presence: bool) -> None:
        self._unreached: dict[str, str] = {}
        """By URL, why one that has no cache could not be opened."""
        self._home, self._identity, self._shows_presence = home, identity, shows_presence
        self._own = OwnRelay(identity.key, home)
        self._open: dict[str, tuple[JoinedWorkspace, AsyncExitStack]] = {}
        self._replaced = AsyncExitStack()
        self._opening: dict[str, asyncio.Task[JoinedWorkspace]] = {}
        self._listeners: list[Callable[[JoinedWorkspace, Notification], object]] = []

    @classmethod
    @asynccontextmanager
    async def of(
        cls, home: Path, identity: Identity, *, shows_presence: bool = False
    ) -> AsyncIterator["Workspaces"]:
        """None is open at first. Those that are opened are closed at the end."""
        workspaces = cls(home, identity, shows_presence=shows_presence)
        try:
            yield workspaces
        finally:
            for task in workspaces._opening.values():
                task.cancel()
            await asyncio.gather(*workspaces._opening.values(), return_exceptions=True)
            await asyncio.gather(*map(workspaces.close, workspaces.all()))
            await workspaces._replaced.aclose()

    def all(self) -> list[JoinedWorkspace]:
        """Your own is first."""
        every = (joined for joined, _ in self._open.values())
        return sorted(every, key=lambda each: (not each.own, each.title.casefold(), each.url))

    def with_channel(self, channel: str) -> JoinedWorkspace | None:
        return next((x for x in self.all() if channel in x.workspace.state.conversations), None)

    def needs(self) -> list[tuple[JoinedWorkspace, Need]]:
        """One relay may be listed under two addresses, and its needs still count once."""
        found = {need.id: (x, need) for x in self.all()[::-1] for need in x.workspace.needs.all()}
        return sorted(found.values(), key=lambda pair: pair[1].order)

    def place_of(self, joined: JoinedWorkspace, need: Need) -> str:
        """The workspace is named only if there are several."""
        conversation = joined.workspace.state.conversations.get(need.channel)
        is_channel = conversation and not conversation.is_direct
        channel = f"#{conversation.channel.label}" if conversation and is_channel else ""
        return ", ".join(filter(None, (channel, joined.title if len(self._open) > 1 else "")))

    def offline(self) -> dict[str, str]:
        """Return, by title, why each that cannot be reached cannot."""
        reasons = {x.title: x.workspace.state.offline_reason for x in self.all()}
        return self._unreached | {title: why for title, why in reasons.items() if why}

    def listen(
        self, listener: Callable[[JoinedWorkspace, Notification], object]
    ) -> Callable[[], None]:
        """Call it with every workspace's notifications. Return a function that stops that."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    async def open(
        self,
        remote: RelayAddress | None,
        wait: Callable[[], Awaitable[None]] | None = None,
        catch_up_after: asyncio.Event | None = None,
    ) -> JoinedWorkspace:
        """Open one, unless it is open. `wait` is awaited before it first connects.

        `catch_up_after` is as in `Workspace.open`.
        """
        url = _url_of(remote)
        if url in self._open and remote not in (None, self._open[url][0].remote):
            # It has a new certificate. The old one may be on show, so it is closed at the end.
            self._replaced.push_async_exit(self._open.pop(url)[1])
        if url in self._open:
            return self._open[url][0]
        if url not in self._opening:
            self._opening[url] = asyncio.create_task(self._connect(remote, wait, catch_up_after))
            self._opening[url].add_done_callback(lambda _: self._opening.pop(url))
        return await asyncio.shield(self._opening[url])

    async def close(self, joined: JoinedWorkspace) -> None:
        if opened := self._open.pop(joined.url, None):
            self._tell(joined, notifications.ChannelsChanged())
            await opened[1].aclose()

    async def open_all(self) -> None:
        """Return once each has caught up, or has failed to."""

        async def catch_up(url: str) -> None:
            if joined := await self._try_to_open(url):
                await _catch_up(joined.workspace)

        await asyncio.gather(*map(catch_up, self._listed()))

    async def keep_open(self, keeps: Callable[[JoinedWorkspace], bool] = lambda _: False) -> None:
        """Follow the list of relays, which any window can change. Close none that it `keeps`."""

        async def keep_trying(url: str) -> None:
            while not (joined := await self._try_to_open(url)):
                await asyncio.sleep(_RETRY_SECONDS)
            await _catch_up(joined.workspace)

        tasks: dict[str, asyncio.Task[None]] = {}
        try:
            while True:
                with suppress(BuzzError):  # A window reports a list that cannot be read.
                    listed = self._listed()
                    for url in tasks.keys() - listed:
                        joined, _ = self._open.get(url, (None, None))
                        if not (joined and keeps(joined)):
                            tasks.pop(url).cancel()
                            self._unreached.pop(url, None)
                            if joined:
                                await self.close(joined)
                    for url in listed - tasks.keys():
                        tasks[url] = asyncio.create_task(keep_trying(url))
                await asyncio.sleep(_CHECK_SECONDS)
        finally:
            for task in tasks.values():
                task.cancel()

    def _listed(self) -> set[str]:
        urls = set()
        for url in visited_relays(self._home):
            with suppress(InvalidInput):
                if not self._own.is_at(RelayAddress.parse(url)):
                    urls.add(url)
        return urls | ({OWN_WORKSPACE} if has_own_workspace(self._home) else set())

    async def _try_to_open(self, url: str) -> JoinedWorkspace | None:
        if url in self._open:
            return self._open[url][0]
        try:
            joined = await self.open(
                None if url == OWN_WORKSPACE else pins.resolve(url, self._home)
            )
        except BuzzError as error:
            self._unreached[url] = str(error)
            return None
        return joined

    async def _connect(
        self,
        remote: RelayAddress | None,
        wait: Callable[[], Awaitable[None]] | None,
        catch_up_after: asyncio.Event | None,
    ) -> JoinedWorkspace:
        own = None if remote else self._own

        async def prepare() -> None:
            nonlocal wait
            if first := wait:
                wait = None
                await first()
            if own:
                await asyncio.to_thread(own.restart)
            # In a thread, so that this slow import does not hold up the first key presses.
            module = "buzz_core.client.transport.connection"
            await asyncio.to_thread(importlib.import_module, module)

        address = remote or self._own.address or await asyncio.to_thread(self._own.start)
        folder = folder_of(remote, self._identity.key, self._home)
        async with AsyncExitStack() as stack:
            opening = Workspace.open(
                address,
                self._identity,
                prepare,
                folder,
                shows_presence=self._shows_presence,
                catch_up_after=catch_up_after,
            )
            joined = JoinedWorkspace(await stack.enter_async_context(opening), own, self._home)
            stack.callback(joined.workspace.state.listen(lambda x: self._tell(joined, x)))
            if remote:
                stack.callback(asyncio.create_task(joined.read_title()).cancel)
            self._open[joined.url] = (joined, stack.pop_all())
        self._unreached.pop(joined.url, None)
        self._tell(joined, notifications.ChannelsChanged())
        return joined

    def _tell(self, joined: JoinedWorkspace, notification: Notification) -> None:
        for listener in list(self._listeners):
            listener(joined, notification)


async def _catch_up(workspace: Workspace) -> None:
    await workspace.count_unread()
    await workspace.wait_for_first_sync()


def _url_of(remote: RelayAddress | None) -> str:
    return remote.canonical.websocket if remote else OWN_WORKSPACE
