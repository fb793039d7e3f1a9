import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from buzz_core.conditions import Condition
from relay.workflows.prefilter import Prefilter

_TEXTS = st.text("abé", max_size=3)
_OPERANDS = st.sampled_from(["one", "two", "absent"]) | _TEXTS.map('"{}"'.format)
_CALLS = st.sampled_from(["str_contains", "str_starts_with", "str_ends_with"])
_CONDITIONS = st.recursive(
    st.builds("{}({}, {})".format, _CALLS, _OPERANDS, _OPERANDS)
    | st.builds("str_len({}) > {}".format, _OPERANDS, st.integers(0, 4))
    | st.builds("{} == {}".format, _OPERANDS, _OPERANDS),
    lambda inner: (
        inner.map("!({})".format)
        | st.builds("({} {} {})".format, inner, st.sampled_from(["&&", "||"]), inner)
    ),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(_CONDITIONS, max_size=4), _TEXTS, _TEXTS)
def test_a_sieve_agrees_with_each_condition(texts, one, two):
    names = {"one": one, "two": two, "absent": ""}
    conditions = [Condition(text, names) for text in texts]
    verdicts = Prefilter(conditions).might_hold({"one": one, "two": two})
    assert list(verdicts) == [each.holds(names) for each in conditions]


@pytest.mark.parametrize(
    "text", ["str_len(one) + 1 > 9", 'one == "a" && one > 5', "!" * 200 + "false"], ids=range(3)
)
def test_a_sieve_passes_on_what_it_cannot_judge(text):
    assert all(Prefilter([Condition(text, {"one": ""}), None]).might_hold({"one": "a"}))
