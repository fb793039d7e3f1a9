"""Cancellations and timeouts of jobs, which the relay signs."""

from buzz_core.protocol.agents.jobs import Job
from buzz_core.protocol.kinds import Kind
from relay.store import jobs
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext


def cancel_children(context: EventContext, write: WriteContext) -> None:
    _cancel_below(context.jobs[0], write)


def fail_if_silent(id_: str, write: WriteContext) -> None:
    """Fail a job that timed out, unless it is waiting for its children."""
    job = jobs.load(write.store, id_)
    if job and not job.ending and all(x.ending for x in jobs.children_of(write.store, job)):
        write.emit(job.update(Kind.JOB_ERROR, job.timeout_reason), job.details.channel)


def _cancel_below(job: Job, write: WriteContext) -> None:
    for child in jobs.children_of(write.store, job):
        if not child.ending:
            _cancel_below(child, write)
            why = "The job that it was part of has ended."
            write.emit(child.update(Kind.JOB_CANCEL, why), child.details.channel)
