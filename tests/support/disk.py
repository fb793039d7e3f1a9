"""What a folder's files hold, byte for byte."""

import os
from contextlib import suppress
from pathlib import Path


def files_holding(folder, text):
    """Return the files that hold a text, in any case."""
    found = []
    # `rglob` would fail on a folder that is erased meanwhile.
    for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        with suppress(OSError):
            found += [path.name] if text.lower().encode() in path.read_bytes().lower() else []
    return found
