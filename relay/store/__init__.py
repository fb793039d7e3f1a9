"""What the relay asks of a database. SQL lives only behind this interface."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

from buzz_core.nostr import Event, Filter
from relay.audit import AuditLink
from relay.state import Blob, ChannelState, Directory, Invite, RepoState, Roster, StoredEvent
from relay.workflows.state import RunState, StoredWorkflow

FEED_CLEANUP_SECONDS = 3
"""A clean-up spares the feed's newest posts, which other processes may not have read."""


class StoreFailure(Exception):
    """The database could not do it. Nothing was changed, unless only a commit's answer was lost."""


class Scope(NamedTuple):
    """What one reader may see: these channels, less what is private to other keys."""

    channels: Collection[str]
    reader: str
    groups: Collection[str] = ()
    """The groups of readers that they belong to."""


class ScopedQuery(NamedTuple):
    wanted: Filter
    scope: Scope
    top_level: bool = False


class ReplyRow(NamedTuple):
    id: str
    parent: str
    author: str
    created_at: int
    hidden: bool


class EventRow(NamedTuple):
    """An event's row in the store, unverified."""

    id: bytes
    json: bytes
    channel: str
    readers: str | None
    hidden: bool


class EventCopy(NamedTuple):
    stored_event: StoredEvent
    is_hidden: bool
    words: str | None
    """The text by which a search finds it."""


class Record(NamedTuple):
    """A piece of the state beside the events, as JSON."""

    sort: str
    key: str
    value: bytes


class Snapshot(Protocol):
    """One consistent state. Hidden events are left out unless a method says otherwise.

    Lists of JSON stop after the event that passes `limits.RESULT_BYTES`.
    """

    def query(self, query: ScopedQuery, limit: int) -> list[bytes]:
        """Newest first, then by id."""

    def search(self, query: ScopedQuery, offset: int, limit: int) -> list[bytes]:
        """Best first, among the newest `limits.SEARCH_CANDIDATES` matches."""

    def count(self, query: ScopedQuery) -> int: ...

    def replies(
        self, root: str, depth: int, after: tuple[int, str], scope: Scope, limit: int
    ) -> list[bytes]:
        """Oldest first, from just after a date and id."""

    def outline(self, roots: Collection[str]) -> list[ReplyRow]:
        """Every reply in these threads, hidden ones too."""

    def has(self, event_id: str) -> bool:
        """Whether the event is stored, hidden or not."""

    def event(self, event_id: str) -> StoredEvent | None: ...

    def event_in_slot(self, kind: int, author: str, slot: str) -> StoredEvent | None: ...

    def newest(self, channel: str, kind: int) -> Event | None: ...

    def referring_to(self, event_id: str, kind: int) -> list[Event]: ...

    def linking_to(self, sha256: str) -> Iterator[StoredEvent]: ...

    def stored_in(self, place: str, limit: int) -> list[Event]:
        """Up to `limit` events of a channel or repository, hidden ones too."""

    def of_kinds(self, kinds: Collection[int], *, hidden: bool) -> list[StoredEvent]:
        """The hidden events of these kinds, or the visible ones. It may read every event."""

    def cleanup_token(self) -> str | None:
        """Set while the disk may hold traces of what was erased. Each erasure changes it."""

    def erased_files(self) -> list[str]:
        """The hashes of the erased files that may still be on disk."""

    def needs_upgrade(self) -> bool:
        """Whether it holds events that were stored under an earlier format's rules."""

    def channel(self, channel_id: str) -> ChannelState | None: ...

    def repo(self, place: str) -> RepoState | None: ...

    def repos(self) -> list[RepoState]: ...

    def dm_between(self, participants: Collection[str]) -> str | None: ...

    def owner_of(self, agent: str) -> str | None: ...

    def owners(self) -> dict[str, str]: ...

    def roster(self) -> Roster: ...

    def bans(self) -> frozenset[str]: ...

    def is_banned(self, key: str) -> bool:
        """A ban on an owner covers their agents."""

    def version(self) -> int:
        """A number that grows with each change to a channel, a repository, the roster or a ban."""

    def invite_used_by(self, key: str) -> Invite | None: ...

    def invite(self, digest: str) -> Invite | None: ...

    def invites(self) -> list[Invite]: ...

    def blob(self, sha256: str) -> Blob | None: ...

    def workflow(self, id_: str) -> StoredWorkflow | None: ...

    def workflows(self) -> list[StoredWorkflow]: ...

    def run(self, id_: str) -> RunState | None: ...

    def runs(self) -> list[RunState]:
        """The runs that have not ended."""

    def size(self) -> int:
        """The number of events, hidden ones too."""

    def rows(self) -> Iterator[EventRow]:
        """Every event, hidden ones too, in the order accepted."""

    def event_copies(self) -> Iterator[EventCopy]:
        """The same events as `rows`, with all that a copy of the store needs."""

    def records(self, sort: str | None = None) -> Iterator[Record]: ...

    def directory(self) -> Directory: ...

    def links(self) -> Iterator[AuditLink]: ...


class Transaction(Snapshot, Protocol):
    """Its lookups see its own writes."""

    @property
    def writes(self) -> int:
        """A number that changes with every write."""

    def insert(self, stored_event: StoredEvent, files: Collection[str]) -> None:
        """Store an event, and which uploaded files it gives access to."""

    def hide(self, event_id: str) -> None:
        """Withdraw an event from every read, but remember it so that it cannot be replayed."""

    def overwrite(self, event: Event, tombstone: Event) -> None:
        """Store the tombstone of a deleted event in its place."""

    def restrict(self, stored_event: StoredEvent) -> None:
        """Make a public event private to these readers."""

    def discard(self, event: Event) -> None:
        """Forget an event altogether."""

    def clean_up(self) -> bool:
        """Remove some traces of erased events from indexes and logs. Say whether more are left."""

    def put_cleanup_token(self, token: str | None) -> None: ...

    def mark_upgraded(self) -> None: ...

    def index_text(self, stored_event: StoredEvent, text: str) -> None:
        """Set the text by which a search finds an event."""

    def audit(self, action: str, actor: str, subject: str, detail: str) -> None: ...

    def put_channel(self, state: ChannelState) -> None: ...

    def put_repo(self, state: RepoState) -> None: ...

    def put_owner(self, agent: str, owner: str) -> None: ...

    def put_roster(self, roster: Roster) -> None: ...

    def put_bans(self, keys: frozenset[str]) -> None: ...

    def put_claim(self, key: str, digest: str) -> None:
        """Note which invite admitted a key."""

    def put_invite(self, invite: Invite) -> None: ...

    def drop_invite(self, digest: str) -> None: ...

    def put_blob(self, blob: Blob) -> None: ...

    def drop_blob(self, sha256: str) -> None:
        """Its file is then among the `erased_files`."""

    def drop_erased_file(self, sha256: str) -> None: ...

    def drop_repo(self, place: str) -> None: ...

    def put_workflow(self, entry: StoredWorkflow) -> None: ...

    def drop_workflow(self, id_: str) -> None: ...

    def put_run(self, run_state: RunState) -> None: ...

    def drop_run(self, id_: str) -> None: ...

    def put_record(self, record: Record) -> None: ...

    def put_link(self, link: AuditLink) -> None: ...

    def flush(self) -> None:
        """Let `links` and searches see what has been written. Other lookups always do."""


class Feed(Protocol):
    """How the processes that share a store tell each other of their writes, and elect a leader."""

    process: str
    """A name for this process."""

    def newest(self) -> int:
        """Return the newest post's number, without waiting for any writer."""

    def since(self, number: int | None, transaction: Transaction) -> tuple[int, list[bytes] | None]:
        """Return the newest post's number and those after `number`, or `None` if not all can be."""

    def post(self, number: int, body: bytes, transaction: Transaction) -> None: ...

    def use_once(self, id_: str, seconds: float) -> bool:
        """Say whether no process has used this id lately."""

    async def watch(self, wake: Callable[[int], None]) -> None:
        """For ever, call `wake` with the newest number: when another posts, and now and then."""

    async def run_election(self, lead: Callable[[bool], None]) -> None:
        """For ever, call `lead` when this process becomes the one leader, or ceases to be."""


class Store(Protocol):
    """Blocking calls. One thread writes while others read."""

    @property
    def feed(self) -> Feed | None:
        """`None` if no other process can write to it."""

    def transaction(self, expected: Collection[str] = ()) -> AbstractContextManager[Transaction]:
        """Commit durably when the block ends, or undo everything if it raises.

        `expected` names the events that `has` will be asked about, to be looked up together.
        """

    def snapshot(self, seconds: float = ...) -> AbstractContextManager[Snapshot]:
        """Reading fails once `seconds` have passed. By default it may take as long as it needs."""

    def truncate_log(self) -> bool:
        """Drop old versions of rows from the disk. Say whether readers let that happen."""

    def compact(self) -> None:
        """Drop what its free space holds. It takes long, and nothing may write meanwhile."""

    def close(self) -> None: ...


@runtime_checkable
class Copyable(Protocol):
    def copy_to(self, path: Path) -> None:
        """Write a consistent copy of its one file, while others go on writing."""
