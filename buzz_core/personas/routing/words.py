"""A text as the words and paths that routing compares."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import snowballstemmer

_WORD = re.compile(r"[^\W_]+[+#]*")
_BETWEEN_CAPITALS = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_LONGEST_STEMMED = 40
_LONGEST_PATH = 300
_TOKEN = re.compile(r"""[^\s"'`“”‘’()<>\[\],;]+""")
_PLACE_IN_FILE = re.compile(r"(:\d+){1,2}$|#L\d+(-L?\d+)?$")
_FILLERS = (
    "a an and are as at be by for from in is it its of on or our that the their this to we with"
)
_FILLER_WORDS = frozenset(_FILLERS.split())


def folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    return "".join(each for each in decomposed if not unicodedata.combining(each))


def words_in(text: str) -> dict[str, str]:
    """Return each word by its stem, so that "tests" meets "testing", and never "latest"."""
    words = (word for word in _WORD.findall(folded(text)) if word not in _FILLER_WORDS)
    return {_stem(word): word for word in words}


def words_of_name(name: str) -> dict[str, str]:
    """As `words_in`, but `CheckoutPage` is two words."""
    return words_in(_BETWEEN_CAPITALS.sub(" ", name))


def stems_of_name(name: str) -> set[str]:
    return set(words_of_name(name))


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def tokens_in(text: str) -> list[str]:
    """Return what stands between spaces, quotes and brackets. Any of it may be a path."""
    return _TOKEN.findall(text)


def as_path(token: str) -> str:
    """Return nothing for what cannot be one. A bare name can, as in `Dockerfile`."""
    if len(token) > _LONGEST_PATH or "://" in token:
        return ""
    path = _PLACE_IN_FILE.sub("", token.replace("\\", "/").rstrip(".:!?"))
    return path.removeprefix("./").removeprefix("/")


@lru_cache(maxsize=2**16)
def _stem(word: str) -> str:
    # A stemmer has state, and routing may run in several threads.
    is_stemmed = len(word) <= _LONGEST_STEMMED
    return str(snowballstemmer.stemmer("english").stemWord(word)) if is_stemmed else word
