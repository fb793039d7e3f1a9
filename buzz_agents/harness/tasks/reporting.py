"""Keep each task's record true, in the ledger and on the relay."""

import asyncio
import hashlib
import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from buzz_agents.checkouts.info import version_after
from buzz_agents.checkouts.snapshots.changes import Changes, edited_in
from buzz_agents.harness.approvals.waiting import WaitingCards
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output.replaceable import ReplaceablePublisher
from buzz_agents.harness.scheduling.commands import Notice
from buzz_agents.harness.scheduling.request import AgentRequest, RequestState, conversation_of
from buzz_agents.harness.scheduling.scheduler import FAILURE_PREFIX, Scheduler
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.tasks.task import AgentTask
from buzz_core.client.state.relay_state import RelayState
from buzz_core.errors import StorageError
from buzz_core.nostr import Template
from buzz_core.protocol.chat.messages import RequestStatus
from buzz_core.protocol.tasks import diffs
from buzz_core.protocol.tasks.landings import Landing
from buzz_core.protocol.tasks.records import MAX_LISTED_FILES, TaskChanges, TaskState
from buzz_core.text import counted

log = logging.getLogger(__name__)

_SENDING_SECONDS = 5


@dataclass(kw_only=True)
class TaskReporter:
    config: HarnessConfig
    state: RelayState
    ledger: Ledger
    registry: TaskRegistry
    scheduler: Scheduler
    cards: WaitingCards
    replaceable: ReplaceablePublisher

    def __post_init__(self) -> None:
        self._active: dict[str, AgentTask] = {}
        """Those with an open request."""

    def update(self, task: AgentTask, *, is_stored: bool = True, **fields: Any) -> None:
        """Change its record. This also stores any change to the rest of `stored`."""
        record = replace(task.record, **fields)
        if record != task.record:
            task.stored.record = replace(record, updated_at=int(time.time()))
            self.publish(task)
        try:
            if is_stored:
                self.ledger.save_task(task.stored)
        except StorageError as error:  # Storing a request fails next, and stops the harness.
            log.warning("%s", error)

    def publish(self, task: AgentTask) -> None:
        self.replaceable.put(task.record.slot, partial(self._encrypted, task))

    async def sent(self, task: AgentTask) -> None:
        """Wait for the relay to have its record, but not through an outage."""
        record = task.record
        parts = range(record.changes.diff.parts if record.changes.diff else 0)
        slots = [record.slot, *(diffs.slot(record.checkout, number) for number in parts)]
        with suppress(TimeoutError):
            async with asyncio.timeout(_SENDING_SECONDS):
                await self.replaceable.sent(slots)

    def readers_of(self, task: AgentTask) -> list[str]:
        """Besides its owner. Whoever has left the channel reads no more."""
        record = task.record
        conversation = self.state.conversations.get(record.channel)
        members = conversation.members if conversation else {}
        readers = (*record.askers, *record.shared_with, *task.stored.agent_readers)
        return [key for key in readers if key in members]

    def _encrypted(self, task: AgentTask) -> Template:
        return task.record.encrypt(self.config.identity.keys, self.readers_of(task))

    # What has changed in its checkout.

    async def report_changes(self, task: AgentTask, *, is_live: bool = False) -> None:
        """The caller has locked the task."""
        changes = await task.call(partial(task.checkout.changes, is_live=is_live))
        info, before = task.checkout.info, task.record.changes
        now = TaskChanges(
            version=before.version,
            file_count=len(changes.files),
            added=sum(each.added for each in changes.files),
            removed=sum(each.removed for each in changes.files),
            files=changes.files[:MAX_LISTED_FILES],
            diff=await self._store_diff(task, changes),
            undo=changes.undo,
            redo=changes.redo,
            conflicts=tuple(info.conflicts)[:MAX_LISTED_FILES],
            tree=changes.tree if changes.files else "",
            began_at=info.began_at if changes.files or before.began_at else 0,
            originals=before.originals if is_live else await self._store_originals(task, changes),
        )
        if now != before or (now.file_count and info.version > before.version):
            now = replace(now, version=version_after(before.version))
        is_erased = task.stored.is_title_erased and changes.branch == info.branch
        branch = "" if is_erased else changes.branch
        self.update(task, changes=now, branch=branch, project=info.project_id)

    def report_gone(
        self, task: AgentTask, *, had_work: bool, landing: Landing | None = None
    ) -> None:
        """A task that has landed, or was discarded, keeps its last diff, which can be read."""
        stored, kept = task.stored, task.record.changes if had_work else TaskChanges()
        earlier = None if task.pull_request else task.record.landing  # It can still be reverted.
        if had_work:  # Another agent may have landed it.
            landing = landing or task.checkout.noted_landing(stored.checkout_made_at)
            stored.ended_as = TaskState.LANDED if landing else TaskState.DISCARDED
        version = version_after(task.record.changes.version)
        changes = replace(kept, version=version, undo="", redo="")
        stored.checkout_made_at, stored.has_work, stored.failure = 0, False, ""
        stored.granted = stored.feedback = stored.pull_news_seen = ()
        self.update(
            task,
            changes=changes,
            state=stored.ended_as if had_work else None,
            landing=(landing or earlier) if had_work else task.record.landing,
            branch_conflict=None,
            reason="",
            ports=(),
            forwarded={},
        )
        self.update_state(task)

    async def store(self, name: str, data: bytes) -> diffs.StoredDiff | None:
        """Put it on the relay in parts, unless it is too large."""
        if (encrypted := await asyncio.to_thread(diffs.encrypt, name, data)) is None:
            return None
        for number, part in enumerate(encrypted[1]):
            self.replaceable.put(diffs.slot(name, number), partial(_as_it_is, part))
        return encrypted[0]

    async def _store_diff(self, task: AgentTask, changes: Changes) -> diffs.StoredDiff | None:
        if not changes.diff:
            return None
        last = task.record.changes.diff
        if last and last.sha256 == hashlib.sha256(changes.diff).hexdigest():
            return last
        return await self.store(task.record.checkout, changes.diff)

    async def _store_originals(self, task: AgentTask, changes: Changes) -> diffs.StoredDiff | None:
        ids, last = edited_in(changes.diff or b""), task.record.changes.originals
        if not ids or (last and ids == task.original_ids):
            return last if ids else None
        data = msgspec.json.encode(await task.call(partial(task.checkout.originals, ids)))
        task.original_ids = ids
        if last and last.sha256 == hashlib.sha256(data).hexdigest():
            return last
        return await self.store(diffs.originals_of(task.record.checkout), data)

    # Its state.

    def follow_scheduler(self) -> None:
        """Call whenever a request may have changed its state."""
        by_task = defaultdict(list)
        for request in self._open_requests():
            by_task[request.task].append(request)
        before = self._active
        self._active = {x.id: x for x in map(self.registry.get, by_task) if x}
        for task in (before | self._active).values():
            self._set_state(task, by_task.get(task.id, []))

    def update_state(self, task: AgentTask) -> None:
        """This also stores any change to the rest of `stored`."""
        self._set_state(task, [each for each in self._open_requests() if each.task == task.id])
        self.update(task)

    def note_end(self, requests: Iterable[AgentRequest], notice: Notice | None) -> None:
        if notice is None or notice.status is not RequestStatus.FAILED:
            return
        for task in filter(None, map(self.registry.get, {each.task for each in requests})):
            task.stored.failure = notice.text.removeprefix(FAILURE_PREFIX)
            self.update(task)

    def is_active(self, task: AgentTask) -> bool:
        """Whether a request of its is open, or a turn that has lost its requests still runs."""
        return task.id in self._active or task.turn_guests is not None

    def _open_requests(self) -> list[AgentRequest]:
        asking = [request for card in self.cards.all() for request in card.requests]
        return [x for x in (*self.scheduler.open_requests(), *asking) if x.task]

    def _set_state(self, task: AgentTask, requests: Sequence[AgentRequest]) -> None:
        record = task.record
        state, reason = self._busy_state(task, requests) or _idle_state(task)
        guests = (key for each in requests for key in conversation_of(each).guests.keys)
        fields: dict[str, Any] = {
            "state": state,
            "reason": reason,
            "askers": tuple(dict.fromkeys([*record.askers, *guests])),
            "request": requests[0].id if requests else record.request,
            "doing": record.doing if state is TaskState.WORKING else "",
        }
        if replace(record, **fields) != record:
            self.update(task, **fields)

    def _busy_state(
        self, task: AgentTask, requests: Sequence[AgentRequest]
    ) -> tuple[TaskState, str] | None:
        states = {each.state for each in requests}
        if any(each.approvals.cards for each in requests) or RequestState.ASKING in states:
            return TaskState.NEEDS_YOU, ""
        if task.waits_for_lock:
            return TaskState.QUEUED, "another agent is working in it"
        if RequestState.RUNNING in states or task.turn_guests is not None:
            return TaskState.WORKING, ""
        if RequestState.PAUSED in states:
            return TaskState.NEEDS_YOU, "paused after many turns with no person in them"
        if any(each.delays for each in requests):
            return TaskState.QUEUED, "the model's provider has set a limit"
        if not requests:
            return None
        running = len(self.scheduler.turns)
        reason = f"{counted(running, 'task is', 'tasks are')} running"
        return TaskState.QUEUED, reason if running >= self.config.turns_at_once else ""


def _idle_state(task: AgentTask) -> tuple[TaskState | None, str]:
    stored = task.stored
    if stored.ended_as and not (stored.checkout_made_at or stored.has_work):
        return stored.ended_as, ""
    if not (stored.has_work or task.record.changes.file_count or task.record.ports):
        return None, ""
    return (TaskState.FAILED, stored.failure) if stored.failure else (TaskState.READY, "")


def _as_it_is(template: Template) -> Template:
    return template
