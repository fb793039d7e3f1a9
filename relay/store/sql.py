"""What each database provides, and the SQL that is the same in all. Parameters are marked `?`."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Thread
from relay.audit import AuditLink
from relay.state import StoredEvent

# Indexed beside an event's own tags, whose names are always one letter.
READER, FILE = "reader", "file"
MAX_BUFFERED = 1000
STORED_EVENT_COLUMNS = "e.json, e.channel, e.slot, e.readers, e.root, e.parent, e.depth"

Clause = tuple[Any, ...]
"""A condition, followed by its parameters."""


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
    accepted_after: str = ""
    """An event's id. One that is not stored in the scope leaves nothing out."""


class Source(NamedTuple):
    """Where a read of `events e` starts: its tables, the conditions for that, and its order."""

    tables: str
    clauses: Sequence[Clause]
    order: str

    def filtered(self, *clauses: Clause) -> tuple[str, list[Any]]:
        """Return what follows FROM, up to ORDER BY, and its parameters."""
        tests, *parameters = all_of([*self.clauses, *clauses])
        return f"{self.tables} WHERE {tests}", parameters


class Run(Protocol):
    def __call__(
        self, statement: str, parameters: Sequence[object] = (), *, replan: bool = False
    ) -> Iterable[Any]:
        """Return a statement's rows. Set `replan` if its best plan depends on its values."""


class SqlReader(Protocol):
    """The part of reading that differs between databases."""

    events_by_root: str
    """`events e`, for a read of threads."""

    @property
    def run(self) -> Run: ...

    def among(self, column: str, values: Collection[object]) -> Clause: ...

    def has_tag(self, name: str, values: Collection[str]) -> Clause: ...

    def source(self, query: ScopedQuery) -> Source:
        """Newest first, then by id."""

    def text_sources(self, query: ScopedQuery, phrases: list[list[str]]) -> Iterator[Source]:
        """The events that hold every phrase, with their `words`. The last accepted come first."""

    def tag_source(self, name: str, value: str, kind: int | None) -> Source:
        """The events with this tag, oldest first."""

    def page(
        self, source: Source, clauses: Sequence[Clause], limit: int, offset: int = 0
    ) -> list[bytes]: ...

    def load(self, sequence: list[int]) -> list[bytes]:
        """Return the JSON of the events with these numbers, in the same order."""

    def words_between(self, first: int, last: int) -> dict[int, str]:
        """Return by number the text by which a search finds each of these events."""

    def record_key(self, key: str) -> str | bytes: ...


class SqlWriter(Protocol):
    """The part of writing that differs between databases. New rows wait, and go in together."""

    last_link: AuditLink | None
    """The end of the audit chain when the transaction began."""
    absent: set[str]
    """Expected events that are known not to be stored."""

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

    def index_text(self, stored_event: StoredEvent, text: str) -> None:
        """Set the text by which a search finds an event."""

    def flush(self, links: Sequence[AuditLink] = ()) -> None:
        """Write the rows that wait, and these audit links."""


def all_of(clauses: Sequence[Clause]) -> Clause:
    return " AND ".join([c[0] for c in clauses]), *[value for c in clauses for value in c[1:]]


def indexed_tags(stored_event: StoredEvent, files: Collection[str]) -> set[tuple[str, str]]:
    own = stored_event.event.tags
    found = {(x[0], x[1]) for x in own if len(x) > 1 and len(x[0]) == 1 and x[0] != tags.CHANNEL}
    if stored_event.readers or files:
        found.update((READER, key) for key in stored_event.readers or ())
        found.update((FILE, sha256) for sha256 in files)
    return found


def row_of(stored_event: StoredEvent) -> tuple[object, ...]:
    """The columns of `events` from `id` to `json`."""
    event, thread = stored_event.event, stored_event.thread
    return (
        bytes.fromhex(event.id),
        bytes.fromhex(event.pubkey),
        event.kind,
        event.created_at,
        stored_event.channel,
        stored_event.slot,
        None if stored_event.readers is None else " ".join(stored_event.readers),
        thread and thread.root,
        thread and thread.parent,
        stored_event.depth,
        stored_event.depth == 0 or (stored_event.depth == 1 and messages.is_broadcast(event)),
        False,
        event.to_json(),
    )


def stored_event_from(row: Sequence[Any]) -> StoredEvent:
    """Read `STORED_EVENT_COLUMNS`."""
    event, channel, slot, readers, root, parent, depth = row
    keys = None if readers is None else tuple(readers.split())
    thread = Thread(root, parent) if root else None
    return StoredEvent(Event.from_json(event), channel, slot, keys, thread, depth)
