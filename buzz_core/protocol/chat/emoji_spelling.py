"""One emoji is written in many ways: as ✅, `white_check_mark` or `:White_Check_Mark:`."""

import re
from functools import cache, lru_cache

_NAME = re.compile(r":?([\w+-]+):?")
_TONE_NAME = re.compile(r"(?<=:):skin-tone-[2-6]:$")
_STYLES = re.compile("[\ufe0e\ufe0f]|(?<=.)[\U0001f3fb-\U0001f3ff]")
"""Text or picture style, and skin tones."""


def as_glyph(written: str) -> str:
    """Return a standard emoji's name as its glyph, and anything else as it is."""
    name = _NAME.fullmatch(written.strip())
    return _glyphs().get(_folded(name[1]), written) if name else written


@lru_cache(maxsize=1024)
def key_of(written: str) -> str:
    """Return what all spellings of an emoji have in common, those of a custom one too."""
    plain = _STYLES.sub("", as_glyph(_TONE_NAME.sub("", written)).strip())
    return name[1].lower() if (name := _NAME.fullmatch(plain)) else plain


def _folded(name: str) -> str:
    return name[:1].lower() + name[1:].lower().replace("-", "_")


@cache
def _glyphs() -> dict[str, str]:
    import emoji  # Late: reading its table would slow every start.

    whole = emoji.STATUS["fully_qualified"]
    entries = [(glyph, data) for glyph, data in emoji.EMOJI_DATA.items() if data["status"] == whole]
    names = {data["en"]: glyph for glyph, data in entries}
    aliases = {alias: glyph for glyph, data in entries for alias in data.get("alias", ())}
    # An alias comes last, since those are the names that chat programs use.
    return {_folded(name.strip(":")): glyph for name, glyph in (*names.items(), *aliases.items())}
