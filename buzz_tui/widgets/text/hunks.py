"""One file's diff as numbered, coloured lines. Only those in view are highlighted."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

from pygments.lexers import find_lexer_class_for_filename
from rich.cells import cell_len, chop_cells
from rich.text import Text

from buzz_core.diff_rows import HEADING, DiffRow
from buzz_tui.theme import palette
from buzz_tui.widgets.text.lazy_lines import LazyLines
from buzz_tui.widgets.text.markdown import highlighted

# A lexer can take long over much text, or over one long line.
_RUN_ROWS, _RUN_CHARACTERS, _LINE_CHARACTERS = 150, 12_000, 500
_LONG_QUOTE = re.compile("\"{3}|'{3}")
_OPENS_STRING = re.compile(r"(?:[=(\[,:+]|\b[rbfu]{1,2}|\breturn)$")


class ParsedDiff:
    def __init__(self, path: str, rows: Iterable[DiffRow]) -> None:
        """Slow for a large diff, and safe to call in a thread."""
        self._path, self.rows = path, list(rows)
        self.is_colored = True
        self.digits = len(str(max((max(row.old, row.new) for row in self.rows), default=0)))
        self.gutter_width = 2 * self.digits + 4
        self._colored: dict[int, Text] = {}

    def numbered(
        self,
        row: DiffRow,
        code: Text,
        width: int,
        continues: str = "",
        shown: Sequence[int] | None = None,
    ) -> Text:
        """Draw a piece of a row, with both its numbers or those `shown`.

        Each piece after the first has the mark `continues`.
        """
        colors = palette()
        numbers = (
            str(n if n and not continues else "").rjust(self.digits) for n in shown or row[2:]
        )
        color_style = {"+": colors.good, "-": colors.bad}.get(row.sign, colors.quiet)
        line = Text.assemble((f"{' '.join(numbers)} {continues or row.sign} ", color_style), code)
        if row.sign in "+-":
            line.pad_right(max(width - line.cell_len, 0))
            line.stylize_before(colors.added if row.sign == "+" else colors.removed)
        return line

    def code(self, index: int) -> Text:
        if index not in self._colored:
            self._color(self._run_around(index))
        return self._colored[index]

    def piece(self, index: int, start: int, end: int) -> Text:
        text = self.rows[index].text
        is_colored = self.is_colored and len(text) <= _LINE_CHARACTERS
        return self.code(index)[start:end] if is_colored else Text(text[start:end])

    @cached_property
    def _language(self) -> str:
        lexer = find_lexer_class_for_filename(self._path[-200:])
        return next(iter(lexer.aliases), "") if lexer else ""

    def _run_around(self, index: int) -> range:
        first = index - index % _RUN_ROWS
        around = range(first, min(first + _RUN_ROWS, len(self.rows)))
        headings = [n for n in around if self.rows[n].sign == HEADING]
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
                quote = _quote_left_open([self.rows[n] for n in side], self._language)
                lines = highlighted(f"{quote}\n{code}" if quote else code, self._language)
                pairs = zip(
                    side, list(lines.split("\n", allow_blank=True))[bool(quote) :], strict=False
                )
                self._colored |= {n: x for n, x in pairs if x.plain == self.rows[n].text}


def _quote_left_open(rows: Sequence[DiffRow], language: str) -> str:
    """Guess whether Python's lines start inside a long string, or all after it would be one."""
    if language != "python" or not rows or max(rows[0].old, rows[0].new) <= 1:
        return ""
    last_line = ""
    for row in rows:
        if found := _LONG_QUOTE.search(row.text):
            before = row.text[: found.start()].strip() or last_line
            after = row.text[found.end() :].strip()
            opens = _OPENS_STRING.search(before) or (after and after[0] not in ",)%#")
            return "" if opens else found[0]
        last_line = row.text.strip() or last_line
    return ""


class DiffLines(LazyLines):
    """A long line is folded, so that nothing hides beyond the edge."""

    def __init__(self, hunks: ParsedDiff, after: Sequence[Text], width: int) -> None:
        self._hunks, self._after, self._width = hunks, after, width
        room = max(width - hunks.gutter_width, 8)
        self._pieces = [
            (index, *span) for index, row in enumerate(hunks.rows) for span in folds(row.text, room)
        ]

    def __len__(self) -> int:
        return len(self._pieces) + len(self._after)

    def line_at(self, y: int) -> Text:
        if y >= len(self._pieces):
            return self._after[y - len(self._pieces)]
        return self._line(*self._pieces[y])

    def _line(self, index: int, start: int, end: int) -> Text:
        row = self._hunks.rows[index]
        colors = palette()
        if not row.is_code:
            return Text(row.text[start:end], colors.link if row.sign == HEADING else colors.quiet)
        code = self._hunks.piece(index, start, end)
        return self._hunks.numbered(row, code, self._width, "↳" if start else "")


def folds(text: str, room: int) -> Sequence[tuple[int, int]]:
    if len(text) <= room and (text.isascii() or cell_len(text) <= room):
        return ((0, len(text)),)
    if text.isascii():
        return [(start, min(start + room, len(text))) for start in range(0, len(text), room)]
    return list(pairwise(accumulate(map(len, chop_cells(text, room)), initial=0)))
