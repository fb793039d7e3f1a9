"""Every read of a store: events, the JSON records beside them, and the audit chain."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import msgspec

from buzz_core.nostr import Event, Filter
from buzz_core.nostr.event import HexId, replacement_slot
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.chat import search
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.member_changes import LONG_LIST, MemberChange, applied
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.people.moderation import LogEntry, Report, Restriction
from relay import limits
from relay.audit import AuditLink
from relay.huddle_state import Huddle
from relay.state import (
    GLOBAL,
    Blob,
    ChannelState,
    Directory,
    Invite,
    RepoState,
    Roster,
    StoredEvent,
    repo_place,
)
from relay.store.sql import (
    FILE,
    READER,
    STORED_EVENT_COLUMNS,
    Clause,
    Scope,
    ScopedQuery,
    Source,
    SqlReader,
    stored_event_from,
)
from relay.workflow_state import RunState, StoredWorkflow

T = TypeVar("T")

_PAGE_ROWS = 200
_VISIBLE = ("NOT e.hidden",)
_SHAPES: dict[str, Any] = {
    "bans": frozenset[str],
    "blob": Blob,
    "channel": ChannelState,
    "claim": str,
    "cleanup": str,
    "dm": str,
    "huddle": Huddle,
    "icon": str,
    "invite": Invite,
    "moderation_log": LogEntry,
    "open_reports": list[str],
    "owner": str,
    "relay_keys": list[HexId],
    "imported_keys": list[HexId],
    "repo": RepoState,
    "report": Report,
    "restriction": Restriction,
    "rooms": list[str],
    "roster": dict[str, Role],
    "run": RunState,
    "upgrade": int,
    "version": int,
    "workflow": StoredWorkflow,
}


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


@dataclass
class DecodedLists:
    """Channels and the roster as read at one `version`. A long list takes milliseconds to read."""

    version: int = -1
    channels: dict[str, ChannelState] = field(default_factory=dict)
    roster: Roster | None = None


class Snapshot:
    """One consistent state. Hidden events are left out unless a method says otherwise.

    Lists of JSON stop after the event that passes `limits.RESULT_BYTES`.
    """

    def __init__(self, sql: SqlReader) -> None:
        self._sql = sql
        self.decoded = DecodedLists()

    def query(self, query: ScopedQuery, limit: int, offset: int = 0) -> list[bytes]:
        """Newest first, then by id."""
        return self._sql.page(self._sql.source(query), self._clauses(query), limit, offset)

    def last_accepted(self, query: ScopedQuery) -> str:
        """Return its id, or nothing. The sum keeps a planner from reading every row in order."""
        found, parameters = self._sql.source(query).filtered(*self._clauses(query))
        row = self._first(f"SELECT e.id FROM {found} ORDER BY e.seq + 0 DESC LIMIT 1", *parameters)
        return bytes(row[0]).hex() if row else ""

    def search(self, query: ScopedQuery, offset: int, limit: int) -> list[bytes]:
        """Best first, among the newest `limits.SEARCH_CANDIDATES` matches."""
        candidates: list[tuple[int, str]] = []
        clauses = self._clauses(query)
        for source in self._text_sources(query):
            found, parameters = source.filtered(*clauses)
            candidates += self._sql.run(
                f"SELECT e.seq, substr(words, 1, {search.RANKED_CHARACTERS}) FROM {found} "
                f"ORDER BY {source.order} LIMIT ?",
                [*parameters, limits.SEARCH_CANDIDATES - len(candidates)],
                replan=True,
            )
            if len(candidates) == limits.SEARCH_CANDIDATES:
                break
        ranked = search.best_first(candidates, query.wanted.search or "")
        return self._sql.load(ranked[offset : offset + limit])

    def count(self, query: ScopedQuery) -> int:
        is_search = query.wanted.search is not None
        total, clauses = 0, self._clauses(query)
        for source in self._text_sources(query) if is_search else [self._sql.source(query)]:
            found, parameters = source.filtered(*clauses)
            ((count,),) = self._sql.run(f"SELECT count(*) FROM {found}", parameters, replan=True)
            total += count
        return total

    def replies(
        self, root: str, depth: int, after: tuple[int, str], scope: Scope, limit: int
    ) -> list[bytes]:
        """Oldest first, from just after a date and id."""
        if not is_hex_id(root):
            return []
        in_thread = ("root = ? AND depth <= ?", root, depth)
        position = ("(created_at, id) > (?, ?)", after[0], bytes.fromhex(after[1]))
        source = Source(self._sql.events_by_root, [in_thread, position], "created_at, id")
        return self._sql.page(source, self._clauses(ScopedQuery(Filter(), scope)), limit)

    def newest_replies(self, root: str, depth: int, query: ScopedQuery, limit: int) -> list[bytes]:
        """Newest first, then by id."""
        in_thread = ("root = ? AND depth <= ?", root, depth)
        source = Source(self._sql.events_by_root, [in_thread], "created_at DESC, id")
        return self._sql.page(source, self._clauses(query), limit)

    def root_of(self, reply_id: str) -> str | None:
        """The root of a reply's thread, whether the reply is hidden or not."""
        row = self._first("SELECT root FROM events WHERE id = ?", bytes.fromhex(reply_id))
        return row[0] if row else None

    def outline(self, roots: Collection[str]) -> list[ReplyRow]:
        """Every reply in these threads, hidden ones too."""
        in_threads = self._sql.among("root", roots)
        source = Source(self._sql.events_by_root, [in_threads], "root, created_at, seq")
        rows = self._select("id, parent, author, created_at, hidden", source)
        return [ReplyRow(id_.hex(), parent, key.hex(), *rest) for id_, parent, key, *rest in rows]

    def has(self, event_id: str) -> bool:
        """Whether the event is stored, hidden or not."""
        return bool(self._first("SELECT 1 FROM events WHERE id = ?", bytes.fromhex(event_id)))

    def event(self, event_id: str) -> StoredEvent | None:
        return self._find("id = ?", bytes.fromhex(event_id)) if is_hex_id(event_id) else None

    def event_in_slot(self, kind: int, author: str, slot: str) -> StoredEvent | None:
        if not is_hex_id(author) or "\0" in slot:
            return None
        condition = "author = ? AND kind = ? AND slot = ?"
        return self._find(condition, bytes.fromhex(author), int(kind), slot)

    def date_in_slot(self, kind: int, author: str, slot: str) -> int:
        statement = "SELECT created_at FROM events WHERE author = ? AND kind = ? AND slot = ?"
        row = self._first(statement, bytes.fromhex(author), int(kind), slot)
        return int(row[0]) if row else 0

    def newest(self, channel: str, kind: int) -> Event | None:
        condition = "channel = ? AND kind = ? ORDER BY created_at DESC, id"
        found = self._find(condition, channel, int(kind))
        return found.event if found else None

    def referring_to(self, event_id: str, kind: int) -> list[Event]:
        source = self._sql.tag_source(tags.TARGET, event_id, int(kind))
        return [Event.from_json(event) for (event,) in self._select("json", source, _VISIBLE)]

    def linking_to(self, sha256: str) -> Iterator[StoredEvent]:
        source = self._sql.tag_source(FILE, sha256, None)
        return map(stored_event_from, self._select(STORED_EVENT_COLUMNS, source, _VISIBLE))

    def stored_in(self, place: str, limit: int) -> list[Event]:
        """Up to `limit` events of a channel or repository, hidden ones too."""
        statement = "SELECT json FROM events WHERE channel = ? LIMIT ?"
        rows = self._sql.run(statement, (place, limit), replan=True)
        return [Event.from_json(event) for (event,) in rows]

    def outside_channels(self, kind: int) -> list[Event]:
        """Every record of a kind, whoever may read it."""
        statement = "SELECT json FROM events WHERE channel = ? AND kind = ? AND NOT hidden"
        rows = self._sql.run(statement, (GLOBAL, int(kind)), replan=True)
        return [Event.from_json(event) for (event,) in rows]

    def of_kinds(self, kinds: Collection[int], *, hidden: bool) -> list[StoredEvent]:
        """The hidden events of these kinds, or the visible ones. It may read every event."""
        clauses = [("hidden = ?", hidden), self._sql.among("kind", [*map(int, kinds)])]
        rows = self._select(STORED_EVENT_COLUMNS, Source("events e", clauses, "seq"))
        return [*map(stored_event_from, rows)]

    def replaceable_by(self, author: str) -> list[StoredEvent]:
        """An author's events that have a slot, in the order accepted."""
        clauses = [("author = ? AND slot IS NOT NULL", bytes.fromhex(author))]
        rows = self._select(STORED_EVENT_COLUMNS, Source("events e", clauses, "seq"))
        return [x for x in map(stored_event_from, rows) if replacement_slot(x.event) is not None]

    def size(self) -> int:
        """The number of events, hidden ones too."""
        return int(self._first("SELECT count(*) FROM events")[0])

    def rows(self) -> Iterator[EventRow]:
        """Every event, hidden ones too, in the order accepted."""
        pages = self._pages("events", "id, json, channel, readers, hidden")
        return (EventRow(*row) for _, *row in chain.from_iterable(pages))

    def event_copies(self) -> Iterator[EventCopy]:
        """The same events as `rows`, with all that a copy of the store needs."""
        for page in self._pages("events e", f"hidden, {STORED_EVENT_COLUMNS}"):
            words = self._sql.words_between(page[0][0], page[-1][0])
            for seq, hidden, *row in page:
                yield EventCopy(stored_event_from(row), bool(hidden), words.get(seq))

    def links(self) -> Iterator[AuditLink]:
        return (AuditLink(*row) for _, *row in chain.from_iterable(self._pages("audit", "*")))

    def records(self, sort: str | None = None) -> Iterator[Record]:
        test, parameters = ("WHERE sort = ?", [sort]) if sort else ("", [])
        statement = f"SELECT * FROM records {test} ORDER BY sort, key"
        for found, key, value in self._sql.run(statement, parameters, replan=True):
            yield Record(found, key.decode() if isinstance(key, bytes) else key, value)

    def directory(self) -> Directory:
        channels = {x.info.id: self._with_changes(x) for x in self._all("channel", ChannelState)}
        repos = {repo_place(state.info.id): state for state in self.repos()}
        return Directory(
            channels,
            self.owners(),
            self.roster(),
            self.version(),
            repos,
            self.bans(),
            {each.pubkey: each for each in self.restrictions()},
            self.icon(),
            {each.room: each for each in self.huddles() if not each.ended},
        )

    def channel(self, channel_id: str) -> ChannelState | None:
        known = self._lists().channels
        if channel_id not in known and (state := self._one("channel", channel_id, ChannelState)):
            known[channel_id] = self._with_changes(state)
        return known.get(channel_id)

    def member_changes(self, place: str) -> list[Event]:
        """The changes to a channel's members, or to the roster, that its record lacks."""
        kind = Kind.ROSTER_CHANGE if place == GLOBAL else Kind.MEMBER_CHANGE
        statement = "SELECT seq, json FROM events WHERE channel = ? AND kind = ?"
        rows = sorted(self._sql.run(statement, (place, int(kind)), replan=True))
        return [Event.from_json(event) for _, event in rows]

    def with_member_changes(self, place: str, members: Roster) -> dict[str, Role]:
        return applied(members, map(MemberChange.parse, self.member_changes(place)))

    def repo(self, place: str) -> RepoState | None:
        return self._one("repo", place, RepoState)

    def repos(self) -> list[RepoState]:
        return self._all("repo", RepoState)

    def dm_between(self, participants: Collection[str]) -> str | None:
        return self._one("dm", " ".join(sorted(participants)), str)

    def owner_of(self, agent: str) -> str | None:
        return self._one("owner", agent, str)

    def owners(self) -> dict[str, str]:
        return {x.key: msgspec.json.decode(x.value, type=str) for x in self.records("owner")}

    def roster(self) -> Roster:
        lists = self._lists()
        if lists.roster is None:
            stored = self._one("roster", "", dict[str, Role]) or {}
            is_long = len(stored) > LONG_LIST
            lists.roster = self.with_member_changes(GLOBAL, stored) if is_long else stored
        return lists.roster

    def bans(self) -> frozenset[str]:
        return self._one("bans", "", frozenset[str]) or frozenset()

    def is_banned(self, key: str) -> bool:
        """A ban on an owner covers their agents."""
        bans = self.bans()
        return bool(bans) and (key in bans or self.owner_of(key) in bans)

    def restriction(self, key: str) -> Restriction | None:
        return self._one("restriction", key, Restriction)

    def restrictions(self) -> list[Restriction]:
        """Those that have ended too."""
        return self._all("restriction", Restriction)

    def report(self, event_id: str) -> Report | None:
        return self._one("report", event_id, Report)

    def reports(self) -> list[Report]:
        return self._all("report", Report)

    def reports_counted_for(self, key: str) -> list[str]:
        """Those of a person and their agents that were open when the last was made."""
        return self._one("open_reports", key, list[str]) or []

    def log_entry(self, id_: str) -> LogEntry | None:
        return self._one("moderation_log", id_, LogEntry)

    def moderation_log(self) -> list[LogEntry]:
        return self._all("moderation_log", LogEntry)

    def huddle(self, room: str) -> Huddle | None:
        return self._one("huddle", room, Huddle)

    def huddles(self) -> list[Huddle]:
        """Those that have ended too."""
        return self._all("huddle", Huddle)

    def rooms_of(self, parent: str) -> list[str]:
        """The rooms of all the huddles that a channel has had."""
        return self._one("rooms", parent, list[str]) or []

    def relay_keys(self) -> list[str]:
        """Every key that the relay has had, the present one last. Empty until one is replaced."""
        return self._one("relay_keys", "", list[str]) or []

    def posting_keys(self) -> list[str]:
        """The relay's keys, and those of the relays whose history it has imported."""
        return [*(self._one("imported_keys", "", list[str]) or []), *self.relay_keys()]

    def is_another_key_current(self, key: str) -> bool:
        return self.relay_keys()[-1:] not in ([], [key])

    def icon(self) -> str:
        return self._one("icon", "", str) or ""

    def invite_used_by(self, key: str) -> Invite | None:
        digest = self._one("claim", key, str)
        return self.invite(digest) if digest else None

    def version(self) -> int:
        """A number that grows with each change to a channel, a repository, the roster or a ban."""
        return self._one("version", "", int) or 0

    def invite(self, digest: str) -> Invite | None:
        return self._one("invite", digest, Invite)

    def invites(self) -> list[Invite]:
        return self._all("invite", Invite)

    def blob(self, sha256: str) -> Blob | None:
        return self._one("blob", sha256, Blob)

    def cleanup_token(self) -> str | None:
        """Set while the disk may hold traces of what was erased. Each erasure changes it."""
        return self._one("cleanup", "", str)

    def erased_files(self) -> list[str]:
        """The hashes of the erased files that may still be on disk."""
        return [each.key for each in self.records("erased_file")]

    def needs_upgrade(self) -> bool:
        """Whether it holds events that were stored under an earlier format's rules."""
        return self._one("upgrade", "", int) is not None

    def workflow(self, id_: str) -> StoredWorkflow | None:
        return self._one("workflow", id_, StoredWorkflow)

    def workflows(self) -> list[StoredWorkflow]:
        return self._all("workflow", StoredWorkflow)

    def run(self, id_: str) -> RunState | None:
        return self._one("run", id_, RunState)

    def runs(self) -> list[RunState]:
        """The runs that have not ended."""
        return self._all("run", RunState)

    def _lists(self) -> DecodedLists:
        return self.decoded

    def _with_changes(self, state: ChannelState) -> ChannelState:
        if len(state.members) <= LONG_LIST:
            return state
        members = self.with_member_changes(state.info.id, state.members)
        return msgspec.structs.replace(state, members=members)

    def _one(self, sort: str, key: str, shape: type[T]) -> T | None:
        statement = "SELECT value FROM records WHERE sort = ? AND key = ?"
        row = self._first(statement, sort, self._sql.record_key(key))
        return msgspec.json.decode(row[0], type=shape) if row else None

    def _all(self, sort: str, shape: type[T]) -> list[T]:
        return [msgspec.json.decode(each.value, type=shape) for each in self.records(sort)]

    def _clauses(self, query: ScopedQuery) -> list[Clause]:
        sql, (wanted, scope, top_level, accepted_after) = self._sql, query
        clauses = []
        for column, keys in (("e.id", wanted.ids), ("e.author", wanted.authors)):
            if keys is not None:
                clauses.append(sql.among(column, [*map(bytes.fromhex, keys)]))
        if wanted.kinds is not None:
            clauses.append(sql.among("e.kind", [*map(int, wanted.kinds)]))
        if wanted.since is not None:
            clauses.append(("e.created_at >= ?", wanted.since))
        if wanted.until is not None:
            clauses.append(("e.created_at <= ?", wanted.until))
            if wanted.before_id:
                cursor = (wanted.until, bytes.fromhex(wanted.before_id))
                clauses.append(("(e.created_at < ? OR e.id > ?)", *cursor))
        if accepted_after:
            is_here, *channels = sql.among("earlier.channel", scope.channels)
            number = f"SELECT earlier.seq FROM events earlier WHERE earlier.id = ? AND {is_here}"
            test = f"e.seq + 0 > coalesce(({number}), 0)"
            clauses.append((test, bytes.fromhex(accepted_after), *channels))
        clauses += (sql.has_tag(name, values) for name, values in wanted.tags.items())
        names_reader, *readers = sql.has_tag(READER, [scope.reader, *scope.groups])
        clauses += [
            _VISIBLE,
            sql.among("e.channel", scope.channels),
            (f"(e.readers IS NULL OR {names_reader})", *readers),
        ]
        return [*clauses, ("e.top_level",)] if top_level else clauses

    def _text_sources(self, query: ScopedQuery) -> Iterable[Source]:
        phrases = search.phrases(query.wanted.search or "")
        return self._sql.text_sources(query, phrases) if phrases else ()

    def _select(self, columns: str, source: Source, *clauses: Clause) -> Iterable[Any]:
        found, parameters = source.filtered(*clauses)
        statement = f"SELECT {columns} FROM {found} ORDER BY {source.order}"
        return self._sql.run(statement, parameters, replan=True)

    def _find(self, condition: str, *parameters: object) -> StoredEvent | None:
        visible = f"SELECT {STORED_EVENT_COLUMNS} FROM events e WHERE NOT hidden"
        row = self._first(f"{visible} AND {condition} LIMIT 1", *parameters)
        return stored_event_from(row) if row else None

    def _first(self, statement: str, *parameters: object) -> Any:
        return next(iter(self._sql.run(statement, parameters)), None)

    def _pages(self, table: str, columns: str) -> Iterator[list[Any]]:
        """Yield every row after its number. No number is too low: `verify` must see them all."""
        statement = f"SELECT seq, {columns} FROM {table} {{}} ORDER BY seq LIMIT {_PAGE_ROWS}"
        page = list(self._sql.run(statement.format("")))
        while page:
            yield page
            page = list(self._sql.run(statement.format("WHERE seq > ?"), [page[-1][0]]))


def check_record(sort: str, value: bytes) -> None:
    """Raise a `DecodeError` for a record from outside that the relay could not read back."""
    msgspec.json.decode(value, type=_SHAPES.get(sort, Any))
