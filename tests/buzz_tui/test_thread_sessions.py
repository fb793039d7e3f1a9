"""With an agent that has tasks, a command steers the thread or channel in which it is typed."""

import os
from contextlib import asynccontextmanager

import pytest

from tests.support.git import git
from tests.support.programs import SCRIPTED_RUNTIME

pytestmark = pytest.mark.e2e


@pytest.fixture
def in_a_thread(in_general, tmp_path):
    @asynccontextmanager
    async def opening():
        (folder := tmp_path / "shop").mkdir()
        (folder / "acp.jsonl").symlink_to(os.devnull)  # Outside a task the folder is read-only.
        await git(folder, "init")
        async with in_general(size=(160, 36)) as ada:
            host, command = ada.app.context.agents, (*SCRIPTED_RUNTIME, "--claude")
            await host.start(await host.create("Dev", "Work", command, folder, ada.panes.current))
            await ada.sees("● Dev")
            await ada.say("@Dev hello")
            await ada.sees("You said: hello")
            await ada.press("ctrl+t")
            yield ada

    return opening


async def test_a_command_applies_where_it_is_typed(in_a_thread):
    async with in_a_thread() as ada:
        await ada.say("/model large")
        await ada.sees("Dev's model in this thread is now Large.")
        await ada.click("Message #general")
        await ada.say("/effort high")
        await ada.sees("Dev's effort here is now High.")


async def test_a_threads_composer_shows_and_completes_from_its_own_session(in_a_thread):
    async with in_a_thread() as ada:
        await ada.say("/model large")
        await ada.sees("Dev · Large · Low")
        await ada.type("/com")
        await ada.sees("Dev: Its own compact")
        await ada.press("ctrl+u", "escape")
        await ada.say("@Dev again")
        await ada.sees("You said: again")
        await ada.press("ctrl+t")
        await ada.sees("Dev · Small · Low")
