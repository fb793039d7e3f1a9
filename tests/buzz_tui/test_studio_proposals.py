"""From a name and a sentence, or a starter, to a running task."""

import re
import shlex
import subprocess

import pytest
import yaml

from buzz_tui.screens.studio.steps import STEPS
from tests.support.mock_provider import KEY, mock_provider
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.waiting import until
from tests.support.wire_formats import Step

pytestmark = pytest.mark.e2e


@pytest.fixture(autouse=True)
def project(monkeypatch, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    for name in ("cart/total.py", "tests/conftest.py", "docs/index.md"):
        (folder / name).parent.mkdir()
        (folder / name).touch()
    monkeypatch.setattr("buzz_agents.hosting.runtime_commands.KNOWN", ())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def repository(project):
    git = ["git", "-C", project, "-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add"]):
        subprocess.run([*git, *words], check=True)
    return project


def saved(project, id_):
    return yaml.safe_load((project / f".agent-teams/agents/{id_}.yml").read_text())


async def describe(ada, name, sentence):
    await ada.press("f3")
    await ada.sees("No worker yet")
    await ada.press("n")
    await ada.sees("e.g. Form Builder")
    await ada.say(name)
    await ada.type(sentence)


async def use_the_scripted_runtime(ada):
    await ada.press("down", "enter")
    await ada.say(shlex.join(SCRIPTED_RUNTIME))


async def test_a_name_a_sentence_and_a_task_open_the_tasks_thread(in_general, repository):
    (repository / ".buzz.toml").write_text('[checks]\ntests = "pytest -q"\n')
    async with mock_provider("chat") as provider, in_general(size=(80, 24)) as ada:
        command = {"command": "echo 'TAX = 20' > cart/total.py"}
        provider.script = [Step(calls=[("buzz-dev-mcp__shell", command)]), Step("Tax is in.")]
        await describe(ada, "Cart Dev", "Fixes bugs in the cart.")
        await ada.sees("You did not ask for commands", "pytest -q", "It works in cart/")
        await ada.press("enter")
        await ada.sees("Try it on", "You did not ask for commands")
        await ada.say("Add the tax")
        await ada.sees("Run Cart Dev here?", "edit files, and run commands")
        await ada.press("enter", "right", "enter")
        await ada.fill(f"{provider.url}/v1", KEY, "mock")
        await ada.press("ctrl+s")
        await ada.sees("@Cart Dev Add the tax", "Tax is in.", "Reply to Cart Dev", "1 file +1")
    told = provider.requests[0]["messages"][0]["content"]
    assert "Fixes bugs in the cart." in told and "The tests run with `pytest -q`." in told
    assert (repository / "cart/total.py").read_text() == ""


@pytest.mark.parametrize("size", [(80, 24), (160, 45)], ids=["80x24", "160x45"])
async def test_each_step_has_help_under_its_field_and_no_jargon(in_general, size):
    async with in_general(size=size) as ada:
        await describe(ada, "Cart Dev", "Fixes bugs in the cart.")
        for step in STEPS:
            first = step.fields[0]
            label, help_ = (
                ("Try it on", "Type a task")
                if step is STEPS[-1]
                else (first.label, first.help_for("worker")[:20])
            )
            await ada.sees(f"New agent  {step.title}", f"  {label}  ", help_)
            assert 0 < ada.where(help_)[1] - ada.where(f"  {label}  ")[1] <= 8
            assert not re.search(r"Engram|MCP|Intents|Subdomain|subtask|\*::|:: when", ada.text)
            await ada.press("pagedown")


async def test_the_proposal_follows_the_sentence_but_leaves_what_i_changed(in_general, project):
    async with in_general(size=(160, 45)) as ada:
        await describe(ada, "Helper", "Reviews the docs")
        await ada.sees("It can change none of your files.")
        await ada.press("pagedown")
        await ada.sees("Topics")
        await ada.say("spelling")
        await ada.press("pageup", "f2", "down", "end")
        await ada.type(" and updates the manual.")
        await ada.sees(
            "It edits since you wrote “updates”.", "It works in docs/", "also has a shell"
        )
    async with in_general(size=(160, 45)) as ada:
        await ada.press("f3")
        await ada.sees("No worker yet")
        await ada.press("n")
        await ada.sees("your draft", "It works in docs/")
        await ada.press("ctrl+s")
        await ada.sees("Run Helper here?")
    spec = saved(project, "helper")
    assert (spec["domain"], spec["scope"]["topics"]) == ("docs", ["docs", "spelling"])
    assert [x["name"] for x in spec["tools"]] == ["read", "search", "edit"]


async def test_a_pasted_sentence_is_not_left_with_the_rules_of_an_empty_one(in_general):
    async with in_general(size=(160, 45)) as ada:
        await describe(ada, "Helper", "")
        await ada.paste("Fixes bugs in the cart.")
        await ada.sees("It edits since", "Do not weaken")
        assert "Do not edit files" not in ada.text


async def test_unticking_every_tool_is_shown_to_give_them_all(in_general):
    async with in_general(size=(160, 45)) as ada:
        await describe(ada, "Helper", "Reviews the cart.")
        await ada.click("3 Workflow")
        await ada.click("■ read files")
        await ada.click("■ search files")
        await ada.click("6 Output")
        await ada.sees("It can use every tool.")


async def test_the_reviewer_is_tried_and_a_task_that_was_put_off_is_kept(in_general, project):
    async with in_general(size=(80, 24)) as ada:
        await ada.press("f3")
        await ada.sees("Reviewer  starter")
        await ada.press("enter")
        await ada.sees("Try it on", "It can change none of your files.")
        await ada.say("look at the cart")
        await ada.sees("Run Reviewer here?")
        await ada.press("escape")
        await ada.sees("Workers 1")
        await ada.press("enter")
        await ada.click("6 Output")
        await ada.sees("look at the cart")
        await ada.press("enter")
        await ada.sees("Run Reviewer here?")
        await use_the_scripted_runtime(ada)
        await ada.click("■ #general")  # In no channel, it is asked directly.
        await ada.sees("□ #general")
        await ada.press("ctrl+s")
        await ada.sees("You said:", "Message Reviewer")
        assert ada.app.context.agents.all()[0].read_only
        await ada.press("f3")
        await ada.sees("Workers 1")
        await ada.press("b")
        await ada.sees("Begin with a starter")
        await ada.press("enter", "ctrl+s")
        await ada.sees("An agent here has the id reviewer")
    assert [x["name"] for x in saved(project, "reviewer")["tools"]] == ["read", "search"]


async def test_the_small_team_is_added_and_its_lead_gets_the_task(in_general, project):
    async with in_general(size=(80, 24)) as ada:
        await ada.press("f3")
        await ada.sees("Small team")
        await ada.press(*["down"] * 4, "enter")
        await ada.sees("Add the small team?", "Reviewer can read and search files.")
        assert not (project / ".agent-teams").exists()
        await ada.say("add discount codes")
        await ada.sees("Run 4 agents here?")
        await use_the_scripted_runtime(ada)
        await ada.press("ctrl+s")
        await until(lambda: len(ada.app.context.agents.all()) == 4)
        await ada.sees("@Lead add discount codes")
        await ada.sees("You said:")
        assert ada.panes.thread.place
    assert saved(project, "lead")["handoffs"]["delegates_to"] == [
        *("developer", "test-writer", "reviewer")
    ]


async def test_an_export_drops_the_reviewers_limits_only_when_told_to(in_general, project):
    async with in_general(size=(80, 24)) as ada:
        await ada.press("f3")
        await ada.sees("Reviewer  starter")
        await ada.press("enter")
        await ada.sees("Try it on")
        await ada.press("ctrl+s")
        await ada.sees("Run Reviewer here?")
        await ada.press("escape")
        await ada.sees("Workers 1")
        await ada.press("x")
        await ada.sees("Export Reviewer")
        await ada.press("ctrl+s", "ctrl+s")
        await ada.sees("cannot hold its limits")
        assert not (project / "reviewer.agent.json").exists()
        await ada.click("□ Export it with every tool")
        await ada.press("ctrl+s")
        await ada.sees("no longer limited")
    assert (project / "reviewer.agent.json").exists()
