"""A card says each thing once and in plain words, and its line says what was permitted."""

import shutil
from pathlib import Path

import pytest

from buzz_agents.config.settings import AgentLimits, SandboxMode
from buzz_core.client.sync.agent_activity import AgentActivity
from buzz_core.protocol.agents import observer
from buzz_core.protocol.agents.approvals import ApprovalStatus, FileChange, Scope
from buzz_core.protocol.agents.observer import Telemetry
from buzz_core.protocol.agents.permits import Permit, PermitKind
from buzz_tui.context import Options
from buzz_tui.screens.agents.activity import activity_lines
from buzz_tui.startup.doctor import run_checks

PYTEST = {"is_command": True, "permits": (Permit(PermitKind.PROGRAM, "pytest"),)}
SIZES = pytest.mark.parametrize("size", [(80, 24), (160, 45)])


@SIZES
async def test_my_own_command_fits_and_says_where_only_when_two_threads_ask(with_scout, size):
    async with with_scout(size) as ada:
        mine = await ada.workspace.send(ada.panes.current, "add discounts")
        await ada.scout.asks(mine, "pytest -q", arguments='"description": "Run it"', **PYTEST)
        await ada.sees("$ pytest -q", "# Run it", "Scout may run pytest …")
        await ada.picture()
        assert not {"Asked", "arguments", "more"} & {*ada.words}
        await ada.asks("true")
        await ada.sees("Asked in “add discounts”")
        await ada.press("ctrl+y")
        await ada.sees("Asked by Ada in # general")


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ('"timeout": 5\n"description": "a\u200bb"', ("# a⟦U+200B⟧b", '│ "timeout": 5')),
        ('"description": "a\\nb"', ('│ "description": "a\\nb"',)),
        ('"description": ["a"]', ('│ "description": ["a"]',)),
    ],
)
async def test_no_argument_is_dropped(with_scout, arguments, shown):
    async with with_scout((100, 36)) as ada:
        await ada.asks("true", is_command=True, arguments=arguments)
        await ada.sees("Its other arguments", *shown)


async def test_a_rules_line_says_what_the_rule_permits(with_scout):
    async with with_scout() as ada:
        edit = {
            "changes": (FileChange("a.py", new_text=""),),
            "permits": (Permit(PermitKind.EDIT),),
        }
        request = await ada.asks("a.py", **edit)
        await ada.sees("a.py")
        await ada.scout.record(request, outcome=ApprovalStatus.ALLOWED, scope=Scope.THREAD)
        await ada.stops_seeing("a.py")  # The lines move as its card goes.
        await ada.picture()
        await ada.click("tidy up", times=2)
        await ada.sees("✓ Allowed to edit files in its folder · this thread")


@SIZES
async def test_a_path_is_whole_in_the_body_and_its_end_is_in_the_title(with_scout, size):
    async with with_scout(size) as ada:
        tail = "notes/of-the-autumn-quarter/drafts/pricing.md"
        path = str(Path.home() / tail)
        await ada.asks(f"It was blocked in: Read {path}", permits=(Permit(PermitKind.READ, path),))
        await ada.sees(f"│ read ~/{tail}", "/pricing.md ─", "^r review")
        assert ada.text.count("pricing.md") == 2


@SIZES
async def test_the_harnesss_sentences_are_prose(with_scout, size):
    async with with_scout(size) as ada:
        why = "While it runs: curl -sS -o prices.csv http://data.example.test/prices.csv\u200b"
        await ada.asks(
            f"{why}\nYour machine may run what is in it, outside the sandbox.",
            permits=(Permit(PermitKind.HOST, "data.example.test"),),
        )
        await ada.sees("Scout wants to leave its sandbox")
        await ada.press("ctrl+r")
        await ada.sees(
            "│ reach data.example.test", "csv⟦U+200B⟧", "Your machine may", "t in thread"
        )
        assert ada.text.count("data.example.test") == 2
        assert not any(mark in ada.text for mark in ("␣", "↪", "1│ W"))


@SIZES
async def test_a_card_says_that_there_is_no_sandbox_and_the_sidebar_that_it_asks(
    with_scout, size, monkeypatch
):
    async with with_scout(size) as ada:
        monkeypatch.setattr(type(ada.workspace.state.people), "is_present", lambda *_: True)
        await ada.asks("pytest", is_unsandboxed=True, **PYTEST)
        await ada.sees("This runs as you, with no sandbox.", "! Scout", "asks")


async def test_the_doctor_names_the_agents_whose_sandbox_is_off(in_general, tmp_path, capsys):
    async with in_general() as ada:
        context = ada.app.context
        (folder := tmp_path / "shop").mkdir()
        for name, mode in (("Loose", SandboxMode.OFF), ("Boxed", SandboxMode.ON)):
            limits = AgentLimits(sandbox=mode)
            await context.agents.create(
                name, "Help", ["true"], folder, ada.panes.current, limits=limits
            )
    keyless = tmp_path / "keyless"  # So that it tries no relay.
    shutil.copytree(context.home / "agents", keyless / "agents")
    await run_checks(Options(home=keyless))
    said = capsys.readouterr().out
    assert "Loose runs as you: its sandbox is off" in said and "Boxed" not in said


async def test_activity_has_no_fences_and_keeps_messages_apart(in_general):
    activity = AgentActivity()

    def update(kind, **fields):
        params = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
        activity.apply(Telemetry(observer.READ, {"method": "session/update", "params": params}))

    def says(text, id_=None):
        update("agent_message_chunk", content={"type": "text", "text": text}, messageId=id_)

    update("tool_call", toolCallId="t", content=[{"content": {"text": "```console\nok\n```"}}])
    says("First.")
    activity.apply(Telemetry(observer.WRITE, {"method": "session/prompt"}))
    says("Sec", "a")
    says("ond.", "a")
    says("Third.\n```\ncode\n```", "b")
    async with in_general() as ada:
        lines = activity_lines(ada.workspace.state, activity.steps, 40)
    shown = [line.plain.strip() for line in lines]
    assert {"First.", "Second.", "Third."} <= {*shown}
    assert "ok" in "".join(shown) and "code" in "".join(shown) and "`" not in "".join(shown)


async def test_the_steps_of_turns_that_run_side_by_side_stay_apart(in_general):
    activity = AgentActivity()
    for number, turn in enumerate("abab"):
        update = {"sessionUpdate": "tool_call", "toolCallId": str(number), "title": turn * 3}
        rpc = {"method": "session/update", "params": {"sessionId": turn, "update": update}}
        activity.apply(Telemetry(observer.READ, rpc, turn_id=turn))
    async with in_general() as ada:
        lines = activity_lines(ada.workspace.state, activity.steps, 40)
    assert [line.plain.split()[-1] for line in lines] == ["aaa", "aaa", "bbb", "bbb"]
