"""What a harness must not forget: its queue, what it has handled, its sessions, tasks and spend."""

import secrets
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TypeVar

import msgspec

from buzz_agents.harness.processes import ProcessTree
from buzz_agents.harness.scheduling.request import AgentRequest, ConversationKey, RequestState
from buzz_agents.harness.state.stored_task import StoredTask
from buzz_core import json_text
from buzz_core.client.state.progress import CATCH_UP_SECONDS
from buzz_core.local.stores import open_database, transaction, truncate_log
from buzz_core.protocol import tags
from buzz_core.protocol.agents import checkpoints
from buzz_core.protocol.agents.checkpoints import ChannelCheckpoint, Checkpoint, short_id
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat.messages import RequestStatus
from buzz_core.protocol.tags import Order

T = TypeVar("T")

ENDED = "ended"
"""In place of a session that is full or on another disk. Its loss is announced."""
BACKDATING_SECONDS = 960
"""A relay takes events dated up to 15 minutes from its own clock."""

_MAX_SESSIONS = 200
"""Of one channel's threads and guests, the last to be used. Open tasks' come on top."""
_THREAD_SECONDS = 90 * 86400
_UNSENT_SECONDS = 86400
_STANDINGS = {RequestState.PAUSED: RequestStatus.PAUSED, RequestState.ASKING: RequestStatus.ASKING}
"""The states that outlast the process, in the field `standing`."""
_MIGRATIONS = (
    """
    CREATE TABLE events (id TEXT PRIMARY KEY, created_at INTEGER NOT NULL, request BLOB);
    CREATE INDEX open_requests ON events (created_at) WHERE request IS NOT NULL;
    CREATE TABLE marks (id TEXT PRIMARY KEY, channel TEXT NOT NULL);
    CREATE TABLE threads (root TEXT PRIMARY KEY, seconds INTEGER, milliseconds INTEGER);
    CREATE TABLE channels (id TEXT PRIMARY KEY, json BLOB NOT NULL);
    CREATE TABLE spend (day TEXT PRIMARY KEY, turns INTEGER, tokens INTEGER, cost REAL);
    CREATE TABLE families (pid INTEGER PRIMARY KEY, json BLOB NOT NULL);
    CREATE TABLE origin (first_started INTEGER NOT NULL);
    INSERT INTO origin VALUES (strftime('%s') - 5)
    """,
    """
    ALTER TABLE origin ADD COLUMN name TEXT;
    UPDATE origin SET name = lower(hex(randomblob(8)))
    """,
    "CREATE TABLE revoked_rules (id TEXT PRIMARY KEY)",
    """
    CREATE TABLE tasks (
        id TEXT PRIMARY KEY, checkout TEXT NOT NULL, is_kept INTEGER NOT NULL,
        updated_at INTEGER NOT NULL, json BLOB NOT NULL
    );
    CREATE INDEX tasks_by_checkout ON tasks (checkout)
    """,
)


class SessionTotals(msgspec.Struct, frozen=True):
    """How much of a runtime's running totals for a session has been booked."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    tokens: int = 0
    """Those that `cost` has paid for."""


class ChannelRecord(msgspec.Struct, frozen=True):
    joined_at: int
    """When the harness first found itself in it. Earlier talk was not for the agent to overhear."""
    read_at: int = msgspec.field(default=0, name="swept_at")
    """Up to when its events have been read."""
    session: str | None = None
    """The session of the conversation that is the whole channel."""
    agent_turns: int = 0
    """How many turns in a row have had no person in them."""
    last_turn_at: Order = (0, 0, "")
    thread_sessions: dict[str, str] = {}
    """For a conversation that is a thread, or that has guests."""
    totals: dict[str, SessionTotals] = {}
    """By session."""
    choices: dict[OptionKind, str] = {}
    """What the owner has switched to here."""
    thread_choices: dict[str, dict[OptionKind, str]] = {}
    """What they have switched to in one thread. An empty value switches the channel's off."""
    task: str | None = None
    """The one that a request goes to, where answers are in no thread."""


class Ledger:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._database = open_database(path, _MIGRATIONS)
        self._inode = path.stat().st_ino
        origin = self._database.execute("SELECT * FROM origin").fetchone()
        self._first_started: int = origin[0]
        self.name: str = origin[1]
        self._log_holds_text = True  # An earlier run may have been killed before it truncated it.
        self.on_change: Callable[[], None] = lambda: None

    def close(self) -> None:
        self._database.close()

    @property
    def file_id(self) -> str:
        """Unlike `name`, it differs in a copy."""
        return f"{self.name}:{self._inode}"

    def mark_outdated(self) -> None:
        """Another harness has run since. Under a new name, this takes over from the checkpoint."""
        name = secrets.token_hex(8)
        self._write("UPDATE origin SET name = ?", name)
        self.name = name

    @property
    def horizon(self) -> int:
        """How far back a mention is still owed an answer."""
        return max(self._first_started, int(time.time()) - CATCH_UP_SECONDS)

    def __contains__(self, event_id: str) -> bool:
        names = [event_id, short_id(event_id)]  # What came from a checkpoint has a short id.
        found = self._database.execute("SELECT 1 FROM events WHERE id IN (?, ?)", names)
        return found.fetchone() is not None

    def open_requests(self) -> list[AgentRequest]:
        rows = self._database.execute("SELECT request FROM events WHERE request IS NOT NULL")
        return [_decode(request) for (request,) in rows]

    def oldest_open_requests(self) -> dict[str, int]:
        """Return their dates, by channel."""
        wanted = (
            "SELECT channel, min(created_at) FROM events JOIN marks USING (id) "
            "WHERE request IS NOT NULL GROUP BY channel"
        )
        return dict(self._database.execute(wanted))

    def save_requests(self, requests: Iterable[AgentRequest]) -> None:
        """An open request may come to carry a reaction, which must be taken back in the end."""
        with transaction(self._database, self._path) as database:
            for each in requests:
                row = (each.id, each.event.created_at, _encode(each))
                database.execute("INSERT OR REPLACE INTO events VALUES (?, ?, ?)", row)
                database.execute(
                    "INSERT OR IGNORE INTO marks VALUES (?, ?)", (each.id, each.channel)
                )
        self.on_change()

    def mark_handled(self, ids: Iterable[str], at: int = 0) -> None:
        """Keep only their ids, for two days from now or from `at`."""
        rows = [(id_, at or int(time.time())) for id_ in ids]
        with transaction(self._database, self._path) as database:
            database.executemany("INSERT OR REPLACE INTO events VALUES (?, ?, NULL)", rows)
        if rows:
            self._log_holds_text = True
            self._truncate_log()
        self.on_change()

    def marked(self) -> dict[str, str]:
        """Return the channel of each event that may carry the harness's reaction."""
        return dict(self._database.execute("SELECT * FROM marks"))

    def forget_mark(self, event_id: str) -> None:
        self._write("DELETE FROM marks WHERE id = ?", event_id)
        self._truncate_log()

    def in_thread_since(self, root: str) -> Order | None:
        wanted = "SELECT * FROM threads WHERE root IN (?, ?)"
        row = self._database.execute(wanted, [root, short_id(root)]).fetchone()
        return (row[1], row[2], "") if row else None

    def enter_thread(self, root: str, order: Order) -> None:
        if self.in_thread_since(root) is None:
            self._write("INSERT INTO threads VALUES (?, ?, ?)", root, *order[:2])

    def leave_thread(self, root: str) -> None:
        self._write("DELETE FROM threads WHERE root IN (?, ?)", root, short_id(root))

    def channel(self, channel: str) -> ChannelRecord:
        row = self._database.execute("SELECT json FROM channels WHERE id = ?", [channel]).fetchone()
        if row:
            return msgspec.json.decode(row[0], type=ChannelRecord)
        notes = ChannelRecord(int(time.time()) - 5)
        self._write("INSERT INTO channels VALUES (?, ?)", channel, msgspec.json.encode(notes))
        return notes

    def update_channel(self, channel: str, **changes: object) -> None:
        before = self.channel(channel)
        if (notes := msgspec.structs.replace(before, **changes)) != before:
            self._write(
                "UPDATE channels SET json = ? WHERE id = ?", msgspec.json.encode(notes), channel
            )

    def read_at(self, channels: Collection[str]) -> dict[str, int]:
        """Return up to when each has been read. Those that are new here are recorded together."""
        found = self._channel_records(channels)
        joined = ChannelRecord(int(time.time()) - 5)
        self._save_channels(new := {id_: joined for id_ in channels if id_ not in found})
        return {id_: record.read_at for id_, record in (found | new).items()}

    def mark_read(self, channels: Collection[str], at: int) -> None:
        found = self._channel_records(channels).items()
        self._save_channels({id_: msgspec.structs.replace(x, read_at=at) for id_, x in found})

    def _channel_records(self, channels: Collection[str]) -> dict[str, ChannelRecord]:
        wanted = "SELECT id, json FROM channels WHERE id IN (SELECT value FROM json_each(?))"
        rows = self._database.execute(wanted, [json_text.encode(list(channels))])
        return {id_: msgspec.json.decode(record, type=ChannelRecord) for id_, record in rows}

    def _save_channels(self, records: dict[str, ChannelRecord]) -> None:
        if rows := [(id_, msgspec.json.encode(record)) for id_, record in records.items()]:
            with transaction(self._database, self._path) as database:
                database.executemany(
                    "INSERT INTO channels VALUES (?1, ?2) ON CONFLICT DO UPDATE SET json = ?2", rows
                )
            self.on_change()

    def save_chain(self, channel: str, length: int) -> None:
        if length:
            self.update_channel(channel, agent_turns=length, last_turn_at=tags.next_timestamp())
        else:
            self.update_channel(channel, agent_turns=0)

    def session_of(self, key: ConversationKey) -> str | None:
        notes = self.channel(key.channel)
        return notes.thread_sessions.get(name) if (name := _name_of(key)) else notes.session

    def save_session(
        self, key: ConversationKey, session: str | None, totals: SessionTotals | None = None
    ) -> None:
        record = self.channel(key.channel)
        name = _name_of(key)
        whole = record.session if name else session
        others = [each for each in record.thread_sessions.items() if each[0] != name]
        threads: dict[str, str | None] = {}
        threads |= self._last_used(dict(others)) | ({name: session} if name else {})
        booked = record.totals | ({session: totals} if session and totals else {})
        self.update_channel(
            key.channel,
            session=whole,
            thread_sessions={thread: id_ for thread, id_ in threads.items() if id_},
            totals={id_: x for id_, x in booked.items() if id_ in (whole, *threads.values())},
        )

    def choices_in(self, key: ConversationKey) -> dict[OptionKind, str]:
        record = self.channel(key.channel)
        choices = record.choices | record.thread_choices.get(key.thread or "", {})
        return {kind: value for kind, value in choices.items() if value}

    def save_choice(self, key: ConversationKey, kind: OptionKind, value: str) -> None:
        """An empty value takes it back. A choice for a channel replaces those of its threads."""
        record = self.channel(key.channel)
        threads = record.thread_choices
        if key.thread is None:
            choices = {k: x for k, x in (record.choices | {kind: value}).items() if x}
            threads = {x: {k: own[k] for k in own if k != kind} for x, own in threads.items()}
        else:
            choices, own = record.choices, threads.get(key.thread, {}) | {kind: value}
            threads = self._last_used(threads) | {key.thread: own}
        threads = {thread: own for thread, own in threads.items() if own}
        self.update_channel(key.channel, choices=choices, thread_choices=threads)

    def _last_used(self, by_name: dict[str, T]) -> dict[str, T]:
        old = [*by_name][:-_MAX_SESSIONS]
        is_kept = "SELECT 1 FROM tasks WHERE id = ? AND is_kept"
        dropped = {x for x in old if not self._database.execute(is_kept, x.split()[:1]).fetchone()}
        return {name: value for name, value in by_name.items() if name not in dropped}

    def forget_sessions(self, place: ConversationKey) -> None:
        """Those of a whole channel, or of one thread."""
        if place.thread is None:
            self.update_channel(place.channel, session=None, thread_sessions={}, totals={})
            return
        sessions = self.channel(place.channel).thread_sessions
        kept = {name: id_ for name, id_ in sessions.items() if name.split()[0] != place.thread}
        self.update_channel(place.channel, thread_sessions=kept)

    def channels(self) -> list[str]:
        return [id_ for (id_,) in self._database.execute("SELECT id FROM channels")]

    def forget_channel(self, channel: str) -> None:
        self._write("DELETE FROM channels WHERE id = ?", channel)

    def task(self, task_id: str) -> StoredTask | None:
        row = self._database.execute("SELECT json FROM tasks WHERE id = ?", [task_id]).fetchone()
        return msgspec.json.decode(row[0], type=StoredTask) if row else None

    def task_with_checkout(self, checkout: str) -> str | None:
        found = self._database.execute("SELECT id FROM tasks WHERE checkout = ?", [checkout])
        return next((id_ for (id_,) in found), None)

    def tasks_naming(self, event_id: str) -> list[str]:
        wanted = "SELECT id FROM tasks WHERE instr(json, ?)"
        return [id_ for (id_,) in self._database.execute(wanted, [event_id.encode()])]

    def unsettled_tasks(self) -> list[str]:
        """Return those that are open or have a checkout, or that the relay may have missed."""
        wanted = "SELECT id FROM tasks WHERE is_kept OR updated_at > ? ORDER BY updated_at DESC"
        return [id_ for (id_,) in self._database.execute(wanted, [time.time() - _UNSENT_SECONDS])]

    def save_task(self, task: StoredTask) -> None:
        record = task.record
        is_kept = bool(task.checkout_made_at or (record.state and record.state.is_open))
        at = record.updated_at or record.created_at
        row = (record.id, record.checkout, is_kept, at, msgspec.json.encode(task))
        with transaction(self._database, self._path) as database:
            database.execute("INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?, ?)", row)

    def spent_on(self, day: date) -> Spend:
        row = self._database.execute("SELECT * FROM spend WHERE day = ?", [str(day)]).fetchone()
        return Spend(*row[1:]) if row else Spend()

    def spend(self, day: date, amount: Spend) -> None:
        total = msgspec.structs.astuple(self.spent_on(day) + amount)
        self._write("INSERT OR REPLACE INTO spend VALUES (?, ?, ?, ?)", str(day), *total)

    def revoked_rules(self) -> set[str]:
        return {id_ for (id_,) in self._database.execute("SELECT id FROM revoked_rules")}

    def revoke_rule(self, rule_id: str) -> None:
        """For good, or a relay could bring the rule back with its older event."""
        self._write("INSERT OR IGNORE INTO revoked_rules VALUES (?)", rule_id)

    def process_trees(self) -> list[ProcessTree]:
        rows = self._database.execute("SELECT json FROM families")
        return [msgspec.json.decode(process_tree, type=ProcessTree) for (process_tree,) in rows]

    def save_process_tree(self, process_tree: ProcessTree) -> None:
        self._write(
            "INSERT OR REPLACE INTO families VALUES (?, ?)",
            process_tree.pid,
            msgspec.json.encode(process_tree),
        )

    def forget_process_tree(self, process_tree: ProcessTree) -> None:
        self._write("DELETE FROM families WHERE pid = ?", process_tree.pid)

    def checkpoint(self) -> Checkpoint:
        """Sum up what a harness with another disk would need."""
        read = self._database.execute
        requests = sorted(self.open_requests(), key=lambda x: x.event.created_at)
        notes = {id_: self.channel(id_) for id_ in self.channels() if tags.is_channel_id(id_)}
        read_at = min((x.read_at for x in notes.values()), default=0) - BACKDATING_SECONDS
        floor = max(self.horizon, min([read_at, *(x.event.created_at for x in requests)]))
        handled = read(
            "SELECT id, created_at FROM events WHERE request IS NULL AND created_at >= ? "
            "ORDER BY created_at DESC LIMIT ?",
            [floor - BACKDATING_SECONDS, checkpoints.MAX_HANDLED + 1],
        ).fetchall()
        if len(handled) > checkpoints.MAX_HANDLED:  # What is forgotten must not be asked again.
            floor = max(floor, handled.pop()[1] + 1)
        prompted = [(short_id(x.id), x.prompted_at[:2]) for x in requests if x.prompted_at]
        threads = read(
            "SELECT * FROM threads ORDER BY seconds DESC LIMIT ?", [checkpoints.MAX_THREADS]
        )
        days = read("SELECT * FROM spend ORDER BY day DESC LIMIT 2")  # Time zones may differ.
        return Checkpoint(
            writer=self.name,
            at=tags.next_timestamp()[:2],
            floor=floor,
            handled=[short_id(id_) for id_, _ in handled],
            open=[each.id for each in requests[: checkpoints.MAX_OPEN]],
            prompted=dict(prompted[: checkpoints.MAX_PROMPTED]),
            threads={short_id(root): (seconds, ms) for root, seconds, ms in threads},
            channels={
                id_: ChannelCheckpoint(
                    x.joined_at, bool(x.session), x.agent_turns, x.last_turn_at[0]
                )
                for id_, x in list(notes.items())[: checkpoints.MAX_CHANNELS]
            },
            spend={day: Spend(*spent) for day, *spent in days},
        )

    def take_over(self, checkpoint: Checkpoint, marked: dict[str, str]) -> None:
        """Adopt another disk's checkpoint. Requests still open are found again in the channels."""
        with transaction(self._database, self._path) as database:
            database.execute("UPDATE origin SET first_started = ?", [checkpoint.floor])
            for rows in ("events WHERE request IS NOT NULL", "threads", "channels"):
                database.execute(f"DELETE FROM {rows}")
            database.executemany(
                "INSERT OR IGNORE INTO events VALUES (?, ?, NULL)",
                [(id_, checkpoint.at[0]) for id_ in checkpoint.handled],
            )
            database.executemany("INSERT OR IGNORE INTO marks VALUES (?, ?)", marked.items())
            for root, since in checkpoint.threads.items():
                database.execute("INSERT INTO threads VALUES (?, ?, ?)", (root, *since))
            for id_, saved in checkpoint.channels.items():
                session = ENDED if saved.had_session else None
                last_turn = (saved.last_turn_at, 0, "")
                notes = ChannelRecord(saved.joined_at, 0, session, saved.agent_turns, last_turn)
                row = (id_, msgspec.json.encode(notes))
                database.execute("INSERT INTO channels VALUES (?, ?)", row)
            for day, spent in checkpoint.spend.items():
                database.execute(
                    "INSERT INTO spend VALUES (?1, ?2, ?3, ?4) ON CONFLICT (day) DO UPDATE SET "
                    "turns = max(turns, ?2), tokens = max(tokens, ?3), cost = max(cost, ?4)",
                    (day, spent.turns, spent.tokens, spent.cost),
                )
        self._first_started = checkpoint.floor
        self._log_holds_text = True
        self._truncate_log()

    def prune(self) -> None:
        now = int(time.time())
        self._write(
            "DELETE FROM events WHERE request IS NULL AND created_at < ?",
            now - 2 * CATCH_UP_SECONDS,
        )
        self._write("DELETE FROM threads WHERE seconds < ?", now - _THREAD_SECONDS)
        self._write("DELETE FROM tasks WHERE NOT is_kept AND updated_at < ?", now - _THREAD_SECONDS)
        self._truncate_log()

    def _truncate_log(self) -> None:
        """SQLite's log keeps the text of requests that have ended. A reader can delay this."""
        if self._log_holds_text:
            with suppress(sqlite3.Error):
                self._log_holds_text = not truncate_log(self._database)

    def _write(self, statement: str, *values: object) -> None:
        with transaction(self._database, self._path) as database:
            database.execute(statement, values)
        self.on_change()


def _name_of(key: ConversationKey) -> str:
    return " ".join(filter(None, (key.task or key.thread, str(key.guests))))


def _encode(request: AgentRequest) -> bytes:
    fields = msgspec.to_builtins(request)
    del fields["state"]
    fields["standing"] = _STANDINGS.get(request.state)
    return msgspec.json.encode(fields)


def _decode(data: bytes) -> AgentRequest:
    request = msgspec.json.decode(data, type=AgentRequest)
    standing = msgspec.json.decode(data).get("standing")
    request.state = next((x for x in _STANDINGS if _STANDINGS[x] == standing), request.state)
    return request
