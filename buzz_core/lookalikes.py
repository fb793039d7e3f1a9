"""Which characters cannot be seen, and which look like others (Unicode's UTS #39)."""

import re
import unicodedata
from functools import cache

import msgspec

# Unicode's Default_Ignorable_Code_Point, less what is in the categories C* anyway.
_IGNORABLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
# Symbols that fonts draw as nothing.
_BLANK = "\u2800\ufffc\U00016fe4\U0001d159"
# The table's entries for ASCII, so that ASCII text does not have to load it.
_IN_ASCII = str.maketrans({"0": "O", "1": "l", "I": "l", "|": "l", "m": "rn", '"': "''", "`": "'"})


class _Entry(msgspec.Struct):
    c: str


def is_invisible(character: str) -> bool:
    """Whether it is a control, unassigned, or drawn as nothing or as a space that it is not."""
    return (
        (unicodedata.category(character)[0] in "CZ" and character != " ")
        or character in _BLANK
        or bool(_IGNORABLE.match(character))
    )


def skeleton(text: str) -> str:
    """Return a form that is equal for texts that look the same. It is not for display."""
    if not text.isascii():
        table = _prototypes()
        text = unicodedata.normalize("NFD", text).translate(table)
        text = unicodedata.normalize("NFKD", text).translate(table)
    return text.translate(_IN_ASCII)


@cache
def _prototypes() -> dict[int, str]:
    """The package lists each pair both ways round, so the prototype is the one with most pairs."""
    # Read as data: the package's own loader imports urllib, which slows the start.
    from importlib import resources  # Late: most names are ASCII.

    data = resources.files("confusable_homoglyphs").joinpath("confusables.json").read_bytes()
    pairs = {
        text.strip("\u200e"): [entry.c.strip("\u200e") for entry in entries]
        for text, entries in msgspec.json.decode(data, type=dict[str, list[_Entry]]).items()
    }

    def rank(text: str) -> tuple[int, bool, int, str]:
        return len(pairs.get(text, ())), text.isascii(), len(text), text

    return {
        ord(text): max((text, alike[0]), key=rank)
        for text, alike in pairs.items()
        if len(text) == len(alike) == 1 and not text.isascii()
    }
