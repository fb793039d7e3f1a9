"""The tables. Step `n` takes format `n` to `n + 1`."""

import sqlite3

from relay.store.sqlite import search_index


def _to_format_2(database: sqlite3.Connection) -> None:
    search_index.split_format_1(database)
    database.execute("INSERT INTO records SELECT 'upgrade', '', x'31' FROM events LIMIT 1")


MIGRATIONS = (
    """
    CREATE TABLE events (
        seq INTEGER PRIMARY KEY,
        id BLOB NOT NULL,
        author BLOB NOT NULL,
        kind INTEGER NOT NULL,
        created_at INTEGER NOT NULL,
        channel TEXT NOT NULL,
        slot TEXT,
        readers TEXT,
        root TEXT,
        parent TEXT,
        depth INTEGER NOT NULL,
        top_level INTEGER NOT NULL,
        hidden INTEGER NOT NULL DEFAULT 0,
        json BLOB NOT NULL
    );
    CREATE UNIQUE INDEX by_id ON events (id);
    CREATE INDEX by_channel ON events (channel, kind, created_at, id DESC);
    CREATE INDEX by_author ON events (author, kind, created_at);
    CREATE INDEX by_slot ON events (author, kind, slot) WHERE slot IS NOT NULL;
    CREATE INDEX by_root ON events (root, created_at) WHERE root IS NOT NULL;
    CREATE TABLE tags (
        name TEXT, value TEXT, created_at INTEGER, seq INTEGER, kind INTEGER,
        PRIMARY KEY (name, value, created_at, seq)
    ) WITHOUT ROWID;

    CREATE VIRTUAL TABLE texts USING fts5 (words, origin, tokenize = 'ascii', columnsize = 0);
    INSERT INTO texts (texts, rank) VALUES ('automerge', 8);
    CREATE TABLE vocabulary (word TEXT PRIMARY KEY) WITHOUT ROWID;

    CREATE TABLE records (
        sort TEXT, key TEXT, value BLOB NOT NULL, PRIMARY KEY (sort, key)
    ) WITHOUT ROWID;
    CREATE TABLE audit (
        seq INTEGER PRIMARY KEY, at INTEGER, action TEXT, actor BLOB, subject BLOB, detail TEXT,
        hash BLOB
    )
    """,
    _to_format_2,
    "CREATE TABLE recent_texts (seq INTEGER PRIMARY KEY, words TEXT, origin TEXT)",
    search_index.add_dates,
)
