"""Cancellations and timeouts of jobs, which the relay signs."""

from buzz_core.protocol.jobs import Job
from buzz_core.protocol.kinds import Kind
from relay import jobs
from relay.effects.write_context import WriteContext
from relay.write.event_context import EventContext


def cancel_children(facts: EventContext, change: WriteContext) -> None:
    _cancel_below(facts.jobs[0], change)


def fail_if_silent(id_: str, change: WriteContext) -> None:
    """Fail a job that timed out, unless it is waiting for its children."""
    job = jobs.load(change.store, id_)
    if job and not job.ending and all(x.ending for x in jobs.children_of(change.store, job)):
        change.emit(job.update(Kind.JOB_ERROR, job.timeout_reason), job.brief.channel)


def _cancel_below(job: Job, change: WriteContext) -> None:
    for child in jobs.children_of(change.store, job):
        if not child.ending:
            _cancel_below(child, change)
            why = "The job that it was part of has ended."
            change.emit(child.update(Kind.JOB_CANCEL, why), child.brief.channel)
