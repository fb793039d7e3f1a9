"""The full-text index, in partitions of consecutive events, each with a table of its words.

FTS5 keeps a deleted text's words until it happens to merge them away. Forcing that rewrites the
whole index, and on SQLite 3.40 corrupts it after about a thousand times. So a partition is built
afresh instead, which takes the same time however long the history is.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import msgspec

from relay.store.sqlite.bulk import insert_rows

PARTITION_EVENTS = 16_384
_MAX_COMPLETIONS = 64

Entry = tuple[int, str, str]
"""An event's number, its words, and its `origin_words`."""


def origin_words(channel: str, author: str) -> tuple[str, str]:
    """Words that let the search index itself narrow by channel and author."""
    return f"c{channel.replace('-', '')[:16]}", f"a{author[:16]}"


def partitions(database: sqlite3.Connection) -> list[int]:
    """Newest first."""
    return [
        number for (number,) in database.execute("SELECT number FROM partitions ORDER BY 1 DESC")
    ]


def completions(database: sqlite3.Connection, partition: int, run: Sequence[str]) -> list[str]:
    """Spell out the prefix that ends a run of words, as FTS5 phrases.

    FTS5's own `*` reads every match before it returns the first.
    """
    *start, prefix = run
    found = database.execute(
        f"SELECT word FROM words_{partition} WHERE word >= ? AND word < ? LIMIT ?",
        (prefix, prefix + "\U0010ffff", _MAX_COMPLETIONS + 1),
    ).fetchall()
    if len(found) > _MAX_COMPLETIONS:
        return [f'"{" ".join(run)}"*']
    return [f'"{" ".join([*start, word])}"' for (word,) in found]


def words_between(database: sqlite3.Connection, first: int, last: int) -> dict[int, str]:
    words: dict[int, str] = {}
    for number in partitions(database):
        if first // PARTITION_EVENTS <= number <= last // PARTITION_EVENTS:
            statement = f"SELECT rowid, words FROM texts_{number} WHERE rowid BETWEEN ? AND ?"
            words.update(database.execute(statement, (first, last)))
    return words


def add(database: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    grouped: defaultdict[int, list[Entry]] = defaultdict(list)
    for entry in entries:
        grouped[entry[0] // PARTITION_EVENTS].append(entry)
    for number, rows in grouped.items():
        if database.execute("INSERT OR IGNORE INTO partitions VALUES (?, 0)", [number]).rowcount:
            _create(database, number)
        insert_rows(database, f"INSERT INTO texts_{number} (rowid, words, origin)", rows)
        words = msgspec.json.encode(set(" ".join(row[1] for row in rows).split())).decode()
        database.execute(
            f"INSERT OR IGNORE INTO words_{number} SELECT value FROM json_each(?)", [words]
        )


def remove(database: sqlite3.Connection, sequence: Collection[int]) -> None:
    touched = {seq // PARTITION_EVENTS for seq in sequence}
    if not touched:
        return
    for number in touched.intersection(partitions(database)):
        statement = f"DELETE FROM texts_{number} WHERE rowid IN (SELECT value FROM json_each(?))"
        if database.execute(statement, [str(list(sequence))]).rowcount:
            database.execute("UPDATE partitions SET is_stale = 1 WHERE number = ?", [number])


def rebuild_one(database: sqlite3.Connection) -> bool:
    """Rebuild a partition that holds the words of removed texts. Say whether there are more."""
    stale = database.execute("SELECT number FROM partitions WHERE is_stale").fetchall()
    if stale:
        (number,) = stale[0]
        entries = database.execute(f"SELECT rowid, words, origin FROM texts_{number}").fetchall()
        database.execute(f"DROP TABLE texts_{number}")
        database.execute(f"DROP TABLE words_{number}")
        database.execute("DELETE FROM partitions WHERE number = ?", [number])
        add(database, entries)
    return len(stale) > 1


def split_format_1(database: sqlite3.Connection) -> None:
    database.execute("CREATE TABLE partitions (number INTEGER PRIMARY KEY, is_stale INTEGER)")
    (last,) = database.execute("SELECT ifnull(max(seq), 0) FROM events").fetchone()
    for start in range(0, last + 1, PARTITION_EVENTS):
        statement = "SELECT rowid, words, origin FROM texts WHERE rowid >= ? AND rowid < ?"
        add(database, database.execute(statement, (start, start + PARTITION_EVENTS)).fetchall())
    database.execute("DROP TABLE texts")
    database.execute("DROP TABLE vocabulary")


def _create(database: sqlite3.Connection, number: int) -> None:
    texts = f"texts_{number}"
    database.execute(
        f"CREATE VIRTUAL TABLE {texts} "
        "USING fts5 (words, origin, tokenize = 'ascii', columnsize = 0)"
    )
    database.execute(f"INSERT INTO {texts} ({texts}, rank) VALUES ('automerge', 8)")
    database.execute(f"CREATE TABLE words_{number} (word TEXT PRIMARY KEY) WITHOUT ROWID")
