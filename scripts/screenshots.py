"""Draw screenshots/ from the running demo."""

import asyncio
import os
import tempfile
from pathlib import Path

from buzz_tui.context import Options
from buzz_tui.startup.demo import open_demo
from scripts import sample_code, sample_jobs
from tests.support.window import Window, window_on

FOLDER = Path(__file__).parents[1] / "screenshots"


async def save(me: Window, name: str) -> None:
    # Some viewers drop the spaces that begin a run of text unless they are told not to.
    picture = (await me.picture()).replace("<svg ", '<svg xml:space="preserve" ', 1)
    (FOLDER / f"{name}.svg").write_text(picture, "utf-8")


async def main() -> None:
    os.chdir(Path.home())  # The agent form shows the current folder.
    async with window_on(open_demo(Options(home=Path())), size=(124, 32)) as me:
        await me.sees("● Scout", "We tag once")
        await save(me, "chat")
        await me.press("ctrl+o")
        await me.sees("Checklist")
        await save(me, "canvas")
        await me.press("escape", "ctrl+t")
        await me.sees("Mention me")
        await me.say("@Scout (scripted) push it")
        await me.sees("wants to run a command", "I need my owner")
        await me.press("ctrl+r")
        await me.sees("y allow")
        await save(me, "room")
        await me.press("escape", "f2")
        await me.sees("Push the branch", "+httpx", "(working)")
        await save(me, "agents")
        await me.press("escape", "ctrl+y")
        await me.sees("wants to run a command")
        await save(me, "inbox")
        await me.press("escape")
        with tempfile.TemporaryDirectory() as project:
            await me.say(f"/studio {project}")
            await me.sees("Workers 0")
            await me.press("n")
            await me.sees("Description")
            await me.fill("Form Builder", "", "Builds and repairs the web forms.", "frontend", "")
            await me.sees("Expertise")
            await me.fill("React, accessibility", "", "create form, fix form", "", "form", "")
            await me.fill("src/forms/**::high")
            await me.sees("priority: high")
            await save(me, "wizard")
    async with window_on(open_demo(Options(home=Path())), size=(150, 28)) as me:
        await me.sees("● Scout", "We tag once")
        async with sample_jobs.staged(me.app.context):
            await me.click(sample_jobs.CHANNEL)
            await me.sees("add a refund form", "● Joiner")
            await me.press("ctrl+t")
            await me.sees("Conflict:", "✓ Joiner")
            await save(me, "jobs")
    async with window_on(open_demo(Options(home=Path())), size=(132, 30)) as me:
        await me.sees("● Scout", "We tag once")
        context = me.app.context
        agent = await context.agents.create(
            "Lep", "A sample.", ["true"], context.home, me.panes.current
        )
        with tempfile.TemporaryDirectory() as folder:
            await sample_code.stage(
                context, context.agents.identity_of(agent), Path(folder) / "app"
            )
        await me.press("f4")
        await me.sees("1 pull request open")
        await me.press("enter")
        await me.sees("Open 2")
        await me.press("enter")
        await me.sees("3 files changed")
        await me.press("d")
        await me.sees("compare_digest")
        await save(me, "review")


asyncio.run(main())
