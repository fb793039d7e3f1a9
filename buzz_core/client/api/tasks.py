"""Read tasks from the relay: their records, activity and diffs."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from buzz_core import json_text
from buzz_core.batches import batched
from buzz_core.client.state.task_pages import MAX_BYTES_IN_PLACE, Version
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import NotFound, Refused
from buzz_core.nostr import Event, Filter
from buzz_core.protocol.tasks import activity, diffs, records, reviews
from buzz_core.protocol.tasks.diffs import StoredDiff
from buzz_core.protocol.tasks.records import TaskRecord

_VALUES_PER_FILTER = 100
_PAGES_PER_QUERY = 50
_DIFF_TRIES, _DIFF_SECONDS = 10, 0.5


class DiffTooLarge(Refused):
    """Only the task's own machine has it."""


@dataclass(frozen=True)
class TaskApi:
    """The events that it returns are for a `TaskList`, which checks who wrote each."""

    http: HttpClient

    async def listed(self, *, is_open: bool, also: Collection[str] = ()) -> list[Event]:
        """With all the records of their checkouts, since another agent's may be later."""
        me = self.http.identity
        events = await self.http.query_all(records.readable_by(me.key, is_open=is_open))
        found = (TaskRecord.decrypt(event, me.keys) for event in events)
        return await self.of_checkouts({*also, *(x.checkout for x in found if x)})

    async def of_checkouts(self, checkouts: Collection[str]) -> list[Event]:
        return await self._in_batches(records.of_checkouts, checkouts)

    async def reviews_of(self, checkouts: Collection[str]) -> list[Event]:
        wanted = partial(reviews.of_checkouts, self.http.identity.key)
        return await self._in_batches(wanted, checkouts)

    async def of_threads(self, roots: Collection[str]) -> list[Event]:
        return await self._in_batches(partial(records.in_places, self.http.identity.key), roots)

    async def in_place(self, place: str) -> list[Event]:
        """Return the records and activity of a thread, or of a channel's top level."""
        me = self.http.identity.key
        events = await self.http.query_all(records.in_places(me, [place]))
        events += await self.reviews_of(set(map(records.checkout_of, events)))
        async for batch in self.pages(activity.in_places(me, [place]), MAX_BYTES_IN_PLACE):
            events += batch
        return events

    async def pages(self, wanted: Filter, max_bytes: int) -> AsyncIterator[list[Event]]:
        """Yield the newest first, a few at a time, until about `max_bytes` have come."""
        wanted, seen = replace(wanted, limit=_PAGES_PER_QUERY), set[str]()
        while max_bytes > 0:
            if not (batch := [x for x in await self.http.query(wanted) if x.id not in seen]):
                return
            seen |= {event.id for event in batch}
            max_bytes -= sum(Version.of(event).size for event in batch)
            wanted = wanted.older_than(batch[-1])
            yield batch

    async def diff(self, record: TaskRecord) -> bytes:
        return (await self.current_diff(record))[1]

    async def current_diff(self, record: TaskRecord) -> tuple[TaskRecord, bytes]:
        """Return it with its unified diff, or else a later record which has replaced it."""
        for _ in range(_DIFF_TRIES):
            if not record.changes.file_count:
                return record, b""
            if (stored := record.changes.diff) is None:
                raise DiffTooLarge(
                    "That diff is too large for the relay. On its agent's machine, "
                    f"`buzz --as-me tasks diff {record.id[:8]}` prints it."
                )
            if (diff := await self.stored(record.agent, record.checkout, stored)) is not None:
                return record, diff
            await asyncio.sleep(_DIFF_SECONDS)
            mine = (
                x for x in await self.of_checkouts([record.checkout]) if x.pubkey == record.agent
            )
            found = (TaskRecord.decrypt(event, self.http.identity.keys) for event in mine)
            record = next(filter(None, found), record)
        raise NotFound("The relay does not have all of that diff. Check that its agent is running.")

    async def originals(self, record: TaskRecord) -> dict[str, str]:
        """Return the edited files as they were, by their ids, as far as the relay has them."""
        name = diffs.originals_of(record.checkout)
        return await self._texts(record.agent, name, record.changes.originals)

    async def logs(self, record: TaskRecord) -> dict[str, str]:
        """Return what each of its checks has printed, by the check's name."""
        stored = record.checks.logs if record.checks else None
        return await self._texts(record.agent, diffs.logs_of(record.checkout), stored)

    async def stored(self, agent: str, name: str, stored: StoredDiff) -> bytes | None:
        parts = await self.http.query_all(diffs.parts_of(agent, name, stored))
        return diffs.decrypt(name, stored, parts)

    async def _texts(self, agent: str, name: str, stored: StoredDiff | None) -> dict[str, str]:
        """Its parts may follow the record."""
        for _ in range(_DIFF_TRIES if stored else 0):
            if stored and (data := await self.stored(agent, name, stored)) is not None:
                return json_text.decode_or_none(data, dict[str, str]) or {}
            await asyncio.sleep(_DIFF_SECONDS)
        return {}

    async def _in_batches(
        self, filter_for: Callable[[list[str]], Filter], values: Collection[str]
    ) -> list[Event]:
        listed, events = sorted(values), []
        for batch in batched(listed, _VALUES_PER_FILTER):
            wanted = filter_for(batch)
            events += await self.http.query_all(wanted)
        return events
