"""Wakes each run and schedule when it is due. All that it knows is also in the store."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial

from buzz_core.workflows.calls import WebhookCall
from relay import limits
from relay.community import Community, CommunityObserver
from relay.refusal import Refusal
from relay.workflow_state import WorkflowUpdates
from relay.workflows import steps, triggers
from relay.workflows.webhook_client import WebhookClient
from relay.write.write_context import WriteContext

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5
_LONGEST_WAIT_SECONDS = 60  # The loop's clock stands still while a laptop sleeps.

Effect = Callable[[WriteContext], None]


class WorkflowEngine(CommunityObserver):
    def __init__(self, community: Community, webhook_client: WebhookClient) -> None:
        self._community = community
        self._webhook_client = webhook_client
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._is_leader = False
        self._reload: WorkflowUpdates | None = WorkflowUpdates()
        """While set, it ignores all updates but this one, which will hold every workflow."""
        self._call_slots = asyncio.Semaphore(limits.CALLS)

    @property
    def has_work(self) -> bool:
        entries = self._community.triggers.entries.values()
        return bool(self._tasks) or any(each.definition for each in entries)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._community.observers.append(self)
        feed, election = self._community.feed, []
        if feed:
            election.append(asyncio.create_task(feed.run_election(self._set_leader)))
        self._set_leader(feed is None)
        try:
            yield
        finally:
            tasks = [*election, *self._tasks.values()]
            self._set_leader(False)
            for task in election:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _set_leader(self, is_leader: bool) -> None:
        """Of the processes on one database, only the leader runs timers and calls webhooks."""
        self._is_leader = is_leader
        self._reload = everything = WorkflowUpdates()

        def load(write: WriteContext) -> None:
            everything.workflows = {
                x.workflow.id: x.without_secrets() for x in write.store.workflows()
            }
            everything.runs = {each.run.id: each.due_at for each in write.store.runs()}
            write.outcome.workflows = everything

        for key in list(self._tasks):
            self._replace_task(key, None)
        if is_leader:
            self._replace_task(("reload", ""), self._commit_at(load, 0))

    def on_resync(self) -> None:
        self._set_leader(self._is_leader)

    def on_workflow_updates(self, updates: WorkflowUpdates) -> None:
        if self._reload is not None and updates is not self._reload:
            return
        self._reload = None
        for id_, entry in updates.workflows.items():
            effect = partial(triggers.fire_schedule, id_)
            at = entry.due_at if entry else None
            self._replace_task(
                ("schedule", id_), None if at is None else self._commit_at(effect, at)
            )
        for id_, at in updates.runs.items():
            effect = partial(steps.advance, id_, self._community.keys)
            self._replace_task(("run", id_), None if at is None else self._commit_at(effect, at))
        for id_, (call, seconds) in updates.calls.items():
            self._replace_task(("run", id_), self._call(id_, call, seconds))

    def _replace_task(self, key: tuple[str, str], work: Coroutine[None, None, None] | None) -> None:
        def forget(task: "asyncio.Task[None]") -> None:
            if self._tasks.get(key) is task:
                del self._tasks[key]

        if earlier := self._tasks.pop(key, None):
            earlier.cancel()
        if work:
            self._tasks[key] = asyncio.create_task(work)
            self._tasks[key].add_done_callback(forget)

    async def _call(self, run_id: str, call: WebhookCall, seconds: int) -> None:
        async with self._call_slots:
            answer = await self._webhook_client.send(call, seconds)
        await self._commit_at(partial(steps.finish_call, run_id, answer), 0)

    async def _commit_at(self, effect: Effect, at: float) -> None:
        while True:
            while (left := at - time.time()) > 0:
                await asyncio.sleep(min(left, _LONGEST_WAIT_SECONDS))
            try:
                await self._community.commit(self._community.keys.public, effect)
                return
            except Refusal as refused:
                log.error("A workflow's step could not be saved: %s", refused)
                at = time.time() + _RETRY_SECONDS
