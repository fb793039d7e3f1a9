"""Merge two edits of one text, line by line."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile

MAX_COMPARED_LINES = 2000
"""Comparing takes quadratic time, so a longer stretch of edits counts as one change."""

_OPENING = "<<<<<<< yours"


@dataclass(frozen=True)
class Merged:
    text: str
    conflicts: int
    """How many places hold both versions, between git's marks."""


def merge(base: str, mine: str, theirs: str, their_name: str) -> Merged:
    old, ours, other = (text.split("\n") for text in (base, mine, theirs))
    in_ours, in_other = _kept(old, ours), _kept(old, other)
    # The lines that both kept divide the texts into stretches that can be resolved one by one.
    anchors = [(n, in_ours[n], in_other[n]) for n in sorted(in_ours.keys() & in_other.keys())]
    lines: list[str] = []
    conflicts = 0
    o = m = t = 0
    for o_end, m_end, t_end in [*anchors, (len(old), len(ours), len(other))]:
        was, my_part, their_part = old[o:o_end], ours[m:m_end], other[t:t_end]
        resolved = _resolve(was, my_part, their_part)
        if resolved is None:
            resolved = [_OPENING, *my_part, "=======", *their_part, f">>>>>>> {their_name}"]
            conflicts += 1
        lines += [*resolved, *old[o_end : o_end + 1]]
        o, m, t = o_end + 1, m_end + 1, t_end + 1
    return Merged("\n".join(lines), conflicts)


def first_conflict(text: str) -> int | None:
    """Return the index of the line where an unresolved conflict opens."""
    lines = text.split("\n")
    return lines.index(_OPENING) if _OPENING in lines else None


def _kept(old: list[str], new: list[str]) -> dict[int, int]:
    """Map each line that an edit left alone to its new place."""
    head = common_length(old, new)
    tail = common_length(old[head:][::-1], new[head:][::-1])
    blocks = [(0, 0, head), (len(old) - tail, len(new) - tail, tail)]
    was, now = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(was), len(now)) <= MAX_COMPARED_LINES:
        matches = SequenceMatcher(None, was, now).get_matching_blocks()
        blocks += [(head + start, head + moved, size) for start, moved, size in matches]
    return {start + n: moved + n for start, moved, size in blocks for n in range(size)}


def common_length(one: list[str], other: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _resolve(was: list[str], mine: list[str], theirs: list[str]) -> list[str] | None:
    if mine == theirs or theirs == was:
        return mine
    if mine == was:
        return theirs
    # Neighbouring lines that were each rewritten by one side, as when two people tick a list.
    rows = list(zip(was, mine, theirs, strict=False))
    if len(was) == len(mine) == len(theirs) and all(o in (m, t) or m == t for o, m, t in rows):
        return [t if m == o else m for o, m, t in rows]
    return None
