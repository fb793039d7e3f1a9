"""The relay behind its front doors: one way to write, one way to read."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Keys
from buzz_core.nostr.event import is_ephemeral
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol import presence, tags
from buzz_core.protocol.kinds import Kind
from relay import facts, policy, refusal, visibility
from relay.effects import Effects
from relay.hub import Hub
from relay.presence import Presence
from relay.refusal import Refusal
from relay.state import GLOBAL, Filed, Outcome
from relay.store import Query, Store, StoreFailure, Transaction
from relay.writer import Verdict, Writer

log = logging.getLogger(__name__)

T = TypeVar("T")


class Community:
    def __init__(self, store: Store, keys: Keys, owner: str | None) -> None:
        """With an `owner`, the community is closed to all but that key and its agents."""
        self.keys = keys
        self.owner = owner
        self.directory = store.directory()
        self.hub = Hub(self.directory)
        self.presence = Presence()
        self._store = store
        self._writer = Writer(store)
        self._reader = ThreadPoolExecutor(1, "reader")

    async def close(self) -> None:
        await self._writer.close()
        self._reader.shutdown()
        self._store.close()

    def admit(self, key: str, attestation: Attestation | None, signed_at: int) -> None:
        """Let an authenticated key in, or refuse it."""
        vouched_by = attestation.owner if attestation and attestation.covers(signed_at) else None
        if self.owner and self.owner not in (key, vouched_by):
            raise refusal.restricted("not a relay member")
        if vouched_by and key not in self.directory.owners:
            self.directory.owners[key] = vouched_by
            self._writer.submit(partial(_record_owner, key, vouched_by), lambda _: None)

    def submit(self, event: Event, sender: str, answer: Callable[[Verdict], None]) -> None:
        """Take an event through policy, commit and fan-out. `answer` is called exactly once."""
        try:
            policy.check_envelope(event, sender, time.time())
            if is_ephemeral(event.kind):
                self._settle(answer, self._signal(event))
            else:
                self._writer.submit(partial(self._write, event), partial(self._settle, answer))
        except Refusal as refused:
            answer(refused)

    async def query(self, reader: str, filters: Sequence[Filter]) -> list[bytes]:
        """Return, as JSON, the stored events that match and that the reader may see."""
        return await self._read(self._store.query, reader, filters)

    async def count(self, reader: str, filters: Sequence[Filter]) -> int:
        return await self._read(self._store.count, reader, filters)

    def presence_snapshot(self, filters: Sequence[Filter]) -> list[bytes]:
        present = self.presence.of(key for wanted in filters for key in wanted.authors or ())
        entries = (presence.snapshot_entry(key, status) for key, status in present.items())
        return [entry.sign(self.keys).to_json() for entry in entries]

    async def _read(
        self, run: Callable[[Sequence[Query]], T], reader: str, filters: Sequence[Filter]
    ) -> T:
        queries = [
            Query(tags.without_channels(wanted), visibility.scope(reader, wanted, self.directory))
            for wanted in filters
        ]
        try:
            return await asyncio.get_running_loop().run_in_executor(self._reader, run, queries)
        except StoreFailure as failure:
            log.error("Cannot read: %s", failure)
            raise refusal.error("database error") from None

    def _signal(self, event: Event) -> Outcome:
        channel = tags.channel_of(event) or GLOBAL
        policy.check_signal(event, self.directory.channels.get(channel))
        if event.kind == Kind.PRESENCE:
            self.presence.announce(event.pubkey, presence.status_of(event))
        return Outcome(deliveries=[Filed(event, channel)])

    def _write(self, event: Event, transaction: Transaction) -> Outcome:
        if transaction.has(event.id):
            return Outcome("duplicate:")
        try:
            known = facts.gather(event, transaction)
            policy.check(known)
        except InvalidInput as problem:
            raise refusal.invalid(problem) from None
        return Effects(known, transaction, self.keys).apply()

    def _settle(self, answer: Callable[[Verdict], None], verdict: Verdict) -> None:
        if isinstance(verdict, Refusal):
            answer(verdict)
            return
        changed = verdict.channel
        # A channel's last words must be delivered while its members can still see it.
        if changed and not changed.deleted:
            self.directory.channels[changed.info.id] = changed
        answer(verdict)
        for filed in verdict.deliveries:
            self.hub.deliver(filed)
        if changed:
            self.directory.channels[changed.info.id] = changed
            self.hub.revoke_lost_access(changed, verdict.departed)


def _record_owner(agent: str, owner: str, transaction: Transaction) -> Outcome:
    transaction.put_owner(agent, owner)
    return Outcome()
