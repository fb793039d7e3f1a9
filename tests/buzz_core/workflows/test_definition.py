from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from buzz_core.workflows.definition import parse
from buzz_core.workflows.fields import DefinitionError
from buzz_core.workflows.templates import render
from buzz_tui.screens.workflows.examples import EXAMPLES

GOOD = "name: A\ntrigger:\n  on: webhook\nsteps:\n- id: a\n  action: delay\n  duration: 5m\n"
CALL = "action: call_webhook\n  url: "
DELAY = "action: delay\n  duration: 5m"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("delay", "dance", "Line 6: “dance” is unknown"),
        ("5m", "soon", "Line 7: A duration"),
        ("  action", "\taction", "Line 6: YAML allows no tab"),
        ("name: A", "```yaml\nname: A", "Line 1: A line of ```"),
        ("name: A", "name:\xa0A", "Line 1: A no-break space"),
        ("name: A", "name: #release", "Line 1: “name” is empty"),
        ("5m", '"\\ud800"', "Line 7: This is not valid YAML"),
        ("5m", "é\x01", "Line 7: This is not valid YAML"),
        ("duration", "durration", "Line 7: “durration” has no meaning"),
        ("name: A\n", "", "Line 1: A workflow needs “name”"),
        ("5m", "5m\n- id: a\n  " + DELAY, "Line 8: Two steps"),
        ("5m", "5m\n  if: steps_b_output_sent", "Line 8: The condition"),
        ("webhook", "schedule\n  interval: 5s", "Line 4: An interval is at least"),
        ("webhook", "schedule\n  cron: 0 0 31 2 *", "Line 4: This names no time"),
        ("A", "&a x\ndescription: *a", "Line 2: A workflow takes no aliases"),
        ("A", "[" * 20, "Line 1: This nests deeper"),
        ("A", "[" * 5000, "Line 1: This "),
        (DELAY, CALL + "http://{{trigger.host}}/", "Line 7: A URL"),
        (DELAY, CALL + "http://a/\n  body: '{\"n\": {{trigger.n}} }'", "Line 8: The body is not"),
    ],
    ids=lambda text: text[:20],
)
def test_an_error_has_its_line_and_reason(old, new, said):
    with pytest.raises(DefinitionError) as fault:
        parse(GOOD.replace(old, new), "")
    assert str(fault.value).startswith(said)


def test_a_file_from_windows_with_keywords_in_capitals_reads_the_same():
    typed = "\ufeff\n" + GOOD.replace("delay", "Delay") + "\nenabled: False\n"
    found = parse(typed.replace("\n", "\r\n"), "")
    assert (found.name, found.enabled, found.steps[0].action) == ("A", False, "delay")


@given(st.sampled_from([*EXAMPLES.values()]), st.integers(0, 250), st.text(max_size=8))
def test_a_damaged_example_is_read_or_refused(text, at, noise):
    assert parse(text, "").steps
    with suppress(DefinitionError):
        assert parse(text[:at] + noise + text[at + 2 :], "").steps


@pytest.mark.parametrize("cron", ["30 9 * * *", "0 30 9 * * *", "0 30 9 * * * *"])
def test_cron_is_utc_with_seconds_first(cron):
    trigger = parse(GOOD.replace("webhook", f"schedule\n  cron: {cron}"), "").trigger
    assert trigger.next_after(86_400) == 86_400 + 9.5 * 3600


def test_templates_are_filled_once():
    values = {"trigger.a": "{{trigger.b}}", "trigger.b": "secret"}
    filled = render("{{trigger.a}} {{ trigger.b | truncate(3) }} {{other}}", values)
    assert filled == "{{trigger.b}} sec {{other}}"
