"""What a folder's files hold, byte for byte."""

from contextlib import suppress


def files_holding(folder, text):
    """Return the files that hold a text, in any case."""
    found = []
    for path in folder.rglob("*"):
        with suppress(OSError):
            found += [path.name] if text.lower().encode() in path.read_bytes().lower() else []
    return found
