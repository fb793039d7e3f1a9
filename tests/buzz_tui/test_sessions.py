"""The owner steers an agent's session, completes what only it knows, and answers it."""

import json
from contextlib import asynccontextmanager
from functools import partial

import pytest

from buzz_core.errors import Unreachable
from buzz_core.protocol.agents.sessions import OptionKind, OptionValue, SessionOption, SessionState
from buzz_core.protocol.agents.usage import TokenCounts, Usage
from buzz_tui.widgets.text.session_line import session_line
from buzz_tui.widgets.text.whole_markdown import whole_lines
from tests.support.acp_steps import END, asks, asks_to, says
from tests.support.agent import acp_log, acp_messages, prompts_in
from tests.support.programs import SCRIPTED_RUNTIME, run, variables_for
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

CLAUDE = (*SCRIPTED_RUNTIME, "--claude")
COLOURS = [{"const": "r", "title": "Red"}, {"const": "t", "title": "[b]Teal\x1b[2J"}]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def with_dev(in_general, folder):
    @asynccontextmanager
    async def opening(command=CLAUDE):
        async with in_general(size=(80, 24)) as ada:
            ada.host = ada.app.context.agents
            ada.dev = await ada.host.create("Dev", "Work", command, folder, ada.panes.current)
            await ada.host.start(ada.dev)
            await ada.sees("● Dev")

            async def plays(*steps):
                (folder / "play.json").write_text(json.dumps([*steps, says("Over"), END]))
                await ada.say("@Dev play")

            async def opens_a_thread():
                await ada.say("@Dev hello")
                await ada.sees("You said: hello")
                await ada.press("ctrl+t")

            ada.plays, ada.opens_a_thread = plays, opens_a_thread
            yield ada

    return opening


def told(folder):
    return [each["result"] for each in acp_messages(folder, None) if "result" in each]


async def test_the_owner_switches_model_effort_and_mode_and_sees_them(with_dev, folder):
    async with with_dev() as ada:
        await ada.opens_a_thread()
        await ada.sees("Dev · Small · Low · context 9%")
        await ada.say("/model large")
        await ada.sees("Dev · Large · Low")
        await ada.say("/model")
        await ada.sees("○ Small", "● Large", "[b]About[/b] larger")
        await ada.press("down", "enter")
        await ada.sees("Dev · Larger · Low")
        await ada.say("/effort hi")
        await ada.sees("Larger · High")
        await ada.say("/mode accept")
        await ada.sees("It may act", "does not ask")
        await ada.press("f2")
        await ada.sees("In # general it may act without asking you")
        await ada.press("escape")
        await ada.say("/plan")
        await ada.sees("High · Plan · context")
        await ada.press("escape")
        await ada.sees("Message #general", "High · Plan · context")
        await ada.press("ctrl+t")
        await ada.say("/plan")
        await ada.sees("Dev · Larger · High · context")
        await ada.say("/model huge")
        await ada.sees("will not use the model “huge”", "│ /model huge")

        starts = acp_log(folder, "initialize")
        assert len(starts) == 2  # Once it had named itself, it got Claude Code's sandbox.
        await ada.host.stop(ada.dev)
        await ada.stops_seeing("context 9%")
        await ada.press("enter")
        await ada.sees("Dev is offline. /start Dev")
        await ada.host.start(ada.dev)
        await ada.sees("● Dev")
        sessions = ada.workspace.agent_activity.sessions
        await sessions.look(ada.dev.key, ada.panes.current.id)
        assert not sessions.states and acp_log(folder, "initialize") == starts


async def test_a_picker_starts_the_runtime_of_the_agent_that_is_chosen(with_dev, tmp_path):
    async with with_dev(SCRIPTED_RUNTIME) as ada:
        await ada.say("/plan")
        await ada.sees("Dev's runtime has no plan mode")
        await ada.press("ctrl+u")
        await ada.host.start(
            await ada.host.create("Ops", "Do", CLAUDE, tmp_path, ada.panes.current)
        )
        await ada.sees("● Ops")
        await ada.say("/effort")
        await ada.pick("Which agent?", "Ops")
        await ada.sees("Ops's effort", "● Low", "○ High")


async def test_the_runtimes_commands_complete_and_run(with_dev, folder):
    async with with_dev() as ada:
        await ada.type("@Dev /re")
        await ada.sees("/review  Its own review")
        await ada.press("tab", "enter")
        await ada.sees("Ran /review")
        await ada.press("ctrl+t")
        await ada.type("/com")
        await ada.sees("Search these commands", "Dev: Its own compact")
        await ada.say("pact the plan")
        await until(lambda: prompts_in(folder)[-1] == "/compact the plan")
        await ada.say("/fix-ci")
        await ada.sees("@Dev /fix-ci", "Ran /fix-ci")
        await ada.say("/review")
        await ada.sees("Nothing is waiting for you")
        await ada.say("/hlep")
        await ada.sees("There is no /hlep, here or in Dev", "│ /hlep")
        await ada.press("ctrl+u")
        await ada.say("/dm Dev")
        await ada.sees("Message Dev")
        await ada.say("/compact now")
        await until(lambda: prompts_in(folder)[3:] == ["/compact now"])


async def test_the_projects_paths_complete_and_never_take_an_enter(with_dev, folder):
    for path in ("src/cart.py", "src/shop/a tax.py"):
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).touch()
    async with with_dev() as ada:
        await ada.type("@Dev see cart")
        await ada.press("tab")
        await ada.sees("src/cart.py")
        await ada.press("enter")
        await ada.type("./src/sh")
        await ada.sees("src/shop/")
        await ada.press("tab")
        await ada.sees("`src/shop/a tax.py`")
        await ada.press("tab")
        await ada.type("nil")
        await ada.press("tab")
        await ada.sees("No path in Dev's folder has that")
        await ada.type(" src/c")
        await until(lambda: ada.panes.channel.composer.suggestions.current)
        await ada.press("enter")
        (prompt,) = await until(lambda: prompts_in(folder))
        assert "see src/cart.py `src/shop/a tax.py` nil src/c\n" in prompt
        await ada.type("to nobody")
        await ada.press("tab")
        assert not ada.panes.channel.composer.has_focus


async def test_an_attached_file_reaches_the_model(with_dev, folder, tmp_path):
    (tmp_path / "log.txt").write_text("the pin is stale")
    async with with_dev() as ada:
        await ada.say(f"/attach {tmp_path / 'log.txt'}")
        await ada.sees("[attached: log.txt]")
        await ada.say("@Dev read it")
        assert "the pin is stale" in (await until(lambda: prompts_in(folder)))[0]


async def test_a_question_is_answered_in_a_form_that_keeps_what_was_typed(
    with_dev, folder, monkeypatch
):
    form = asks(
        "Which [b]paint?",
        ["colour"],
        colour={"type": "string", "oneOf": COLOURS},
        rooms={"type": "array", "items": {"enum": ["hall", "loft"]}, "default": ["hall"]},
        gloss={"type": "boolean", "default": True},
        coats={"type": "integer", "maximum": 3},
        note={"type": "string"},
    )
    async with with_dev() as ada:
        await ada.plays(form)
        await ada.sees("Dev has a question", "^r answer", "Which [b]paint?")
        await ada.press("ctrl+y")
        await ada.sees("Dev has a question")
        await ada.press("enter")
        await ada.sees("○ [b]Teal\ufffd[2J", "■ hall", "● Yes")
        await ada.press("ctrl+s")
        await ada.sees("“colour” needs an answer")
        await ada.press("down", "space", "tab", "down", "space", "tab", "down", "space", "tab")
        await ada.say("4")
        await ada.sees("“coats” takes at most 3")
        await ada.press("backspace", "2", "escape", "ctrl+r")
        await ada.sees("● [b]Teal", "■ loft")

        async def is_lost(*_, **__):
            raise Unreachable("Dev did not answer.")

        with monkeypatch.context() as patch:
            patch.setattr(ada.workspace, "decide", is_lost)
            await ada.press("ctrl+s")
            await ada.sees("Dev did not answer.")
        await ada.press("ctrl+s")
        await ada.sees("Over", "✓ Answered: Which", "“[b]Teal", "hall, loft, no, 2”")
    content = {"colour": "t", "rooms": ["hall", "loft"], "gloss": False, "coats": 2}
    assert told(folder) == [{"action": "accept", "content": content}]


async def test_a_question_is_declined_or_ends_while_its_form_is_open(with_dev, folder):
    async with with_dev() as ada:
        await ada.plays(*(asks(text, name={"type": "string"}) for text in ("One?", "Two?", "3?")))
        await ada.click("One?")
        await ada.sees("f8 decline")
        await ada.press("f8")
        await ada.click("Two?")
        await ada.click("Decline")
        await ada.click("3?")
        await ada.type("half a thou")
        await ada.workspace.decide(ada.workspace.state.pending_approvals()[0], allow=False)
        await ada.sees("was withdrawn, or answered elsewhere", "half a thou")
        await until(lambda: told(folder) == [{"action": "decline"}] * 3)


async def test_a_plan_is_laid_out_and_approved_only_after_all_was_shown(with_dev, folder):
    steps = "".join(f"- step **{n}**\n" for n in range(30))
    plan = asks_to("p", kind="switch_mode", rawInput={"plan": f"# Tax\n\n{steps}\nThe end"})
    async with with_dev() as ada:
        await ada.plays(plan, plan)
        await ada.sees("Dev has a plan for you", "│ Tax", "• step 0")
        await ada.press("ctrl+r", "end")
        await ada.sees("The end", "n reject")
        await until(lambda: not ada.panes.active.card._is_new)
        await ada.press("y")
        for _ in range(4):
            assert not told(folder)
            await ada.press("space")
            await ada.picture()
        await ada.sees("y approve")
        await ada.answer("y")
        await ada.sees("┃ Tax", "n reject")
        await ada.answer("n")
        await ada.sees("Over")
    assert [each["outcome"]["optionId"] for each in told(folder)] == ["yes", "no"]


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("a <!-- push -->", "<!-- push -->"),
        ("[a](https://b.example)", "https://b.example"),
        ('[a](b "push")', "push"),
        ("[a]: push", "push"),
        ("```sh push\nls\n```", "push"),
        ("| a |\n|---|\n| b | push |", "push"),
        ("a\u200bb\U000e0041", "a⟦U+200B⟧b⟦U+E0041⟧"),
        ("a&#x200b;b", "&#x200b;"),
        ("\x1b[31ma\rb", "⟦ESC⟧[31ma⟦CR⟧b"),
        ("1. a\n7001. b", "7001"),
        (">" * 17 + " push", "push"),
    ],
)
def test_a_plans_layout_hides_nothing(source, shown):
    lines = [line.plain for line in whole_lines(f"**Plan**\n\n{source}", 30)]
    assert lines[0] == "Plan" and any(shown in line[:30] for line in lines)


def test_a_narrow_session_line_drops_whole_parts_and_keeps_its_warning():
    model = SessionOption("default", (OptionValue("default", "Default (recommended)", "Opus"),))
    options = {OptionKind.MODEL: model, OptionKind.EFFORT: SessionOption("high", ())}
    state = SessionState(options, context_used=34, context_size=100, asks=False)
    assert [session_line("Dev", state, width).plain for width in (53, 40, 20, 5)] == [
        "Dev · Opus · high · does not ask · context 34%",
        "Dev · Opus · does not ask · context 34%",
        "Dev · does not ask",
        "does not ask",
    ]


@pytest.mark.parametrize(
    ("mode", "in_task", "line"),
    [("Manual", False, "Dev · Manual"), ("Manual", True, ""), ("Plan", True, "Dev · Plan")],
)
def test_a_tasks_session_line_names_no_mode_that_promises_approvals(mode, in_task, line):
    state = SessionState({OptionKind.MODE: SessionOption(mode, ())}, "Plan", asks=True)
    assert session_line("Dev", state, 40, in_task=in_task).plain == line


async def test_the_form_lists_every_runtime_and_promises_only_what_holds(
    in_general, monkeypatch, folder
):
    monkeypatch.chdir(folder)
    async with in_general(size=(80, 24)) as ada:
        monkeypatch.setenv("PATH", "")
        await ada.press("ctrl+g")
        await ada.sees("Claude Code", "Codex", "goose", "Gemini CLI", "OpenCode", "Copilot CLI")
        await ada.fill("Dev", "Work")
        await ada.click("OpenCode")
        await ada.sees("Missing; npm i -g opencode-ai", "asks before it")
        await ada.press("ctrl+s")
        await ada.sees("OpenCode is not installed")
        await ada.click("A command")
        await ada.sees("this runtime may act")
        await ada.press("tab")
        await ada.type("/opt/goose acp")
        await ada.sees("asks before it")


async def test_the_summary_marks_an_estimate_and_an_unknown_runtime(with_dev, relay):
    async with with_dev(SCRIPTED_RUNTIME) as ada:
        identity = ada.host.identity_of(ada.dev)
        counts = TokenCounts(total_tokens=50, cost_usd=0.31)
        usage = Usage("buzz-acp", "", turn=counts, cost_is_estimate=True)
        http = await relay.http_client(identity)
        await http.publish(usage.encrypt(identity.keys, ada.workspace.me))
        await ada.press("f2")
        await ada.sees("~$0.31", "Its runtime is not one we know")


async def test_the_command_line_shows_a_question_and_a_plan(with_dev):
    async with with_dev() as ada:
        form = asks("Which?", ["colour"], colour={"type": "string", "oneOf": COLOURS})
        await ada.plays(form, asks_to("p", kind="switch_mode", rawInput={"plan": "# Tax"}))
        (question,) = await until(ada.workspace.state.pending_approvals)
        env = variables_for(ada.workspace.identity, ada.workspace.relay)
        listing = partial(run, "buzz", "--format=table", "agents", "approvals", **env)
        shown = (await listing()).out
        assert "Dev has a question" in shown and "agents allow" not in shown
        assert "colour (required): Red | [b]Teal⟦ESC⟧[2J" in shown
        await ada.workspace.decide(question, allow=False)
        await ada.sees("has a plan for you")
        shown = (await listing()).out
        assert "Dev has a plan" in shown and "1│ # Tax" in shown and "To approve it" in shown
