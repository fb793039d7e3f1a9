"""A run's record from start to end. Every function here is part of one transaction."""

import time
from collections.abc import Mapping

from msgspec.structs import replace

from buzz_core.protocol import workflows
from buzz_core.protocol.members import Role
from buzz_core.protocol.workflows import (
    ApprovalDecision,
    RunStatus,
    StepResult,
    Value,
    Workflow,
    WorkflowRun,
)
from buzz_core.workflows import templates, trigger_fields
from relay import limits
from relay.effects.write_context import WriteContext
from relay.refusal import forbidden, invalid, rate_limited
from relay.workflows import evidence
from relay.workflows.state import RunState, StoredWorkflow, WorkflowUpdates


def updates_of(change: WriteContext) -> WorkflowUpdates:
    change.outcome.workflows = change.outcome.workflows or WorkflowUpdates()
    return change.outcome.workflows


def require_role(key: str, workflow: Workflow, change: WriteContext) -> Role:
    """Refuse unless this key may, as things stand now, write in the workflow's channel."""
    channel, roster = change.store.channel(workflow.channel), change.store.roster()
    role = channel.members.get(key) if channel and not channel.deleted else None
    is_listed = key in roster or change.store.owner_of(key) in roster
    who = "the workflow's author is " if key == workflow.author else ""
    if change.store.is_banned(key):
        raise forbidden(f"{who}banned from this relay")
    if role in (None, Role.GUEST) or (roster and not change.is_open and not is_listed):
        raise forbidden(f"{who}not a member of this channel")
    if channel and channel.info.archived:
        raise invalid("channel is archived")
    assert role
    return role


def start(
    entry: StoredWorkflow,
    by: str,
    fields: Mapping[str, str],
    change: WriteContext,
    trigger_id: str = "",
    message_id: str = "",
) -> str:
    """Return the new run's id. A refusal comes before any write."""
    workflow, now = entry.workflow, time.time()
    if (definition := entry.definition) is None:
        raise invalid(entry.fault or "the workflow is disabled; set enabled: true")
    require_role(workflow.author, workflow, change)
    minute = int(now // 60)
    if entry.minute != minute:
        entry.minute, entry.starts = minute, 0
    entry.starts += 1
    if entry.starts > limits.RUNS_PER_MINUTE or len(entry.active) >= limits.ACTIVE_RUNS:
        raise rate_limited("this workflow has too many runs; retry in 60s")
    values = trigger_fields.values(fields, by, workflow.channel, message_id, int(now))
    run = WorkflowRun(workflows.new_id(), workflow.id, by, now, [x.id for x in definition.steps])
    entry.active.append(run.id)
    evidence.prune(entry, change)
    change.store.put_workflow(entry)
    save(RunState(run, workflow, {**values}, message_id, trigger_id=trigger_id), change)
    return run.id


def save(progress: RunState, change: WriteContext) -> None:
    change.store.put_run(progress)
    _publish(progress, change)
    updates_of(change).runs[progress.run.id] = progress.due_at


def finish_step(
    progress: RunState,
    output: dict[str, Value],
    change: WriteContext,
    status: RunStatus = RunStatus.COMPLETED,
) -> None:
    run, step_id = progress.run, progress.step_id
    progress.values |= {f"steps.{step_id}.output.{name}": x for name, x in output.items()}
    shown = {name: x for name, x in output.items() if not _is_private(name, progress)}
    run.execution_trace.append(StepResult(step_id, status, shown))
    if len(run.execution_trace) == len(run.steps):
        _end(progress, RunStatus.COMPLETED, change)
    else:
        _close_gate(progress, change)
        run.status = RunStatus.RUNNING
        progress.due_at = 0
        progress.has_begun = False
        save(progress, change)


def stop(progress: RunState, status: RunStatus, why: str, change: WriteContext) -> None:
    progress.run.execution_trace.append(StepResult(progress.step_id, status))
    progress.run.error_message = why
    _end(progress, status, change)


def _is_private(output: str, progress: RunState) -> bool:
    """A call's answer may be private, and a topic may quote a message that is deleted later."""
    if output == "topic":
        return bool(templates.names_in(progress.step.texts["topic"]))
    return output == "body"


def _end(progress: RunState, status: RunStatus, change: WriteContext) -> None:
    run = progress.run
    _close_gate(progress, change)
    run.status = status
    run.completed_at = int(time.time())
    change.store.drop_run(run.id)
    has_trigger = progress.trigger_id != ""
    if has_trigger and not change.store.event(progress.trigger_id or progress.message_id):
        change.request_cleanup()  # The run held the last copy of what was deleted.
    if entry := change.store.workflow(run.workflow_id):
        entry.active.remove(run.id)
        change.store.put_workflow(entry)
    _publish(progress, change)
    updates_of(change).runs[run.id] = None


def _close_gate(progress: RunState, change: WriteContext) -> None:
    if progress.gate:
        change.emit(replace(progress.gate, is_open=False, message="").record())
        progress.gate = progress.run.approval_token = None
        for approval in progress.run.approvals:
            if approval.status is ApprovalDecision.PENDING:
                approval.status = ApprovalDecision.EXPIRED


def _publish(progress: RunState, change: WriteContext) -> None:
    change.emit(progress.run.record(progress.workflow.channel), progress.workflow.channel)
