"""An agent's form offers a checkout for each thread, or work in place, and says what each means."""

import shlex

import pytest

from buzz_agents.config.settings import WorkIn
from tests.support.git import git
from tests.support.programs import SCRIPTED_RUNTIME

pytestmark = pytest.mark.e2e


@pytest.fixture
async def shop(tmp_path, monkeypatch):
    (folder := tmp_path / "shop").mkdir()
    await git(folder, "init")
    monkeypatch.chdir(folder)
    return folder


async def test_the_choice_and_its_sentence_follow_the_folder(in_general, shop, tmp_path):
    async with in_general(size=(80, 24)) as ada:
        await ada.say("/agent Dev")
        await ada.sees(
            "● A checkout for each thread", "Tasks at once", "commands and edits need no"
        )
        await ada.sees("Create and start")
        await ada.click("○ Work in place")
        await ada.sees("asks before it changes files", "one turn at a time")
        assert "Tasks at once" not in ada.text and "Without git" not in ada.text

        await ada.press("left", "shift+tab", "ctrl+u")
        await ada.type(str(tmp_path))
        await ada.sees("asks before it changes files", "Without git")
        assert "Works in" not in ada.text


async def test_the_choice_is_saved_shown_and_changed(in_general, shop):
    async with in_general(size=(80, 24)) as ada:
        host = ada.app.context.agents
        await ada.say("/agent Dev")
        await ada.sees("Tasks at once")
        await ada.fill("", "Work")
        await ada.click("A command")
        await ada.press("tab")
        await ada.type(shlex.join(SCRIPTED_RUNTIME))
        await ada.press("tab")
        await ada.click(" 3  ")
        await ada.press("end", "ctrl+u")
        await ada.say("33")
        await ada.sees("Tasks at once is a number from 1 to 32")
        await ada.press("end", "ctrl+u")
        await ada.say("5")
        await ada.sees("● Dev")
        await ada.press("f2")
        await ada.sees("in a checkout for each thread, 5 tasks at once")

        await ada.press("e")
        await ada.click("○ Work in place")
        await ada.sees("this runtime may act")
        await ada.press("ctrl+s")
        await ada.sees("in place, one turn at a time")
        await ada.press("b")
        await ada.sees("Limits of Dev", "before commands and edits")
        await ada.press("ctrl+s")
        await ada.stops_seeing("Limits of Dev")
        limits = host.all()[0].limits
        assert (limits.work_in, limits.agents) == (WorkIn.PLACE, 5)
