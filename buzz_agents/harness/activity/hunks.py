"""Unified hunks of two texts of any length, and hunks cut to a size."""

import re

from buzz_agents.harness.activity.output import size_of, start_of
from buzz_agents.harness.approvals import edits
from buzz_core import patch
from buzz_core.diff_rows import UNNUMBERED
from buzz_core.merge import common_length
from buzz_core.text import counted

_HEADER_NUMBER = re.compile(r"([-+])(\d+)")
_ANCHOR_LINES = 6
"""Three lines of context for each side of a cut."""
_ANCHOR_TRIES = 20


def between(before: str, after: str) -> list[str]:
    return _between(*edits.lines_to_compare(before, after), 0, 0)


def unnumbered(old: str, new: str) -> list[str]:
    """For a piece of a file whose place is not known. A wrong number is worse than none."""
    ended = (x.removesuffix("\n") + "\n" if x else "" for x in (old, new))
    return [UNNUMBERED if line.startswith("@@") else line for line in between(*ended)]


def cut(text: str, most_bytes: int, mark: str) -> str:
    """`mark` starts the line that says what is left out."""
    if len(text) <= most_bytes and size_of(text) <= most_bytes:
        return text
    kept = start_of(text, max(most_bytes - 50, 0))
    left_out = max(text.count("\n", len(kept), -1), 1)
    return f"{kept}\n{mark}… {counted(left_out, 'more line')}".lstrip("\n")


def _between(old: list[str], new: list[str], old_start: int, new_start: int) -> list[str]:
    """Comparing takes quadratic time, so a long stretch is first cut at lines that both have."""
    hunks = patch.numbered_hunks(old, new)
    if hunks is None:
        first = common_length(old, new)
        last = common_length(old[first:][::-1], new[first:][::-1])
        if anchor := _anchor(old, new, first, last):
            x, y = anchor
            rest = _between(old[x:], new[y:], old_start + x, new_start + y)
            return _between(old[:x], new[:y], old_start, new_start) + rest
        old, new = old[first : len(old) - last], new[first : len(new) - last]
        header = f"@@ -{first + bool(old)},{len(old)} +{first + bool(new)},{len(new)} @@"
        hunks = [header, *(f"-{x}" for x in old), *(f"+{x}" for x in new)]

    def moved(number: re.Match[str]) -> str:
        return f"{number[1]}{int(number[2]) + (old_start if number[1] == '-' else new_start)}"

    return [_HEADER_NUMBER.sub(moved, x) if x.startswith("@@") else x for x in hunks]


def _anchor(old: list[str], new: list[str], first: int, last: int) -> tuple[int, int] | None:
    middle = (first + len(old) - last) // 2
    for x in range(middle, len(old) - last - _ANCHOR_LINES, _ANCHOR_LINES + 1)[:_ANCHOR_TRIES]:
        if x > first and new.count(old[x]) == 1:
            y = new.index(old[x])
            if old[x : x + _ANCHOR_LINES] == new[y : y + _ANCHOR_LINES]:
                return x + _ANCHOR_LINES // 2, y + _ANCHOR_LINES // 2
    return None
