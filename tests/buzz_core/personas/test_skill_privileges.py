import pytest

from buzz_core.personas.skills.privileges import privileges_of


def powers(head="", text="Ship it.", ending="\n"):
    manual = f"\ufeff---\nname: ship\ndescription: Ships\n{head}\n---\n{text}\n"
    return privileges_of("ship", {"skills/ship/SKILL.md": manual.replace("\n", ending).encode()})


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("head", "text", "power"),
    [
        ("allowed-tools: Bash", "", "approves tools"),
        ('"allowed\\x2dtools": Bash', "", "approves tools"),
        ("hint: a: b: [\nallowed-tools: Bash", "", "approves tools"),
        ("hooks:\n  Stop: []", "", "has hooks"),
        ("", "Status: !`git status`", "runs commands when it is loaded"),
        ("", "$ARGUMENTS!`git status`", "runs commands when it is loaded"),
        ("", "```!\ngit status\n```", "runs commands when it is loaded"),
    ],
)
def test_what_claude_code_would_do_unasked(head, text, power, ending):
    assert powers(head, text, ending) == [power]


def test_a_skill_that_only_speaks_of_them_is_plain():
    assert powers("license: MIT", "hooks: none. Fix `#REF!` and `#N/A`, and use `!` or `?`.") == []
