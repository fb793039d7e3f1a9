"""Show text that someone must approve, with a visible mark for each hidden or misleading character.

A mark's own characters are marked too, so what is shown stands for exactly one text.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from rich.cells import cell_len

from buzz_core.lookalikes import is_invisible, skeleton

MARK = re.compile("⟦[^⟧]*⟧|␣+")
WRAPPED = "↪"
"""Stands before a row that continues a line."""

_MARK_CHARACTERS = f"⟦⟧␣{WRAPPED}\ufffd"
_NAMES = {"\t": "TAB", "\n": "LF", "\r": "CR", "\x1b": "ESC"}
_NOT_PLAIN = re.compile(r"[^ -~]")
_WORD = re.compile(r"[^\W\d_]+")
_UNIT = re.compile("⟦[^⟧]*⟧|.")
_MAX_COMBINING = 3


def visible(line: str, *, is_prose: bool = False) -> str:
    """Return one line with its marks. In prose, look-alike quotes and letters are left alone."""
    body = line.rstrip(" ")
    spaces = "␣" * (len(line) - len(body))
    if not _NOT_PLAIN.search(body):
        return body + spaces
    hidden = {at for at, character in enumerate(body) if _is_hidden(character)}
    if not (is_prose or body.isascii()):
        hidden.update(_misleading_signs(body), _misleading_letters(body), _reordering(body))
    return "".join(_mark(x) if at in hidden else x for at, x in enumerate(body)) + spaces


def folded(line: str, width: int) -> list[str]:
    """Split a line from `visible` into rows, between words if possible. No character is lost."""
    if cell_len(line) <= width:
        return [line]
    rows: list[str] = []
    row, used = "", 0
    for unit in _UNIT.findall(line):
        size = cell_len(unit)
        while row and used + size > width:
            cut = row.rfind(" ") + 1 or len(row)
            done, row = row[:cut], row[cut:]
            rows.append(done.rstrip(" ").ljust(cut, "␣"))
            used = cell_len(row)
        row, used = row + unit, used + size
    return [*rows, row]


def numbered_rows(text: str, width: int = 72) -> Iterator[str]:
    """For printing. A terminal's own wrapping would look like a new line."""
    for number, line in enumerate(text.split("\n"), 1):
        first, *rest = folded(visible(line), width)
        yield f"{number:>4}│ {first}"
        yield from (f"{WRAPPED:>5} {row}" for row in rest)


def _mark(character: str) -> str:
    return f"⟦{_NAMES.get(character) or f'U+{ord(character):04X}'}⟧"


@lru_cache(4096)
def _is_hidden(character: str) -> bool:
    looks_like_mark = not character.isascii() and "SQUARE BRACKET" in unicodedata.name(
        character, ""
    )
    return character in _MARK_CHARACTERS or looks_like_mark or is_invisible(character)


@lru_cache(4096)
def _looks_ascii(character: str) -> bool:
    return skeleton(character).isascii() or unicodedata.normalize("NFKC", character).isascii()


def _misleading_signs(line: str) -> Iterator[int]:
    """Find what passes for the shell's punctuation, and combining marks that could cover it."""
    room = 0
    for at, character in enumerate(line):
        category = unicodedata.category(character)
        if category.startswith("M"):
            room -= 1
            if room < 0:
                yield at
            continue
        room = _MAX_COMBINING if character.isalpha() and not character.isascii() else 0
        if character.isascii():
            continue
        is_quote = "QUOT" in unicodedata.name(character, "") or category in ("Pi", "Pf", "Pd")
        is_sign = not (character.isalpha() and skeleton(character).isalpha())
        if is_quote or (is_sign and _looks_ascii(character)):
            yield at


def _misleading_letters(line: str) -> Iterator[int]:
    """Find look-alike letters in a word that has ASCII ones, or that looks all ASCII."""
    for word in _WORD.finditer(line):
        if any(map(str.isascii, word[0])) or all(map(_looks_ascii, word[0])):
            letters = enumerate(word[0], word.start())
            yield from (at for at, x in letters if not x.isascii() and _looks_ascii(x))


def _reordering(line: str) -> list[int]:
    """Some terminals reverse what stands between right-to-left letters, which may be a `;`."""
    found = [at for at, x in enumerate(line) if unicodedata.bidirectional(x) in ("R", "AL", "AN")]
    between = line[found[0] : found[-1]] if found else ""
    return found if re.search(r"[\"#$&'();<>\\`|]", between) else []
