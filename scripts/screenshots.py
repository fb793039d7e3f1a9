"""Draw screenshots/ from the running demo."""

import asyncio
import os
import tempfile
from pathlib import Path

from buzz_agents.hosting.own_relay import stop_own_relay
from buzz_tui.context import Options
from buzz_tui.startup.demo import open_demo
from scripts import sample_code, sample_jobs
from tests.support.window import Window, window, window_on

FOLDER = Path(__file__).parents[1] / "screenshots"

_CANVAS = """\
# Spring sale

Starts on **Friday**, once discount codes are in.

## Checklist

1. Review the discount codes
2. Check the tax rates
3. Announce `WELCOME10`

> Decision: a code comes off before tax.
"""


async def save(me: Window, name: str) -> None:
    # Some viewers drop the spaces that begin a run of text unless they are told not to.
    picture = (await me.picture()).replace("<svg ", '<svg xml:space="preserve" ', 1)
    (FOLDER / f"{name}.svg").write_text(picture, "utf-8")


async def draw_tasks(me: Window) -> None:
    """These are drawn while the flaky test is still being repeated."""
    await me.sees("✓ Ready", "Wants to reach", "repeat.py 40")
    await save(me, "chat")
    await me.press("f5")
    await me.resize(110, 13)
    await me.press("down")
    await me.sees("1 ready for review", "d review")
    await save(me, "tasks")
    await me.resize(132, 25)
    await me.press("d")
    await me.sees("discounts.rate")
    await me.press("r")
    await me.say("What if the code is unknown?")
    await me.sees("not sent yet")
    await save(me, "task-diff")
    await me.press("escape", "enter")
    await me.resize(156, 47)
    await me.click("+2 −2")
    await me.sees("net *= 1")
    await me.press("escape")
    await save(me, "room")
    await me.resize(124, 32)
    await me.press("escape", "f2")
    await me.sees("Sandbox", "✓ Edit", "1 turn")
    await save(me, "agents")
    await me.press("escape", "ctrl+y")
    await me.resize(124, 14)
    await me.sees("example.org")
    await save(me, "inbox")
    await me.press("escape", "ctrl+r")
    await me.resize(124, 32)
    await me.sees("n deny")
    await me.answer("n")


async def draw_canvas(me: Window) -> None:
    await me.workspace.save_canvas(me.panes.current, _CANVAS, None)
    await me.resize(124, 17)
    await me.press("ctrl+o")
    await me.sees("Checklist")
    await save(me, "canvas")
    await me.press("escape")


async def draw_wizard(me: Window) -> None:
    (folder := Path.home() / "shop").mkdir()
    (folder / "src/forms").mkdir(parents=True)
    (folder / "src/forms/basket.ts").touch()
    (folder / "package.json").write_text('{"scripts": {"test": "vitest"}}')
    await me.resize(124, 32)
    await me.say(f"/studio {folder}")
    await me.sees("No worker yet")
    await me.press("n")
    await me.sees("1 Identity")
    await me.say("Form Builder")
    await me.paste("Builds the forms, and fixes their bugs.")
    await me.sees("npm test", "## Job")
    await save(me, "wizard")


async def draw_jobs(me: Window) -> None:
    async with sample_jobs.staged(me.app.context):
        await me.click(sample_jobs.CHANNEL)
        await me.sees("add a refund form", "● Joiner")
        await me.press("ctrl+t")
        await me.sees("Conflict:", "✓ Joiner")
        await save(me, "jobs")
        await me.press("escape")


async def draw_review(me: Window) -> None:
    context = me.app.context
    agent = await context.agents.create(
        "Dev", "A sample.", ["true"], context.home, me.panes.current
    )
    await sample_code.stage(context, context.agents.identity_of(agent), Path.home() / "app")
    await me.resize(132, 30)
    await me.press("f4")
    await me.sees("1 pull request open")
    await me.press("enter")
    await me.sees("Open 2")
    await me.press("enter")
    await me.sees("3 files changed")
    await me.press("d")
    await me.sees("compare_digest")
    await save(me, "review")


async def main() -> None:
    async with window_on(open_demo(Options(home=Path())), size=(124, 32)) as me:
        await draw_tasks(me)
        await draw_canvas(me)
        await draw_wizard(me)
    async with window(Path.home() / "buzz", (150, 28), name="you") as me:
        try:
            await draw_jobs(me)
            await draw_review(me)
        finally:
            stop_own_relay(me.app.context.home)


with tempfile.TemporaryDirectory() as home:
    # So that each path on screen begins with ~.
    os.environ["HOME"] = tempfile.tempdir = home
    os.chdir(home)
    asyncio.run(main())
