"""Take a run one step further, in one transaction."""

import time

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Keys
from buzz_core.protocol import workflows
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.chat.system import SystemEventType, SystemReport
from buzz_core.protocol.people.members import ADMIN_ROLES, Role
from buzz_core.protocol.workflows import RunStatus, StepApproval, Value, WorkflowApproval
from buzz_core.workflows.definition import ANYONE
from relay.refusal import Refusal, forbidden, invalid
from relay.workflow_state import RunState
from relay.workflows import actions, evidence, runs, secret_values
from relay.write.write_context import WriteContext

ADMINS_ONLY = "only a channel's owner or admin may use call_webhook"


def advance(run_id: str, relay_keys: Keys, write: WriteContext) -> None:
    run_state = write.store.run(run_id)
    if run_state is None:
        return
    if run_state.due_at > time.time():
        runs.updates_of(write).runs[run_id] = run_state.due_at
        return
    write.actor = run_state.workflow.author
    try:
        role = runs.require_role(write.actor, run_state.workflow, write)
        if run_state.has_begun:
            _on_step_timeout(run_state, write)
        else:
            _begin(run_state, role, relay_keys, write)
    except (Refusal, InvalidInput) as error:
        why = error.reason if isinstance(error, Refusal) else str(error)
        runs.stop(run_state, RunStatus.FAILED, why, write)


def finish_call(run_id: str, answer: dict[str, Value] | str, write: WriteContext) -> None:
    """`answer` is a call's output, or why there is none."""
    run_state = write.store.run(run_id)
    if not (run_state and run_state.has_begun):
        return  # An earlier try was committed after all.
    if isinstance(answer, dict):
        runs.finish_step(run_state, answer, write)
    else:
        runs.stop(run_state, RunStatus.FAILED, str(answer), write)


def _begin(run_state: RunState, role: Role, relay_keys: Keys, write: WriteContext) -> None:
    step = run_state.step
    if step.test and not step.test.holds(run_state.values):
        runs.finish_step(run_state, {}, write, RunStatus.SKIPPED)
    elif act := actions.IMMEDIATE.get(step.action):
        runs.finish_step(run_state, act(run_state, write), write)
    elif step.call:
        if role not in ADMIN_ROLES:
            raise forbidden(ADMINS_ONLY)
        secrets = secret_values.for_call(step.call, run_state.workflow, relay_keys, write)
        call = step.call.filled(run_state.values, secrets)
        run_state.has_begun = True
        write.store.put_run(run_state)
        runs.updates_of(write).calls[run_state.run.id] = (call, step.seconds)
    else:
        run_state.has_begun = True
        run_state.due_at = time.time() + step.seconds
        if step.action == "request_approval":
            _request_approval(run_state, write)
        runs.save(run_state, write)


def _on_step_timeout(run_state: RunState, write: WriteContext) -> None:
    if run_state.approval:
        runs.stop(run_state, RunStatus.CANCELLED, "nobody approved it in time", write)
    elif run_state.step.call:
        raise invalid("the relay stopped during the call, which may have arrived; not repeated")
    else:
        runs.finish_step(run_state, {"slept_secs": run_state.step.seconds}, write)


def _request_approval(run_state: RunState, write: WriteContext) -> None:
    step, members = run_state.step, actions.members_of(run_state, write)
    is_for_anyone = step.texts["from"] in ("", ANYONE)
    if is_for_anyone:
        approvers = [
            key
            for key, role in members.items()
            if role not in (Role.GUEST, Role.BOT) and not write.store.owner_of(key)
        ]
    else:
        approvers = [actions.member_named(run_state, "from", write)]
    if all(members[key] is Role.GUEST for key in approvers):
        raise invalid("nobody could approve it; name a member who is not a guest in “from”")
    run, channel = run_state.run, run_state.workflow.channel
    trigger = write.store.event(run_state.message_id) if run_state.message_id else None
    run_state.approval = approval = WorkflowApproval(
        token=workflows.new_id(),
        run_id=run.id,
        workflow_name=run_state.definition.name,
        channel=channel,
        message=messages.check_size(actions.filled(run_state, "message"), "request"),
        approvers=tuple(approvers),
        expires_at=int(run_state.due_at),
        set_off_by=run.set_off_by,
        thread_root=Thread.answering(trigger.event).root if trigger else None,
    )
    reference = workflows.digest_of(approval.token)
    spec = ANYONE if is_for_anyone else approvers[0]
    index, now = len(run.execution_trace), int(time.time())
    run.approvals.append(StepApproval(reference, step.id, index, spec, now, approval.expires_at))
    run.status = RunStatus.WAITING
    run.approval_token = approval.token
    write.emit(approval.record())
    write.emit(
        evidence.attach(approval.announcement(), step.texts["message"], run_state, write), channel
    )
    asked = None if is_for_anyone else approvers[0]
    report = SystemReport(
        SystemEventType.APPROVAL_ASKED, target=asked, workflow=approval.workflow_name
    )
    write.emit(report.post(channel), channel)
