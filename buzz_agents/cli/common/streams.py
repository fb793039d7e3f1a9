"""Clear errors for standard streams that are closed or full, or whose reader has gone."""

import io
import sys
from typing import Any, TextIO

from buzz_core.errors import InvalidInput, StorageError


class OutputPipeClosed(Exception):
    """The reader of standard output has closed the pipe, as `head` does."""


class _GuardedFile(io.FileIO):
    """Drops all that follows a failure, or Python would report it again as it exits."""

    has_failed = False

    def write(self, data: Any, /) -> int:
        try:
            return len(data) if self.has_failed else super().write(data)
        except OSError as error:
            self.has_failed = True
            if self.fileno() == 2:  # There is nowhere to say so, and the exit code still holds.
                return len(data)
            if isinstance(error, BrokenPipeError):
                raise OutputPipeClosed from None
            raise StorageError(
                f"Cannot write standard output: {error.strerror}. Send it elsewhere. "
                "Any change that the command made stands."
            ) from None


def guard() -> None:
    """Replace the standard streams themselves, so that click's own output is guarded too."""
    sys.stdin = sys.stdin or io.StringIO()
    sys.stderr = _guarded(sys.stderr) if sys.stderr else io.TextIOWrapper(io.BytesIO())
    if not sys.stdout:
        raise InvalidInput("Standard output is closed, so nothing was done. Try >/dev/null.")
    sys.stdout = _guarded(sys.stdout)


def _guarded(stream: TextIO) -> TextIO:
    raw = _GuardedFile(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(
        io.BufferedWriter(raw), stream.encoding, stream.errors, line_buffering=True
    )
