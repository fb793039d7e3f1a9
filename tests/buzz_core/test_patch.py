import difflib

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from buzz_core import patch
from buzz_core.errors import InvalidInput

TEXTS = st.lists(st.sampled_from(["a", "b", "", "-- x", "++ y", "@@ -1 +1 @@"]), max_size=12).map(
    "\n".join
)


@settings(derandomize=True, max_examples=300)
@given(TEXTS, TEXTS, st.integers(0, 3))
def test_a_diff_gives_back_the_new_text(old, new, context):
    assume(old != new)
    lines = difflib.unified_diff(old.splitlines(True), new.splitlines(True), "a", "b", n=context)
    diff = "".join(x if x.endswith("\n") else x + "\n\\ No newline at end of file\n" for x in lines)
    assert patch.apply(diff, old) == new


def test_a_patch_as_a_model_types_it():
    assert patch.apply("@@ -1,3 +1,4 @@\n a\n\n b\n+c\n\n", "a\n\nb") == "a\n\nb\nc\n"


@pytest.mark.parametrize(
    ("diff", "words"),
    [
        ("", "no hunk"),
        ("@@ -2 +2 @@\n-a\n+x", "line 2 as “a”, but it is “b”"),
        ("@@ -2,2 +2 @@\n-b\n-c\n+x", "past the text's 2 lines"),
        ("@@ -2 +2 @@\n-b\n+x\n@@ -1 +1 @@\n-a\n+y", "out of order"),
        ("@@ -1,2 +1,2 @@\n-a\n+x", "header counts"),
        ("@@ -1 +1 @@\n-a\n+x\n+y", "header counts"),
        ("@@ -1 +1 @@\n-a\n+x\n--- other\n+++ other", "more than one file"),
    ],
)
def test_a_patch_that_does_not_fit_exactly_is_refused(diff, words):
    with pytest.raises(InvalidInput, match=words):
        patch.apply(diff, "a\nb\n")
