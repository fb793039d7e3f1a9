"""The demo, with its real harness, sandbox, repository and test runs."""

import shutil
from pathlib import Path

import psutil
import pytest

from buzz_agents import shims
from buzz_agents.config.runtimes import DEMO
from buzz_agents.sandbox.support import SandboxSupport
from buzz_core.protocol.tasks.records import TaskState
from buzz_tui.context import Options
from buzz_tui.startup.demo import open_demo
from tests.support.processes import has_ended
from tests.support.sandboxed import git, without_namespaces
from tests.support.waiting import until
from tests.support.window import window_on

pytestmark = pytest.mark.e2e


def demo(home, **options):
    runtime = (*DEMO.command, "--no-pauses")
    return window_on(open_demo(Options(home=home), runtime, **options), (160, 50))


def shop_of(me):
    return Path(me.app.context.agents.all()[0].folder)


def states(me):
    return sorted(task.state for task in me.workspace.state.tasks.all())


async def test_its_tasks_are_real_and_it_leaves_nothing_behind(home):
    async with demo(home) as me:
        shop = shop_of(me)
        await me.sees("not a model", "Codes now apply before tax.", "Ready · 3 files +13 −2")
        await me.sees("keeps the cart's order", "! Wants to reach example.org")
        await me.allow()
        await me.sees("Two rates changed")
        await me.say("@Scripted what is this?")
        await me.sees("my only answer")
        await until(lambda: states(me) == [TaskState.READY] * 3)

        await me.press("ctrl+k")
        await me.pick("Jump to", "discount")
        await me.sees("✗ 1 failed, 3 passed", "AssertionError: 13.8 != 11.9", "✓ 4 passed")
        assert str(shop) not in me.text
        await me.say("also refuse a quantity of 0")
        await me.sees("below 1 is now refused", "4 files")
        await until(lambda: states(me) == [TaskState.READY] * 3)
        await me.say("/undo")
        await me.sees("· Undid", "3 files +13 −2")
        await me.say("/redo")
        await me.sees("· Restored", "4 files")
        await me.say("/diff")
        await me.sees("if quantity < 1:")
        assert not git(shop, "status", "--porcelain")
        agents = me.app.context.agents
        harness = psutil.Process(agents.folder_of(agents.all()[0].key).process.running().pid)
        started = [harness, *harness.children(recursive=True)]
    assert not shop.parent.exists() and not home.exists()
    await until(lambda: all(has_ended(each.pid) for each in started))


async def test_any_words_get_a_change_and_a_denial_gets_none(home):
    async with demo(home) as me:
        await me.sees("Wants to reach example.org")
        await me.press("ctrl+r")
        await me.sees("n deny")
        await me.answer("n")
        await me.sees("so the rates stay")
        await me.say("@Scripted paint it [bold]$(blue)")
        await me.sees("no script for that", "Ready · 2 files")
        await me.press("ctrl+k")
        await me.pick("Jump to", "paint")
        for answer in ("A quantity below", "An item can", "noted this in"):
            await me.say("more $(please)")
            await me.sees(answer)
        await me.sees("Create TODO.md")


async def test_without_git_it_works_in_place_and_asks(home, tmp_path, monkeypatch):
    (tmp_path / "bwrap").symlink_to(shutil.which("bwrap"))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("os.defpath", str(tmp_path))
    async with demo(home) as me:
        await me.sees("Git is missing", "shop/discounts.py")
        assert not (shop_of(me) / "shop/discounts.py").exists()
        for _ in range(7):
            await me.allow()
        await me.sees("Codes now apply before tax.")
        assert "discounts.rate(code)" in (shop_of(me) / "shop/cart.py").read_text()
        assert not states(me)


@pytest.mark.cold
async def test_without_a_sandbox_each_action_asks(home, monkeypatch):
    command_of = shims.command_of
    monkeypatch.setattr(shims, "command_of", lambda x: (*without_namespaces(), *command_of(x)))
    monkeypatch.setattr(
        "buzz_tui.startup.demo.probe", lambda: SandboxSupport("", problem="forbidden")
    )
    async with demo(home, requests=["update tax rates"]) as me:
        await me.sees("No sandbox can start here")
        for action in ("Wants to edit shop/tax.py", "python3 -m unittest"):
            await me.sees(action)
            await me.allow()
        await me.sees("Two rates changed", "Ready · 1 file +1 −1")
