"""The search screen finds tasks and their steps, which the relay cannot read."""

import time
from contextlib import asynccontextmanager
from datetime import date, timedelta

import pytest
from msgspec.structs import replace

from buzz_core.client.api import task_search
from buzz_core.protocol.agents.approvals import FileChange
from buzz_core.protocol.tasks.activity import ActivityPage, StepKind
from buzz_core.protocol.tasks.records import TaskState
from tests.support.tasks import TaskAgent, diff_of, step


@pytest.fixture
def with_dev(relay, in_general):
    @asynccontextmanager
    async def opening(size=(80, 24)):
        async with in_general(size=size) as ada:
            ada.dev = await TaskAgent.join(relay, ada.workspace, ada.panes.current)
            ada.request = await ada.workspace.send(ada.panes.current, "have a look")

            async def finds(query, *shown):
                await ada.press("ctrl+u")
                await ada.say(query)
                await ada.sees(*shown)

            ada.finds = finds
            yield ada

    return opening


async def test_tasks_and_steps_are_found_narrowed_and_opened(with_dev):
    async with with_dev() as ada:
        await ada.workspace.client.create_channel("lab", private=False)
        diff = diff_of("shop/cart.py", "a", "b")
        await ada.dev.begin(ada.request, "Add discounts", TaskState.DISCARDED, diff)
        await ada.dev.did(
            ada.request,
            step(StepKind.NARRATION, "The cart rounds too early."),
            step(StepKind.COMMAND, "pytest -q", output="..F\n[b]KeyError[/b]: 'Café'\x1b[2J"),
            step(StepKind.EDIT, "tax.py", changes=(FileChange("tax.py", "+rate = walnut"),)),
        )
        await ada.say("/search cart")
        await ada.sees("1 task and 1 step", "Add discounts · shop/cart.py", "rounds too early")
        await ada.finds("walnut", "edit tax.py", "+rate = walnut")
        for narrowed in ("in:lab", "from:me", "before:yesterday", "after:today"):
            await ada.finds(f"walnut {narrowed}", "Nothing found. Try")
            await ada.finds("walnut from:Dev in:general after:yesterday", "1 step")
        await ada.dev.did(ada.request, step(StepKind.TOOL, "pecan"), turn="2")
        await ada.finds("pecan", "1 step", "tool")
        await ada.finds("cafe keyerror", "command pytest -q", "[b]KeyError[/b]: 'Café'")

        await ada.press("enter")
        await ada.sees("Reply")
        assert ada.panes.thread.place.thread_root == ada.request.id


async def test_it_says_when_older_steps_were_not_searched_and_reaches_them(with_dev, monkeypatch):
    monkeypatch.setattr(task_search, "MAX_BYTES", 3000)
    async with with_dev() as ada:
        dev, now = ada.dev, int(time.time())
        names = {"agent": dev.key, "owner": dev.owner, "channel": ada.request.channel}
        for age, word in enumerate(("pecan", "almond", "hazel", "walnut")):
            steps = (step(StepKind.NARRATION, word),)
            page = ActivityPage(
                **names, thread_root=ada.request.id, turn="1", number=age, steps=steps
            )
            template = page.encrypt(dev.client.identity.keys, [])
            await dev.client.publish(replace(template, created_at=now - age))
        await ada.say("/search walnut")
        day = date.fromtimestamp(now - 1) + timedelta(1)
        await ada.sees(f"Nothing found; older steps were not searched: add before:{day}")
        await ada.finds(f"hazel before:{day}", "1 step")


@pytest.mark.parametrize(
    ("word", "shown"),
    [
        ("walnut", ("▌▾ cat log", "│ walnut")),
        ("pecan", ("▌▾ Read 2 files", "Read pecan.py")),
        ("hazel", ("▌  Try hazel.",)),
        ("almond", ("▌  It is almond.",)),
    ],
)
async def test_a_step_that_is_found_is_shown_selected_and_open(with_dev, word, shown):
    async with with_dev() as ada:
        filler = [step(StepKind.COMMAND, f"echo {number}") for number in range(30)]
        await ada.dev.did(
            ada.request,
            *filler,
            step(StepKind.COMMAND, "cat log", output="walnut"),
            step(StepKind.READ, "a.py"),
            step(StepKind.READ, "pecan.py"),
            step(StepKind.NARRATION, "Try hazel."),
            *filler,
            step(StepKind.NARRATION, "It is almond."),
        )
        await ada.dev.say(ada.request, "It is almond.")
        await ada.say(f"/search {word}")
        await ada.sees("1 step")
        await ada.press("down", "enter")
        await ada.sees(*shown)


async def test_a_command_acts_on_the_task_on_show_and_not_on_an_earlier_hit(with_dev):
    async with with_dev((160, 45)) as ada:
        other = await ada.workspace.send(ada.panes.current, "and the tax")
        await ada.dev.begin(ada.request, "Walnut", TaskState.READY, diff_of("a.py", "a", "b"))
        await ada.dev.begin(other, "Pecan", TaskState.READY, diff_of("b.py", "a", "b"))
        await ada.say("/search walnut")
        await ada.sees("1 task")
        await ada.press("enter")
        await ada.sees("Walnut · Dev")
        await ada.press("ctrl+k")
        await ada.say("Pecan")
        await ada.sees("Pecan · Dev")
        await ada.say("/discard")
        await ada.sees("ends, and its checkout is deleted")
        assert "“Pecan” ends" in ada.text
