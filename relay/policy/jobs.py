"""Who may make, work on and end a job, and how far a tree of them may grow."""

from buzz_core.protocol import jobs, tags
from buzz_core.protocol.jobs import MAX_CHILDREN, MAX_DEPTH, JobRequest
from buzz_core.protocol.kinds import JOB_KINDS, MESSAGE_KINDS, Kind
from buzz_core.protocol.members import ADMIN_ROLES, Role
from relay.refusal import Refusal, invalid, restricted
from relay.write.event_context import EventContext


def request_is_sound(facts: EventContext) -> Refusal | None:
    request = JobRequest.parse(facts.event)
    if not request.assignee or tags.sole_value(facts.event, tags.PERSON) is None:
        return invalid("a job has exactly one assignee")
    if facts.role_of(request.assignee) in (None, Role.GUEST):
        return invalid("the assignee cannot post in this channel")
    if not request.task.strip():
        return invalid("a job needs a task")
    root = facts.target
    is_inherited = facts.jobs and facts.jobs[0].brief.thread == request.thread
    is_here = root and root.channel == facts.channel_id and root.event.kind in MESSAGE_KINDS
    if request.thread and not (is_here or is_inherited):
        return invalid("the job's thread is not in this channel")
    return None


def fits_its_parent(facts: EventContext) -> Refusal | None:
    if JobRequest.parse(facts.event).parent is None:
        return None
    if refusal := _is_open(facts, "parent job"):
        return refusal
    parent = facts.jobs[0]
    if parent.brief.assignee != facts.event.pubkey:
        return restricted("only the assignee of a job may make a child of it")
    if len(facts.jobs) >= MAX_DEPTH:
        return invalid(f"jobs nest at most {MAX_DEPTH} deep")
    if len(parent.children) >= MAX_CHILDREN:
        return invalid(f"a job has at most {MAX_CHILDREN} children")
    return None


def update_is_allowed(facts: EventContext) -> Refusal | None:
    if refusal := _is_open(facts, "job"):
        return refusal
    job, event = facts.jobs[0], facts.event
    if event.kind == Kind.JOB_CANCEL:
        if facts.role in ADMIN_ROLES or event.pubkey in facts.job_masters:
            return None
        return restricted("only who asked for a job, an owner or an admin may cancel it")
    if event.pubkey != job.brief.assignee:
        return restricted("only the assignee of a job may accept, report, finish or fail it")
    if event.kind == Kind.JOB_ACCEPTED and job.state is not jobs.JobState.WAITING:
        return invalid("job is already accepted")
    if event.kind == Kind.JOB_RESULT and not all(child.ending for child in job.children):
        return invalid("job has open children; wait for them or cancel them")
    return None


def spares_the_record(facts: EventContext) -> Refusal | None:
    """Deleting a job's event could lift a limit or reopen the job, and an edit would mislead."""
    is_job = facts.target and facts.target.event.kind in JOB_KINDS
    is_moderation = facts.event.kind == Kind.MODERATE and facts.role in ADMIN_ROLES
    is_open = facts.jobs and not facts.jobs[0].ending
    if is_job and (is_open or not is_moderation):
        return invalid("a job's events stay; cancel the job")
    return None


def _is_open(facts: EventContext, noun: str) -> Refusal | None:
    if not facts.jobs or facts.jobs[0].brief.channel != facts.channel_id:
        return invalid(f"{noun} not found")
    return invalid(f"{noun} is already {facts.jobs[0].state}") if facts.jobs[0].ending else None
