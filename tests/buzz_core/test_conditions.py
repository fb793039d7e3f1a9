import pytest

from buzz_core.conditions import Condition
from buzz_core.errors import InvalidInput

NAMES = {"content": "Deploy P1 é", "kind": 9}


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ('str_contains(content, "P1") && kind == 9', True),
        ('!str_starts_with(content, "Deploy") || false', False),
        ('content != "a && !b" &&\n  str_len(content) == 12', True),
        ("!(kind > 5 && kind < 40)", False),
    ],
)
def test_what_holds(text, holds):
    assert Condition(text, NAMES).holds(NAMES) is holds


@pytest.mark.parametrize(
    "text",
    [
        "kind ==",
        "body == 1",
        "content",
        "content.upper() == 1",
        "str_len(kind) > 1",
        "(" * 4000,
        "[x for x in content] == 1",
        "9 ** 9 ** 9 ** 9 > 1",
        "true && " * 600 + "true",
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_be_used_is_refused_at_once(text):
    with pytest.raises(InvalidInput, match="condition"):
        Condition(text, NAMES)
