"""Wakes each run and schedule when it is due. All that it knows is also in the store."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial

from buzz_core.workflows.calls import WebhookCall
from relay import limits
from relay.community import Community
from relay.effects.write_context import WriteContext
from relay.refusal import Refusal
from relay.workflows import steps, triggers
from relay.workflows.state import WorkflowUpdates
from relay.workflows.webhook_client import WebhookClient

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5
_LONGEST_NAP = 60  # The loop's clock stands still while a laptop sleeps.

Effect = Callable[[WriteContext], None]


class WorkflowEngine:
    def __init__(self, community: Community, outgoing: WebhookClient) -> None:
        self._community = community
        self._outgoing = outgoing
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._is_leader = False
        self._awaited: WorkflowUpdates | None = WorkflowUpdates()
        self._lines = asyncio.Semaphore(limits.CALLS)

    @property
    def has_work(self) -> bool:
        entries = self._community.triggers.entries.values()
        return bool(self._tasks) or any(each.definition for each in entries)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        community = self._community
        community.on_workflow_news = self._hear
        community.on_lost_track.append(lambda: self._lead(self._is_leader))
        competing = (
            [asyncio.create_task(community.feed.compete(self._lead))] if community.feed else []
        )
        self._lead(not community.feed)
        try:
            yield
        finally:
            tasks = [*competing, *self._tasks.values()]
            self._lead(False)
            for task in competing:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _lead(self, is_leader: bool) -> None:
        """Of the processes on one database, only one keeps the times and makes the calls."""

        def take_stock(change: WriteContext) -> None:
            stock.workflows = {x.workflow.id: x.as_news() for x in change.store.workflows()}
            stock.runs = {each.run.id: each.due_at for each in change.store.runs()}
            change.outcome.workflows = stock

        self._is_leader, self._awaited = is_leader, (stock := WorkflowUpdates())
        for key in list(self._tasks):
            self._set(key, None)
        if is_leader:
            self._set(("stock", ""), self._commit(take_stock, 0))

    def _hear(self, news: WorkflowUpdates) -> None:
        if self._awaited is not None and news is not self._awaited:
            return  # The stock will hold it.
        self._awaited = None
        for id_, entry in news.workflows.items():
            effect, at = partial(triggers.fire_schedule, id_), entry.due_at if entry else None
            self._set(("schedule", id_), None if at is None else self._commit(effect, at))
        for id_, at in news.runs.items():
            effect = partial(steps.advance, id_, self._community.keys)
            self._set(("run", id_), None if at is None else self._commit(effect, at))
        for id_, (call, seconds) in news.calls.items():
            self._set(("run", id_), self._call(id_, call, seconds))

    def _set(self, key: tuple[str, str], work: Coroutine[None, None, None] | None) -> None:
        def forget(task: "asyncio.Task[None]") -> None:
            if self._tasks.get(key) is task:
                del self._tasks[key]

        if earlier := self._tasks.pop(key, None):
            earlier.cancel()
        if work:
            self._tasks[key] = asyncio.create_task(work)
            self._tasks[key].add_done_callback(forget)

    async def _call(self, run_id: str, call: WebhookCall, seconds: int) -> None:
        async with self._lines:
            answer = await self._outgoing.send(call, seconds)
        await self._commit(partial(steps.take_answer, run_id, answer), 0)

    async def _commit(self, effect: Effect, at: float) -> None:
        while True:
            while (left := at - time.time()) > 0:
                await asyncio.sleep(min(left, _LONGEST_NAP))
            try:
                await self._community.change(self._community.keys.public, effect)
                return
            except Refusal as refused:
                log.error("A workflow's step could not be saved: %s", refused)
                at = time.time() + _RETRY_SECONDS
