"""Load jobs, with their parents and children, from the store."""

from collections.abc import Collection, Iterator

from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.agents.jobs import ENDINGS, Job
from buzz_core.protocol.kinds import Kind
from relay.store import Scope, ScopedQuery, Snapshot

_PAGE = 2000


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
    scope = Scope(channels, reader)
    endings = _every(store, ScopedQuery(Filter(kinds=list(ENDINGS)), scope))
    ended = set(map(jobs.id_in, endings))
    requests = _every(store, ScopedQuery(jobs.requests(), scope))
    return [each for each in requests if each.id not in ended][::-1]


def _every(store: Snapshot, query: ScopedQuery) -> Iterator[Event]:
    offset = 0
    while page := store.query(query, _PAGE, offset):
        offset += len(page)
        yield from map(Event.from_json, page)
