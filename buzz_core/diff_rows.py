"""One file's unified diff as rows, each with its line numbers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from buzz_core.text import printable
from buzz_core.visible import visible

HEADING, _NOTE = "@", "\\"
UNNUMBERED = "@@ @@"
"""Heads a hunk whose place in its file is not known."""

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})")
_BARE_HUNK = re.compile(r"@@ -[\d,]+ \+[\d,]+ @@")
_SHOWN_HEADERS = ("new file", "deleted file", "old mode", "new mode", "rename from", "copy from")
_OTHER_BREAKS = re.compile("[\r\u2028\u2029]")


class DiffRow(NamedTuple):
    sign: str
    text: str
    old: int = 0
    new: int = 0

    @property
    def is_code(self) -> bool:
        return self.sign not in (HEADING, _NOTE)


def rows_of(diff: str) -> Iterator[DiffRow]:
    old = new = 0
    in_hunk = is_numbered = False
    for raw in diff.removesuffix("\n").split("\n"):
        line = _shown(raw)
        sign = line[:1] or " "
        if sign == HEADING and ((hunk := _HUNK.match(line)) or line == UNNUMBERED):
            if in_hunk:
                yield DiffRow(_NOTE, "")
            old, new = (int(hunk[1]), int(hunk[2])) if hunk else (0, 0)
            in_hunk, is_numbered = True, bool(hunk)
            yield DiffRow(HEADING, line.expandtabs(4))
        elif in_hunk and sign in "+- ":
            is_old, is_new = sign != "+", sign != "-"
            yield DiffRow(sign, line[1:].expandtabs(4), old if is_old else 0, new if is_new else 0)
            old += is_old and is_numbered
            new += is_new and is_numbered
        elif in_hunk or line.startswith(_SHOWN_HEADERS):
            yield DiffRow(_NOTE, line.expandtabs(4))


def lines_of(text: str) -> list[str]:
    """Return a file's lines as a diff's rows have them."""
    return [_shown(raw).expandtabs(4) for raw in text.removesuffix("\n").split("\n") if text]


def _shown(raw: str) -> str:
    return printable(_OTHER_BREAKS.sub("\ufffd", raw.removesuffix("\r")))


def exact_rows_of(diff: str) -> Iterator[DiffRow]:
    """For a diff that must be approved: no text is dropped, and hidden characters are marked."""
    old = new = 0
    in_hunk = False
    for line in diff.removesuffix("\n").split("\n"):
        sign = line[:1] or " "
        if hunk := _HUNK.match(line):
            if not _BARE_HUNK.fullmatch(line):
                yield DiffRow(HEADING, visible(line))
            elif in_hunk:  # The line numbers say the rest.
                yield DiffRow(HEADING, "⋯")
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
        elif in_hunk and sign in "+- ":
            is_old, is_new = sign != "+", sign != "-"
            yield DiffRow(sign, visible(line[1:]), old if is_old else 0, new if is_new else 0)
            old += is_old
            new += is_new
        else:
            yield DiffRow(_NOTE, visible(line))
