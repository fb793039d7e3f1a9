"""One file's diff as numbered, coloured lines. Only those in view are highlighted."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, overload

from pygments.lexers import find_lexer_class_for_filename
from rich.cells import cell_len, chop_cells
from rich.text import Text

from buzz_core.text import printable
from buzz_tui.theme import palette
from buzz_tui.widgets.text.markdown import highlighted

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})")
_SHOWN_HEADERS = ("new file", "deleted file", "old mode", "new mode", "rename from", "copy from")
_OTHER_BREAKS = re.compile("[\r\u2028\u2029]")
# A lexer can take long over much text, or over one long line.
_RUN_ROWS, _RUN_CHARACTERS, _LINE_CHARACTERS = 150, 12_000, 500
_HEADING, _NOTE = "@", "\\"


class DiffRow(NamedTuple):
    sign: str
    text: str
    old: int = 0
    new: int = 0


class ParsedDiff:
    def __init__(self, path: str, diff: str) -> None:
        """Slow for a large diff, and safe to call in a thread."""
        lexer = find_lexer_class_for_filename(path[-200:])
        self._language = next(iter(lexer.aliases), "") if lexer else ""
        self.rows = list(_rows_of(diff))
        self.digits = len(str(max((max(row.old, row.new) for row in self.rows), default=0)))
        self._colored: dict[int, Text] = {}

    def code(self, index: int) -> Text:
        if index not in self._colored:
            self._color(self._run_around(index))
        return self._colored[index]

    def _run_around(self, index: int) -> range:
        first = index - index % _RUN_ROWS
        around = range(first, min(first + _RUN_ROWS, len(self.rows)))
        headings = [n for n in around if self.rows[n].sign == _HEADING]
        start = max((n for n in headings if n < index), default=first)
        return range(start, min((n for n in headings if n > index), default=around.stop))

    def _color(self, run: range) -> None:
        """Each side is lexed alone, so that an open quote in a removed line stays there."""
        self._colored |= {n: Text(self.rows[n].text) for n in run}
        for signs in ("- ", "+ "):
            side = [n for n in run if self.rows[n].sign in signs]
            side = [n for n in side if len(self.rows[n].text) <= _LINE_CHARACTERS]
            code = "\n".join(self.rows[n].text for n in side)
            if self._language and len(code) <= _RUN_CHARACTERS:
                lines = highlighted(code, self._language).split("\n", allow_blank=True)
                pairs = zip(side, lines, strict=False)
                self._colored |= {n: x for n, x in pairs if x.plain == self.rows[n].text}


class DiffLines(Sequence[Text]):
    """A long line is folded, so that nothing hides beyond the edge."""

    def __init__(self, hunks: ParsedDiff, after: Sequence[Text], width: int) -> None:
        self._hunks, self._after, self._width = hunks, after, width
        self._gutter = 2 * hunks.digits + 4
        room = max(width - self._gutter, 8)
        self._pieces = [
            (index, *span)
            for index, row in enumerate(hunks.rows)
            for span in _folds(row.text, room)
        ]

    def __len__(self) -> int:
        return len(self._pieces) + len(self._after)

    @overload
    def __getitem__(self, y: int) -> Text: ...
    @overload
    def __getitem__(self, y: slice) -> list[Text]: ...
    def __getitem__(self, y: int | slice) -> Text | list[Text]:
        if isinstance(y, slice):
            return [self[each] for each in range(len(self))[y]]
        if y >= len(self._pieces):
            return self._after[y - len(self._pieces)]
        return self._line(*self._pieces[y])

    def _line(self, index: int, start: int, end: int) -> Text:
        row = self._hunks.rows[index]
        colors = palette()
        if row.sign in (_HEADING, _NOTE):
            return Text(row.text[start:end], colors.link if row.sign == _HEADING else colors.quiet)
        numbers = (str(n if n and not start else "").rjust(self._hunks.digits) for n in row[2:])
        color_style = {"+": colors.good, "-": colors.bad}.get(row.sign, colors.quiet)
        is_long = len(row.text) > _LINE_CHARACTERS
        code = Text(row.text[start:end]) if is_long else self._hunks.code(index)[start:end]
        line = Text.assemble(
            (f"{' '.join(numbers)} {'↳' if start else row.sign} ", color_style), code
        )
        if row.sign != " ":
            line.truncate(self._width, pad=True)
            line.stylize_before(colors.added if row.sign == "+" else colors.removed)
        return line


def _rows_of(diff: str) -> Iterator[DiffRow]:
    old = new = 0
    in_hunk = False
    for raw in diff.removesuffix("\n").split("\n"):
        line = printable(_OTHER_BREAKS.sub("\ufffd", raw.removesuffix("\r")))
        sign = line[:1] or " "
        if sign == _HEADING and (hunk := _HUNK.match(line)):
            if in_hunk:
                yield DiffRow(_NOTE, "")
            old, new = int(hunk[1]), int(hunk[2])
            in_hunk = True
            yield DiffRow(_HEADING, line.expandtabs(4))
        elif in_hunk and sign in "+- ":
            is_old, is_new = sign != "+", sign != "-"
            yield DiffRow(sign, line[1:].expandtabs(4), old if is_old else 0, new if is_new else 0)
            old += is_old
            new += is_new
        elif in_hunk or line.startswith(_SHOWN_HEADERS):
            yield DiffRow(_NOTE, line.expandtabs(4))


def _folds(text: str, room: int) -> Sequence[tuple[int, int]]:
    if len(text) <= room and (text.isascii() or cell_len(text) <= room):
        return ((0, len(text)),)
    if text.isascii():
        return [(start, min(start + room, len(text))) for start in range(0, len(text), room)]
    return list(pairwise(accumulate(map(len, chop_cells(text, room)), initial=0)))
