"""Take a run one step further, in one transaction."""

import time

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Keys
from buzz_core.protocol import messages, workflows
from buzz_core.protocol.members import ADMIN_ROLES, Role
from buzz_core.protocol.system import SystemEventType, SystemReport
from buzz_core.protocol.workflows import RunStatus, StepApproval, Value, WorkflowApproval
from buzz_core.workflows.definition import ANYONE
from relay.effects.write_context import WriteContext
from relay.refusal import Refusal, forbidden, invalid
from relay.workflows import actions, evidence, runs, secret_values
from relay.workflows.state import RunState

ADMINS_ONLY = "only a channel's owner or admin may use call_webhook"


def advance(run_id: str, relay_keys: Keys, change: WriteContext) -> None:
    progress = change.store.run(run_id)
    if progress is None:
        return
    if progress.due_at > time.time():
        runs.updates_of(change).runs[run_id] = progress.due_at
        return
    change.actor = progress.workflow.author
    try:
        role = runs.require_role(change.actor, progress.workflow, change)
        if progress.has_begun:
            _time_is_up(progress, change)
        else:
            _begin(progress, role, relay_keys, change)
    except (Refusal, InvalidInput) as error:
        why = error.reason if isinstance(error, Refusal) else str(error)
        runs.stop(progress, RunStatus.FAILED, why, change)


def take_answer(run_id: str, answer: dict[str, Value] | str, change: WriteContext) -> None:
    """`answer` is a call's output, or why there is none."""
    progress = change.store.run(run_id)
    if not (progress and progress.has_begun):
        return  # An earlier try was committed after all.
    if isinstance(answer, dict):
        runs.finish_step(progress, answer, change)
    else:
        runs.stop(progress, RunStatus.FAILED, str(answer), change)


def _begin(progress: RunState, role: Role, relay_keys: Keys, change: WriteContext) -> None:
    step = progress.step
    if step.test and not step.test.holds(progress.values):
        runs.finish_step(progress, {}, change, RunStatus.SKIPPED)
    elif act := actions.IMMEDIATE.get(step.action):
        runs.finish_step(progress, act(progress, change), change)
    elif step.call:
        if role not in ADMIN_ROLES:
            raise forbidden(ADMINS_ONLY)
        secrets = secret_values.for_call(step.call, progress.workflow, relay_keys, change)
        call = step.call.filled(progress.values, secrets)
        progress.has_begun = True
        change.store.put_run(progress)
        runs.updates_of(change).calls[progress.run.id] = (call, step.seconds)
    else:
        progress.has_begun = True
        progress.due_at = time.time() + step.seconds
        if step.action == "request_approval":
            _request_approval(progress, change)
        runs.save(progress, change)


def _time_is_up(progress: RunState, change: WriteContext) -> None:
    if progress.gate:
        runs.stop(progress, RunStatus.CANCELLED, "nobody approved it in time", change)
    elif progress.step.call:
        raise invalid("the relay stopped during the call, which may have arrived; not repeated")
    else:
        runs.finish_step(progress, {"slept_secs": progress.step.seconds}, change)


def _request_approval(progress: RunState, change: WriteContext) -> None:
    step, members = progress.step, actions.members_of(progress, change)
    is_for_anyone = step.texts["from"] in ("", ANYONE)
    if is_for_anyone:
        approvers = [
            key
            for key, role in members.items()
            if role not in (Role.GUEST, Role.BOT) and not change.store.owner_of(key)
        ]
    else:
        approvers = [actions.member_named(progress, "from", change)]
    if all(members[key] is Role.GUEST for key in approvers):
        raise invalid("nobody could approve it; name a member who is not a guest in “from”")
    run, channel = progress.run, progress.workflow.channel
    progress.gate = gate = WorkflowApproval(
        token=workflows.new_id(),
        run_id=run.id,
        workflow_name=progress.definition.name,
        channel=channel,
        message=messages.check_size(actions.filled(progress, "message"), "request"),
        approvers=tuple(approvers),
        expires_at=int(progress.due_at),
        set_off_by=run.set_off_by,
    )
    reference = workflows.digest_of(gate.token)
    spec = ANYONE if is_for_anyone else approvers[0]
    index, now = len(run.execution_trace), int(time.time())
    run.approvals.append(StepApproval(reference, step.id, index, spec, now, gate.expires_at))
    run.status = RunStatus.WAITING
    run.approval_token = gate.token
    change.emit(gate.record())
    change.emit(
        evidence.attach(gate.announcement(), step.texts["message"], progress, change), channel
    )
    asked = None if is_for_anyone else approvers[0]
    report = SystemReport(SystemEventType.APPROVAL_ASKED, target=asked, workflow=gate.workflow_name)
    change.emit(report.post(channel), channel)
