"""The escape sequences that turn the rows that a terminal shows into those that are wanted.

They are a VT100's, and ECH from the VT220. Left and right margins would let one pane scroll alone,
but tmux and xterm.js have none. So whole lines move, and what stood beside the pane is put back.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter, ne
from zlib import crc32

from buzz_tui.drawing.cells import Cell, CellRow, CellStyle

_JUMP_CELLS = 7
"""Moving the cursor costs about as much as writing this many again."""
_MANY_SPACES = re.compile(" {14,}(?=.)")
"""The last is written, or tmux's `capture-pane` would leave out the colour at a line's end."""
_PHRASE = re.compile(r"x+(?: {1,3}x+)*")


def move_to(x: int, y: int) -> str:
    return f"\x1b[{y + 1};{x + 1}H"


def changes(shown: list[CellRow], wanted: list[CellRow], *, can_erase: bool) -> str:
    """`can_erase` says that an erased cell takes the current background colour."""
    if (scroll := _scrolled(shown, wanted)) is None:
        return _overwrite(shown, wanted, can_erase)
    sequence, moved = scroll
    sequence += _overwrite(moved, wanted, can_erase)
    differing = (map(ne, old.cells, new.cells) for old, new in zip(shown, wanted, strict=True))
    if len(sequence) <= sum(map(sum, differing)):
        return sequence
    return min(sequence, _overwrite(shown, wanted, can_erase), key=len)


def _scrolled(shown: list[CellRow], wanted: list[CellRow]) -> tuple[str, list[CellRow]] | None:
    """Return the scroll that puts the most text in its place, and the rows that it leaves."""
    changed = [y for y, row in enumerate(wanted) if row is not shown[y]]
    was_at = defaultdict(list)
    for y in changed:
        for piece in shown[y].pieces:
            was_at[piece].append(y)
    saved: dict[int, int] = defaultdict(int)
    involved: dict[int, list[int]] = defaultdict(list)
    for y in changed:
        for piece in wanted[y].pieces:
            if y not in (before := was_at[piece]):
                for old in before:
                    saved[old - y] += len(piece[1])
                    involved[old - y] += (old, y)
    if not saved:
        return None
    up = max(saved, key=saved.__getitem__)
    top, end = min(involved[up]), max(involved[up]) + 1
    fresh = [CellRow.unknown(len(shown[0].cells))] * abs(up)
    if up > 0:
        steps, inside = move_to(0, end - 1) + "\n" * up, shown[top + up : end] + fresh
    else:
        steps, inside = move_to(0, top) + "\x1bM" * -up, fresh + shown[top : end + up]
    return f"\x1b[{top + 1};{end}r{steps}\x1b[r", shown[:top] + inside + shown[end:]


def _overwrite(shown: list[CellRow], wanted: list[CellRow], can_erase: bool) -> str:
    runs: list[tuple[CellStyle, int, int, str]] = []
    phrases: list[tuple[int, int, list[Cell]]] = []
    output: list[str] = []
    for y, (old, new) in enumerate(zip(shown, wanted, strict=True)):
        if old.cells == new.cells:
            continue
        cells, certain = new.cells, min(old.certain, new.certain)
        columns = [x for x in range(certain) if old.cells[x] != cells[x]]
        if old.cells[certain:] != cells[certain:]:
            # Where those cells really are is not known, so all are cleared and written again.
            # Clearing half of a wide character would also reset the colour of the other half.
            output += (move_to(certain, y), "\x1b[K")
            phrases += ((y, x, phrase) for x, phrase in _phrases(cells, certain))
            blanks = {pen: pen.blank for pen in set(map(itemgetter(1), cells[certain:]))}
            cells = cells[:certain] + [blanks[pen] for _, pen in cells[certain:]]
            columns += range(certain, len(cells))
        runs += ((pen, y, x, text) for pen, x, text in _runs(cells, columns))
    held = CellStyle()
    for pen, y, x, text in sorted(runs):  # A change of colour costs more than a move.
        change, held = _take(held, pen)
        erases = can_erase and not pen.marks_spaces
        output += (move_to(x, y), change, _MANY_SPACES.sub(_erasure, text) if erases else text)
    for y, x, phrase in phrases:
        output.append(move_to(x, y))
        for pen, same in groupby(phrase, itemgetter(1)):
            change, held = _take(held, pen)
            output += (change, *map(itemgetter(0), same))
    return "".join(output) + _take(held, CellStyle())[0]


def _runs(cells: list[Cell], columns: list[int]) -> Iterator[tuple[CellStyle, int, str]]:
    """Cover these columns with stretches of text that one pen can write."""
    index = 0
    while index < len(columns):
        start = last = x = columns[index]
        pen = cells[start][1]
        while index < len(columns) and columns[index] - last <= _JUMP_CELLS:
            if (other := cells[x][1]) is not pen and other != pen:
                if _can_write(other, pen):
                    pen = other
                elif not _can_write(pen, other):
                    break
            if x == columns[index]:
                last, index = x, index + 1
            x += 1
        yield pen, start, "".join(map(itemgetter(0), cells[start : last + 1]))


def _phrases(cells: list[Cell], start: int) -> Iterator[tuple[int, list[Cell]]]:
    """Each is written in one go. So the terminal chooses the widths, and only it can shift."""
    shape = "".join(" " if text == " " and not pen.foreground else "x" for text, pen in cells)
    for found in _PHRASE.finditer(shape, start):
        yield found.start(), cells[found.start() : found.end()]


def _can_write(pen: CellStyle, blank: CellStyle) -> bool:
    return not blank.foreground and pen.background == blank.background and not pen.marks_spaces


def _erasure(spaces: re.Match[str]) -> str:
    return f"\x1b[{len(spaces[0])}X\x1b[{len(spaces[0])}C"


def _take(held: CellStyle, pen: CellStyle) -> tuple[str, CellStyle]:
    """Return the sequence that changes from one pen to another, and the pen that is then held."""
    if pen == held or _can_write(held, pen):
        return "", held
    link, codes = "", []
    if pen.link != held.link:  # The id makes the parts of a link light up together.
        target = f"id={crc32(ascii(pen.link).encode()):x};{pen.link}" if pen.link else ";"
        link = f"\x1b]8;{target}\x1b\\"
    if pen == CellStyle() or not set(held.attributes) <= set(pen.attributes):
        codes, held = ["0"], CellStyle()
    codes += (each for each in pen.attributes if each not in held.attributes)
    if not pen.foreground:
        pen = pen._replace(foreground=held.foreground)
    codes += [pen.foreground] * (pen.foreground != held.foreground)
    codes += [pen.background] * (pen.background != held.background)
    return link + (f"\x1b[{';'.join(codes)}m" if codes else ""), pen
