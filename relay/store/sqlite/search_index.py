"""The full-text index, in partitions of consecutive events, each with a table of its words.

FTS5 keeps a deleted text's words until it happens to merge them away. Forcing that rewrites the
whole index, and on SQLite 3.40 corrupts it after about a thousand times. So a partition is built
afresh instead, which takes the same time however long the history is.

FTS5 writes a new segment at each commit, whether of one text or hundreds. So the newest texts wait
in the plain table `recent_texts`, which a search reads through, and enter the index together.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby

import msgspec

from relay.store.sqlite.bulk import insert_rows

PARTITION_EVENTS = 16_384
RECENT_EVENTS = 512
_LONG_TEXT = 4000
_MAX_COMPLETIONS = 64
_TRIED_TOGETHER = 32
_LAST = "\U0010ffff"
_WIDEN_DATES = """
    INSERT INTO dates SELECT seq / ?, min(created_at), max(created_at)
    FROM json_each(?) CROSS JOIN events ON seq = value GROUP BY 1
    ON CONFLICT (number) DO UPDATE
    SET earliest = min(earliest, excluded.earliest), latest = max(latest, excluded.latest)
"""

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


def partitions_with(
    database: sqlite3.Connection, prefixes: Collection[str], since: int | None, until: int | None
) -> Iterator[int]:
    """Yield, newest first, those that have a word for each prefix. One statement tries many."""
    outside = "SELECT number FROM dates WHERE latest < ? OR earliest > ?"
    ruled_out = set(database.execute(outside, (since, until)))
    in_time = [number for number in partitions(database) if (number,) not in ruled_out]
    for _, group in groupby(in_time, lambda number: number // _TRIED_TOGETHER):
        numbers = list(group)
        statement = " UNION ALL ".join(
            f"SELECT {x} WHERE EXISTS (SELECT 1 FROM words_{x} WHERE word >= :low AND word < :high)"
            for x in numbers
        )
        for prefix in sorted(prefixes, key=len, reverse=True):
            if numbers:
                found = set(database.execute(statement, {"low": prefix, "high": prefix + _LAST}))
                numbers = [number for number in numbers if (number,) in found]
        yield from numbers


def completions(database: sqlite3.Connection, partition: int, run: Sequence[str]) -> list[str]:
    """Spell out the prefix that ends a run of words, as FTS5 phrases.

    FTS5's own `*` reads every match before it returns the first.
    """
    *start, prefix = run
    found = database.execute(
        f"SELECT word FROM words_{partition} WHERE word >= ? AND word < ? LIMIT ?",
        (prefix, prefix + _LAST, _MAX_COMPLETIONS + 1),
    ).fetchall()
    if len(found) > _MAX_COMPLETIONS:
        return [f'"{" ".join(run)}"*']
    return [f'"{" ".join([*start, word])}"' for (word,) in found]


def words_between(database: sqlite3.Connection, first: int, last: int) -> dict[int, str]:
    statement = "SELECT seq, words FROM recent_texts WHERE seq BETWEEN ? AND ?"
    words: dict[int, str] = dict(database.execute(statement, (first, last)))
    for number in partitions(database):
        if first // PARTITION_EVENTS <= number <= last // PARTITION_EVENTS:
            statement = f"SELECT rowid, words FROM texts_{number} WHERE rowid BETWEEN ? AND ?"
            words.update(database.execute(statement, (first, last)))
    return words


def add(database: sqlite3.Connection, entries: Sequence[Entry], *, may_wait: bool) -> None:
    """Only texts that are newer than all others may wait, since a search reads those first."""
    if may_wait and all(len(words) < _LONG_TEXT for _, words, _ in entries):
        insert_rows(database, "INSERT INTO recent_texts", entries)
    else:
        statement = "SELECT json_group_array(json_array(seq, words, origin)) FROM recent_texts"
        ((recent,),) = database.execute(statement)
        database.execute("DELETE FROM recent_texts")
        entries = [*msgspec.json.decode(recent, type=list[Entry]), *entries]
        _index(database, entries)
        database.execute(_WIDEN_DATES, (PARTITION_EVENTS, str([seq for seq, _, _ in entries])))


def _index(database: sqlite3.Connection, entries: Iterable[Entry]) -> None:
    grouped: defaultdict[int, list[Entry]] = defaultdict(list)
    for entry in entries:
        grouped[entry[0] // PARTITION_EVENTS].append(entry)
    for number, rows in grouped.items():
        if database.execute("INSERT OR IGNORE INTO partitions VALUES (?, 0)", [number]).rowcount:
            _create(database, number)
        insert_rows(database, f"INSERT INTO texts_{number} (rowid, words, origin)", rows)
        words = sorted(set(" ".join(row[1] for row in rows).split()))
        statement = f"INSERT OR IGNORE INTO words_{number} SELECT value FROM json_each(?)"
        database.execute(statement, [msgspec.json.encode(words).decode()])


def remove(database: sqlite3.Connection, sequence: Collection[int]) -> None:
    touched = {seq // PARTITION_EVENTS for seq in sequence}
    if not touched:
        return
    among, listed = "rowid IN (SELECT value FROM json_each(?))", [str(list(sequence))]
    database.execute(f"DELETE FROM recent_texts WHERE {among}", listed)
    for number in touched.intersection(partitions(database)):
        if database.execute(f"DELETE FROM texts_{number} WHERE {among}", listed).rowcount:
            database.execute("UPDATE partitions SET is_stale = 1 WHERE number = ?", [number])


def rebuild_one(database: sqlite3.Connection) -> bool:
    """Rebuild a partition that holds the words of removed texts. Say whether there are more."""
    add(database, (), may_wait=False)  # Emptying `recent_texts` wipes its pages.
    stale = database.execute("SELECT number FROM partitions WHERE is_stale").fetchall()
    if stale:
        (number,) = stale[0]
        entries = database.execute(f"SELECT rowid, words, origin FROM texts_{number}").fetchall()
        database.execute(f"DROP TABLE texts_{number}")
        database.execute(f"DROP TABLE words_{number}")
        database.execute("DELETE FROM partitions WHERE number = ?", [number])
        _index(database, entries)
    return len(stale) > 1


def add_dates(database: sqlite3.Connection) -> None:
    """Let a search between two dates pass over the other partitions."""
    database.execute(
        "CREATE TABLE dates (number INTEGER PRIMARY KEY, earliest INTEGER, latest INTEGER)"
    )
    for number in partitions(database):
        database.execute(
            "INSERT INTO dates SELECT ?, min(created_at), max(created_at) FROM events "
            "WHERE seq >= ? AND seq < ?",
            (number, number * PARTITION_EVENTS, (number + 1) * PARTITION_EVENTS),
        )


def split_format_1(database: sqlite3.Connection) -> None:
    database.execute("CREATE TABLE partitions (number INTEGER PRIMARY KEY, is_stale INTEGER)")
    (last,) = database.execute("SELECT ifnull(max(seq), 0) FROM events").fetchone()
    for start in range(0, last + 1, PARTITION_EVENTS):
        statement = "SELECT rowid, words, origin FROM texts WHERE rowid >= ? AND rowid < ?"
        _index(database, database.execute(statement, (start, start + PARTITION_EVENTS)).fetchall())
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
