"""Writes to SQLite."""

import sqlite3
import time
from collections.abc import Collection

import msgspec

from buzz_core.protocol import media, messages, tags
from relay import audit
from relay.audit import Link
from relay.state import Blob, ChannelState, Filed, Invite, Roster
from relay.store import search
from relay.store.sqlite.reading import SqliteSnapshot
from relay.store.sqlite.schema import FILE, READER, origin_words

_MAX_BUFFERED = 1000


class SqliteTransaction(SqliteSnapshot):
    """Nothing in a transaction reads the audit chain or the search index, so those are buffered."""

    def __init__(self, database: sqlite3.Connection) -> None:
        super().__init__(database)
        self._database = database
        self._inserted: tuple[str, int | None] = ("", None)
        self._texts: dict[int | None, tuple[str, str] | None] = {}
        self._links: list[Link] = []
        last = self._run("SELECT * FROM audit ORDER BY seq DESC LIMIT 1").fetchone()
        self._last_link = Link._make(last) if last else None

    @property
    def writes(self) -> int:
        return self._database.total_changes + (self._last_link.seq if self._last_link else 0)

    def insert(self, filed: Filed, files: Collection[str]) -> None:
        event, thread = filed.event, filed.thread
        seq = self._run(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?)",
            (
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
                filed.depth == 0 or (filed.depth == 1 and messages.is_broadcast(event)),
                event.to_json(),
            ),
        ).lastrowid
        self._inserted = (event.id, seq)
        if rows := [(*tag, event.created_at, seq, event.kind) for tag in _indexed(filed, files)]:
            self._database.executemany("INSERT INTO tags VALUES (?, ?, ?, ?, ?)", rows)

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
        seq = self._inserted[1] if self._inserted[0] == event.id else self._seq(event.id)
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
        if state.info.participants:
            self._put("dm", " ".join(sorted(state.info.participants)), state.info.id)

    def put_owner(self, agent: str, owner: str) -> None:
        self._put("owner", agent, owner)

    def put_roster(self, roster: Roster) -> None:
        self._put("roster", "", roster)

    def put_invite(self, invite: Invite) -> None:
        self._put("invite", invite.digest, invite)

    def drop_invite(self, digest: str) -> None:
        self._run("DELETE FROM records WHERE sort = 'invite' AND key = ?", [digest])

    def put_blob(self, blob: Blob) -> None:
        self._put("blob", blob.sha256, blob)

    def flush(self) -> None:
        """Write the buffers, a few statements in all: each one gives up the interpreter lock."""
        if self._links:
            marks = ",".join(["(?,?,?,?,?,?,?)"] * len(self._links))
            self._run(
                f"INSERT INTO audit VALUES {marks}", [v for link in self._links for v in link]
            )
        if gone := [seq for seq, text in self._texts.items() if text is None]:
            self._run(
                "DELETE FROM texts WHERE rowid IN (SELECT value FROM json_each(?))", [str(gone)]
            )
        if texts := [(seq, *text) for seq, text in self._texts.items() if text]:
            marks = ",".join(["(?,?,?)"] * len(texts))
            statement = f"INSERT OR REPLACE INTO texts (rowid, words, origin) VALUES {marks}"
            self._run(statement, [value for text in texts for value in text])
            words = msgspec.json.encode({word for _, text, _ in texts for word in text.split()})
            self._run(
                "INSERT OR IGNORE INTO vocabulary SELECT value FROM json_each(?)", [words.decode()]
            )
        self._links, self._texts = [], {}

    def _put(self, sort: str, key: str, value: object) -> None:
        row = (sort, key, msgspec.json.encode(value))
        self._run("INSERT OR REPLACE INTO records VALUES (?, ?, ?)", row)


def _indexed(filed: Filed, files: Collection[str]) -> set[tuple[str, str]]:
    own = (tag for tag in filed.event.tags if len(tag) > 1 and len(tag[0]) == 1)
    return {
        *((tag[0], tag[1]) for tag in own if tag[0] != tags.CHANNEL),
        *((READER, key) for key in filed.readers or ()),
        *((FILE, sha256) for sha256 in files),
    }
