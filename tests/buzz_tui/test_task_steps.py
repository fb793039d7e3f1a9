"""An agent's steps in a thread, in states that a real harness does not hold on request."""

import time

import pytest
from msgspec.structs import replace
from rich.cells import cell_len

from buzz_core.protocol.agents.approvals import FileChange
from buzz_core.protocol.tasks.activity import PlanItem, StepKind, StepStatus
from buzz_core.protocol.tasks.records import TaskState
from buzz_core.text import printable
from buzz_tui.widgets.timeline.step_renderer import StepRenderer
from tests.buzz_tui.test_hostile_text import NASTY
from tests.support.tasks import TaskAgent, diff_of, step
from tests.support.waiting import until

COMMAND, READ, RUNNING = StepKind.COMMAND, StepKind.READ, StepStatus.RUNNING


def in_order(window, *phrases):
    rows = [window.where(phrase)[1] for phrase in phrases]
    return rows == sorted(set(rows))


async def test_steps_stand_between_messages_and_are_no_replies(with_stand_in, bo):
    async with with_stand_in(size=(120, 36)) as ada:
        request = await ada.ask("look around")
        first = [step(READ, "a.py"), step(READ, "b.py"), step(StepKind.SEARCH, "total")]
        await ada.dev.did(request, *first)
        await until(lambda: ada.workspace.state.tasks.pages_in(ada.general.id, request.id))
        assert not ada.general.unread() and not ada.general.post(request.id).reply_count
        await ada.press("ctrl+t")
        await ada.sees("▸ Read 2 files, searched once")
        assert ada.text.count("Read 2 files") == 1
        aside = await bo.send(bo.general, "mind the tax", request.id)
        at = 1000 * aside.order[0] + aside.order[1] + 1
        said = step(StepKind.NARRATION, "All is well.", at=at)
        await ada.dev.did(request, *first, step(READ, "tax.py", at=at), said)
        await ada.dev.say(request, "All is well.")
        await ada.sees("▸ Read tax.py", "2 replies", "Dev ⟦agent⟧")
        thread = "\n".join(line[58:] for line in ada.text.splitlines())
        order = [thread.index(x) for x in ("Read 2 files", "mind the tax", "Read tax.py")]
        assert order == sorted(order) and thread.count("All is well.") == 1


async def test_a_step_follows_its_request_though_the_agents_clock_is_behind(with_stand_in):
    async with with_stand_in() as ada:
        request = await ada.ask("begin")
        again = await ada.workspace.send(ada.general, "and again", request.id)
        await ada.dev.did(again, step(COMMAND, "make", at=1000), turn="b")
        await ada.press("ctrl+t")
        await ada.sees("▸ make")
        assert in_order(ada, "begin", "and again", "▸ make")


async def test_a_line_opens_and_closes_by_key_and_by_mouse(with_stand_in):
    async with with_stand_in() as ada:
        request = await ada.ask("test it")
        output = "\n".join(f"row {n:02}" for n in range(60))
        new = FileChange("new.py", new_text="fresh = 1\n")
        await ada.dev.did(
            request,
            step(StepKind.EDIT, "new.py", changes=(new,), added=1),
            step(COMMAND, "cat log", output=output),
        )
        await ada.press("ctrl+t")
        await ada.click("▸ Create new.py")
        await ada.sees("▾ Create new.py", "1 + fresh = 1", "enter close")
        await ada.click("▾ Create new.py")
        await ada.stops_seeing("fresh = 1")
        await ada.press("j", "enter")
        await ada.sees("▾ cat log", "row 00")
        await ada.press("c")
        await until(lambda: ada.app.clipboard == f"cat log\n{output}")
        await ada.press("G")
        await ada.sees("row 59")
        await ada.press("enter")
        await ada.sees("▸ cat log", "test it")


async def test_only_the_latest_failure_is_open_by_itself(with_stand_in):
    async with with_stand_in() as ada:
        request = await ada.ask("test it")
        output = "\n".join([*(f"frame {n:02}" for n in range(30)), "KeyError"])
        first = step(COMMAND, "pytest", status=StepStatus.FAILED, output=output, summary="exit 1")
        await ada.dev.did(request, first)
        await ada.press("ctrl+t")
        await ada.sees("▾ pytest", "✗ exit 1", "21 lines above", "KeyError")
        await ada.dev.did(request, first, replace(first, text="mypy", output=f"{output[:-8]}Any"))
        await ada.sees("▸ pytest", "▾ mypy", "│ Any")
        assert "KeyError" not in ada.text
        await ada.click("lines above")
        await ada.sees("frame 00")


async def test_nothing_runs_once_its_agent_has_gone(with_stand_in):
    async with with_stand_in(size=(160, 45)) as ada:
        request = await ada.ask("serve")
        since = int(time.time()) - 3600
        await ada.dev.begin(request, "Serve", doing="npm start", working_since=since)
        await ada.dev.did(request, step(COMMAND, "npm start", status=RUNNING))
        await ada.press("ctrl+t")
        await ada.sees("╰ ◐ npm start · 1h00m", "◐ 0:")
        await ada.dev.did(request, step(StepKind.NOTE, "Shared with Bo."), turn="c")
        await ada.sees("· Shared with Bo.", "◐ 0:")
        shown = ada.text
        await until(lambda: ada.text != shown)
        await ada.dev.stop()
        await ada.sees("unfinished", "Serve · Dev · agent is stopped", "╰ ! Dev is stopped")
        assert "◐" not in ada.text
        assert not (ada.panes.thread.timeline._tick or ada.panes.channel.timeline._tick)
        await ada.say("/discard")
        await ada.sees("/start Dev")


async def test_a_clock_runs_only_while_it_is_in_view(with_stand_in):
    async with with_stand_in() as ada:
        request = await ada.ask("serve")
        await ada.dev.begin(request, "Serve", doing="npm start")
        await ada.dev.did(request, step(COMMAND, "npm start", status=RUNNING))
        channel, thread = ada.panes.channel.timeline, ada.panes.thread.timeline
        await until(lambda: channel._tick and not thread._tick)
        await ada.press("ctrl+t")
        await until(lambda: thread._tick and not channel._tick)
        await ada.press("f5")
        await until(lambda: not thread._tick)
        await ada.press("escape")
        await until(lambda: thread._tick)


async def test_it_says_who_acted_only_among_several(with_stand_in, relay):
    async with with_stand_in() as ada:
        request = await ada.ask("build")
        await ada.dev.did(request, step(COMMAND, "make"))
        await ada.press("ctrl+t")
        await ada.sees("\n  ▸ make")
        critic = await TaskAgent.join(relay, ada.workspace, ada.general, "Critic")
        await critic.did(request, step(READ, "Makefile"))
        await ada.sees("Dev    ▸ make", "Critic ▸ Read Makefile")


async def test_a_long_thread_draws_only_what_is_in_view_and_has_changed(with_stand_in, monkeypatch):
    drawn, render = [], StepRenderer.render

    def counting(self, actor):
        drawn.append(self.line.steps[0].text)
        return render(self, actor)

    monkeypatch.setattr(StepRenderer, "render", counting)
    async with with_stand_in() as ada:
        request = await ada.ask("go on")
        steps = [step(COMMAND, f"run {n:04}") for n in range(2000)]
        await ada.dev.did(request, *steps)
        await ada.press("ctrl+t")
        await ada.sees("run 1999")
        await ada.picture()
        assert len(set(drawn)) < 100
        drawn.clear()
        await ada.dev.did(request, *steps[:-1], replace(steps[-1], summary="all done"))
        await ada.sees("✓ all done")
        assert drawn == ["run 1999"]
        await ada.press("up", "g")
        await ada.sees("go on", "run 0000")
        await ada.dev.did(request, *steps, step(COMMAND, "one more"))
        place = (ada.general.id, request.id)
        await until(lambda: len(ada.workspace.state.tasks.pages_in(*place)) == 101)
        await ada.picture()
        assert "run 0000" in ada.text


@pytest.mark.parametrize("size", [(80, 24), (160, 45), (40, 16)])
async def test_an_agents_text_stays_inert_and_in_its_columns(with_stand_in, size):
    async with with_stand_in() as ada:
        await ada.resize(*size)
        request, text = await ada.ask("go"), f"{NASTY} ⟦agent⟧\n\t{'界' * 90}"
        diff = diff_of(NASTY, NASTY, text)
        named = dict.fromkeys(("reason", "doing", "branch", "model"), text)
        await ada.dev.begin(request, text, TaskState.FAILED, diff, **named)
        changes = (FileChange(text, diff), FileChange(text, new_text=text))
        await ada.dev.did(
            request,
            step(StepKind.PLAN, plan=(PlanItem(text, RUNNING),)),
            *(step(kind, text, summary=text, output=text) for kind in StepKind),
            step(StepKind.EDIT, text, changes=changes),
            step(COMMAND, text, status=StepStatus.FAILED, summary=text, output=text),
        )

        async def check(phrase):
            await ada.sees(phrase)
            await ada.picture()
            assert printable(ada.text) == ada.text and "⟦agent" not in ada.text
            assert {cell_len(line) for line in ada.text.split("\n")} == {size[0]}

        await check("╰ ✗ Failed")
        await ada.press("ctrl+t")
        await check("[@click=app")
        await ada.press("up")
        for _ in range(9):
            await ada.press("enter")
            await check("[@click=app")
            await ada.press("enter", "k")
        for keys, phrase in ((["f5"], "1 failed"), (["x"], "Discard"), (["escape", "d"], "1 of 1")):
            await ada.press(*keys)
            await ada.sees(phrase)
            assert printable(ada.text) == ada.text


async def test_an_opened_read_does_not_pass_for_an_empty_file(with_stand_in):
    async with with_stand_in() as ada:
        await ada.dev.did(await ada.ask("look"), step(READ, "cart.py"))
        await ada.press("ctrl+t")
        await ada.click("▸ Read cart.py")
        await ada.sees("What it read is not kept.")
