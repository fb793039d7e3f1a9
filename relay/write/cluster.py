"""The writer for a store that several processes share. They exchange outcomes through its feed."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import msgspec

from buzz_core.nostr import Event
from relay.jobs import open_requests
from relay.read.presence import Presence
from relay.read.query_service import QueryService
from relay.refusal import Refusal
from relay.state import ClusterSignal, Directory, WriteOutcome
from relay.store import Feed, Store, Transaction
from relay.workflows.triggers import Triggers
from relay.write.writer import WriteJob, Writer, WriteResult, outcomes_in, run, settled

_SIGNAL_SECONDS = 10
_NOTHING = WriteOutcome()


class _Bulletin(msgspec.Struct):
    process: str
    at: float
    outcomes: list[WriteOutcome]


class ClusterWriter(Writer):
    """Each transaction reads and posts to the feed under the store's lock, so all see one order."""

    def __init__(
        self,
        store: Store,
        triggers: Triggers,
        *,
        feed: Feed,
        relay_key: str,
        reading: QueryService,
        presence: Presence,
        apply: Callable[[WriteOutcome], None],
        start_over: Callable[[Directory, list[Event]], None],
    ) -> None:
        super().__init__(store, triggers)
        self._feed = feed
        self._relay_key = relay_key
        self._reading = reading
        self._presence = presence
        self._apply = apply
        self._start_over = start_over
        self._heard: int | None = None
        self._watching: asyncio.Task[None] | None = None
        self._decode = msgspec.msgpack.Decoder(_Bulletin).decode

    async def start(self) -> None:
        await settled(self._take_a_turn)
        self._watching = asyncio.create_task(self._feed.watch(self._wake))

    async def catch_up(self) -> None:
        """Posts that were already read are applied on the loop before the feed's answer arrives."""
        with suppress(Refusal):
            if not await self._reading.off_the_loop(lambda: self._feed.newest() == self._heard):
                await settled(self._take_a_turn)

    def broadcast(self, cluster_signal: ClusterSignal, size: int = 0) -> None:
        self.submit(
            WriteJob(
                lambda _: WriteOutcome(cluster_signal=cluster_signal), lambda _: None, size=size
            )
        )

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
            await asyncio.wait([self._watching])
        await super().close()

    def _take_a_turn(self, answer: Callable[[WriteResult], None]) -> None:
        self.submit(WriteJob(lambda _: WriteOutcome(), answer))

    def _wake(self, newest: int) -> None:
        """Each transaction starts by catching up, so one that waits is enough."""
        if newest != self._heard and self._queue.empty():
            self._take_a_turn(lambda _: None)

    def _write(self, jobs: list[WriteJob], event_ids: list[str]) -> list[WriteResult]:
        with self._store.transaction(event_ids) as transaction:
            self._heard = newest = self._listen(transaction)
            verdicts = [run(job, transaction) for job in jobs]
            shared = [x for x in map(_for_others, outcomes_in(verdicts)) if x != _NOTHING]
            if shared:
                newest += 1
                bulletin = _Bulletin(self._feed.process, time.time(), shared)
                self._feed.post(newest, msgspec.msgpack.encode(bulletin), transaction)
        # A commit whose answer was lost never gets here, and so comes back like any other's.
        self._heard = newest
        return verdicts

    def _listen(self, transaction: Transaction) -> int:
        newest, bodies = self._feed.since(self._heard, transaction)
        if bodies is None:
            self._triggers.start_over(transaction.workflows())
            directory = transaction.directory()
            open_jobs = open_requests(list(directory.channels), self._relay_key, transaction)
            self._loop.call_soon_threadsafe(self._rejoin, directory, open_jobs)
        for bulletin in map(self._decode, bodies or ()):
            self._triggers.learn(bulletin.outcomes)
            self._loop.call_soon_threadsafe(self._pass_on, bulletin)
        return newest

    def _rejoin(self, directory: Directory, open_jobs: list[Event]) -> None:
        self.broadcast(ClusterSignal(presence=self._presence.here(), asks_who_is_there=True))
        self._start_over(directory, open_jobs)

    def _pass_on(self, bulletin: _Bulletin) -> None:
        is_late = time.time() - bulletin.at > _SIGNAL_SECONDS
        for outcome in bulletin.outcomes:
            if not (cluster_signal := outcome.cluster_signal):
                self._apply(outcome)
            elif bulletin.process != self._feed.process:
                self._presence.note(cluster_signal.presence, bulletin.process)
                if cluster_signal.asks_who_is_there:
                    self.broadcast(ClusterSignal(presence=self._presence.here()))
                if not is_late:
                    self._apply(WriteOutcome(deliveries=cluster_signal.signals))


def _for_others(outcome: WriteOutcome) -> WriteOutcome:
    """Strip the answer, which may hold a secret, and the calls, which this process makes."""
    if not (outcome.message or outcome.workflows):
        return outcome
    workflows = outcome.workflows and replace(outcome.workflows, calls={})
    return msgspec.structs.replace(outcome, message="", workflows=workflows)
