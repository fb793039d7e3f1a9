import subprocess
import sys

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


@pytest.mark.parametrize(
    "text",
    [
        "true == !false",
        "2 ^ 3 == 8",
        "2 ^ 3 ^ 2 == 64 && -2 ^ 2 == -4 && 2 ^ -1 == 0.5",
        "1 + 2 * 3 - 4 == 3 && 10 - 3 - 2 == 5",
        "7 / 2 == 3 && -7 / 2 == -3 && 7 / 2.0 == 3.5",
        "-7 % 3 == -1 && 7 % -3 == 1",
        "0x1e == 30 && 2e-3 == .002 && 3. == 3",
        "true || false && false",
        '"a" + "b" == "ab" && "a" < "b"',
        r'str_len("\"\\") == 2',
    ],
)
def test_operators_have_the_precedence_and_types_of_evalexpr(text):
    assert Condition(text, NAMES).holds(NAMES)


@pytest.mark.parametrize(
    "text",
    [
        "!kind == 8",
        "5 < kind < 40 && !(5 < kind < 7)",
        '!"" && !!content',
        "true || content > 5",
        "kind == 9.0",
        "'P1' in content and not False or 'x' not in content",
        r"""str_ends_with(content, "\u00e9") && str_len("\n\d") == 3""",
        "'a && true!' == \"a && true!\"",
    ],
)
def test_forms_that_evalexpr_lacks_and_stored_workflows_may_use(text):
    assert Condition(text, NAMES).holds(NAMES)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("kind = 9", "its syntax is wrong at “= 9”"),
        ("(kind == 9", "it ends too soon"),
        ("len(content) > 1", "len is not one of str_contains"),
        ("str_contains(content)", "str_contains takes two texts"),
        ('content * 9 == ""', r"\* takes numbers"),
        ("9223372036854775807 + 1 > 0", "too large or undefined"),
        ("9 ^ 9 ^ 9 ^ 9 > 1", "too large or undefined"),
        ("kind % 0 == 1", "too large or undefined"),
        ("+".join(["large"] * 20) + ' == ""', "over 1 MiB"),
        ("!" * 4000 + "true", "nests deeper than 200"),
        ("1+" * 2000 + "1 > 0", "nests deeper than 200"),
        (r'content == "C:\username"', "an escape names no character"),
    ],
    ids=lambda text: text[:20],
)
def test_a_refusal_names_its_cause(text, why):
    with pytest.raises(InvalidInput, match=why):
        Condition(text, NAMES | {"large": "x" * 2**16})


def test_the_parser_is_not_loaded_until_a_condition_is_read():
    code = "import sys, buzz_core.workflows.definition, relay.workflows.prefilter\n"
    subprocess.run([sys.executable, "-c", code + "assert 'lark' not in sys.modules"], check=True)
