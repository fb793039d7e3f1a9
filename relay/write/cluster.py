"""The writer for a store that several processes share. They exchange outcomes through its feed."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import msgspec

from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import member_changes
from buzz_core.protocol.people.member_changes import MemberChange
from relay.read.presence import Presence
from relay.read.query_service import QueryService
from relay.refusal import Refusal
from relay.state import ClusterSignal, Directory, WriteOutcome
from relay.store import Feed, Snapshot, Store, Transaction
from relay.write.writer import StoreWriter, WriteJob, WriteResult, outcomes_in, run, wait_for_result

_SIGNAL_SECONDS = 10
_HEARTBEAT_DELAY_SECONDS = 0.5
_OF_LISTS = {*member_changes.KINDS, Kind.MEMBERS, Kind.ROSTER}
_NOTHING = WriteOutcome()


class _FeedPost(msgspec.Struct):
    process: str
    at: float
    outcomes: list[WriteOutcome]


class ClusterWriter(StoreWriter):
    """Each transaction reads and posts to the feed under the store's lock, so all see one order."""

    def __init__(
        self,
        store: Store,
        on_commit: Callable[[list[WriteOutcome]], None],
        *,
        feed: Feed,
        queries: QueryService,
        presence: Presence,
        apply: Callable[[WriteOutcome], None],
        reload: Callable[[Snapshot], Callable[[], None]],
    ) -> None:
        """`reload` reads the state on the writer's thread, and returns what the loop then calls."""
        super().__init__(store, on_commit)
        self._feed = feed
        self._queries = queries
        self._presence = presence
        self._apply = apply
        self._reload = reload
        self._last_post_read: int | None = None
        self._watching: asyncio.Task[None] | None = None
        self._unsent: list[WriteJob] = []
        self._signal_timer: asyncio.TimerHandle | None = None
        self._decode = msgspec.msgpack.Decoder(_FeedPost).decode

    async def start(self) -> None:
        await wait_for_result(self._submit_empty_write)
        self._watching = asyncio.create_task(self._feed.watch(self._wake))

    async def catch_up(self) -> None:
        """Posts that were already read are applied on the loop before the feed's answer arrives."""
        with suppress(Refusal):
            if not await self._queries.in_thread(
                lambda: self._feed.newest() == self._last_post_read
            ):
                await wait_for_result(self._submit_empty_write)

    def broadcast(self, cluster_signal: ClusterSignal, size: int = 0) -> None:
        """Heartbeats go together, since a commit for each would keep the store's lock busy."""
        self._unsent.append(
            WriteJob(partial(_signalling, cluster_signal), lambda _: None, size=size)
        )
        if not cluster_signal.can_wait:
            self._send_signals()
        elif self._signal_timer is None:
            self._signal_timer = self._loop.call_later(_HEARTBEAT_DELAY_SECONDS, self._send_signals)

    def _send_signals(self) -> None:
        if self._signal_timer:
            self._signal_timer.cancel()
        jobs, self._unsent, self._signal_timer = self._unsent, [], None
        for job in jobs:
            self.submit(job)

    async def close(self) -> None:
        self._send_signals()
        if self._watching:
            self._watching.cancel()
            await asyncio.wait([self._watching])
        await super().close()

    def _submit_empty_write(self, answer: Callable[[WriteResult], None]) -> None:
        self.submit(WriteJob(lambda _: WriteOutcome(), answer))

    def _wake(self, newest: int) -> None:
        """Each transaction starts by catching up, so one that waits is enough."""
        if newest != self._last_post_read and self._queue.empty():
            self._submit_empty_write(lambda _: None)

    def _write(self, jobs: list[WriteJob], event_ids: list[str]) -> list[WriteResult]:
        with self._store.transaction(event_ids) as transaction:
            self._last_post_read = newest = self._read_feed(transaction)
            results = [run(job, transaction) for job in jobs]
            shared = [
                x
                for x in map(_for_others, map(_without_lists, outcomes_in(results)))
                if x != _NOTHING
            ]
            if shared:
                newest += 1
                post = _FeedPost(self._feed.process, time.time(), shared)
                self._feed.post(newest, msgspec.msgpack.encode(post), transaction)
        # A commit whose answer was lost never gets here, and so comes back like any other's.
        self._last_post_read = newest
        return results

    def _read_feed(self, transaction: Transaction) -> int:
        newest, bodies = self._feed.since(self._last_post_read, transaction)
        if bodies is None:
            self._loop.call_soon_threadsafe(self._resync, self._reload(transaction))
        for post in map(self._decode, bodies or ()):
            self._on_commit(post.outcomes)
            self._loop.call_soon_threadsafe(self._apply_post, post)
        return newest

    def _resync(self, install_state: Callable[[], None]) -> None:
        self._announce_presence(asks_back=True)
        install_state()

    def _announce_presence(self, *, asks_back: bool) -> None:
        here = self._presence.here()
        times = self._presence.announced_here_at(here)
        self.broadcast(
            ClusterSignal(presence=here, announced_at=times, requests_presence=asks_back)
        )

    def _apply_post(self, post: _FeedPost) -> None:
        is_late = time.time() - post.at > _SIGNAL_SECONDS
        for outcome in post.outcomes:
            if not (signal := outcome.cluster_signal):
                self._apply(_with_lists(outcome, self._queries.directory))
            elif post.process != self._feed.process:
                self._presence.update(signal.presence, signal.announced_at, post.process)
                if signal.requests_presence:
                    self._announce_presence(asks_back=False)
                if not is_late:
                    self._apply(WriteOutcome(deliveries=signal.events))


def _signalling(signal: ClusterSignal, _: Transaction) -> WriteOutcome:
    return WriteOutcome(cluster_signal=signal)


def _for_others(outcome: WriteOutcome) -> WriteOutcome:
    """Strip the answer, which may hold a secret, and the calls, which this process makes."""
    if not (outcome.message or outcome.workflows):
        return outcome
    workflows = outcome.workflows and replace(outcome.workflows, calls={})
    return msgspec.structs.replace(outcome, message="", workflows=workflows)


def _only_change_in(outcome: WriteOutcome) -> MemberChange | None:
    """Return the change to a long list, if it alone gives that list's new state."""
    events = [x.event for x in outcome.deliveries if x.event.kind in _OF_LISTS]
    is_alone = len(events) == 1 and events[0].kind in member_changes.KINDS
    return MemberChange.parse(events[0]) if is_alone else None


def _without_lists(outcome: WriteOutcome) -> WriteOutcome:
    if not (change := _only_change_in(outcome)):
        return outcome
    if change.channel:
        return msgspec.structs.replace(outcome, channel=None)
    return msgspec.structs.replace(outcome, roster=None)


def _with_lists(outcome: WriteOutcome, directory: Directory) -> WriteOutcome:
    if not (change := _only_change_in(outcome)):
        return outcome
    if change.channel:
        state = directory.channels[change.channel]
        members = member_changes.applied(state.members, [change])
        outcome.channel = msgspec.structs.replace(state, members=members)
    else:
        outcome.roster = member_changes.applied(directory.roster, [change])
    return outcome
