"""Erase a deleted request's words from its task. The work stays, since that was not asked."""

import logging
from functools import partial

from msgspec.structs import replace

from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.task import AgentTask
from buzz_core.errors import BuzzError
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.chat.messages import OwnerOf, may_delete

log = logging.getLogger(__name__)

_TITLE, _LABEL = "A deleted request", "a deleted request"


async def erase(reporter: TaskReporter, deletion: Event, owner_of: OwnerOf) -> None:
    for message in tags.targets_of(deletion):
        for task in filter(None, map(reporter.registry.get, reporter.ledger.tasks_naming(message))):
            author = task.stored.authors.get(message)
            is_there = tags.channel_of(deletion) in (None, task.record.channel)
            if author and is_there and may_delete(deletion, author, owner_of):
                await _erase(reporter, task, message)
                reporter.ledger.mark_handled([deletion.id])  # It empties SQLite's log too.


async def _erase(reporter: TaskReporter, task: AgentTask, message: str) -> None:
    stored, checkout = task.stored, task.checkout
    if stored.turn_request == message and stored.turn_label:
        stored.turn_label = _LABEL
    if stored.title_from == message:
        stored.is_title_erased = True
        reporter.update(task, title=_TITLE, branch="")
    try:
        if checkout.exists and not task.is_on_another_disk:
            undo, redo = await task.call(partial(checkout.relabel, message, _LABEL))
            reporter.update(task, changes=replace(task.record.changes, undo=undo, redo=redo))
    except BuzzError as error:
        log.warning("Could not erase a deleted request from its task: %s", error)
    reporter.update(task)
