"""The commands for workflows: save, delete, run, grant and deny."""

import hmac
import time
from dataclasses import replace

from buzz_core.nostr import Event, Filter
from buzz_core.protocol import workflows
from buzz_core.protocol.chat import dms
from buzz_core.protocol.chat.system import SystemEventType, SystemReport
from buzz_core.protocol.kinds import MESSAGE_KINDS, Kind
from buzz_core.protocol.people.members import ADMIN_ROLES
from buzz_core.protocol.workflows import (
    ApprovalDecision,
    RunStatus,
    Value,
    Workflow,
    WorkflowApproval,
    WorkflowSource,
)
from buzz_core.text import one_line
from buzz_core.workflows.definition import parse
from relay import effects, limits
from relay.effects import content
from relay.read import visibility
from relay.refusal import auth_required, conflict, forbidden, invalid
from relay.state import StoredEvent
from relay.store import Scope, ScopedQuery
from relay.workflow_state import StoredWorkflow
from relay.workflows import evidence, runs, secret_values, steps
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext


def handle_command(context: EventContext, write: WriteContext) -> None:
    if context.event.kind == Kind.WORKFLOW:
        _save(context, write)
    elif context.event.kind == Kind.RUN_WORKFLOW:
        _run(context.event, write)
    elif context.event.kind == Kind.WORKFLOW_SECRET:
        secret_values.handle_command(context.event, write)
    else:
        _decide(context.event, write)


def after_deletion(context: EventContext, write: WriteContext) -> None:
    """Delete a workflow with its definition or channel, and cancel a run with its message."""
    if context.event.kind == Kind.DELETE_CHANNEL:
        for entry in write.store.workflows():
            if entry.workflow.channel == context.channel_id:
                _delete_workflow(entry.workflow.id, write)
    elif context.target and context.target.event.kind == Kind.WORKFLOW:
        _delete_workflow(workflows.subject_of(context.target.event), write)
    elif context.target and context.target.event.kind == Kind.RUN_WORKFLOW:
        evidence.forget_command(context.target.event, write)
    elif context.target and context.target.event.kind in MESSAGE_KINDS:
        for run_state in write.store.runs():  # Each holds the text that set it off.
            if run_state.message_id == context.target.event.id:
                runs.stop(run_state, RunStatus.CANCELLED, "its message was deleted", write)
        _delete_approval_requests(context.target, write)


def secret_matches(entry: StoredWorkflow | None, secret: str) -> bool:
    expected = entry.secret_digest if entry else ""
    return hmac.compare_digest(expected, workflows.digest_of(secret))


def run_by_hook(id_: str, secret: str, inputs: dict[str, str], write: WriteContext) -> None:
    entry = write.store.workflow(id_)
    if entry is None or not secret_matches(entry, secret):
        raise auth_required("the workflow has changed")
    write.outcome.message = runs.start(entry, entry.workflow.author, inputs, write)


def _save(context: EventContext, write: WriteContext) -> None:
    workflow = Workflow.parse(context.event)
    if workflows.checked_id(workflow.id) != workflow.id:
        raise invalid("a workflow's id is a UUID in lower case")
    role = runs.require_role(workflow.author, workflow, write)
    definition = parse(workflow.text, workflow.channel)
    for step in definition.steps:
        if step.call and role not in ADMIN_ROLES:
            raise forbidden(f"Line {step.line}: {steps.ADMINS_ONLY}")
    entry = write.store.workflow(workflow.id) or _new_entry(workflow, write)
    if (entry.workflow.author, entry.workflow.channel) != (workflow.author, workflow.channel):
        raise forbidden("only its author can change a workflow, and it stays in its channel")
    if not context.event.supersedes(context.previous):
        raise conflict("a newer version of the workflow is saved")
    effects.apply(context, write)
    result = {"workflow_id": workflow.id}
    if definition.trigger.on != "webhook":
        entry.secret_digest = ""
    elif not entry.secret_digest:
        result["webhook_secret"] = secret_values.new_webhook_secret(entry)
    if context.previous:
        evidence.keep_version(entry, context.previous, write)
        write.request_cleanup()  # The edit may have been to take a token out.
    evidence.prune(entry, write)
    entry.workflow = workflow
    entry.due_at = definition.trigger.next_after(time.time()) if definition.enabled else None
    write.store.put_workflow(entry)
    runs.updates_of(write).workflows[workflow.id] = entry.without_secrets()
    write.ensure_relay_profile()
    write.outcome.message = dms.response(**result)


def _delete_workflow(id_: str, write: WriteContext) -> None:
    if entry := write.store.workflow(id_):
        for run_state in filter(None, map(write.store.run, entry.active)):
            runs.stop(run_state, RunStatus.CANCELLED, "the workflow was deleted", write)
        evidence.drop(entry, list(entry.copies), write)
        evidence.discard_masked_copy(entry.workflow, write)
        write.store.drop_workflow(id_)
        write.request_cleanup()
        runs.updates_of(write).workflows[id_] = None


def _delete_approval_requests(message: StoredEvent, write: WriteContext) -> None:
    """A request may quote the message that set its run off, and no client offers to delete one."""
    since = max(message.event.created_at - limits.CLOCK_DRIFT_SECONDS, 0)
    wanted = Filter(kinds=[Kind.APPROVAL_REQUESTED], since=since)
    scope = Scope([message.channel], write.relay_key)
    while page := write.store.query(ScopedQuery(wanted, scope), limits.ROWS):
        for request in map(Event.from_json, page):
            source = WorkflowSource.of(request)
            if source and source.trigger_id == message.event.id:
                _blank_inbox_record(request, write)
                content.delete_relays_post(request, message.channel, write)
        wanted = replace(wanted, until=request.created_at, before_id=request.id)


def _blank_inbox_record(request: Event, write: WriteContext) -> None:
    """A blank record stays, since it tells a client that was offline to drop its open copy."""
    slot = workflows.digest_of(request.value("token") or "")
    if record := write.relay_record(Kind.WORKFLOW_GATE, slot):
        old = WorkflowApproval.parse(record)
        blank = WorkflowApproval(old.token, "", "", "", "", old.approvers, 0, is_open=False)
        write.emit(blank.record())


def _new_entry(workflow: Workflow, write: WriteContext) -> StoredWorkflow:
    others = [each.workflow for each in write.store.workflows()]
    here = sum(each.channel == workflow.channel for each in others)
    if max(here, sum(each.author == workflow.author for each in others)) >= limits.WORKFLOWS:
        raise invalid(f"a channel or an author has at most {limits.WORKFLOWS} workflows")
    return StoredWorkflow(workflow)


def _run(command: Event, write: WriteContext) -> None:
    entry = write.store.workflow(workflows.subject_of(command))
    if entry is None or entry.workflow.author != command.pubkey:
        raise forbidden("not authorized to trigger this workflow; only its author is")
    inputs = workflows.inputs_in(command.content.encode())
    run_id = runs.start(entry, command.pubkey, inputs, write, command.id)
    write.insert(
        StoredEvent(command, entry.workflow.channel, readers=visibility.readers_of(command))
    )
    write.outcome.message = dms.response(run_id=run_id)


def _decide(command: Event, write: WriteContext) -> None:
    record = write.relay_record(Kind.WORKFLOW_GATE, workflows.subject_of(command))
    approval = WorkflowApproval.parse(record) if record else None
    if approval is None or command.pubkey not in approval.approvers:
        raise forbidden("no approval with this token waits for you")
    run_state = write.store.run(approval.run_id)
    if run_state is None or not approval.is_open or run_state.due_at <= time.time():
        raise invalid("this approval is already settled or has expired")
    runs.require_role(command.pubkey, run_state.workflow, write)
    stored_event = StoredEvent(command, approval.channel)
    write.insert(stored_event)
    write.outcome.deliveries.append(stored_event)
    decision = (
        ApprovalDecision.GRANTED if command.kind == Kind.GRANT_APPROVAL else ApprovalDecision.DENIED
    )
    note = one_line(command.content, 200)
    if run_state.run.approvals:
        latest = run_state.run.approvals[-1]
        latest.status = decision
        latest.approver_pubkey = command.pubkey
        latest.note = note or None
    is_granted = decision is ApprovalDecision.GRANTED
    event_type = SystemEventType.APPROVAL_GRANTED if is_granted else SystemEventType.APPROVAL_DENIED
    report = SystemReport(event_type, command.pubkey, workflow=approval.workflow_name)
    write.emit(report.post(approval.channel), approval.channel)
    if is_granted:
        # The note is left out: an agent's gate has not been asked about the approver.
        output: dict[str, Value] = {"approved": True, "approver": command.pubkey}
        runs.finish_step(run_state, output, write)
    else:
        why = f"it was denied: {note}" if note else "it was denied"
        runs.stop(run_state, RunStatus.CANCELLED, why, write)
    write.outcome.message = dms.response(status=decision.value, run_id=approval.run_id)
