"""Name the lines that a change touches by their text, which stays as lines come and go above."""

import hashlib
import re
from collections import Counter

from buzz_core.protocol.tasks.records import LINE_MARK_LENGTH

_IDS = re.compile(rb"^index (\w+)\.\.(\w+)", re.MULTILINE)
_HUNK = re.compile(rb"@@ -(\d+)(,0)?")

Touch = tuple[int, bool]
"""A line's number in the original, and whether lines are only put after it."""


def sections(diff: bytes) -> dict[tuple[bytes, bytes], bytes]:
    """Return each file's part of a diff, by its old and new object ids."""
    found = ((_IDS.search(part), part) for part in diff.split(b"\ndiff --git "))
    return {(ids[1], ids[2]): part for ids, part in found if ids}


def touches(section: bytes) -> list[Touch]:
    found: list[Touch] = []
    number, is_in_change = -1, False
    for line in section.split(b"\n"):
        if hunk := _HUNK.match(line):
            number, is_in_change = int(hunk[1]) - (not hunk[2]), False
        elif number < 0:
            continue
        elif line.startswith(b" "):
            number, is_in_change = number + 1, False
        elif line.startswith(b"-"):
            number, is_in_change = number + 1, True
            found.append((number, False))
        elif line.startswith(b"+") and not is_in_change:
            is_in_change = True
            found.append((number, True))
    return found


def marks(original: bytes, touched: list[Touch]) -> str:
    seen: Counter[bytes] = Counter()
    lines = [(0, b"")]  # For what is put before the first.
    for line in original.split(b"\n", touched[-1][0])[: touched[-1][0]]:
        seen[text := line.removesuffix(b"\r")] += 1
        lines.append((seen[text], text))
    texts = (b"%d %d %s" % (is_after, *lines[number]) for number, is_after in touched)
    return "".join(hashlib.sha256(text).hexdigest()[:LINE_MARK_LENGTH] for text in texts)
