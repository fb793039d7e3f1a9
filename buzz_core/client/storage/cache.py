"""Verified events on disk, so that the app opens at once, and without its relay."""

import asyncio
import functools
import logging
import secrets
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, Concatenate, Literal, NamedTuple, ParamSpec, TypeVar

import msgspec

from buzz_core import json_text
from buzz_core.batches import batched
from buzz_core.errors import InvalidInput, StorageError
from buzz_core.local.files import writing
from buzz_core.local.stores import (
    DamagedStore,
    open_database,
    reading,
    select,
    transaction,
    truncate_log,
)
from buzz_core.nostr import Event, nipoa
from buzz_core.nostr.event import Timestamp, replacement_slot
from buzz_core.protocol import tags
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.kinds import (
    CHANNEL_STATE_KINDS,
    DELETE_KINDS,
    JOB_KINDS,
    MESSAGE_KINDS,
    UNERASED_KINDS,
    Kind,
)
from buzz_core.protocol.tags import Order

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_MIGRATIONS = (
    """
    CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE records (
        kind INTEGER, author TEXT, slot TEXT, created_at INTEGER NOT NULL, json BLOB NOT NULL,
        PRIMARY KEY (kind, author, slot)
    );
    CREATE TABLE events (
        channel TEXT NOT NULL, created_at INTEGER NOT NULL, id TEXT NOT NULL,
        author TEXT, thread TEXT, target TEXT, mentions_me INTEGER NOT NULL, json BLOB NOT NULL
    );
    CREATE INDEX by_author ON events (author, created_at) WHERE author IS NOT NULL;
    CREATE INDEX by_thread ON events (thread, author) WHERE thread IS NOT NULL;
    CREATE INDEX by_target ON events (target) WHERE target IS NOT NULL;
    CREATE INDEX my_mentions ON events (created_at) WHERE mentions_me;
    CREATE UNIQUE INDEX by_time ON events (channel, created_at, id);
    CREATE TABLE spans (
        channel TEXT PRIMARY KEY, oldest_at INTEGER, oldest_id TEXT, complete INTEGER,
        newest_at INTEGER
    );
    CREATE TABLE read_marks (channel TEXT PRIMARY KEY, seconds INTEGER, milliseconds INTEGER)
    """,
    """
    CREATE INDEX by_id ON events (substr(id, 1, 12));
    INSERT INTO settings SELECT 'holds_deleted', '' FROM events LIMIT 1
    """,
    """
    CREATE TABLE places (
        channel TEXT, created_at INTEGER, id TEXT, milliseconds INTEGER NOT NULL,
        PRIMARY KEY (channel, created_at, id)
    ) WITHOUT ROWID
    """,
    "CREATE TABLE last_accepted (channel TEXT PRIMARY KEY, id TEXT NOT NULL) WITHOUT ROWID",
)

_TARGET_AND_CHANGES = """
    SELECT 'events', rowid, json FROM events INDEXED BY by_id
        WHERE substr(id, 1, 12) = substr(:id, 1, 12) AND id = :id AND channel = :channel
    UNION ALL SELECT 'events', rowid, json FROM events INDEXED BY by_target
        WHERE target = :id AND channel = :channel
    UNION ALL SELECT 'records', rowid, json FROM records
        WHERE (kind, author, slot) = (:canvas, '', :channel)
"""
_AMENDS_TEXT = DELETE_KINDS | {Kind.EDIT}
END_OF_TIME = 2**53
_EVENTS_AT_A_TIME = 250
"""In one transaction of another thread, for which a write of this one may have to wait."""
# Only a job's event has a thread and no author.
_NOT_OF_A_JOB = "(author IS NOT NULL OR thread IS NULL)"

_IdOrEmpty = Annotated[str, msgspec.Meta(pattern=r"\A(?:[0-9a-f]{64})?\Z")]
_RangeRows = list[tuple[Timestamp, _IdOrEmpty, Literal[0, 1], Timestamp, _IdOrEmpty]]
_MarkRows = list[tuple[str, Timestamp, Timestamp]]
_ChannelEventRows = list[tuple[str, bytes]]


class CachedRange(NamedTuple):
    """The stretch of a channel's history that is here with no gap."""

    oldest_at: int
    oldest_id: str
    complete: bool
    """Whether it reaches back to the channel's start."""
    newest_at: int
    last_accepted: str = ""
    """An event by which all that the relay had accepted is here, if it can tell."""

    @property
    def first_whole_second(self) -> int:
        return 0 if self.complete else self.oldest_at + 1


class MessagePlace(NamedTuple):
    """Where a message stands in its channel, if not at its own date."""

    signed_at: int
    milliseconds: int


def _rebuild_if_damaged(
    method: Callable[Concatenate["Cache", P], T],
) -> Callable[Concatenate["Cache", P], T]:
    """The relay has all that is here, so a damaged cache is replaced by an empty one."""

    @functools.wraps(method)
    def guarded(cache: "Cache", /, *arguments: P.args, **options: P.kwargs) -> T:
        try:
            with reading(cache._path):
                return method(cache, *arguments, **options)
        except DamagedStore as damage:
            cache._rebuild(damage)
        with reading(cache._path):
            return method(cache, *arguments, **options)

    return guarded


class Cache:
    def __init__(self, path: Path | None, me: str) -> None:
        self.on_rebuilt: Callable[[], object] = lambda: None
        self.on_erased: Callable[[], object] = lambda: None
        """Called after a deletion. The write-ahead log still holds the text: see `truncate_log`."""
        self._path = path
        self._me = me
        try:
            with reading(path):
                self._open(secrets.token_hex(16))
        except DamagedStore as damage:
            log.warning("Rebuilding the cache. %s", damage)
            self._delete_files()
            self._open(secrets.token_hex(16))

    def close(self) -> None:
        self._database.close()

    @_rebuild_if_damaged
    def truncate_log(self) -> bool:
        return truncate_log(self._database)

    @_rebuild_if_damaged
    def claim_for_relay(self, relay_key: str, former_keys: Collection[str] = ()) -> bool:
        """Return whether this is the relay that was cached. If not, empty the cache for it."""
        if (cached := self._setting("relay", relay_key)) == relay_key:
            return True
        with transaction(self._database, self._path) as database:
            database.execute("UPDATE settings SET value = ? WHERE name = 'relay'", [relay_key])
            if cached in former_keys:
                return True
            for table in ("records", "events", "places", "spans", "last_accepted", "read_marks"):
                database.execute(f"DELETE FROM {table}")
        self.on_erased()
        return False

    @_rebuild_if_damaged
    def records(self) -> list[Event]:
        return self._events("SELECT json FROM records WHERE kind != ?", [Kind.CANVAS])

    @_rebuild_if_damaged
    def own_records(self, kind: Kind) -> list[Event]:
        return self._events(
            "SELECT json FROM records WHERE (kind, author) = (?, ?)", (kind, self._me)
        )

    @_rebuild_if_damaged
    def canvas(self, channel: str) -> list[Event]:
        statement = "SELECT json FROM records WHERE (kind, author, slot) = (?, '', ?)"
        return self._events(statement, (Kind.CANVAS, channel))

    @_rebuild_if_damaged
    def save_records(self, records: Collection[Event]) -> None:
        self._save_records((each, each.pubkey, replacement_slot(each) or "") for each in records)

    @_rebuild_if_damaged
    def save_canvas(self, channel: str, revision: Event) -> None:
        self._save_records([(revision, "", channel)])

    @_rebuild_if_damaged
    def cached_range(self, channel: str) -> CachedRange | None:
        statement = (
            "SELECT oldest_at, oldest_id, complete, newest_at, coalesce(id, '') "
            "FROM spans LEFT JOIN last_accepted USING (channel) WHERE channel = ?"
        )
        rows = select(self._database, _RangeRows, statement, [channel])
        if not rows:
            return None
        oldest_at, oldest_id, complete, newest_at, last_accepted = rows[0]
        return CachedRange(oldest_at, oldest_id, bool(complete), newest_at, last_accepted)

    @_rebuild_if_damaged
    def page(
        self, channel: str, since: int, until: int, count: int, *, with_jobs: bool = True
    ) -> list[Event]:
        """Return about `count` of the newest events between two times, in whole seconds.

        Within a second events are stored by id, so a cut there would leave holes in a burst.
        Jobs' events come on top of the number, so their heartbeats cannot crowd out messages.
        """
        within = "FROM events WHERE channel = ? AND created_at BETWEEN ? AND ?"
        jobless = f"{within} AND {_NOT_OF_A_JOB}"
        newest_first = "ORDER BY created_at DESC"
        statement = f"SELECT created_at {jobless} {newest_first} LIMIT 1 OFFSET ?"
        values = (channel, since, until, count)
        edges = select(self._database, list[tuple[Timestamp]], statement, values)
        statement = f"SELECT json {within if with_jobs else jobless} {newest_first}"
        return self._events(statement, (channel, edges[0][0] if edges else since, until))

    @_rebuild_if_damaged
    def count(self, channel: str, since: int, limit: int) -> int:
        some = f"SELECT 1 FROM events WHERE channel = ? AND created_at >= ? AND {_NOT_OF_A_JOB}"
        statement = f"SELECT count(*) FROM ({some} LIMIT ?)"
        return int(self._database.execute(statement, (channel, since, limit)).fetchone()[0])

    @_rebuild_if_damaged
    def event(self, channel: str, id_: str) -> Event | None:
        statement = (
            "SELECT json FROM events INDEXED BY by_id "
            "WHERE substr(id, 1, 12) = substr(?, 1, 12) AND id = ? AND channel = ?"
        )
        found = self._events(statement, (id_, id_, channel))
        return found[0] if found else None

    @_rebuild_if_damaged
    def places(self, channel: str, since: int, until: int = END_OF_TIME) -> dict[str, MessagePlace]:
        """Return by id those of the messages that are dated, or placed, between two times."""
        statement = (
            "SELECT id, created_at, milliseconds FROM places WHERE channel = ? "
            "AND (created_at BETWEEN ? AND ? OR milliseconds / 1000 BETWEEN ? AND ?)"
        )
        rows = select(self._database, _MarkRows, statement, (channel, *(since, until) * 2))
        return {id_: MessagePlace(*place) for id_, *place in rows}

    @_rebuild_if_damaged
    def claim_places(
        self, channel: str, places: Mapping[str, MessagePlace]
    ) -> dict[str, MessagePlace]:
        """Store the places of the messages that are new here. Return those that now hold.

        The process that gets a message first decides for all that share the cache.
        """
        same = "WHERE (channel, created_at, id) = (:channel, :signed_at, :id)"
        with transaction(self._database, self._path) as database:
            database.executemany(
                "INSERT OR IGNORE INTO places SELECT :channel, :signed_at, :id, :milliseconds "
                f"WHERE NOT EXISTS (SELECT 1 FROM events {same})",
                [{"channel": channel, "id": id_, **x._asdict()} for id_, x in places.items()],
            )
        dates = [place.signed_at for place in places.values()]
        return self.places(channel, min(dates), max(dates))

    @_rebuild_if_damaged
    def version(self) -> tuple[int | None, int]:
        """It changes when another process has written."""
        return self._inode, self._database.execute("PRAGMA data_version").fetchone()[0]

    @_rebuild_if_damaged
    def have_written_in(self, thread: str) -> bool:
        statement = "SELECT 1 FROM events WHERE thread = ? AND author = ? LIMIT 1"
        return self._database.execute(statement, (thread, self._me)).fetchone() is not None

    @_rebuild_if_damaged
    def inbox_events(self, agents: Collection[str], limit: int) -> dict[str, list[Event]]:
        """Return by channel the newest mentions, replies and agents' messages, with their edits."""
        mine = "SELECT thread FROM events WHERE author = :me ORDER BY created_at DESC LIMIT 1000"
        edits = "FROM events INDEXED BY my_mentions WHERE mentions_me AND target IS NOT NULL"
        edited = (  # No index begins with the id, so only the channels of such edits are searched.
            "SELECT rowid FROM events INDEXED BY by_time "
            f"WHERE channel IN (SELECT channel {edits}) AND id IN (SELECT target {edits})"
        )
        tests = [
            ("mentions_me", ""),
            (f"rowid IN ({edited})", ""),
            (f"thread IN ({mine}) AND author != :me", ""),
            *(("author = :agent", agent) for agent in agents),
        ]
        found: defaultdict[str, list[Event]] = defaultdict(list)
        for test, agent in tests:
            newest = f"SELECT id, channel, json FROM events WHERE {test} ORDER BY created_at DESC"
            rows = select(
                self._database,
                _ChannelEventRows,
                f"WITH hits AS ({newest} LIMIT :limit) SELECT channel, json FROM hits UNION ALL "
                "SELECT channel, json FROM events WHERE target IN (SELECT id FROM hits)",
                {"me": self._me, "agent": agent, "limit": limit},
            )
            for channel, event in rows:
                found[channel].append(_checked(event))
        return found

    def save_events(
        self, channel: str, events: Collection[Event], cached: CachedRange | None
    ) -> None:
        """Store events and, with them, the range that they complete."""
        try:
            if self._write_events(channel, events, cached):
                self.on_erased()
        except DamagedStore as damage:  # No retry: the range describes events that are now lost.
            self._rebuild(damage)

    def save_ranges(self, ranges: Mapping[str, CachedRange]) -> None:
        """Their events must have been stored."""
        try:
            with reading(self._path), transaction(self._database, self._path):
                for channel, cached in ranges.items():
                    self._write_range(channel, cached)
        except DamagedStore as damage:
            self._rebuild(damage)

    async def save_many(self, by_channel: Mapping[str, Sequence[Event]]) -> None:
        """Store events. Many are written by another thread, so that keys need not wait."""
        is_long = sum(map(len, by_channel.values())) > _EVENTS_AT_A_TIME // 2
        if self._path and is_long:
            is_saved, has_erased = await asyncio.to_thread(self._save_beside, by_channel)
            if has_erased:
                self.on_erased()
            if is_saved:
                return
        for channel, events in by_channel.items():
            self.save_events(channel, events, None)

    def _save_beside(self, by_channel: Mapping[str, Sequence[Event]]) -> tuple[bool, bool]:
        """Return whether they are in the file that this has open, and whether any was erased."""
        has_erased = False
        parts = (
            (channel, batch)
            for channel, events in by_channel.items()
            for batch in batched(events, _EVENTS_AT_A_TIME)
        )
        with suppress(DamagedStore), closing(Cache(self._path, self._me)) as other:
            if other._inode == self._inode:
                for channel, events in parts:
                    has_erased |= other._write_events(channel, events, None)
                return True, has_erased
        return False, has_erased

    @_rebuild_if_damaged
    def forget(self, channel: str) -> None:
        kinds = ",".join(str(int(kind)) for kind in (*CHANNEL_STATE_KINDS, Kind.CANVAS))
        with transaction(self._database, self._path) as database:
            database.execute(f"DELETE FROM records WHERE kind IN ({kinds}) AND slot = ?", [channel])
            for table in ("events", "places", "spans", "last_accepted"):
                database.execute(f"DELETE FROM {table} WHERE channel = ?", [channel])
        self.on_erased()

    @_rebuild_if_damaged
    def read_marks(self) -> dict[str, Order]:
        rows = select(self._database, _MarkRows, "SELECT * FROM read_marks")
        return {channel: (seconds, milliseconds, "") for channel, seconds, milliseconds in rows}

    @_rebuild_if_damaged
    def save_read_marks(self, marks: Mapping[str, Order]) -> None:
        """A key is a channel, or another of `MarkTable`'s."""
        with transaction(self._database, self._path) as database:
            database.executemany(
                "INSERT INTO read_marks VALUES (?, ?, ?) ON CONFLICT DO UPDATE "
                "SET seconds = excluded.seconds, milliseconds = excluded.milliseconds "
                "WHERE (excluded.seconds, excluded.milliseconds) > (seconds, milliseconds)",
                [(key, *mark[:2]) for key, mark in marks.items()],
            )

    def _open(self, installation_id: str) -> None:
        self._database = open_database(self._path, _MIGRATIONS)
        self._inode = self._path.stat().st_ino if self._path else None
        self._database.execute("PRAGMA synchronous = NORMAL")  # The relay has whatever is lost.
        self.installation_id = self._setting("install", installation_id)
        if self._database.execute("SELECT 1 FROM settings WHERE name = 'holds_deleted'").fetchone():
            self._migrate_erase_deleted()

    def _rebuild(self, damage: DamagedStore) -> None:
        log.warning("Rebuilding the cache. %s", damage)
        marks = []
        with suppress(StorageError), reading(self._path):  # The relay may lack the newest.
            statement = (
                "SELECT * FROM read_marks WHERE typeof(channel) = 'text' "
                "AND typeof(seconds) = 'integer' AND typeof(milliseconds) = 'integer' "
                "AND min(seconds, milliseconds) >= 0 AND max(seconds, milliseconds) <= ?"
            )
            marks = select(self._database, _MarkRows, statement, [END_OF_TIME])
        with suppress(FileNotFoundError):
            if self._path and self._path.stat().st_ino == self._inode:
                self._delete_files()  # Or else another window has replaced it already.
        self._database.close()
        self._open(self.installation_id)
        with transaction(self._database, self._path) as database:
            database.executemany("INSERT OR IGNORE INTO read_marks VALUES (?, ?, ?)", marks)
        self.on_rebuilt()

    def _delete_files(self) -> None:
        assert self._path, "a cache in memory is never damaged"
        with writing(self._path):
            for suffix in ("-wal", "-shm", ""):
                self._path.with_name(self._path.name + suffix).unlink(missing_ok=True)

    def _write_events(
        self, channel: str, events: Collection[Event], cached: CachedRange | None
    ) -> bool:
        """Return whether anything was erased."""
        rows = [(channel, e.created_at, e.id, *self._index_columns(e), e.to_json()) for e in events]
        with reading(self._path), transaction(self._database, self._path) as database:
            database.executemany("INSERT OR IGNORE INTO events VALUES (?,?,?,?,?,?,?,?)", rows)
            if cached:
                self._write_range(channel, cached)
            return self._erase_deleted(channel, events)

    def _write_range(self, channel: str, cached: CachedRange) -> None:
        write = self._database.execute
        write("INSERT OR REPLACE INTO spans VALUES (?, ?, ?, ?, ?)", (channel, *cached[:4]))
        if last := cached.last_accepted:
            write("INSERT OR REPLACE INTO last_accepted VALUES (?, ?)", (channel, last))

    def _erase_deleted(self, channel: str, arrived: Collection[Event]) -> bool:
        """Apply the deletions among these events, and any that came before their targets."""
        targets = {id_ for x in arrived if x.kind in _AMENDS_TEXT for id_ in tags.targets_of(x)}
        statement = (
            "SELECT json FROM events INDEXED BY by_target "
            "WHERE target IN (SELECT value FROM json_each(?)) AND channel = ?"
        )
        named = json_text.encode([*targets, *(each.id for each in arrived)])
        changes = self._events(statement, (named, channel))
        erased = [self._erase_target(channel, x) for x in changes if x.kind in DELETE_KINDS]
        return any(erased)

    def _erase_target(self, channel: str, deletion: Event) -> bool:
        id_ = reactions.target_of(deletion)
        values = {"id": id_, "channel": channel, "canvas": Kind.CANVAS}
        rows = select(self._database, list[tuple[str, int, bytes]], _TARGET_AND_CHANGES, values)
        found = [(table, row, _checked(json)) for table, row, json in rows]
        target = next((event for _, _, event in found if event.id == id_), None)
        erased = [
            (table, row)
            for table, row, event in found
            if (event.kind == Kind.EDIT or (event is target and event.kind not in UNERASED_KINDS))
            and self._is_erased_by(deletion, target, event)
        ]
        for table, row in erased:
            self._database.execute(f"DELETE FROM {table} WHERE rowid = ?", [row])
        return bool(erased)

    def _is_erased_by(self, deletion: Event, target: Event | None, event: Event) -> bool:
        """`event` is the deletion's target, or an edit of that."""
        if target is None:  # An agent's deletion takes its owner's edit with it too.
            is_owners = event.pubkey == self._owner_of_author(deletion)
            return is_owners or messages.may_delete(deletion, event.pubkey, self._owner_of)
        owner = self._owner_of_author(target) if target.kind in MESSAGE_KINDS else None
        return messages.may_delete(deletion, target.pubkey, lambda _: owner)

    def _owner_of_author(self, event: Event) -> str | None:
        """An agent may have no profile."""
        return self._owner_of(event.pubkey) or nipoa.owner_of(event)

    def _owner_of(self, key: str) -> str | None:
        statement = "SELECT json FROM records WHERE (kind, author, slot) = (?, ?, '')"
        return next(map(nipoa.owner_of, self._events(statement, (Kind.PROFILE, key))), None)

    def _migrate_erase_deleted(self) -> None:
        with transaction(self._database, self._path) as database:
            statement = "SELECT channel, json FROM events WHERE target IS NOT NULL"
            for channel, json in select(database, _ChannelEventRows, statement):
                if (event := _checked(json)).kind in DELETE_KINDS:
                    self._erase_target(channel, event)
            database.execute("DELETE FROM settings WHERE name = 'holds_deleted'")
        with suppress(sqlite3.OperationalError):  # Another window, or a full disk.
            self._database.execute("VACUUM")
            truncate_log(self._database)

    def _index_columns(self, event: Event) -> tuple[str | None, str | None, str | None, bool]:
        """Return the author, thread, target and mention columns, which the inbox searches."""
        if event.kind in JOB_KINDS:
            thread = Thread.of(event)
            return (None, thread.root if thread else "", None, False)
        if event.kind not in MESSAGE_KINDS:
            mentions_me = event.kind == Kind.EDIT and self._me in tags.people_of(event)
            return (None, None, reactions.target_of(event), mentions_me)
        thread = Thread.of(event)
        is_mine = event.pubkey == self._me
        root = None
        if thread or is_mine:
            root = thread.root if thread else event.id
        return (event.pubkey, root, None, not is_mine and self._me in tags.people_of(event))

    def _save_records(self, records: Iterable[tuple[Event, str, str]]) -> None:
        rows = [(e.kind, author, slot, e.created_at, e.to_json()) for e, author, slot in records]
        with transaction(self._database, self._path) as database:
            database.executemany(
                "INSERT INTO records VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
                "SET created_at = excluded.created_at, json = excluded.json "
                "WHERE excluded.created_at >= created_at",
                rows,
            )

    def _events(self, statement: str, values: Sequence[object]) -> list[Event]:
        rows = select(self._database, list[tuple[bytes]], statement, values)
        return [_checked(json) for (json,) in rows]

    def _setting(self, name: str, default: str) -> str:
        statement = "SELECT value FROM settings WHERE name = ?"
        if not self._database.execute(statement, [name]).fetchone():
            with transaction(self._database, self._path) as database:
                database.execute("INSERT OR IGNORE INTO settings VALUES (?, ?)", (name, default))
        rows = select(self._database, list[tuple[str]], statement, [name])
        if not rows:
            raise InvalidInput("a setting was lost")
        return rows[0][0]


def _checked(json: bytes) -> Event:
    """SQLite does not notice a change within a value, but an event's id does."""
    event = Event.from_json(json)
    if not event.matches_id():
        raise InvalidInput("an event was altered")
    return event
