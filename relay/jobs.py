"""Read a job, with what stands above and below it, from the store."""

from buzz_core.protocol import jobs, tags
from buzz_core.protocol.jobs import ENDINGS, Job
from buzz_core.protocol.kinds import Kind
from relay.store import Snapshot


def load(store: Snapshot, id_: str | None) -> Job | None:
    """With its acceptance and its ending. Its progress can be long, and decides nothing."""
    stored_event = store.event(id_) if id_ else None
    if stored_event is None or stored_event.event.kind != Kind.JOB_REQUEST:
        return None
    named = (
        x
        for kind in (Kind.JOB_ACCEPTED, *ENDINGS)
        for x in store.referring_to(stored_event.event.id, kind)
    )
    return Job(
        stored_event.event, sorted((x for x in named if jobs.id_in(x) == id_), key=tags.order_of)
    )


def children_of(store: Snapshot, job: Job) -> list[Job]:
    named = (load(store, each.id) for each in store.referring_to(job.id, Kind.JOB_REQUEST))
    return [child for child in named if child and child.brief.parent == job.id]


def lineage(store: Snapshot, id_: str | None) -> list[Job]:
    """Return a job, with its children, and then each job above it."""
    found: list[Job] = []
    while job := load(store, found[-1].brief.parent if found else id_):
        found.append(job)
    for job in found[:1]:
        job.children = children_of(store, job)
    return found
