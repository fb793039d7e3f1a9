"""Announce that we are online, and follow who else is.

Only those whose status is shown are followed. If everyone followed everyone, a relay's work would
grow with the square of the people online.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from buzz_core.batches import batched
from buzz_core.client.state import notifications
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.transport import failures
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import Busy, BuzzError, TimedOut
from buzz_core.nostr import Event
from buzz_core.protocol.chat import presence
from buzz_core.protocol.chat.presence import PresenceStatus

if TYPE_CHECKING:
    from buzz_core.client.transport.connection import Connection

log = logging.getLogger(__name__)

SMALL_WORKSPACE = 200
"""With at most this many people and agents, all are followed."""
MAX_FOLLOWED = 1000
_SUBSCRIPTION = "presence"
_PAUSE_SECONDS = 0.5
"""Between changes of whom we follow, so that many arrivals cost one request."""


class PresenceSync:
    def __init__(self, state: RelayState, http: HttpClient) -> None:
        self.followed: set[str] = set()
        self._state = state
        self._http = http
        self._is_reported = False

    async def start(self, connection: Connection, *, is_reported: bool) -> None:
        """`is_reported` says that the relay tells of each change, so that nothing is polled."""
        self._is_reported = is_reported
        await self._follow(connection, self._wanted())

    async def keep_following(self, connection: Connection) -> None:
        """Run until cancelled, and follow those who appear."""
        changed = asyncio.Event()

        def note(notification: notifications.Notification) -> None:
            if isinstance(
                notification, notifications.PeopleChanged | notifications.ChannelsChanged
            ):
                changed.set()

        stop_listening = self._state.listen(note)
        try:
            while True:
                changed.clear()
                if (wanted := self._wanted()) == self.followed:
                    await changed.wait()
                    continue
                try:
                    await self._follow(connection, wanted)
                except BuzzError as error:
                    log.warning("Could not follow presence: %s", error)
                    await asyncio.sleep(presence.HEARTBEAT_SECONDS)
                await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            stop_listening()

    async def announce(self, connection: Connection) -> None:
        online = self._http.identity.sign(presence.announce(PresenceStatus.ONLINE))
        with suppress(TimedOut, Busy):  # Reading goes on.
            await failures.retry_while_busy(partial(connection.publish, online))

    async def poll(self) -> None:
        """A client that crashes sends no offline status, and Buzz's relay sends none for it."""
        if not self._is_reported:
            await self.fetch(self.followed)

    async def fetch(self, keys: Collection[str]) -> None:
        """Ask the relay for these statuses once."""
        keys = list(keys)
        for some in batched(keys, MAX_FOLLOWED):
            before = self._statuses_of(some)
            entries = await self._http.query(presence.snapshot_of(some))
            self._apply_snapshot(before, entries)

    async def _follow(self, connection: Connection, keys: set[str]) -> None:
        if self._is_reported:
            await self._follow_reports(connection, keys)
        else:
            await connection.subscribe(
                [presence.announced_by(keys)], self._on_announcement, id_=_SUBSCRIPTION
            )
            await self.fetch(keys)
        dropped, self.followed = self.followed - keys, keys
        self._state.update_statuses(dict.fromkeys(dropped, PresenceStatus.OFFLINE))

    async def _follow_reports(self, connection: Connection, keys: set[str]) -> None:
        unreported = set(keys)

        def on_report(report: Event) -> None:
            statuses = presence.reported_in([report])
            unreported.difference_update(statuses)
            self._state.update_statuses(statuses)

        await connection.subscribe([presence.changes_of(keys)], on_report, id_=_SUBSCRIPTION)
        self._state.update_statuses(dict.fromkeys(unreported, PresenceStatus.OFFLINE))

    def _on_announcement(self, event: Event) -> None:
        self._state.update_statuses({event.pubkey: presence.status_of(event)})

    def _statuses_of(self, keys: Collection[str]) -> dict[str, PresenceStatus]:
        known = self._state.people.statuses
        return {key: known.get(key, PresenceStatus.OFFLINE) for key in keys}

    def _apply_snapshot(self, before: dict[str, PresenceStatus], entries: list[Event]) -> None:
        """What changed while it was fetched is newer."""
        reported = presence.reported_in(entries)
        unchanged = (key for key, _ in before.items() & self._statuses_of(before).items())
        self._state.update_statuses({x: reported.get(x, PresenceStatus.OFFLINE) for x in unchanged})

    def _wanted(self) -> set[str]:
        state = self._state
        everyone, owners = state.people.records, state.people.owners
        joined = [x for x in state.conversations.values() if state.is_member(x)]
        nearest_first = (
            state.me,
            *(agent for agent, owner in owners.items() if owner == state.me),
            *(agent for each in joined for agent in owners.keys() & each.members.keys()),
            *(key for each in joined for key in each.channel.participants),
            *(everyone if len(everyone) <= SMALL_WORKSPACE else owners),
        )
        return set(list(dict.fromkeys(nearest_first))[:MAX_FOLLOWED])
