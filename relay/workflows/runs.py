"""A run's record from start to end. Every function here is part of one transaction."""

import time
from collections.abc import Mapping

from msgspec.structs import replace

from buzz_core.protocol import workflows
from buzz_core.protocol.people.members import Role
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
from relay.policy import moderation
from relay.refusal import forbidden, invalid, rate_limited
from relay.workflow_state import RunState, StoredWorkflow, WorkflowUpdates
from relay.workflows import evidence
from relay.write.write_context import WriteContext


def updates_of(write: WriteContext) -> WorkflowUpdates:
    write.outcome.workflows = write.outcome.workflows or WorkflowUpdates()
    return write.outcome.workflows


def require_role(key: str, workflow: Workflow, write: WriteContext) -> Role:
    """Refuse unless this key may, as things stand now, write in the workflow's channel."""
    channel, roster = write.store.channel(workflow.channel), write.store.roster()
    role = channel.members.get(key) if channel and not channel.deleted else None
    is_listed = key in roster or write.store.owner_of(key) in roster
    who = "the workflow's author is " if key == workflow.author else ""
    if write.store.is_banned(key):
        raise forbidden(f"{who}banned from this relay")
    if moderation.timeout_of(key, write.store):
        raise forbidden(f"{who}timed out on this relay")
    if role in (None, Role.GUEST) or (roster and not write.is_open and not is_listed):
        raise forbidden(f"{who}not a member of this channel")
    if channel and channel.info.archived:
        raise invalid("channel is archived")
    assert role
    return role


def start(
    entry: StoredWorkflow,
    by: str,
    fields: Mapping[str, str],
    write: WriteContext,
    trigger_id: str = "",
    message_id: str = "",
) -> str:
    """Return the new run's id. A refusal comes before any write."""
    workflow, now = entry.workflow, time.time()
    if (definition := entry.definition) is None:
        raise invalid(entry.fault or "the workflow is disabled; set enabled: true")
    require_role(workflow.author, workflow, write)
    minute = int(now // 60)
    if entry.minute != minute:
        entry.minute, entry.starts = minute, 0
    entry.starts += 1
    if entry.starts > limits.RUNS_PER_MINUTE or len(entry.active) >= limits.ACTIVE_RUNS:
        raise rate_limited("this workflow has too many runs; retry in 60s")
    values = trigger_fields.values(fields, by, workflow.channel, message_id, int(now))
    run = WorkflowRun(workflows.new_id(), workflow.id, by, now, [x.id for x in definition.steps])
    entry.active.append(run.id)
    evidence.prune(entry, write)
    write.store.put_workflow(entry)
    save(RunState(run, workflow, {**values}, message_id, trigger_id=trigger_id), write)
    return run.id


def save(run_state: RunState, write: WriteContext) -> None:
    write.store.put_run(run_state)
    _publish(run_state, write)
    updates_of(write).runs[run_state.run.id] = run_state.due_at


def finish_step(
    run_state: RunState,
    output: dict[str, Value],
    write: WriteContext,
    status: RunStatus = RunStatus.COMPLETED,
) -> None:
    run, step_id = run_state.run, run_state.step_id
    run_state.values |= {f"steps.{step_id}.output.{name}": x for name, x in output.items()}
    shown = {name: x for name, x in output.items() if not _is_private(name, run_state)}
    run.execution_trace.append(StepResult(step_id, status, shown))
    if len(run.execution_trace) == len(run.steps):
        _end(run_state, RunStatus.COMPLETED, write)
    else:
        _close_approval(run_state, write)
        run.status = RunStatus.RUNNING
        run_state.due_at = 0
        run_state.has_begun = False
        save(run_state, write)


def stop(run_state: RunState, status: RunStatus, why: str, write: WriteContext) -> None:
    run_state.run.execution_trace.append(StepResult(run_state.step_id, status))
    run_state.run.error_message = why
    _end(run_state, status, write)


def _is_private(output: str, run_state: RunState) -> bool:
    """A call's answer may be private, and a topic may quote a message that is deleted later."""
    if output == "topic":
        return bool(templates.names_in(run_state.step.texts["topic"]))
    return output == "body"


def _end(run_state: RunState, status: RunStatus, write: WriteContext) -> None:
    run = run_state.run
    _close_approval(run_state, write)
    run.status = status
    run.completed_at = int(time.time())
    write.store.drop_run(run.id)
    has_trigger = run_state.trigger_id != ""
    if has_trigger and not write.store.event(run_state.trigger_id or run_state.message_id):
        write.request_cleanup()  # The run held the last copy of what was deleted.
    if entry := write.store.workflow(run.workflow_id):
        entry.active.remove(run.id)
        write.store.put_workflow(entry)
    _publish(run_state, write)
    updates_of(write).runs[run.id] = None


def _close_approval(run_state: RunState, write: WriteContext) -> None:
    if run_state.approval:
        write.emit(replace(run_state.approval, is_open=False, message="").record())
        run_state.approval = run_state.run.approval_token = None
        for each in run_state.run.approvals:
            if each.status is ApprovalDecision.PENDING:
                each.status = ApprovalDecision.EXPIRED


def _publish(run_state: RunState, write: WriteContext) -> None:
    write.emit(run_state.run.record(run_state.workflow.channel), run_state.workflow.channel)
