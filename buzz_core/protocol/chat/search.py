"""How text is split for search, the same way when it is stored and when it is asked for."""

import re
import unicodedata
from collections.abc import Iterable

RANKED_CHARACTERS = 2000

_ACCENTS = re.compile("[\u0300-\u036f]")
# Letters whose marks Unicode does not separate.
_STROKES = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"})
# Chinese, Japanese and Thai put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
_ASCII_WORDS = bytes(x if bytes([x]).isalnum() else 32 for x in range(256)).lower()
_OPTION = re.compile(r"(?<!\S)[a-z][a-z_-]*:\w[\w.-]*(?!\S)")


def words(text: str) -> list[str]:
    """Return the words of a text, without case or accents."""
    if text.isascii():  # The same result, several times as fast.
        return text.encode().translate(_ASCII_WORDS).decode().split()
    text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return _WORD.findall(text.casefold().translate(_STROKES))


def phrases(query: str) -> list[list[str]]:
    """Return the runs of words that a text must all contain. A run's last word is a prefix."""
    return [run for term in query.split() if (run := words(term))]


def without_options(query: str) -> str:
    """Drop NIP-50's `key:value` options, of which we know none, unless they are all there is."""
    rest = _OPTION.sub("", query)
    return rest if phrases(rest) else query


def as_text(typed: str) -> str:
    """Quote what a relay would take for an option, so that it is searched for."""
    return _OPTION.sub(r'"\g<0>"', typed)


def matches(text: str, query: str) -> bool:
    """Test one text that no index holds."""
    padded, runs = " " + " ".join(words(text)), phrases(query)
    return bool(runs) and all(" " + " ".join(run) in padded for run in runs)


def best_first(candidates: Iterable[tuple[int, str]], query: str) -> list[int]:
    """Each candidate is a number and the start of its words. Equals keep their order."""
    runs = phrases(query)
    return [number for number, _ in sorted(candidates, key=lambda each: -score(each[1], runs))]


def score(indexed: str, runs: list[list[str]]) -> float:
    """Rank a text, given as its words with spaces between. Whole words and short texts win.

    It needs no statistics of the whole index, whose cost would grow with the history.
    """
    padded, total = f" {indexed} ", 0.0
    length_penalty = 0.5 + padded.count(" ") / 30
    for phrase in map(" ".join, runs):
        hits = padded.count(f" {phrase}")
        total += hits / (hits + length_penalty) + (f" {phrase} " in padded)
    return total
