"""A turn in a task: the checkout is made or brought up to date before it, and saved after it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.checkouts.snapshots.contents import CheckoutContents
from buzz_agents.harness.activity.log import ActivityContext, ActivityLog
from buzz_agents.harness.background_tasks import BackgroundTasks, run_to_completion
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.jobs.lookups import JobLookups
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.sandboxing.plan import key_places
from buzz_agents.harness.sandboxing.sandbox import SandboxContext
from buzz_agents.harness.scheduling.request import AgentRequest, ConversationKey
from buzz_agents.harness.scheduling.request_approvals import Card
from buzz_agents.harness.tasks import briefing, contributions, landed, project_commands, restoring
from buzz_agents.harness.tasks.job_checkouts import JobCheckouts
from buzz_agents.harness.tasks.other_work import OtherTaskDiffs
from buzz_agents.harness.tasks.registry import TaskRegistry, branch_for
from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.task import AgentTask
from buzz_agents.harness.turn.active_turn import ActiveTurn
from buzz_core.client.api.tasks import TaskApi
from buzz_core.client.state.people import People
from buzz_core.errors import BuzzError, Conflict
from buzz_core.protocol.agents.jobs import Job
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.tasks.activity import Step, StepKind, StepStatus
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_BETWEEN_TURNS = "edits between turns"
_MAY_CHANGE_FILES = (StepKind.EDIT, StepKind.COMMAND, StepKind.TOOL)
_REFRESH_SECONDS = 1
_REFRESH_SHARE = 0.1
"""Of its time, at most this goes into looking for changes while a turn runs."""

Briefer = Callable[[AgentTask, ActiveTurn], Awaitable[list[str]]]
"""Returns what the model is to be told."""


@dataclass(kw_only=True)
class TaskTurns:
    config: HarnessConfig
    people: People
    sandbox_context: SandboxContext
    registry: TaskRegistry
    reporter: TaskReporter
    activity: ActivityLog
    publisher: Publisher
    background_tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self._may_have_changed: dict[str, asyncio.Event] = {}
        lookups = JobLookups(self.sandbox_context.client, self.publisher)
        self.jobs = JobCheckouts(config=self.config, registry=self.registry, lookups=lookups)
        self.other_work = OtherTaskDiffs(
            client=self.sandbox_context.client, registry=self.registry, reporter=self.reporter
        )
        self.on_job_checkout: Callable[[AgentTask], None] = lambda task: None
        self.before_checkout: list[Briefer] = []
        self.before_prompt: list[Briefer] = []
        self.after_answer: list[Callable[[AgentTask, ActiveTurn], Awaitable[None]]] = []
        self.on_saved: list[Callable[[AgentTask], None]] = []
        self._in_place = self.activity.context_of
        self.activity.context_of, self.activity.on_step = self._context_of, self._on_step

    @asynccontextmanager
    async def working(self, turn: ActiveTurn) -> AsyncIterator[None]:
        if (task := self.registry.get(turn.key.task)) is None:
            gathered = await self.jobs.lookups.gathered_by(turn.requests)
            lines = await self.jobs.unmerged(gathered) + await self.other_work.lines_for(turn, None)
            turn.task_sections = briefing.section(lines)
            yield
            await self._warn(None, turn, gathered)
            return
        version = task.record.changes.version
        async with task.locked(on_wait=self.reporter.follow_scheduler):
            task.turn_guests, task.stored.failure = turn.key.guests, ""
            try:
                self.reporter.update(task, working_since=int(time.time()))
                self.reporter.follow_scheduler()
                gathered = await self._prepare(task, turn)
                async with self._saving(task, turn):
                    yield
                await self._warn(task, turn, gathered)
                for listener in self.after_answer:
                    await listener(task, turn)
            finally:
                task.turn_guests = None
        if task.record.changes.version != version:  # Whoever reads the answer looks for them.
            await self.reporter.sent(task)

    def book(self, key: ConversationKey, spend: Spend) -> None:
        if task := self.registry.get(key.task):
            self.reporter.update(task, spend=task.record.spend + spend)

    def note_allowed(self, request: AgentRequest, card: Card) -> None:
        if task := self.registry.get(request.task):
            contributions.note_grants(task, card.approval.permits[:1])

    async def save(self, task: AgentTask, *, is_last: bool = False, is_quick: bool = False) -> None:
        """Take a snapshot, and report it: with `is_quick`, only if new. The task is locked."""
        stored, checkout = task.stored, task.checkout
        await self._follow_sharing(task)
        label, request = stored.turn_label or _BETWEEN_TURNS, stored.turn_request
        by = task.record.agent if stored.turn_label else ""
        snapshot = partial(checkout.snapshot, label=label, by=by, request=request)
        if await task.call(snapshot) and not by:
            self.note_last_step(task, "Saved the changes made between turns to")
        stored.turn_label = stored.turn_request = ""
        info, said = checkout.info, task.record.changes
        is_reported = said.tree == info.steps[-1].tree and said.version >= info.version
        if by or not (is_quick and is_reported):
            await self.reporter.report_changes(task)
        changes = task.record.changes
        stored.has_work = (
            bool(changes.file_count) or await task.call(checkout.holds) is CheckoutContents.WORK
        )
        self.reporter.update_state(task)
        for listener in () if is_last else self.on_saved:
            listener(task)

    async def restore(self, task: AgentTask, lineage: Sequence[Job] = ()) -> None:
        """Make its checkout from the relay's diff, if its work was done on another disk."""
        if task.is_on_another_disk:
            checkout, create = task.checkout, partial(self._create, task, lineage)
            diff = await TaskApi(self.sandbox_context.client.http).diff(task.record)
            await task.call(partial(restoring.restore, checkout, diff, create, self.config.sandbox))
            await task.call(partial(checkout.update, shared_with=task.record.shared_with))
            await task.call(partial(checkout.add_contribution, contributions.from_record(task)))
            task.stored.has_work = True

    def note_last_step(self, task: AgentTask, words: str) -> None:
        """It names files, and does not quote the request, which may yet be deleted."""
        paths = one_line(", ".join(task.checkout.info.history[-1].paths), 200)
        self.note(task, f"{words} {paths or 'its branches'}.")

    def note(
        self, task: AgentTask, text: str, output: str = "", *, is_failure: bool = False
    ) -> None:
        record = task.record
        self.activity.note(
            channel=record.channel,
            thread_root=record.thread_root,
            checkout=record.checkout,
            text=text,
            readers=record.askers,
            shared_with=record.shared_with,
            output=output,
            is_failure=is_failure,
        )

    async def _follow_sharing(self, task: AgentTask) -> None:
        """The owner may have changed it through another agent."""
        record, readers = task.record, task.checkout.info.shared_with
        if readers != record.shared_with:
            self.reporter.update(task, shared_with=readers)
            place = (record.channel, record.thread_root, record.checkout)
            self.background_tasks.spawn(self.activity.reshare(*place, readers))

    # Before the turn.

    async def _prepare(self, task: AgentTask, turn: ActiveTurn) -> list[Job]:
        """Return the jobs whose results the turn gathers."""
        stored, checkout = task.stored, task.checkout
        request = next((each.job for each in turn.requests if each.job), None)
        lineage = await self.jobs.lookups.lineage(Job(request)) if request else []
        if checkout.exists and (checkout.info.channel, checkout.info.job) != (
            task.record.channel,
            stored.job,
        ):
            raise Conflict("this thread's id is that of another task. Ask in a new thread.")
        await self._add_askers(task, lineage)
        lines = [x for brief in self.before_checkout for x in await brief(task, turn)]
        lines += await self._open_checkout(task, lineage)
        info = checkout.info
        is_new_to_it = stored.checkout_made_at != info.created_at
        if stored.job:
            stored.jobs_above = tuple(each.id for each in lineage[1:])
            self.on_job_checkout(task)
        if stored.ended_as:
            lines.append(briefing.ENDED[stored.ended_as])
        elif stored.told_version and is_new_to_it and not info.parent:
            lines.append(briefing.MADE_ANEW)
        stored.checkout_made_at = info.created_at
        lines += info.notes if is_new_to_it else ()
        if info.setup_command and not info.is_set_up:
            lines += await self._set_up(task, turn)
        if request and stored.job_began_at[0] != request.id:
            stored.job_began_at = (request.id, checkout.info.steps[-1].tree)
        gathered = await self._merge_jobs(task, turn)
        lines += [x for brief in self.before_prompt for x in await brief(task, turn)]
        history = await task.call(partial(checkout.history_since, stored.told_version))
        lines += briefing.of_history(history, task.record.agent, self.people)
        lines += briefing.of_conflicts(self.jobs.conflicts(task))
        lines += await self.jobs.unmerged(gathered)
        # For a reviewer, since `git diff` cannot tell the task's changes from its owner's.
        if history and (count := task.record.changes.file_count):
            path = await self.other_work.write(turn, checkout.id, checkout.write_diff)
            lines.append(briefing.of_changes(count, path))
        lines += await self.other_work.lines_for(turn, task)
        turn.task_sections = briefing.section(lines)
        return gathered

    async def _open_checkout(self, task: AgentTask, lineage: Sequence[Job]) -> list[str]:
        """Make it, or save what has changed in it. Return what the model is to be told."""
        stored, checkout = task.stored, task.checkout
        await self.restore(task, lineage)
        await landed.settle(task, self)
        if checkout.exists:
            await self.save(task)
            return []
        if stored.checkout_made_at and stored.has_work:  # Another agent has closed it.
            self.reporter.report_gone(task, had_work=True)
        async with self.jobs.source_of(task, lineage) as (source, notes):
            await task.call(partial(self._create, task, lineage, source))
        await self._follow_sharing(task)
        info, last = checkout.info, task.record.landing
        to_revert = None if last and last.remote else last
        self.reporter.update(task, branch=info.branch, project=info.project_id, landing=to_revert)
        return list(notes)

    async def _merge_jobs(self, task: AgentTask, turn: ActiveTurn) -> list[Job]:
        gathered = await self.jobs.to_gather(task, turn.requests)
        version = task.checkout.info.version
        try:
            for job in await self.jobs.merge(task, gathered):
                await self._add_askers(task, [job])
        finally:
            if task.checkout.info.version != version:
                await run_to_completion(self.save(task))
        return gathered

    async def _add_askers(self, task: AgentTask, lineage: Sequence[Job]) -> None:
        if found := await self.jobs.askers_of(lineage):
            self.reporter.update(task, askers=tuple(dict.fromkeys([*task.record.askers, *found])))

    def _create(
        self, task: AgentTask, lineage: Sequence[Job], source: Checkout | None = None
    ) -> None:
        record = task.record
        thread = lineage[0].details.thread if task.stored.job and lineage else record.thread_root
        task.checkout.create(
            branch=branch_for(record),
            left_out=key_places(self.config),
            parent=source,
            channel=record.channel,
            thread_root=thread or "",
            job=task.stored.job,
        )

    async def _set_up(self, task: AgentTask, turn: ActiveTurn) -> list[str]:
        """With no sandbox it is left to the model, since nobody has agreed to what it does."""
        checkout, record = task.checkout, task.record
        command, lines = checkout.info.setup_command, []
        if self.config.is_sandboxed:
            self.reporter.update(task, doing=one_line(f"Set-up: {command}"))
            is_done, output = await project_commands.set_up(
                self.sandbox_context, checkout, turn.key, lambda: turn.asker
            )
            if not task.stored.has_work:
                await task.call(checkout.restart_base)
            self.activity.note(
                channel=record.channel,
                thread_root=record.thread_root,
                checkout=record.checkout,
                text=f"Set-up: {command}",
                readers=turn.key.guests.keys,
                shared_with=record.shared_with,
                output=output,
                is_failure=not is_done,
            )
            lines += [] if is_done else [briefing.of_failed_setup(command, output)]
        else:
            lines.append(briefing.of_skipped_setup(command))
        await task.call(partial(checkout.update, is_set_up=True))
        return lines

    # During the turn, and after it.

    @asynccontextmanager
    async def _saving(self, task: AgentTask, turn: ActiveTurn) -> AsyncIterator[None]:
        request = turn.requests[0] if turn.requests else None
        stored = task.stored
        if request:
            stored.turn_label, stored.turn_request = self.registry.title_of(request), request.id
            stored.authors = stored.authors | {request.id: request.author}
        self.reporter.update(task)
        changed = self._may_have_changed[task.id] = asyncio.Event()
        refreshing = asyncio.create_task(self._refresh(task, turn, changed))
        try:
            yield
        finally:
            del self._may_have_changed[task.id]
            refreshing.cancel()
            await run_to_completion(self._finish(task, turn, refreshing))

    async def _refresh(self, task: AgentTask, turn: ActiveTurn, changed: asyncio.Event) -> None:
        while await changed.wait():
            changed.clear()
            started = time.monotonic()
            self._report_session(task, turn)
            try:
                await self.reporter.report_changes(task, is_live=True)
            except BuzzError as error:  # As when a file goes while it is read.
                log.info("Could not look at a task's changes: %s", error)
            await asyncio.sleep(
                max(_REFRESH_SECONDS, (time.monotonic() - started) / _REFRESH_SHARE)
            )

    async def _finish(self, task: AgentTask, turn: ActiveTurn, refresh: asyncio.Task[None]) -> None:
        await asyncio.wait([refresh])
        stored = task.stored
        self._report_session(task, turn)
        granted = self.sandbox_context.approvals.granted(turn.asker)
        contributions.note_grants(task, granted | self.config.permits)
        try:
            await self.save(task)
            if stored.has_work:
                part = contributions.of_turn(self.config, task, turn)
                await task.call(partial(task.checkout.add_contribution, part))
        except BuzzError as error:
            log.error("Could not take a snapshot: %s", error)
            stored.has_work, stored.failure = True, f"its last turn has no snapshot. {error}"
            text = f"My changes are in the checkout, but I could not take a snapshot. {error}"
            self.background_tasks.spawn(self.publisher.notify(list(turn.requests), text))
        else:
            if turn.prompted and not turn.prompted.prompt.command:
                stored.told_version, stored.ended_as = task.checkout.info.version, None
        self.reporter.update(task)

    async def _warn(self, task: AgentTask | None, turn: ActiveTurn, gathered: list[Job]) -> None:
        """Whatever the model has said. A job has these warnings in its result."""
        if not gathered or any(each.job for each in turn.requests):
            return
        if lines := await self.jobs.left_open(task.id if task else None, gathered):
            await self.publisher.notify(list(turn.requests), "\n".join(lines))

    def _report_session(self, task: AgentTask, turn: ActiveTurn) -> None:
        if turn.prompted:
            session = turn.prompted.prompt.session
            model = session.options.get(OptionKind.MODEL)
            self.reporter.update(
                task,
                model=one_line((model and model.current_name) or self.config.model or "", 80),
                context_used=session.context_used,
                context_size=session.context_size,
            )

    def _on_step(self, key: ConversationKey, step: Step) -> None:
        if (task := self.registry.get(key.task)) is None or task.turn_guests is None:
            return
        # A turn may read what those who asked for earlier ones cannot.
        may_all_see = set(task.record.askers) <= set(key.guests.keys)
        self.reporter.update(task, doing=_doing(step) if may_all_see else "", is_stored=False)
        has_ended = step.status is not StepStatus.RUNNING
        if has_ended and step.kind in _MAY_CHANGE_FILES and task.id in self._may_have_changed:
            self._may_have_changed[task.id].set()

    def _context_of(self, key: ConversationKey) -> ActivityContext:
        if (task := self.registry.get(key.task)) is None:
            return self._in_place(key)
        checkout, project = task.checkout, task.checkout.project
        is_mounted = checkout.folder_inside == project.folder
        return ActivityContext(
            checkout=task.record.checkout,
            folder_inside=checkout.folder_inside,
            root_inside=project.root if is_mounted else checkout.work_folder,
            root_outside=checkout.work_folder,
            shared_with=task.record.shared_with,
        )


def _doing(step: Step) -> str:
    verb = {StepKind.READ: "Read ", StepKind.EDIT: "Edit ", StepKind.SEARCH: "Search "}
    return one_line(verb.get(step.kind, "") + step.text, 120)
