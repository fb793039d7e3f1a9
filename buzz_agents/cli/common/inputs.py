"""Text that a command is given on standard input or in a file."""

import sys
from pathlib import Path
from typing import BinaryIO

from buzz_core.errors import InvalidInput, NotFound
from buzz_core.text import one_line

_MAX_BYTES = 16 * 2**20


def text_or_stdin(value: str, *, exactly: bool = False) -> str:
    """Unless read `exactly`, input loses its byte order mark, and CRLF becomes LF."""
    if value != "-":
        return value
    try:
        return _read(sys.stdin.buffer, "Standard input", exactly)
    except (AttributeError, OSError):
        raise InvalidInput("Standard input is closed or unreadable. Pipe the text in.") from None


def file_or_stdin(path: Path | None, *, exactly: bool = False) -> str:
    if path is None or str(path) == "-":
        return text_or_stdin("-", exactly=exactly)
    try:
        with path.open("rb") as file:
            return _read(file, one_line(str(path)), exactly)
    except OSError as error:
        raise NotFound(
            f"Cannot read {one_line(str(path))}: {error.strerror}. Check the path."
        ) from None


def refuse_empty(text: str, allow_empty: bool) -> str:
    """Empty input most often means that an earlier step of a pipeline failed."""
    if not text and not allow_empty:
        raise InvalidInput("The text is empty, so nothing was saved. If you mean it: --allow-empty")
    return text


def normalise(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def _read(source: BinaryIO, name: str, exactly: bool) -> str:
    data = source.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise InvalidInput(f"{name} is over 16 MiB. Send less.")
    try:
        return data.decode() if exactly else normalise(data.decode())
    except UnicodeDecodeError:
        raise InvalidInput(f"{name} is not UTF-8 text. Convert it and try again.") from None
