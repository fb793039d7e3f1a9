"""Many rows to one statement.

Each statement gives up the interpreter lock and must win it back from the event loop, which costs
more than the row itself.
"""

import sqlite3
from collections.abc import Sequence
from itertools import chain
from types import NoneType

_MAX_ROWS = 128

# These change no value. Without them, sqlite3 tries two failing lookups to bind each such value.
sqlite3.register_adapter(bytes, bytearray)
sqlite3.register_adapter(bool, int)
sqlite3.register_adapter(NoneType, {None: None}.get)


def insert_rows(
    database: sqlite3.Connection, insert: str, rows: Sequence[Sequence[object]]
) -> None:
    # Powers of two, so that few enough statements are compiled for all to stay cached.
    done = 0
    while done < len(rows):
        count = min(1 << (len(rows) - done).bit_length() - 1, _MAX_ROWS)
        marks = ",".join([f"({','.join('?' * len(rows[0]))})"] * count)
        values = [*chain.from_iterable(rows[done : done + count])]
        database.execute(f"{insert} VALUES {marks}", values)
        done += count
