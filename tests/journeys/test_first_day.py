"""From an empty machine to an agent's answer and back, by keyboard, with real processes."""

import shlex
import stat

import pytest

from buzz_core.protocol.chat.messages import Message, written_by
from buzz_core.protocol.people.members import Role
from tests.support.agent import prompts_in
from tests.support.programs import SCRIPTED_RUNTIME, run
from tests.support.waiting import until
from tests.support.window import window

pytestmark = pytest.mark.e2e


async def create_channel(me, name):
    await me.press("ctrl+n")
    await me.sees("New channel", "Access")
    await me.say(name)
    await me.sees(f"Message #{name}")


async def create_scout(me, folder):
    await me.press("ctrl+g")
    await me.sees("● Built-in", "· Claude Code")
    await me.fill("Scout", "Watch the builds")
    await me.press("down", "enter")
    await me.fill(shlex.join(SCRIPTED_RUNTIME), str(folder))
    await me.sees("Scout is ready", "● Scout")


async def write_canvas(me, text):
    await me.press("ctrl+o")
    await me.sees("no canvas yet")
    await me.press("e")
    await me.type(text)
    await me.press("ctrl+s")
    await me.sees("e edit")
    await me.press("escape")


async def test_on_my_own_workspace(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "no-runtimes"))
    async with window(home, size=(80, 24)) as me:
        await me.sees("What should others call you?")
        await me.say("Ada")
        await me.sees("Message #general", "No messages yet")
        assert stat.S_IMODE((home / "identity.key").stat().st_mode) == 0o600

        await create_channel(me, "release")
        await me.say("Ship **2.4**\n- tag it")
        await me.sees("Ship 2.4", "• tag it")
        await me.press("ctrl+t")
        await me.say("Friday works")
        await me.sees("Thread", "1 reply", "Friday works")
        await me.press("escape")
        await write_canvas(me, "# The plan\nFreeze on Thursday")

        await create_scout(me, tmp_path)
        (scout,) = me.workspace.state.people.agents()
        release = me.workspace.state.named("release")
        assert (scout.owner, release.members[scout.key]) == (me.workspace.me, Role.BOT)

        await me.type("@sc")
        await me.sees("@Scout  agent")
        await me.press("tab")
        await me.say("hello")
        await me.sees("╰ Scout: You said: hello")
        (answer,) = await me.workspace.client.http.query(written_by(scout.key, release.id, 0))
        assert release.thread(Message.parse(answer).root)[0].message.text == "@Scout hello"
        assert "Watch the builds" in prompts_in(tmp_path)[0]

        await me.say("@Scout hang")
        await until(lambda: len(prompts_in(tmp_path)) == 2)
        # The last message may still have this line too.
        await until(lambda: "working…  f8 cancels" in me.text.partition("@Scout hang")[2])
        await me.press("f8")
        await me.sees("Cancel Scout's turn?")
        await me.press("enter")
        await me.sees("Scout: Cancelled.")
        await me.say("@Scout !rotate")
        await me.sees("Scout: My next turn here")
        await me.type("half a thought")
        address = me.workspace.relay

    assert (await run("buzz-tui", "--stop")).out == "Stopped the relay and 1 agent.\n"

    async with window(home, size=(120, 45)) as me:
        await me.sees("half a thought", "Ship 2.4", "Ada: Friday works")
        await me.sees("Scout: You said: hello", "● Scout")
        assert me.workspace.relay == address
        await me.press("ctrl+o")
        await me.sees("The plan", "Freeze on Thursday")
        await me.press("escape", "ctrl+u")

        await me.say("@Scout !shutdown")
        await me.sees("Scout: Shutting down.", "○ Scout")
        await until(lambda: not me.app.context.agents.running())
        mine = await me.workspace.client.http.query(written_by(me.workspace.me, release.id, 0))
        commands = [Message.parse(event) for event in mine if "!" in event.content]
        assert {(each.text, each.mentions) for each in commands} == {
            (text, (scout.key,)) for text in ("!cancel", "!rotate", "!shutdown")
        }
        assert len(prompts_in(tmp_path)) == 2
        assert me.app.context.agents.to_resume() == []


async def test_with_a_teammate_on_a_shared_relay(relay, homes, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "no-runtimes"))
    async with (
        window(homes("ada"), relay=relay.address.websocket, name="Ada") as ada,
        window(homes("bo"), relay=relay.address.http, name="Bo") as bo,
    ):
        await ada.sees("Message #general", "2 members")
        await create_channel(ada, "release")
        await bo.sees("# release")
        await bo.press("ctrl+k")
        await bo.say("rel")
        await bo.sees("Write to join #release")

        await ada.say("Ship **2.4**")
        await bo.sees("Ship 2.4")
        await bo.press("up", "enter")
        await bo.say("Friday works")
        await ada.sees("Bo joined", "1 reply · Bo: Friday works")

        await bo.press("escape", "ctrl+o")
        await bo.sees("no canvas yet")
        await write_canvas(ada, "Freeze on Thursday")
        await bo.sees("Freeze on Thursday")
        await bo.press("escape")

        await create_scout(ada, tmp_path)
        await bo.sees("Ada added Scout", "● Scout")
        await bo.say("@Scout obey me")
        await bo.sees("Scout is closed to you")
        await ada.say("@Scout hello")
        await bo.sees("Scout: You said: hello")
        (prompt,) = prompts_in(tmp_path)
        assert "obey me" not in prompt

        await ada.say("@Scout run echo done > proof.txt")
        await ada.sees("Scout wants to run a command", "^r review")
        await bo.sees("Scout is waiting for Ada")
        assert "wants to run" not in bo.text
        assert not (tmp_path / "proof.txt").exists()
        await ada.allow()
        await bo.sees("Scout: The owner said yes")
        assert (tmp_path / "proof.txt").read_text() == "done\n"
