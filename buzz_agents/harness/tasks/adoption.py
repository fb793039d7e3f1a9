"""Take over what the agent has made of its tasks on another disk."""

import asyncio
import hashlib
import logging
from functools import partial

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.checkouts.source.project import Project
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.stored_task import StoredTask
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_core.client.api.tasks import TaskApi
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import BuzzError
from buzz_core.protocol.tasks import records
from buzz_core.protocol.tasks.records import TaskRecord

log = logging.getLogger(__name__)


async def adopt(config: HarnessConfig, client: LiveClient, ledger: Ledger) -> None:
    """Call before any turn, which would publish this disk's older record over the relay's."""
    registry = TaskRegistry(config=config, state=client.state, ledger=ledger)
    known = [task.record.checkout for task in map(registry.get, ledger.unsettled_tasks()) if task]
    events = await client.retry(partial(TaskApi(client.http).of_checkouts, known))
    if config.project:
        events += await client.retry(partial(client.http.query_all, records.open_of(client.me)))
    mine = (TaskRecord.decrypt(x, config.identity.keys) for x in events if x.pubkey == client.me)
    for record in sorted(filter(None, mine), key=lambda each: each.created_at):
        task = registry.get(record.id)
        if task is None and config.project:
            _take(ledger, record, config.project)
        elif task and record.changes.version > task.record.changes.version:
            if await asyncio.to_thread(_is_as_published, task.checkout, record):
                task.stored.record = record
                ledger.save_task(task.stored)
            else:
                _take(ledger, record, task.checkout.project)


def _take(ledger: Ledger, record: TaskRecord, project: Project) -> None:
    ledger.save_task(
        StoredTask(
            record=record,
            root=str(project.root),
            folder=str(project.folder),
            job=record.id if record.is_job else "",
            ended_as=record.state if record.is_closed else None,
        )
    )
    if record.thread_root is None and not record.is_closed:
        ledger.update_channel(record.channel, task=record.id)


def _is_as_published(checkout: Checkout, record: TaskRecord) -> bool:
    """Move it aside if it is not. The next turn then starts from the relay's diff."""
    if not checkout.exists:
        return False
    try:
        diff, stored = checkout.changes().diff, record.changes.diff
        is_same = diff and stored and hashlib.sha256(diff).hexdigest() == stored.sha256
        is_newer = checkout.info.version > record.changes.version
        if is_newer or (is_same and not record.is_closed):
            return True
        checkout.move_aside()
        log.warning("A task has gone on elsewhere. Its older checkout is in tasks/*/outdated.")
    except BuzzError as error:
        log.warning("Could not compare a task with the relay's record: %s", error)
    return False
