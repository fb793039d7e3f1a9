"""Markdown to be approved. A block whose layout would hide anything is shown as it was typed."""

from collections import Counter
from itertools import pairwise

from rich.text import Text

from buzz_core.visible import visible
from buzz_tui.widgets.text.markdown import Markdown, wrapped

_LAYOUT = dict.fromkeys(map(ord, " \n#*_`~>|:-+=[]()<!\\.•▎─"))
"""What Markdown takes away or adds. Every other character must come out as it went in."""


def whole_lines(source: str, width: int) -> list[Text]:
    typed = source.strip("\n").split("\n")
    marked = [visible(line.expandtabs(4).rstrip(" "), is_prose=True) for line in typed]
    starts = {0, *Markdown("\n".join(marked)).block_starts(), len(marked)}
    lines: list[Text] = []
    for start, end in pairwise(sorted(starts)):
        block = "\n".join(marked[start:end]).rstrip("\n")
        drawn = Markdown(block, names_languages=True).lines(width)
        is_whole = _characters(block) == _characters("".join(line.plain for line in drawn))
        fits = all(line.cell_len <= width for line in drawn)
        lines += drawn if is_whole and fits else wrapped(Text(block), width)
        if not marked[end - 1]:
            lines.append(Text())
    return lines


def _characters(text: str) -> Counter[str]:
    return Counter(text.translate(_LAYOUT))
