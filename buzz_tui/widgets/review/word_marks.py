"""Pair a diff's removed lines with the added ones that replace them, and find what differs."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, groupby, zip_longest

from buzz_core.diff_rows import DiffRow

Pair = tuple[int | None, int | None]
"""The indexes of the rows on the left and on the right. An unchanged row is both."""

_WORD = re.compile(r"\w+|\s+|.")
_MAX_CHARACTERS = 500
_LIKE = 0.5


def pairs_of(rows: Sequence[DiffRow]) -> Iterator[Pair]:
    for is_change, group in groupby(range(len(rows)), lambda n: rows[n].sign in "+-"):
        if is_change:
            run = list(group)
            sides = ([n for n in run if rows[n].sign == sign] for sign in "-+")
            yield from zip_longest(*sides)
        else:
            yield from ((n, n) for n in group)


def changed_spans(text: str, other: str, *, is_old: bool) -> list[tuple[int, int]]:
    """Return the parts of `text` that `other` lacks. Lines with little in common have none."""
    if max(len(text), len(other)) > _MAX_CHARACTERS:
        return []
    old, new = (_WORD.findall(x) for x in ((text, other) if is_old else (other, text)))
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    kept = sum(len("".join(old[x.a : x.a + x.size]).strip()) for x in matcher.get_matching_blocks())
    if kept < _LIKE * min(len(text.strip()), len(other.strip())):
        return []
    starts = list(accumulate(map(len, old if is_old else new), initial=0))
    changes = (each for each in matcher.get_opcodes() if each[0] != "equal")
    spans = (each[1:3] if is_old else each[3:] for each in changes)
    return [(starts[first], starts[end]) for first, end in spans if first < end]
