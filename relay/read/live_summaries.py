"""A thread's new summary, for those who ask for it, after a reply is stored or deleted.

It is counted off the write path, and once for a burst of replies.
"""

import asyncio
from contextlib import suppress
from functools import partial

from buzz_core.protocol import tags
from buzz_core.protocol.kinds import DELETE_KINDS
from relay.read import views
from relay.read.hub import SubscriptionHub
from relay.read.query_service import QueryService
from relay.refusal import Refusal
from relay.state import StoredEvent
from relay.store import Snapshot


class LiveSummaries:
    def __init__(self, queries: QueryService, hub: SubscriptionHub) -> None:
        self._queries = queries
        self._hub = hub
        self._changed: set[str] = set()
        """The ids of replies, and of deleted events that may have been replies."""
        self._sending: asyncio.Task[None] | None = None

    def on_event(self, stored_event: StoredEvent) -> None:
        event, is_reply = stored_event.event, stored_event.thread is not None
        if (is_reply or event.kind in DELETE_KINDS) and self._hub.wants_summaries(
            stored_event.channel
        ):
            self._changed.update([event.id] if is_reply else tags.targets_of(event))
            if self._sending is None or self._sending.done():
                self._sending = asyncio.create_task(self._send())

    async def stop(self) -> None:
        if self._sending:
            await self._sending

    async def _send(self) -> None:
        while self._changed:
            changed, self._changed = self._changed, set()
            with suppress(Refusal):  # It is logged, and the next window has the right counts.
                for summary in await self._queries.with_snapshot(partial(self._count, changed)):
                    self._hub.deliver(summary)

    def _count(self, replies: set[str], store: Snapshot) -> list[StoredEvent]:
        ids = filter(None, set(map(store.root_of, replies)))
        roots = {root.event.id: root for root in filter(None, map(store.event, ids))}
        overlays = []
        for id_, summary in views.summaries([each.event for each in roots.values()], store):
            channel, readers = roots[id_].channel, roots[id_].readers
            event = summary.overlay(channel, id_).sign(self._queries.keys)
            overlays.append(StoredEvent(event, channel, readers=readers))
        return overlays
