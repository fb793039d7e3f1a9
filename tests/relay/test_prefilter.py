from hypothesis import given, settings
from hypothesis import strategies as st

from buzz_core.conditions import Condition
from relay.workflows.prefilter import Prefilter

_TEXTS = st.text("abé", max_size=3)
_OPERANDS = st.sampled_from(["one", "two", "absent"]) | _TEXTS.map('"{}"'.format)
_CALLS = st.sampled_from(["str_contains", "str_starts_with", "str_ends_with"])
_SYMBOLS = st.sampled_from(["==", "!=", "<", ">="])
_ARITHMETIC = st.sampled_from(["", " / 2", " / 2.0"])
_CONDITIONS = st.recursive(
    st.builds("{}({}, {})".format, _CALLS, _OPERANDS, _OPERANDS)
    | st.builds("str_len({}){} {} {}".format, _OPERANDS, _ARITHMETIC, _SYMBOLS, st.integers(0, 4))
    | st.builds("{} {} {}".format, _OPERANDS, _SYMBOLS | st.just("in"), _OPERANDS),
    lambda inner: (
        inner.map("!({})".format)
        | st.builds("({} {} {})".format, inner, st.sampled_from(["&&", "||"]), inner)
    ),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(_CONDITIONS, max_size=4), st.lists(st.tuples(_TEXTS, _TEXTS), min_size=6))
def test_the_prefilter_agrees_with_each_condition_whatever_it_saw_before(texts, messages):
    blanks = {"one": "", "two": "", "absent": ""}
    conditions = [Condition(text, blanks) for text in texts]
    prefilter = Prefilter(conditions)
    for one, two in messages:
        given = {"one": one, "two": two}
        assert list(prefilter.might_hold(given)) == [x.holds(blanks | given) for x in conditions]


def test_a_condition_that_fails_is_passed_on_to_be_reported():
    texts = ['one == "a" && one > 5', "str_len(one) + 1 > 9", "!" * 200 + "false"]
    prefilter = Prefilter([*(Condition(text, {"one": ""}) for text in texts), None])
    assert prefilter.might_hold({"one": "a"}) == (True, False, False, True)
    assert prefilter.might_hold({"one": "b" * 9}) == (False, True, False, True)
