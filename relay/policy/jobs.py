"""Who may make, work on and end a job, and how far a tree of them may grow."""

from buzz_core.protocol import tags
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.agents.jobs import MAX_CHILDREN, MAX_DEPTH, JobRequest
from buzz_core.protocol.kinds import JOB_KINDS, MESSAGE_KINDS, Kind
from buzz_core.protocol.people.members import ADMIN_ROLES, Role
from relay.refusal import Refusal, invalid, restricted
from relay.write.event_context import EventContext


def request_is_valid(context: EventContext) -> Refusal | None:
    request = JobRequest.parse(context.event)
    if not request.assignee or tags.sole_value(context.event, tags.PERSON) is None:
        return invalid("a job has exactly one assignee")
    if context.role_of(request.assignee) in (None, Role.GUEST):
        return invalid("the assignee cannot post in this channel")
    if not request.task.strip():
        return invalid("a job needs a task")
    root = context.target
    is_inherited = context.jobs and context.jobs[0].details.thread == request.thread
    is_here = root and root.channel == context.channel_id and root.event.kind in MESSAGE_KINDS
    if request.thread and not (is_here or is_inherited):
        return invalid("the job's thread is not in this channel")
    return None


def fits_its_parent(context: EventContext) -> Refusal | None:
    if JobRequest.parse(context.event).parent is None:
        return None
    if refusal := _is_open(context, "parent job"):
        return refusal
    parent = context.jobs[0]
    if parent.details.assignee != context.event.pubkey:
        return restricted("only the assignee of a job may make a child of it")
    if len(context.jobs) >= MAX_DEPTH:
        return invalid(f"jobs nest at most {MAX_DEPTH} deep")
    if len(parent.children) >= MAX_CHILDREN:
        return invalid(f"a job has at most {MAX_CHILDREN} children")
    return None


def update_is_allowed(context: EventContext) -> Refusal | None:
    if refusal := _is_open(context, "job", may_have_ended=jobs.is_only_spend(context.event)):
        return refusal
    job, event = context.jobs[0], context.event
    if event.kind == Kind.JOB_CANCEL:
        if context.role in ADMIN_ROLES or event.pubkey in context.job_cancellers:
            return None
        return restricted("only who asked for a job, an owner or an admin may cancel it")
    if event.pubkey != job.details.assignee:
        return restricted("only the assignee of a job may accept, report, finish or fail it")
    if event.kind == Kind.JOB_ACCEPTED and job.state is not jobs.JobState.WAITING:
        return invalid("job is already accepted")
    if event.kind == Kind.JOB_RESULT and not all(child.ending for child in job.children):
        return invalid("job has open children; wait for them or cancel them")
    return None


def keeps_job_history(context: EventContext) -> Refusal | None:
    """Deleting a job's event could lift a limit or reopen the job, and an edit would mislead."""
    is_job = context.target and context.target.event.kind in JOB_KINDS
    is_moderation = context.event.kind == Kind.MODERATE and context.role in ADMIN_ROLES
    is_open = context.jobs and not context.jobs[0].ending
    if is_job and (is_open or not is_moderation):
        return invalid("a job's events stay; cancel the job")
    return None


def _is_open(context: EventContext, noun: str, *, may_have_ended: bool = False) -> Refusal | None:
    if not context.jobs or context.jobs[0].details.channel != context.channel_id:
        return invalid(f"{noun} not found")
    if context.jobs[0].ending and not may_have_ended:
        return invalid(f"{noun} is already {context.jobs[0].state}")
    return None
