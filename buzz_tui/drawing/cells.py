"""A line of the screen as cells, which can be compared with those that the terminal shows."""

import re
from functools import lru_cache
from typing import NamedTuple

from rich.color import ColorSystem
from rich.style import Style
from textual.strip import Strip

_NARROW = re.compile(
    "[ -~\xa0-\xac\xae-\u02ff\u0391-\u03a1\u03a3-\u0482"  # Latin, Greek and Cyrillic.
    "\u2010-\u2027\u2030-\u203a\u2190-\u22ff\u2500-\u25fc✓✗]*"  # Punctuation, arrows and boxes.
)
"""Every terminal gives each of these one cell. About other characters they disagree."""
_LOOSE_JOINER = re.compile("\u200d+(?![^\0-\u05ff\u200d])")
"""tmux would join the next character that it is sent, wherever that goes."""
_ON_LETTERS = {"bold": "1", "dim": "2", "italic": "3", "blink": "5", "conceal": "8"}
_ON_SPACES = {"underline": "4", "reverse": "7", "strike": "9", "underline2": "21", "overline": "53"}


class CellStyle(NamedTuple):
    """How a cell is drawn, as parameters of the sequence SGR."""

    background: str = "49"
    foreground: str = "39"
    """Empty in a blank, which looks the same in any."""
    attributes: tuple[str, ...] = ()
    link: str = ""
    marks_spaces: bool = False

    @property
    def blank(self) -> "Cell":
        return " ", CellStyle(self.background, "")


Cell = tuple[str, CellStyle]


class CellRow(NamedTuple):
    cells: list[Cell]
    """Text of uncertain width is all in its first cell, and the others that it takes are empty."""
    certain: int
    """How many cells, from the left, are where we expect them on any terminal."""
    pieces: list[tuple[int, str]]
    """Its texts with their columns, by which it is known when it has moved."""

    @classmethod
    def unknown(cls, width: int) -> "CellRow":
        return cls([("?", CellStyle("?"))] * width, width, [])

    @classmethod
    def of(cls, strip: Strip, colors: ColorSystem) -> "CellRow":
        cells: list[Cell] = []
        certain, pieces = strip.cell_length, []
        for segment in strip:
            text = segment.text
            pen, space = _pen_and_space(segment.style, colors)
            if text.strip(" "):
                pieces.append((len(cells), text))
            if _NARROW.fullmatch(text):
                cells += [space if each == " " else (each, pen) for each in text]
                continue
            # It may begin with an accent, which goes on the cell before it.
            certain = min(certain, max(len(cells) - 1, 0))
            text = _LOOSE_JOINER.sub("", text)
            if width := segment.cell_length:
                words = text.rstrip(" ")
                spaces = min(len(text) - len(words), width - 1)
                cells += [(words, pen), *[("", pen)] * (width - spaces - 1), *[space] * spaces]
            elif cells:
                cells[-1] = (cells[-1][0] + text, cells[-1][1])
        missing = strip.cell_length - len(cells)  # A cut can change what a joined emoji measures.
        return cls(cells[: strip.cell_length] + [CellStyle().blank] * missing, certain, pieces)


@lru_cache(maxsize=4096)
def _pen_and_space(style: Style | None, colors: ColorSystem) -> tuple[CellStyle, Cell]:
    style = style or Style.null()
    back, fore = style.bgcolor, style.color
    pen = CellStyle(
        ";".join(back.downgrade(colors).get_ansi_codes(foreground=False)) if back else "49",
        ";".join(fore.downgrade(colors).get_ansi_codes()) if fore else "39",
        tuple(code for name, code in (_ON_LETTERS | _ON_SPACES).items() if getattr(style, name)),
        style.link or "",
        bool(style.link) or any(getattr(style, name) for name in _ON_SPACES),
    )
    return pen, (" ", pen) if pen.marks_spaces else pen.blank
