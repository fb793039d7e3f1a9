"""Lay out text that must be agreed to: prose, code or a diff, with nothing hidden or dropped."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
from rich.style import Style
from rich.text import Text

from buzz_core.diff_rows import DiffRow, exact_rows_of
from buzz_core.visible import MARK, WRAPPED, folded, visible
from buzz_tui.theme import palette
from buzz_tui.widgets.text.markdown import wrapped

_TAB = visible("\t")

TextRow = tuple[Text, int]
"""With the length of the text that it shows, including any line end."""


class TextSection(msgspec.Struct, frozen=True):
    heading: str
    text: str = ""
    """Only this has numbered lines, so it cannot pass for a heading."""
    is_prose: bool = False
    is_markdown: bool = False
    """Then it is laid out, and its lines have no numbers."""
    file_name: str = ""
    """It is highlighted as a file of this name would be."""
    is_diff: bool = False
    sign: str = ""
    """Stands in place of the number, if the text is a single line."""
    is_note: bool = False
    """Then there is only a heading, a sentence that has its marks already and wraps at words."""
    tone: Literal["plain", "quiet", "warning"] = "plain"
    """Of a note, or of text that is not highlighted."""

    @property
    def style(self) -> Style:
        colors = palette()
        return {"plain": Style(), "quiet": colors.quiet, "warning": colors.warning}[self.tone]


def rows_of(parts: Sequence[TextSection], width: int) -> Iterator[TextRow]:
    digits = len(str(max((x.text.count("\n") + 1 for x in parts if not x.is_diff), default=1)))
    for part in parts:
        if part.is_markdown:
            from buzz_tui.widgets.text.whole_markdown import whole_lines  # Late: it is rare.

            yield from ((line, 1) for line in whole_lines(part.text, width))
        elif part.is_note:
            note = _marked(Text(part.heading, part.style))
            yield from ((line, 1) for line in wrapped(note, width))
        else:
            if part.heading:
                heading = Text(visible(part.heading, is_prose=part.is_prose), Style(bold=True))
                yield from _line_rows("", heading, digits + 2, width)
            yield from _diff_rows(part, width) if part.is_diff else _text_rows(part, digits, width)


def _text_rows(part: TextSection, digits: int, width: int) -> Iterator[TextRow]:
    shown = [visible(x, is_prose=part.is_prose) for x in part.text.split("\n") if part.text]
    lines = [Text(line, part.style) for line in shown]
    if part.file_name:
        from buzz_tui.widgets.text.hunks import ParsedDiff  # Late: it loads the lexers.

        code = ParsedDiff(part.file_name, (DiffRow("+", line) for line in shown))
        lines = [code.code(index) for index in range(len(shown))]
    is_file = bool(part.file_name) and not part.sign
    for number, line in enumerate(lines, 1):
        gutter = f"{part.sign} " if part.sign and len(lines) == 1 else f"{number:>{digits}}│ "
        yield from _line_rows(gutter, line, len(gutter), width, is_file)


def _diff_rows(part: TextSection, width: int) -> Iterator[TextRow]:
    from buzz_tui.widgets.text.hunks import ParsedDiff  # Late, as above.

    diff = ParsedDiff(part.file_name, exact_rows_of(part.text))
    for index, row in enumerate(diff.rows):
        line = diff.code(index) if row.is_code else Text(row.text, palette().quiet)
        drawn = row if row.is_code else row._replace(sign=" ")
        for number, (piece, size) in enumerate(_pieces(line, width - diff.gutter_width, True)):
            yield diff.numbered(drawn, piece, width, WRAPPED if number else ""), size


def _line_rows(
    gutter: str, line: Text, indent: int, width: int, is_file: bool = False
) -> Iterator[TextRow]:
    for number, (piece, size) in enumerate(_pieces(line, width - indent, is_file)):
        before = f"{WRAPPED} ".rjust(indent) if number else gutter
        yield Text.assemble((before, palette().quiet), piece), size


def _pieces(line: Text, room: int, is_file: bool) -> Iterator[TextRow]:
    rows = folded(line.plain, max(room, 1))
    start = 0
    for number, row in enumerate(rows, 1):
        piece = line[start : start + len(row)] if len(rows) > 1 else line.copy()
        piece.plain = row  # The same, but for the marks on spaces at its end.
        start += len(row)
        yield _marked(piece, is_file), len(row) + (number == len(rows))


def _marked(text: Text, is_file: bool = False) -> Text:
    row, colors = text.plain, palette()
    for mark in MARK.finditer(row):
        is_space = mark[0][0] == "␣" and not row.endswith("\\", 0, mark.start())
        is_harmless = is_space or (is_file and mark[0] == _TAB)
        text.stylize(
            colors.quiet if is_harmless else colors.bad + Style(reverse=True), *mark.span()
        )
    return text
