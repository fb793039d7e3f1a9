"""The other processes of a community that shares its store: what we tell them, and hear."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec

from buzz_core.nostr import Event
from relay.job_watch import open_requests
from relay.state import Directory, Outcome
from relay.store import Feed, Transaction
from relay.workflows.triggers import Triggers

_SIGNAL_SECONDS = 10
_NOTHING = Outcome()


class _Bulletin(msgspec.Struct):
    process: str
    at: float
    outcomes: list[Outcome]


class Siblings:
    """The writer calls it under the store's lock, so every process hears all in one order."""

    def __init__(
        self,
        feed: Feed,
        relay_key: str,
        triggers: Triggers,
        hear: Callable[[str, Outcome], None],
        start_over: Callable[[Directory, list[Event]], None],
    ) -> None:
        self._feed = feed
        self._relay_key = relay_key
        self._triggers = triggers
        self._loop = asyncio.get_running_loop()
        self._hear = hear
        self._start_over = start_over
        self._heard: int | None = None
        self._decode = msgspec.msgpack.Decoder(_Bulletin).decode

    def has_heard(self, newest: int) -> bool:
        return newest == self._heard

    def is_up_to_date(self) -> bool:
        """It blocks, but takes no lock. What has been heard reaches the loop before this does."""
        return self.has_heard(self._feed.newest())

    def catch_up(self, transaction: Transaction) -> None:
        newest, bodies = self._feed.since(self._heard, transaction)
        if bodies is None:
            self._triggers.start_over(transaction.workflows())
            directory = transaction.directory()
            open_jobs = open_requests(list(directory.channels), self._relay_key, transaction)
            self._loop.call_soon_threadsafe(self._start_over, directory, open_jobs)
        for bulletin in map(self._decode, bodies or ()):
            self._triggers.learn(bulletin.outcomes)
            self._loop.call_soon_threadsafe(self._pass_on, bulletin)
        self._heard = newest

    def tell(self, outcomes: Sequence[Outcome], transaction: Transaction) -> bool:
        """Return whether there was anything to tell."""
        assert self._heard is not None, "a transaction starts by catching up"
        if news := [each for each in map(_for_others, outcomes) if each != _NOTHING]:
            bulletin = _Bulletin(self._feed.process, time.time(), news)
            self._feed.post(self._heard + 1, msgspec.msgpack.encode(bulletin), transaction)
        return bool(news)

    def was_told(self) -> None:
        """A commit whose answer was lost is not noted here, and so comes back like any other."""
        self._heard = (self._heard or 0) + 1

    def _pass_on(self, bulletin: _Bulletin) -> None:
        is_late = time.time() - bulletin.at > _SIGNAL_SECONDS
        for outcome in bulletin.outcomes:
            if outcome.whisper and bulletin.process == self._feed.process:
                continue
            if outcome.whisper and is_late:
                outcome.whisper.signals.clear()
            self._hear(bulletin.process, outcome)


def _for_others(outcome: Outcome) -> Outcome:
    """An answer may hold a secret, and a call is made by the process that began it."""
    if not (outcome.message or outcome.workflows):
        return outcome
    workflows = outcome.workflows and replace(outcome.workflows, calls={})
    return replace(outcome, message="", workflows=workflows)
