"""What a harness must not forget: its queue, what it has handled, its sessions and its spend."""

import secrets
import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date
from pathlib import Path

import msgspec

from buzz_agents.harness.processes import ProcessTree
from buzz_agents.harness.scheduling.request import AgentRequest, ConversationKey, RequestState
from buzz_core.client.state.progress import CATCH_UP_SECONDS
from buzz_core.local.stores import open_database, transaction, truncate_log
from buzz_core.protocol import tags
from buzz_core.protocol.agents import checkpoints
from buzz_core.protocol.agents.checkpoints import ChannelCheckpoint, Checkpoint, short_id
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat.messages import RequestStatus
from buzz_core.protocol.tags import Order

ENDED = "ended"
"""In place of a session that is full or on another disk. Its loss is announced."""
BACKDATING_SECONDS = 960
"""A relay takes events dated up to 15 minutes from its own clock."""

_THREAD_SECONDS = 90 * 86400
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
    """By thread, for a conversation that is one."""
    totals: dict[str, SessionTotals] = {}
    """By session."""
    choices: dict[OptionKind, str] = {}
    """What the owner has switched to here."""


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

    def oldest_open_request(self, channel: str) -> int | None:
        """Return its date."""
        oldest: int | None = self._database.execute(
            "SELECT min(created_at) FROM events JOIN marks USING (id) "
            "WHERE request IS NOT NULL AND channel = ?",
            [channel],
        ).fetchone()[0]
        return oldest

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

    def save_chain(self, channel: str, length: int) -> None:
        if length:
            self.update_channel(channel, agent_turns=length, last_turn_at=tags.next_timestamp())
        else:
            self.update_channel(channel, agent_turns=0)

    def session_of(self, key: ConversationKey) -> str | None:
        notes = self.channel(key.channel)
        return notes.thread_sessions.get(key.thread) if key.thread else notes.session

    def save_session(
        self, key: ConversationKey, session: str | None, totals: SessionTotals | None = None
    ) -> None:
        record = self.channel(key.channel)
        whole = record.session if key.thread else session
        threads = record.thread_sessions | ({key.thread: session} if key.thread else {})
        booked = record.totals | ({session: totals} if session and totals else {})
        self.update_channel(
            key.channel,
            session=whole,
            thread_sessions={thread: id_ for thread, id_ in threads.items() if id_},
            totals={id_: x for id_, x in booked.items() if id_ in (whole, *threads.values())},
        )

    def forget_sessions(self, channel: str) -> None:
        self.update_channel(channel, session=None, thread_sessions={}, totals={})

    def channels(self) -> list[str]:
        return [id_ for (id_,) in self._database.execute("SELECT id FROM channels")]

    def forget_channel(self, channel: str) -> None:
        self._write("DELETE FROM channels WHERE id = ?", channel)

    def spent_on(self, day: date) -> Spend:
        row = self._database.execute("SELECT * FROM spend WHERE day = ?", [str(day)]).fetchone()
        return Spend(*row[1:]) if row else Spend()

    def spend(self, day: date, amount: Spend) -> None:
        total = msgspec.structs.astuple(self.spent_on(day) + amount)
        self._write("INSERT OR REPLACE INTO spend VALUES (?, ?, ?, ?)", str(day), *total)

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
        requests = self.open_requests()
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


def _encode(request: AgentRequest) -> bytes:
    """Of a request's states only "paused" outlasts the process, in the field `standing`."""
    fields = msgspec.to_builtins(request)
    del fields["state"]
    fields["standing"] = RequestStatus.PAUSED if request.state is RequestState.PAUSED else None
    return msgspec.json.encode(fields)


def _decode(data: bytes) -> AgentRequest:
    request = msgspec.json.decode(data, type=AgentRequest)
    if msgspec.json.decode(data).get("standing") == RequestStatus.PAUSED:
        request.state = RequestState.PAUSED
    return request
