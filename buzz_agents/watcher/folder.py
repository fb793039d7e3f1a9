"""The watcher's folder. A status line reads the count from it, so this imports little."""

import fcntl
from contextlib import suppress
from pathlib import Path

COUNT = "count"
COUNT_ASKED = "count-asked"


def folder_in(home: Path) -> Path:
    return home / "watcher"


def live_count(home: Path) -> int | None:
    """Return how many things need you, if a watcher is keeping that up to date."""
    folder = folder_in(home)
    with suppress(OSError, ValueError), (folder / "running.lock").open("rb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            (folder / COUNT_ASKED).touch()
            return int((folder / COUNT).read_bytes())
    return None
