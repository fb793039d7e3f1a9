"""Make other people's text safe to print."""

import re

# Terminal controls, lone surrogates, and the bidi controls that reorder what is shown.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_LINE_BREAK = re.compile("\r\n|[\r\u2028\u2029]")


def printable(text: str) -> str:
    """Normalise line breaks and show each control character as a replacement mark."""
    return _UNSAFE.sub("\ufffd", _LINE_BREAK.sub("\n", text))


def one_line(text: str, limit: int = 200) -> str:
    """Return printable text on one line of at most `limit` characters."""
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def size_label(size: int) -> str:
    if size < 1000:
        return counted(size, "byte")
    return f"{size / 1000:.0f} kB" if size < 999_500 else f"{size / 1e6:.1f} MB"


def counted(number: int, singular: str, plural: str = "") -> str:
    return f"{number} {singular if number == 1 else plural or singular + 's'}"
