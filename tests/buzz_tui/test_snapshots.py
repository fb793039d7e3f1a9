"""Every screen, at both sizes. Only the clock, the keys and the approval's id are fixed."""

import time

import pytest
from pytest_textual_snapshot import SVGImageExtension

from buzz_core.client.identity import Identity
from buzz_core.nostr import Keys
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol import messages, profiles, reactions
from buzz_core.protocol.approvals import Approval
from buzz_core.protocol.channels import Changes
from buzz_core.protocol.members import Role
from buzz_core.protocol.messages import Thread
from buzz_tui import clock
from tests.support.window import window

ADA, SCOUT = Keys.parse("01" * 32), Keys.parse("02" * 32)
SIZES = pytest.mark.parametrize("size", [(80, 24), (120, 36)], ids=["80x24", "120x36"])


@pytest.fixture
def looks_right(snapshot, monkeypatch, tmp_path):
    monkeypatch.setattr(clock, "time_label", lambda _: "10:41")
    monkeypatch.setattr(clock, "day_label", lambda _: "Today")
    for name, value in (("BUZZ_PRIVATE_KEY", ADA.nsec), ("HOME", tmp_path), ("PATH", tmp_path)):
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)

    async def check(me, name, *phrases):
        await me.sees(*phrases)
        assert await me.picture() == snapshot(extension_class=SVGImageExtension, name=name), me.text

    return check


@SIZES
async def test_first_run(home, tmp_path, size, looks_right):
    async with window(home, size) as me:
        await looks_right(me, "welcome", "Welcome")
        await me.say("Ada")
        await looks_right(me, "empty-channel", "No messages yet")
        await me.press("ctrl+n")
        await looks_right(me, "channel-form", "Access")
        await me.press("escape", "ctrl+g")
        await looks_right(me, "agent-form-none", "None found")
        for name in ("claude-agent-acp", "goose"):
            (tmp_path / name).touch(mode=0o700)
        await me.press("escape", "ctrl+g")
        await looks_right(me, "agent-form", "Claude Code")
        await me.press("escape", "f1")
        await looks_right(me, "help", "Writing")
        await me.press("escape", "ctrl+p")
        await looks_right(me, "commands", "Create a channel")


@SIZES
async def test_a_busy_room(home, size, looks_right):
    async with window(home, size, name="Ada", channel="release") as me:
        await me.sees("Message #release")
        mine, room = me.workspace, me.workspace.named("release")
        await mine.create_channel("security", private=True)
        await mine.change(room, Changes(topic="Ship 2.4 on Friday"))
        await mine.save_canvas(
            room, "# Plan\n\n1. Freeze\n2. Tag `v2.4`\n\n> No new features.", None
        )
        await mine.add_member(room, SCOUT.public, Role.BOT)
        identity = Identity(SCOUT, Attestation.issue(ADA, SCOUT.public))
        async with mine.open(mine.relay, identity) as scout:
            await scout.publish(profiles.describe("Scout"))
            await me.sees("● Scout")
            question = await mine.send(room, "@Scout why did **CI** fail?")
            answer = "The lock file is stale:\n```diff\n-httpx==0.27\n+httpx==0.28\n```"
            await scout.publish(messages.post(room.id, answer, thread=Thread.under(question.id)))
            note = await scout.publish(
                messages.post(room.id, "Two findings in `auth.py`:\n- a\n- b")
            )
            await mine.publish(reactions.react(note.id, "👍"))
            await me.type("@")
            await looks_right(me, "channel", "👍 1", "@Scout  agent")

            await me.press("backspace", "up", "up", "enter")
            expiry = int(time.time()) + 600
            request = Approval(
                "k3f9p", SCOUT.public, room.id, question.id, "run a command", "git push", expiry
            )
            await scout.publish(request.seal(SCOUT, ADA.public))
            await me.sees("wants to run")
            await me.press("ctrl+r")
            await looks_right(me, "thread", "Thread", "n deny")
            await me.press("escape", "escape", "ctrl+f")
            await me.say("lock from:scout")
            await looks_right(me, "search", "1 message")
            await me.press("escape", "up", "up", "e")
            await looks_right(me, "edit", "Edit message")
            await me.press("escape", "d")
            await looks_right(me, "delete", "Delete this message")
            await me.press("escape", "ctrl+k")
            await looks_right(me, "jump", "Jump to a channel", "◆ security")
            await me.press("escape", "ctrl+o")
            await looks_right(me, "canvas", "Freeze")
            await me.press("e")
            await looks_right(me, "canvas-editor", "^s save")
