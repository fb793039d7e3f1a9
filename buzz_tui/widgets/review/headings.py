"""Put git's headers and hunk headings into plain words."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from buzz_core.diff_rows import HEADING, DiffRow

_HUNK = re.compile(r"@@[-+\d, ]*@@")
_KINDS = {
    "100644": "file",
    "100755": "executable file",
    "120000": "symbolic link",
    "160000": "submodule",
}
_HEADERS = {
    **{f"new file mode {mode}": f"New {kind}" for mode, kind in _KINDS.items()},
    **{f"deleted file mode {mode}": f"Deleted {kind}" for mode, kind in _KINDS.items()},
    "old mode 100644": "",
    "old mode 100755": "",
    "new mode 100644": "No longer executable",
    "new mode 100755": "Now executable",
}
_SOURCES = {"rename from ": "Renamed from ", "copy from ": "Copied from "}


def headers_of(rows: Sequence[DiffRow]) -> Sequence[DiffRow]:
    """The rows before the first hunk."""
    return list(takewhile(lambda row: not row.is_code and row.sign != HEADING, rows))


def in_plain_words(rows: Sequence[DiffRow]) -> Iterator[DiffRow]:
    """A hunk's heading only marks that lines are left out, since each line has its numbers."""
    headers = headers_of(rows)
    for row in headers:
        if words := _header(row.text):
            yield row._replace(text=words)
    for index, row in enumerate(rows[len(headers) :], len(headers)):
        if row.sign != HEADING:
            yield row
        elif not any(max(x.old, x.new) == 1 for x in rows[index + 1 : index + 2]):
            yield row._replace(text=_HUNK.sub("⋯", row.text, count=1))


def _header(text: str) -> str:
    for start, words in _SOURCES.items():
        if text.startswith(start):
            return words + text.removeprefix(start)
    return _HEADERS.get(text, text)
