"""Rank names by what was typed, in time that follows their length whatever they hold."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def best_first(query: str, items: Iterable[T], name_of: Callable[[T], str]) -> list[T]:
    """Keep the items that match. Equally good ones stay in order."""
    wanted = query.strip().casefold()
    ranked = ((_rank(wanted, name_of(item).casefold()), item) for item in items)
    return [item for _, item in sorted((x for x in ranked if x[0] >= 0), key=lambda x: x[0])]


def _rank(wanted: str, name: str) -> int:
    bare = name.lstrip("#@◆≡/ ")
    letters = iter(name)
    tests = (
        not wanted or bare == wanted,
        bare.startswith(wanted),
        f" {wanted}" in name.replace("-", " "),
        wanted in name,
        all(letter in letters for letter in wanted),
    )
    return tests.index(True) if any(tests) else -1
