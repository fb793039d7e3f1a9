"""After a start: save what a crash has cut short, and put the relay's records right."""

import asyncio
import logging
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from buzz_agents.harness.background_tasks import run_to_completion
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.tasks import landed
from buzz_agents.harness.tasks.idle import IdleTasks
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.task import AgentTask
from buzz_core.client.api.tasks import TaskApi
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import BuzzError
from buzz_core.protocol.tasks.records import TaskRecord

log = logging.getLogger(__name__)

_DAY_SECONDS = 86400


@dataclass(kw_only=True)
class TaskRecovery:
    client: LiveClient
    publisher: Publisher
    registry: TaskRegistry
    reporter: TaskReporter
    idle: IdleTasks

    async def run(self) -> None:
        await self._recover_project()
        tasks = self.registry.unsettled()
        published = await self._published(tasks)
        for task in tasks:
            self.reporter.update(task, ports=(), forwarded={})
            self.reporter.update_state(task)
            if published.get(task.record.checkout) != task.record:
                self.reporter.publish(task)
            if task.checkout.exists and not await self._has_its_diff(task):
                changes = replace(task.record.changes, diff=None, originals=None)
                self.reporter.update(task, changes=changes)
            await self.idle.settle(task)
        del tasks
        while True:
            await asyncio.sleep(_DAY_SECONDS)
            for task in self.registry.unsettled():
                await self.idle.settle(task)

    async def _recover_project(self) -> None:
        try:
            if project := self.registry.config.project:
                checkout = self.registry.store.checkout("", project)
                await run_to_completion(asyncio.to_thread(landed.recover_project, checkout))
        except BuzzError as error:
            log.warning("%s", error)

    async def _published(self, tasks: list[AgentTask]) -> dict[str, TaskRecord]:
        fetch = partial(TaskApi(self.client.http).of_checkouts, [x.record.checkout for x in tasks])
        mine = (x for x in await self.publisher.retry(fetch) if x.pubkey == self.client.me)
        found = (TaskRecord.decrypt(event, self.client.identity.keys) for event in mine)
        return {record.checkout: record for record in found if record}

    async def _has_its_diff(self, task: AgentTask) -> bool:
        record = task.record
        if (stored := record.changes.diff) is None:
            return True
        fetch = partial(TaskApi(self.client.http).stored, record.agent, record.checkout, stored)
        return await self.publisher.retry(fetch) is not None
