"""Rebuild a file from its diff's rows: to show more context, or to compare two of its versions."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from buzz_core.diff_rows import HEADING, DiffRow

_CONTEXT = 3
_MAX_LINES, _MAX_WORK = 200_000, 4_000_000
"""Comparing takes time with the lines that differ, times all the lines."""


def whole_file(rows: Iterable[DiffRow], original: Sequence[str]) -> Iterator[DiffRow]:
    """Yield the code rows of a diff, with all the unchanged lines between and around them."""
    old = new = 1
    for row in (each for each in rows if each.is_code):
        skipped = row.old - old if row.old else row.new - new
        for step, text in enumerate(original[old - 1 : old - 1 + max(skipped, 0)]):
            yield DiffRow(" ", text, old + step, new + step)
        yield row
        old, new = old + skipped + bool(row.old), new + skipped + bool(row.new)
    for step, text in enumerate(original[old - 1 :]):
        yield DiffRow(" ", text, old + step, new + step)


def with_context(
    rows: Sequence[DiffRow], original: Sequence[str], wanted: Container[int]
) -> list[DiffRow]:
    """Add the lines of the original whose numbers are `wanted`."""
    own = {row for row in rows if row.is_code}
    headings: dict[DiffRow, DiffRow] = {}
    notes: dict[DiffRow, DiffRow] = {}
    for row, following in pairwise(rows):
        if row.sign == HEADING:
            headings[following] = row
        elif row.is_code and not following.is_code and following.sign != HEADING and following.text:
            notes[row] = following
    first_heading = next((n for n, row in enumerate(rows) if row.sign == HEADING), 0)
    shown, has_skipped = list(rows[:first_heading]), False
    for row in whole_file(rows, original):
        if row in own or row.old in wanted:
            shown += [headings.get(row, DiffRow(HEADING, "⋯"))] if has_skipped else []
            shown += [row, notes[row]] if row in notes else [row]
        has_skipped = row not in own and row.old not in wanted
    return shown


def between(earlier: Sequence[DiffRow], later: Sequence[DiffRow]) -> list[DiffRow] | None:
    """Return the diff from one diff's result to another's.

    It is `None` if they are of different originals, or differ too much to compare quickly.
    """
    known: dict[int, str] = {}
    for row in (*earlier, *later):
        if row.old and known.setdefault(row.old, row.text) != row.text:
            return None
    if max(known, default=0) > _MAX_LINES:
        return None
    before, after = _result_of(earlier, known), _result_of(later, known)
    in_before, in_after = Counter(before), Counter(after)
    if ((in_before - in_after) + (in_after - in_before)).total() * len(after) > _MAX_WORK:
        return None
    rows: list[DiffRow] = []
    for group in SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT):
        rows.append(DiffRow(HEADING, "⋯"))
        for kind, old, old_end, new, new_end in group:
            if kind == "equal":
                pairs = zip(range(old, old_end), range(new, new_end), strict=True)
                rows += (DiffRow(" ", after[y], x + 1, y + 1) for x, y in pairs)
            else:
                rows += (DiffRow("-", before[x], x + 1, 0) for x in range(old, old_end))
                rows += (DiffRow("+", after[y], 0, y + 1) for y in range(new, new_end))
    return [row for row in rows if not row.text.startswith("\0")]


def result_of(rows: Iterable[DiffRow], original: Sequence[str]) -> list[str]:
    return [row.text for row in whole_file(rows, original) if row.new]


def _result_of(rows: Sequence[DiffRow], known: Mapping[int, str]) -> list[str]:
    """A line that neither diff shows is the same in both. No row's text has a NUL."""
    original = [known.get(n, f"\0{n}") for n in range(1, max(known, default=0) + 1)]
    return result_of(rows, original)
