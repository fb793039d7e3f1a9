"""Writes to SQLite."""

import sqlite3
import time
from collections.abc import Collection, Sequence

import msgspec

from buzz_core.protocol import media, messages, tags
from relay import audit
from relay.audit import Link
from relay.state import Blob, ChannelState, Filed, Invite, RepoState, Roster, place_of
from relay.store import search
from relay.store.sqlite.reading import SqliteSnapshot
from relay.store.sqlite.schema import FILE, READER, origin_words
from relay.workflows.state import Progress, Registered

_MAX_BUFFERED = 1000
_MAX_ROWS = 128


class SqliteTransaction(SqliteSnapshot):
    """Rows wait in buffers and go in many to a statement.

    Each statement gives up the interpreter lock and must win it back from the event loop, which
    costs more than the row itself.
    """

    def __init__(self, database: sqlite3.Connection, expected: Collection[str]) -> None:
        super().__init__(database)
        self._database = database
        self._events: dict[str, tuple[object, ...]] = {}
        self._tags: list[tuple[object, ...]] = []
        self._texts: dict[int | None, tuple[str, str] | None] = {}
        self._links: list[Link] = []
        self._records_put = 0
        self._run = self._run_after_buffers
        last = database.execute("SELECT * FROM audit ORDER BY seq DESC LIMIT 1").fetchone()
        self._last_link = Link._make(last) if last else None
        self._last_seq: int = database.execute("SELECT ifnull(max(seq), 0) FROM events").fetchone()[
            0
        ]
        self._absent = self._absent_among(expected)

    @property
    def writes(self) -> int:
        # Every write is a record or is audited. Rows leaving a buffer are an earlier job's writes.
        return self._records_put + (self._last_link.seq if self._last_link else 0)

    def has(self, event_id: str) -> bool:
        return event_id not in self._absent and super().has(event_id)

    def insert(self, filed: Filed, files: Collection[str]) -> None:
        event, thread = filed.event, filed.thread
        seq = self._last_seq = self._last_seq + 1
        self._absent.discard(event.id)
        self._events[event.id] = (
            seq,
            bytes.fromhex(event.id),
            bytes.fromhex(event.pubkey),
            event.kind,
            event.created_at,
            filed.channel,
            filed.slot,
            None if filed.readers is None else " ".join(filed.readers),
            thread and thread.root,
            thread and thread.parent,
            filed.depth,
            int(filed.depth == 0 or (filed.depth == 1 and messages.is_broadcast(event))),
            0,
            event.to_json(),
        )
        self._tags += ((*tag, event.created_at, seq, event.kind) for tag in _indexed(filed, files))

    def hide(self, event_id: str) -> None:
        seq = self._seq(event_id)
        self._run("UPDATE events SET hidden = 1, slot = NULL WHERE seq = ?", [seq])
        self._texts[seq] = None

    def discard(self, event_id: str) -> None:
        filed, seq = self.event(event_id), self._seq(event_id)
        assert filed, "only the occupant of a slot is discarded"
        self._run("DELETE FROM events WHERE seq = ?", [seq])
        self._texts[seq] = None
        indexed = _indexed(filed, media.files_linked_by(filed.event))
        self._database.executemany(
            "DELETE FROM tags WHERE (name, value, created_at, seq) = (?, ?, ?, ?)",
            [(*tag, filed.event.created_at, seq) for tag in indexed],
        )

    def index_text(self, filed: Filed, text: str) -> None:
        event = filed.event
        seq = (
            self._last_seq if next(reversed(self._events), "") == event.id else self._seq(event.id)
        )
        origin = " ".join(origin_words(filed.channel, event.pubkey))
        self._texts[seq] = (" ".join(search.words(text)), origin)

    def audit(self, action: str, actor: str, subject: str, detail: str) -> None:
        keys = bytes.fromhex(actor), bytes.fromhex(subject)
        self._last_link = audit.link(self._last_link, int(time.time()), action, *keys, detail)
        self._links.append(self._last_link)
        if len(self._links) >= _MAX_BUFFERED:
            self.flush()

    def put_channel(self, state: ChannelState) -> None:
        self._channels[state.info.id] = state
        self._put("channel", state.info.id, state)
        self._put("version", "", self.version() + 1)
        if state.info.participants:
            self._put("dm", " ".join(sorted(state.info.participants)), state.info.id)

    def put_repo(self, state: RepoState) -> None:
        self._put("repo", place_of(state.info.id), state)
        self._put("version", "", self.version() + 1)

    def put_owner(self, agent: str, owner: str) -> None:
        self._put("owner", agent, owner)

    def put_roster(self, roster: Roster) -> None:
        self._put("roster", "", roster)
        self._put("version", "", self.version() + 1)

    def put_invite(self, invite: Invite) -> None:
        self._put("invite", invite.digest, invite)

    def drop_invite(self, digest: str) -> None:
        self._run("DELETE FROM records WHERE sort = 'invite' AND key = ?", [digest])

    def put_blob(self, blob: Blob) -> None:
        self._put("blob", blob.sha256, blob)

    def put_workflow(self, entry: Registered) -> None:
        self._put("workflow", entry.workflow.id, entry)

    def drop_workflow(self, id_: str) -> None:
        self._run("DELETE FROM records WHERE sort = 'workflow' AND key = ?", [id_])

    def put_run(self, progress: Progress) -> None:
        self._put("run", progress.run.id, progress)

    def drop_run(self, id_: str) -> None:
        self._run("DELETE FROM records WHERE sort = 'run' AND key = ?", [id_])

    def flush(self) -> None:
        self._flush_events()
        self._insert_rows("INSERT INTO audit", self._links)
        if gone := [seq for seq, text in self._texts.items() if text is None]:
            self._run(
                "DELETE FROM texts WHERE rowid IN (SELECT value FROM json_each(?))", [str(gone)]
            )
        if texts := [(seq, *text) for seq, text in self._texts.items() if text]:
            self._insert_rows("INSERT OR REPLACE INTO texts (rowid, words, origin)", texts)
            words = msgspec.json.encode(set(" ".join(text[1] for text in texts).split())).decode()
            self._run("INSERT OR IGNORE INTO vocabulary SELECT value FROM json_each(?)", [words])
        self._links, self._texts = [], {}

    def _flush_events(self) -> None:
        self._insert_rows("INSERT INTO events", list(self._events.values()))
        self._insert_rows("INSERT INTO tags", self._tags)
        self._events, self._tags = {}, []

    def _run_after_buffers(
        self, statement: str, parameters: Sequence[object] = (), /
    ) -> sqlite3.Cursor:
        """No lookup reads the audit chain or the search index, so those buffers can wait."""
        if self._events:
            self._flush_events()
        return self._database.execute(statement, parameters)

    def _insert_rows(self, insert: str, rows: Sequence[Sequence[object]]) -> None:
        # Powers of two, so that few enough statements are compiled for all to stay cached.
        done = 0
        while done < len(rows):
            count = min(1 << (len(rows) - done).bit_length() - 1, _MAX_ROWS)
            marks = ",".join([f"({','.join('?' * len(rows[0]))})"] * count)
            values = [value for row in rows[done : done + count] for value in row]
            self._database.execute(f"{insert} VALUES {marks}", values)
            done += count

    def _absent_among(self, ids: Collection[str]) -> set[str]:
        ids = list(ids)[:_MAX_BUFFERED]
        statement = f"SELECT id FROM events WHERE id IN ({','.join('?' * len(ids))})"
        stored = self._database.execute(statement, [bytes.fromhex(id_) for id_ in ids])
        return set(ids) - {id_.hex() for (id_,) in stored}

    def _put(self, sort: str, key: str, value: object) -> None:
        self._records_put += 1
        row = (sort, key, msgspec.json.encode(value))
        self._run("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", row)


def _indexed(filed: Filed, files: Collection[str]) -> set[tuple[str, str]]:
    own = (tag for tag in filed.event.tags if len(tag) > 1 and len(tag[0]) == 1)
    return {
        *((tag[0], tag[1]) for tag in own if tag[0] != tags.CHANNEL),
        *((READER, key) for key in filed.readers or ()),
        *((FILE, sha256) for sha256 in files),
    }
