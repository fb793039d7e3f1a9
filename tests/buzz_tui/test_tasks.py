"""Tasks from the window, with a real agent in a real repository."""

import asyncio
import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from buzz_core.protocol.tasks.records import TaskState
from tests.support.programs import SCRIPTED_RUNTIME, program
from tests.support.sandboxed import git, write
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

RUNTIME = (*SCRIPTED_RUNTIME, "--loads", "--hardy")


@pytest.fixture
def shop(tmp_path):
    folder = tmp_path / "shop"
    write(folder / "cart.py", "def total(items):\n    return 1 / len(items)\n")
    write(folder / ".gitignore", "__pycache__/\n")
    (folder / "acp.jsonl").symlink_to(os.devnull)  # Outside a task its runtime cannot write here.
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--message=Begin")
    return folder


@pytest.fixture
def with_dev(in_general, shop):
    @asynccontextmanager
    async def opening(size=(80, 24), runtime=RUNTIME):
        async with in_general(size=size) as ada:
            ada.host = ada.app.context.agents
            ada.dev = await ada.host.create("Dev", "Work", runtime, shop, ada.panes.current)
            await ada.host.start(ada.dev)
            await ada.sees("● Dev")
            ada.states = lambda: [task.state for task in ada.workspace.state.tasks.all()]
            yield ada

    return opening


async def test_another_tasks_card_is_not_shown_in_a_tasks_thread(with_dev):
    async with with_dev() as ada:
        await ada.say("@Dev work buzz sandbox request --host example.org --why Rates")
        await ada.sees("wants to reach example.org")
        await ada.say("@Dev work touch new")
        await ada.sees("╰ ✓ Ready")
        await ada.press("ctrl+k")
        await ada.pick("Jump to", "touch new")
        await ada.sees("ready for review", "Dev asks in another thread")
        assert "example.org" not in ada.text


async def test_a_task_is_watched_read_undone_and_discarded(with_dev, ada_on, shop):
    async with with_dev(size=(160, 45)) as ada:
        await ada.say("@Dev work sed -i s,1./,2*, cart.py")
        await ada.sees("TASKS", "╰ ✓ Ready · 1 file +1 −1", "│ Dev: I have worked", "1 task")
        await ada.press("ctrl+t")
        await ada.sees("· Dev · ready for review", "▸ sed -i", "Reply to Dev", "/diff")
        await ada.say("work python3 -c 'import cart; cart.total(None)'")
        await ada.sees("▾ python3 -c", "✗ exit 1", "│ TypeError: object of type")
        await until(lambda: ada.states() == [TaskState.READY])
        await ada.press("up", "d")
        await ada.sees("2* len(items)", "r comment")
        await ada.press("c")
        await until(lambda: ada.app.clipboard.startswith("buzz --as-me --relay ws://"))
        await ada.press("escape", "u")
        await ada.sees("· Undid")
        await ada.sees("Ready · no changes")
        assert ada.text.count("Undid") == 1
        await ada.press("r")
        await ada.sees("· Restored", "1 file +1 −1")
    async with ada_on(size=(80, 24)) as ada:
        await ada.sees("╰ ✓ Ready")
        await ada.press("f5", "enter")
        await ada.sees("TypeError", "· Restored")
        assert "CHANNELS" not in ada.text
        await ada.say("/discard")
        await ada.sees("go with it: 1 file +1 −1", "cart.py")
        await ada.press("enter")
        await ada.sees("· Dev · discarded")
        await ada.press("escape")
        await ada.sees("╰ × Discarded", "CHANNELS")
        assert "TASKS" not in ada.text
    assert not git(shop, "status", "--porcelain")


async def test_the_command_that_a_diff_copies_applies_it(with_dev, shop):
    async with with_dev() as ada:
        await ada.say("@Dev work echo hello >new.txt")
        await ada.sees("╰ ✓ Ready")
        await ada.press("f5", "d")
        await ada.sees("1 + hello")
        await ada.press("c")
        command = await until(lambda: ada.app.clipboard)
        path = os.pathsep.join([str(Path(program("buzz")).parent), os.defpath])
        run = await asyncio.create_subprocess_shell(
            command, cwd=shop, env=os.environ | {"PATH": path}
        )
        assert await run.wait() == 0
    assert (shop / "new.txt").read_text() == "hello\n"


async def test_a_cancel_ends_only_the_task_that_is_chosen(with_dev):
    async with with_dev() as ada:
        for name in ("one", "two"):
            await ada.say(f"@Dev hang {name}")
        await until(lambda: ada.states() == [TaskState.WORKING] * 2)
        await ada.sees("2 tasks", "╰ ◐ Working · 0:")
        assert "is working" not in ada.text
        await ada.press("f8")
        await ada.pick("Cancel which?", "two")
        await ada.sees("other tasks go on")
        await ada.press("enter")
        await ada.sees("1 task ")
        [task] = ada.workspace.state.tasks.all()
        assert "one" in task.title and task.state is TaskState.WORKING
        await ada.press("f5", "f8")
        await ada.sees("Cancel Dev's turn?")
        await ada.press("enter")
        await ada.sees("No task is open.")


async def test_a_task_is_shared_and_then_no_longer(with_dev, bo):
    async with with_dev() as ada:
        await ada.say("@Dev work echo hello >new.txt")
        await ada.sees("╰ ✓ Ready")
        assert not bo.state.tasks.all()
        await ada.press("ctrl+t")
        await ada.say("/readers")
        await ada.sees("○ Bo")
        await ada.press("enter")
        [task] = await until(bo.state.tasks.all)
        assert b"+hello" in await bo.tasks.api.diff(task.latest)
        await ada.sees("Shared with Bo.")
        await ada.say("/readers")
        await ada.pick("● Bo  stop sharing")
        await ada.sees("no longer shared")
        assert not ada.workspace.state.tasks.all()[0].latest.shared_with


async def test_a_direct_message_has_one_task_after_another(with_dev):
    async with with_dev() as ada:
        await ada.say("/new")
        await ada.sees("In a channel each thread is a task.")
        await ada.press("ctrl+u")
        await ada.say("/dm Dev")
        await ada.sees("Message Dev")
        await ada.say("work echo 1 >first.txt")
        await ada.sees("ready for review", "▸ echo 1", "I have worked")
        await ada.say("/new")
        await ada.sees("Your next message begins a new task.")
        await ada.stops_seeing("ready for review")
        await ada.say("work echo 2 >second.txt")
        await until(lambda: ada.states() == [TaskState.READY] * 2)
        await ada.say("/diff")
        await ada.sees("second.txt", "1 of 1")
        await ada.press("escape", "ctrl+k")
        await ada.pick("Jump to", "first.txt")
        await ada.sees("▌  work echo 1")
        await ada.press("d")
        await ada.sees("first.txt  +1", "1 of 1")


async def test_two_models_are_compared_and_one_is_kept(with_dev):
    async with with_dev((160, 45), (*SCRIPTED_RUNTIME, "--claude")) as ada:
        earlier = [await ada.workspace.send(ada.panes.current, f"{n}\n\n" * 9) for n in range(5)]
        ada.panes.go_to(ada.panes.current.post(earlier[0].id).message)
        await until(lambda: not ada.panes.channel.timeline.is_following)
        ada.panes.show_thread(earlier[0].id)
        await ada.say("/compare work echo hello >new.txt")
        await ada.sees("1 of 3")
        await ada.press("enter", "enter", "enter", "enter", "right", "enter")
        await until(lambda: ada.states() == [TaskState.READY] * 2)
        await ada.sees("+1 −0 · Large", "+1 −0 · Small")
        await ada.press("f5", "=")
        await until(lambda: ada.text.count("1 + hello") == 2)
        await ada.press("left", "K")
        await ada.sees("Keep")
        await ada.press("enter")
        await ada.sees("× Discarded")
        kept, other = ada.workspace.state.tasks.all()
        assert (kept.latest.model.lower(), other.latest.model.lower()) == ("large", "small")
        assert (kept.state, other.state) == (TaskState.READY, TaskState.DISCARDED)


async def test_an_agent_that_works_in_place_has_steps_and_no_task(with_dev, shop):
    shutil.rmtree(shop / ".git")
    async with with_dev() as ada:
        await ada.say("/compare add codes")
        await ada.sees("Dev works in place")
        await ada.press("ctrl+u")
        await ada.say("@Dev show")
        await ada.sees("Dev is working")
        await ada.press("ctrl+t")
        await ada.sees("Thread", "◐ Read the log", "▸ Edit pins.txt")
        assert not ada.states()
