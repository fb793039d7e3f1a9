"""Fuzzy matching of names, in linear time for any input."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def best_first(query: str, items: Iterable[T], name_of: Callable[[T], str]) -> list[T]:
    """Keep the items that match. Equally good ones stay in order."""
    wanted = query.strip().casefold()
    ranked = [(_rank(wanted, name_of(item).casefold()), item) for item in items]
    matching = [(rank, item) for rank, item in ranked if rank >= 0]
    return [item for _, item in sorted(matching, key=lambda pair: pair[0])]


def _rank(wanted: str, name: str) -> int:
    """Return 0 for the best kind of match, more for worse ones, and -1 for none."""
    bare = name.lstrip("#@◆≡/●○ ")
    letters = iter(name)
    tests = (
        not wanted or bare == wanted,
        bare.startswith(wanted),
        f" {wanted}" in name.replace("-", " "),
        wanted in name,
        all(letter in letters for letter in wanted),
    )
    return tests.index(True) if any(tests) else -1
