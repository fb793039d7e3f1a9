"""Members' names: which characters are shown, and which names look alike."""

import re
import unicodedata

from buzz_core.lookalikes import is_invisible, skeleton

_JOINERS = "\u200c\u200d\ufe0f"  # Emoji and some scripts need these, and they take no room.
_LINE_SIGNS = "!·•○◐✗╰─"
"""What the client's own lines start with."""
_ACCENTS = re.compile("[\u0300-\u036f]")
_SPACES = re.compile("[\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]")
_LIKE_A_BADGE = re.compile(r"(?i)\b(?:agent|workf[lI1]ow)\b|^npub")


def badge(text: str) -> str:
    """Put the client's own text in brackets that no name can contain."""
    return f"⟦{text}⟧"


def without_badge(name: str) -> str:
    return name.partition(" ⟦")[0]


def displayable(name: str) -> str:
    """Return a one-line name with no blank padding, and none of the client's own signs."""
    if not name.isascii():
        name = " ".join("".join(map(_displayable, name)).split()).lstrip(f"{_JOINERS} ")
    if name and skeleton(name[0]) in ("!" if name.isascii() else skeleton(_LINE_SIGNS)):
        return f"\ufffd{name[1:]}"
    return name


def folded(text: str) -> str:
    """Return one form for every case, sort of space and way to encode an accent."""
    if text.isascii():
        return text.lower()
    lower = text.lower().replace("\u03c2", "\u03c3")  # A sigma's form depends on what follows it.
    return unicodedata.normalize("NFD", _SPACES.sub(" ", lower))


def skeletons_of(name: str) -> set[str]:
    """Two names look alike if they share one of these.

    There are two because a capital can look like one letter and be another, as I does.
    """
    forms = (skeleton(name.casefold()), skeleton(skeleton(name).casefold()))
    bare = (_ACCENTS.sub("", form.casefold()) for form in forms)
    return {"".join(x for x in form if _is_distinctive(x)) for form in bare}


def imitates_badge(name: str) -> bool:
    return any(_LIKE_A_BADGE.search(form) for form in (name, skeleton(_without_joiners(name))))


def _displayable(character: str) -> str:
    if character.isascii() or character in _JOINERS:
        return character
    if is_invisible(character):
        return "" if unicodedata.category(character) in ("Cf", "Mn") else " "
    if "SQUARE BRACKET" in unicodedata.name(character, ""):
        return "]" if unicodedata.category(character) == "Pe" else "["
    return character


def _is_distinctive(character: str) -> bool:
    """Spaces and punctuation are too easily overlooked, and U+FFFD was a control."""
    is_small = unicodedata.category(character)[0] in "PZ" or character == "\ufffd"
    return not (is_small or is_invisible(character))


def _without_joiners(name: str) -> str:
    return "".join(x for x in name if x not in _JOINERS)
