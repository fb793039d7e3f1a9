"""Seeded chat-like text: a few common words, and a long tail of rare ones."""

import itertools
import random

COMMON = "deploy"

_chance = random.Random(0)
_WORDS = [
    "".join(_chance.choices("abcdefghijklmnoprstuvw", k=_chance.randint(3, 9)))
    for _ in range(30_000)
]
_WORDS[5] = COMMON
_ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def sentence(chance):
    return " ".join(chance.choices(_WORDS, cum_weights=_ZIPF, k=chance.randint(4, 24)))
