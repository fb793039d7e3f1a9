"""Many rows to one statement.

Each statement gives up the interpreter lock and must win it back from the event loop, which costs
more than the row itself.
"""

import sqlite3
from collections.abc import Sequence

_MAX_ROWS = 128


def insert_rows(
    database: sqlite3.Connection, insert: str, rows: Sequence[Sequence[object]]
) -> None:
    # Powers of two, so that few enough statements are compiled for all to stay cached.
    done = 0
    while done < len(rows):
        count = min(1 << (len(rows) - done).bit_length() - 1, _MAX_ROWS)
        marks = ",".join([f"({','.join('?' * len(rows[0]))})"] * count)
        values = [value for row in rows[done : done + count] for value in row]
        database.execute(f"{insert} VALUES {marks}", values)
        done += count
