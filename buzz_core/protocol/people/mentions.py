"""Find whom a text mentions. Only the resulting `p` tags notify anyone."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import msgspec

from buzz_core.errors import InvalidInput, InvalidKey
from buzz_core.nostr import parse_public_key, to_npub
from buzz_core.protocol.people.names import folded
from buzz_core.protocol.people.profiles import Profile

_CODE = re.compile(r"^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|``[^\n]*?``|`[^`\n]*`", re.M | re.S)
_AT_SIGN = re.compile(r"(?<![A-Za-z0-9./@\\])@")
_OPENERS = ("", "**", "[")  # Some write @**Name** or @[Name].
_NAME_GOES_ON = re.compile(r"_*[A-Za-z0-9]|[-/.][A-Za-z0-9]|[\u1160-\u11ff]")
"""The last are the later parts of a Korean syllable."""
_KEY_LINK = re.compile(r"nostr:(npub1[0-9a-z]{58})")


class MentionMatch(msgspec.Struct, frozen=True):
    start: int
    end: int
    candidates: tuple[Profile, ...]


class AmbiguousMention(InvalidInput):
    def __init__(self, candidates: tuple[Profile, ...]) -> None:
        super().__init__(
            f"{len(candidates)} members are called {candidates[0].given_name}. Choose one: "
            + " or ".join(f"nostr:{to_npub(member.key)}" for member in candidates)
        )
        self.candidates = candidates


def find(text: str, members: Iterable[Profile]) -> Iterator[MentionMatch]:
    """Yield each @name outside code, taking the longest member name that fits, in any case."""
    if "@" not in text:
        return
    by_name: dict[str, list[Profile]] = {}
    for member in members:
        for name in {folded(member.name), folded(member.given_name)}:
            by_name.setdefault(name, []).append(member)
    lengths = sorted({*map(len, by_name)}, reverse=True)
    prose = _without_code(text)
    for at_sign in _AT_SIGN.finditer(prose):
        starts = [at_sign.end() + len(x) for x in _OPENERS if prose.startswith(x, at_sign.end())]
        found = (x for start in starts for x in _names_at(prose, start, by_name, lengths))
        for name, end in islice(found, 1):
            yield MentionMatch(at_sign.start(), end, tuple(by_name[name]))


def resolve(
    text: str,
    members: Iterable[Profile],
    chosen: Iterable[str] = (),
    *,
    skip_ambiguous: bool = False,
) -> list[str]:
    """Return the mentioned keys. `chosen` picks among members who share a name."""
    keys: list[str] = []
    for link in _KEY_LINK.finditer(_without_code(text)):
        with suppress(InvalidKey):
            keys.append(parse_public_key(link[1]))
    preferred = set(chosen)
    for mention in find(text, members):
        candidates = [member.key for member in mention.candidates]
        if len(candidates) > 1:
            candidates = [key for key in candidates if key in preferred]
        if not candidates and not skip_ambiguous:
            raise AmbiguousMention(mention.candidates)
        keys += candidates
    return list(dict.fromkeys(keys))


def _names_at(
    text: str, start: int, names: Container[str], lengths: Sequence[int]
) -> Iterator[tuple[str, int]]:
    """Yield each folded name that stands here with its end in the text, longest first."""
    ahead = text[start : start + max(lengths, default=0)]  # Folding makes no text shorter.
    whole = folded(ahead)
    for name in (whole[:length] for length in lengths if whole[:length] in names):
        size = bisect_left(range(len(ahead)), len(name), key=lambda n: len(folded(ahead[:n])))
        if folded(ahead[:size]) == name and not _continues(text, start + size):
            yield name, start + size


def _continues(text: str, end: int) -> bool:
    following = text[end : end + 1]
    if following and unicodedata.combining(following):
        return True
    # Scripts without case, such as Chinese, put no space after a name.
    return bool(_NAME_GOES_ON.match(text, end)) or following.lower() != following.upper()


def _without_code(text: str) -> str:
    return _CODE.sub(lambda code: " " * len(code[0]), text)
