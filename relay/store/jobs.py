"""Load jobs, with their parents and children, from the store."""

from collections.abc import Collection

from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.agents.jobs import ENDINGS, Job
from buzz_core.protocol.kinds import Kind
from relay.store import Scope, ScopedQuery, Snapshot

_RESUMED = 2000
"""A relay that starts looks for open jobs among this many of the newest."""


def load(store: Snapshot, id_: str | None) -> Job | None:
    """Load a job with its acceptance and ending. Progress can be long, and policy needs none."""
    found = store.event(id_) if id_ else None
    if found is None or found.event.kind != Kind.JOB_REQUEST:
        return None
    kinds = (Kind.JOB_ACCEPTED, *ENDINGS)
    named = (x for kind in kinds for x in store.referring_to(found.event.id, kind))
    return Job(found.event, sorted((x for x in named if jobs.id_in(x) == id_), key=tags.order_of))


def children_of(store: Snapshot, job: Job) -> list[Job]:
    named = (load(store, each.id) for each in store.referring_to(job.id, Kind.JOB_REQUEST))
    return [child for child in named if child and child.details.parent == job.id]


def lineage(store: Snapshot, id_: str | None) -> list[Job]:
    """Return a job, with its children, and then each job above it."""
    found: list[Job] = []
    while job := load(store, found[-1].details.parent if found else id_):
        found.append(job)
    if found:
        found[0].children = children_of(store, found[0])
    return found


def open_requests(channels: Collection[str], reader: str, store: Snapshot) -> list[Event]:
    """Return the requests of the jobs that have not ended, oldest first."""
    stored = store.query(ScopedQuery(jobs.requests(), Scope(channels, reader)), _RESUMED)
    found = (load(store, Event.from_json(each).id) for each in reversed(stored))
    return [job.request for job in found if job and not job.ending]
