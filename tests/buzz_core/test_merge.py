import random

import pytest

from buzz_core.merge import first_conflict, merge


@pytest.mark.parametrize(
    ("base", "mine", "theirs", "merged"),
    [
        ("a b c", "A b c", "a b C", "A b C"),
        ("a b c", "A b c", "a B c", "A B c"),
        ("a b c", "a c", "a b c d", "a c d"),
        ("a b c", "a X c", "a X c", "a X c"),
        ("a b", "z a b", "a b c", "z a b c"),
        ("a b c", "a X c", "a Y c", "a < X = Y > c"),
        ("a b c", "a c", "a Y c", "a < = Y > c"),
        ("a", "a x", "a y", "a < x = y >"),
        ("", "x", "y", "< x = y >"),
    ],
)
def test_what_comes_out(base, mine, theirs, merged):
    marks = {"<": "<<<<<<< yours", "=": "=======", ">": ">>>>>>> Bo"}
    result = merge(*(text.replace(" ", "\n") for text in (base, mine, theirs)), "Bo")
    assert result.text.split("\n") == [marks.get(word, word) for word in merged.split()]
    assert result.conflicts == merged.count("<") == (first_conflict(result.text) is not None)


@pytest.mark.parametrize("seed", range(50))
def test_no_new_line_is_lost_and_an_unchanged_side_gives_way(seed):
    chance = random.Random(seed)
    base = [chance.choice("abc ") for _ in range(12)]

    def edited(name):
        lines = [line for line in base if chance.random() < 0.8]
        for number in range(3):
            lines.insert(chance.randint(0, len(lines)), f"{name}{number}")
        return "\n".join(lines)

    old, mine, theirs = "\n".join(base), edited("mine"), edited("theirs")
    lines = merge(old, mine, theirs, "Bo").text.split("\n")
    assert all(lines.count(f"{name}{n}") == 1 for name in ("mine", "theirs") for n in range(3))
    assert (merge(old, mine, old, "Bo").text, merge(old, old, theirs, "Bo").text) == (mine, theirs)
