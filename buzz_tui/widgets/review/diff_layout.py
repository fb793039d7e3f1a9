"""Lay a file's rows and comments out as lines, in one column or two. Each is drawn on demand."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from rich.text import Text

from buzz_core.diff_rows import HEADING, DiffRow
from buzz_tui.theme import palette
from buzz_tui.widgets.review import word_marks
from buzz_tui.widgets.review.comment_card import CommentCard
from buzz_tui.widgets.review.word_marks import Pair
from buzz_tui.widgets.text.hunks import ParsedDiff, folds
from buzz_tui.widgets.text.markdown import wrapped

Item = Pair | CommentCard | Text
"""What the cursor can be on. A text is a remark of ours, such as that the file is binary."""

_MIN_CELLS, _MAX_TIDY_CHARACTERS = 8, 2000
_SPLIT_FROM, _MAX_FOLDED_SHARE = 110, 0.15


class DiffLayout:
    def __init__(
        self,
        diff: ParsedDiff,
        cards: Sequence[CommentCard],
        ending: Text,
        width: int,
        *,
        is_split: bool,
    ) -> None:
        self.diff, self.is_split, self.width = diff, is_split, width
        self._column = (width - 1) // 2 if is_split else width
        self._gutter = diff.digits + 3 if is_split else diff.gutter_width
        pairs = list(word_marks.pairs_of(diff.rows))
        changed = [(x, y) for x, y in pairs if x is not None and y is not None and x != y]
        self._partners = dict(changed) | {y: x for x, y in changed}
        self.items: list[Item] = []
        self.starts = [0]
        """Where each item begins, and last where they end."""
        self._drawn: dict[int, list[Text]] = {}
        under = _by_row(diff.rows, cards)
        self._add_cards(under[-1])
        for pair in pairs if is_split else ((n, n) for n in range(len(diff.rows))):
            self._add(pair, max(len(self._folds(n)) for n in set(pair) if n is not None))
            if under:
                self._add_cards([x for n in dict.fromkeys(pair) for x in under.get(n, ())])
        if ending:
            self._add_lines(ending, [*([Text()] if diff.rows else []), *wrapped(ending, width)])

    def __len__(self) -> int:
        return self.starts[-1]

    def index_at(self, y: int) -> int:
        return min(bisect_right(self.starts, y), len(self.items)) - 1

    def row_of(self, item: Item | None) -> DiffRow | None:
        """Of two side by side, the new one."""
        if not isinstance(item, tuple):
            return None
        return next(self.diff.rows[n] for n in reversed(item) if n is not None)

    def line(self, y: int) -> Text:
        index = self.index_at(y)
        item, piece = self.items[index], y - self.starts[index]
        if not isinstance(item, tuple):
            return self._drawn[index][piece]
        left, right = item
        if left is not None and not (self.is_split and self.diff.rows[left].is_code):
            return self._piece(left, piece, is_left=True)
        halves = (self._piece(left, piece, is_left=True), self._piece(right, piece, is_left=False))
        halves[0].pad_right(self._column - halves[0].cell_len)
        return Text.assemble(halves[0], ("│", palette().line), halves[1])

    def _add(self, item: Item, height: int) -> None:
        self.items.append(item)
        self.starts.append(self.starts[-1] + height)

    def _add_lines(self, item: Item, lines: list[Text]) -> None:
        self._drawn[len(self.items)] = lines
        self._add(item, len(lines))

    def _add_cards(self, cards: Sequence[CommentCard]) -> None:
        for card in cards:
            is_right = self.is_split and not card.location.is_old
            indent = " " * (self._gutter - 2 + (self._column + 1) * is_right)
            lines = card.lines(self.width - len(indent))
            self._add_lines(card, [Text.assemble(indent, line) for line in lines])

    def _folds(self, index: int) -> Sequence[tuple[int, int]]:
        row = self.diff.rows[index]
        room = self._column - self._gutter if row.is_code else self.width
        return _folds_at_spaces(row.text, max(room, _MIN_CELLS))

    def _piece(self, index: int | None, piece: int, *, is_left: bool) -> Text:
        if index is None or piece >= len(spans := self._folds(index)):
            return Text()
        row, (start, end), colors = self.diff.rows[index], spans[piece], palette()
        if not row.is_code:
            return Text(row.text[start:end], colors.link if row.sign == HEADING else colors.quiet)
        # With no tint to mark a change, a green string would pass for an added line.
        is_tinted = colors.added.bgcolor is not None
        code = self.diff.piece(index, start, end) if is_tinted else Text(row.text[start:end])
        if (partner := self._partners.get(index)) is not None:
            is_old, other = row.sign == "-", self.diff.rows[partner].text
            for first, last in word_marks.changed_spans(row.text, other, is_old=is_old):
                if last > start:
                    style = colors.removed_word if is_old else colors.added_word
                    code.stylize(style, max(first - start, 0), last - start)
        numbers = ((row.old if is_left else row.new),) if self.is_split else None
        return self.diff.numbered(row, code, self._column, "↳" if piece else "", numbers)


def has_room_to_split(diff: ParsedDiff, width: int) -> bool:
    """A file that is all new or all gone has only one side."""
    code = [row for row in diff.rows if row.is_code]
    if width < _SPLIT_FROM or not (any(x.old for x in code) and any(x.new for x in code)):
        return False
    room = (width - 1) // 2 - diff.digits - 3
    return sum(len(row.text) > room for row in code) <= _MAX_FOLDED_SHARE * len(code)


def _folds_at_spaces(text: str, room: int) -> Sequence[tuple[int, int]]:
    """A word is kept whole where that leaves little of the row empty."""
    if len(text) <= room or len(text) > _MAX_TIDY_CHARACTERS or not text.isascii():
        return folds(text, room)
    starts = [0]
    while (end := starts[-1] + room) < len(text):
        starts.append(text.rfind(" ", end - room // 4, end) + 1 or end)
    return list(pairwise([*starts, len(text)]))


def _by_row(
    rows: Sequence[DiffRow], cards: Sequence[CommentCard]
) -> defaultdict[int | None, list[CommentCard]]:
    """Each goes under its last line, or under the nearest before that. -1 is above all."""
    found: defaultdict[int | None, list[CommentCard]] = defaultdict(list)
    for is_old in {card.location.is_old for card in cards}:
        numbered = [(n, i) for i, x in enumerate(rows) if (n := x.old if is_old else x.new)]
        for card in sorted(cards, key=lambda each: each.location):
            if card.location.is_old == is_old:
                place = bisect_right(numbered, (card.location.last_line, len(rows)))
                found[numbered[place - 1][1] if place else -1].append(card)
    return found
