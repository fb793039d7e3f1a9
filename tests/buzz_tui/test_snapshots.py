"""Every screen. Only the clock, the keys, the ids and this machine's names are fixed."""

import shlex
import time
from contextlib import asynccontextmanager

import pytest
from PIL import Image
from pytest_textual_snapshot import SVGImageExtension
from textual.notifications import Notification

from buzz_agents.config.settings import AgentLimits
from buzz_agents.hosting import sharing
from buzz_core.client.api import transfers
from buzz_core.client.api.audit_trail import signed_form
from buzz_core.client.identity import Identity
from buzz_core.nostr import Event, Keys
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol.agents.approvals import Approval
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.protocol.agents.jobs import Job, JobRequest
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import profiles, roster
from buzz_core.protocol.people.members import Role
from buzz_tui import clock
from buzz_tui.screens.common.viewer import Viewer
from buzz_tui.screens.people.audit_trail import AuditTrailScreen
from buzz_tui.screens.people.invite_forms import InviteForm
from buzz_tui.screens.studio.steps import STEPS
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.relay import dated
from tests.support.waiting import until
from tests.support.window import window

ADA, SCOUT = Keys.parse("01" * 32), Keys.parse("02" * 32)
BO = Keys.parse("03" * 32)
SMALL = (80, 24)
SIZES = pytest.mark.parametrize("size", [SMALL, (120, 36)], ids=["80x24", "120x36"])


@pytest.fixture
def matches_snapshot(snapshot, monkeypatch, tmp_path):
    monkeypatch.setattr(clock, "time_label", lambda _: "10:41")
    monkeypatch.setattr(clock, "day_label", lambda _: "Today")
    for name, value in (("BUZZ_PRIVATE_KEY", ADA.nsec), ("HOME", tmp_path), ("PATH", tmp_path)):
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Notification, "time_left", 1000)  # However slow the machine is.

    async def check(me, name, *phrases):
        await me.sees(*phrases)
        assert await me.picture() == snapshot(extension_class=SVGImageExtension, name=name), me.text

    return check


@SIZES
async def test_first_run(home, tmp_path, size, matches_snapshot):
    async with window(home, size) as me:
        await matches_snapshot(me, "welcome", "Welcome")
        await me.say("Ada")
        await matches_snapshot(me, "empty-channel", "No messages yet")
        await me.press("ctrl+n")
        await matches_snapshot(me, "channel-form", "Access")
        await me.press("escape", "ctrl+g")
        await matches_snapshot(me, "agent-form-none", "● Built-in")
        for name in ("claude-agent-acp", "goose"):
            (tmp_path / name).touch(mode=0o700)
        await me.press("escape", "ctrl+g")
        await matches_snapshot(me, "agent-form", "Claude Code")
        await me.press("escape", "f1")
        await matches_snapshot(me, "help", "Writing")
        await me.press("escape", "ctrl+p")
        await matches_snapshot(me, "commands", "Create a channel")


@SIZES
async def test_a_busy_room(home, size, matches_snapshot):
    async with window(home, size, name="Ada", channel="release") as me:
        await me.sees("Message #release")
        mine, room = me.workspace, me.workspace.state.named("release")
        await mine.client.create_channel("security", private=True)
        await mine.client.update_channel(room, ChannelChanges(topic="Ship 2.4 on Friday"))
        await mine.save_canvas(
            room, "# Plan\n\n1. Freeze\n2. Tag `v2.4`\n\n> No new features.", None
        )
        await mine.client.add_member(room, SCOUT.public, Role.BOT)
        identity = Identity(SCOUT, Attestation.issue(ADA, SCOUT.public))
        async with mine.open(mine.relay, identity) as scout:
            await scout.client.publish(profiles.describe("Scout"))
            await me.sees("● Scout")
            question = await mine.send(room, "@Scout why did **CI** fail?")
            answer = "The lock file is stale:\n```diff\n-httpx==0.27\n+httpx==0.28\n```"
            await scout.client.publish(
                messages.post(room.id, answer, thread=Thread.under(question.id))
            )
            note = await scout.client.publish(
                messages.post(room.id, "Two findings in `auth.py`:\n- a\n- b")
            )
            await mine.client.publish(reactions.react(note.id, "👍"))
            await me.type("@")
            await matches_snapshot(me, "channel", "👍 1", "@Scout  agent")

            await me.press("backspace", "up", "up", "enter")
            expiry = int(time.time()) + 600
            request = Approval(
                "k3f9p",
                SCOUT.public,
                room.id,
                question.id,
                "run a command",
                "git push",
                expiry,
                asked_by=ADA.public,
            )
            await scout.client.publish(request.encrypt(SCOUT, ADA.public))
            await me.sees("wants to run")
            await me.press("ctrl+r")
            await matches_snapshot(me, "thread", "Thread", "y allow  n deny", "esc later")
            await me.press("escape", "escape", "ctrl+f")
            await me.say("lock from:scout")
            await matches_snapshot(me, "search", "1 message")
            await me.press("escape", "up", "up", "e")
            await matches_snapshot(me, "edit", "Edit message")
            await me.press("escape", "d")
            await matches_snapshot(me, "delete", "Delete this message")
            await me.press("escape", "ctrl+k")
            await matches_snapshot(me, "jump", "Jump to a channel", "◆ security")
            await me.press("escape", "ctrl+o")
            await matches_snapshot(me, "canvas", "Freeze")
            await me.press("e")
            await matches_snapshot(me, "canvas-editor", "^s save")


@pytest.mark.parametrize("size", [SMALL, (110, 24), (160, 45)], ids=["80x24", "110x24", "160x45"])
async def test_jobs(home, size, matches_snapshot, monkeypatch):
    start = int(time.time())
    monkeypatch.setattr(clock, "now", lambda: start + 200)
    async with window(home, size, name="Ada", channel="release") as me:
        await me.sees("Message #release")
        mine, room = me.workspace, me.workspace.state.named("release")
        await mine.client.queries.http.publish(roster.add(BO.public))
        await mine.client.add_member(room, SCOUT.public, Role.BOT)
        await mine.client.add_member(room, BO.public, Role.MEMBER)
        identity = Identity(SCOUT, Attestation.issue(ADA, SCOUT.public))
        async with (
            mine.open(mine.relay, identity) as scout,
            mine.open(mine.relay, Identity(BO)) as bo,
        ):
            await scout.client.publish(profiles.describe("Scout"))
            await bo.client.set_name("Bo")
            root = await mine.send(room, "Ship 2.4 today.")

            async def ask(asker, assignee, task, second, parent=None):
                request = JobRequest(
                    channel=room.id, assignee=assignee.me, task=task, thread=root.id, parent=parent
                )
                return Job(await asker.client.publish(dated(request.template(), start + second)))

            async def tell(who, job, kind, second, text="", spend=None):
                await who.client.publish(dated(job.update(kind, text, spend=spend), start + second))

            ship = await ask(mine, scout, "Prepare the 2.4 release and tag it", 0)
            await tell(scout, ship, Kind.JOB_PROGRESS, 2, spend=Spend(1, 48_000, 0.42))
            tests = await ask(scout, bo, "Run the tests", 10, ship.id)
            await tell(bo, tests, Kind.JOB_RESULT, 95, "All pass", Spend(1, 12_400, 0))
            audit = await ask(scout, bo, "Audit auth.py", 20, ship.id)
            await tell(
                bo, audit, Kind.JOB_ERROR, 31, "The scanner is not installed on this machine."
            )
            await ask(scout, bo, "Write the notes", 150, ship.id)
            await me.sees("2 jobs open", "● Scout", "3 members")
            await me.press("ctrl+t")
            await matches_snapshot(me, "tree", "Write the", "1 failed", "12k tok")
            if size == SMALL:
                await me.press("f8")
                await matches_snapshot(me, "which", "Cancel which?")
                await me.press("enter")
                await matches_snapshot(me, "confirm", "Cancel this job?")


@asynccontextmanager
async def team(home, tmp_path):
    """Ada and Bo, with a mention, a picture and a forum."""
    async with window(home, SMALL, name="Ada") as me:
        await me.sees("Message #general")
        mine, general = me.workspace, me.workspace.state.named("general")
        await mine.client.queries.http.publish(roster.add(BO.public))
        async with mine.open(mine.relay, Identity(BO)) as bo:
            await bo.client.set_name("Bo", "Keeps the builds green")
            await bo.client.set_status("Back at 3")
            ideas = await bo.client.create_channel(
                "ideas", "What to build", private=False, forum=True
            )
            await bo.client.add_member(ideas, ADA.public, Role.MEMBER)
            idea = await bo.send(ideas, "**Cache the wheels.** @Ada it would halve CI.")
            await bo.client.publish(reactions.vote(ideas.id, idea.id, up=True))
            await bo.send(ideas, "And the lock file.", idea.id)
            await bo.client.join(bo.state.conversations[general.id])
            await mine.save_canvas(general, "# Plan\nFreeze\nTag", None)
            await mine.save_canvas(general, "# Plan\nFreeze\nTag v2.4", general.canvas.revision)
            Image.new("RGB", (40, 10), "teal").save(tmp_path / "chart.png")
            file = await transfers.upload(bo.client.http, tmp_path / "chart.png", lambda _: None)
            text = f"@Ada see https://example.com/ci\n```py\nretries = 3\n```\n{file.markdown}"
            await bo.client.publish(
                messages.post(general.id, text, mentions=[ADA.public], files=[file])
            )
            await me.sees("[image] chart.png", "≡ ideas      @1", "Needs you     1")
            yield me


@pytest.mark.parametrize("look", ["light", "terminal", "no-color"])
async def test_other_looks(home, tmp_path, matches_snapshot, monkeypatch, look):
    home.mkdir(mode=0o700)
    (home / "settings.toml").write_text(f"theme = '{look.replace('no-color', 'dark')}'")
    if look == "no-color":
        monkeypatch.setenv("NO_COLOR", "1")
    async with team(home, tmp_path) as me:
        await me.press("up")
        await matches_snapshot(me, "channel", "s save", *["▀▀▀"] * (look != "no-color"))
        await me.press("escape", "ctrl+k")
        await matches_snapshot(me, "jump", "1 mention")


async def test_a_team(home, tmp_path, matches_snapshot, monkeypatch):
    monkeypatch.setattr(sharing, "ssh_destination", lambda: "ada@build")
    async with team(home, tmp_path) as me:
        await me.sees("▀▀▀")
        for command, phrase in (
            ("inbox", "1 item"),
            ("notify", "Quiet hours"),
            ("browse", "2 channels"),
            ("configure", "Joiners"),
            ("destroy", "Type it"),
            ("members", "Back at 3"),
            ("profile", "Your profile"),
            ("settings", "downloads"),
            ("share", "ada@build"),
            ("relays", "Join another"),
            ("backup", "Back up"),
            ("restore", "former-keys"),
            ("attach", "chart.png"),
        ):
            await me.say(f"/{command}")
            await matches_snapshot(me, command, phrase)
            await me.press("escape")
        await me.press("up")
        for key, name, phrase in (("a", "author", "Keeps"), ("o", "links", "Save chart.png")):
            await me.press(key)
            await matches_snapshot(me, name, phrase)
            await me.press("escape")
        await me.press("escape", "ctrl+o", "h")
        await matches_snapshot(me, "canvas-history", "+Tag v2.4")
        await me.press("escape", "escape", "ctrl+l")
        await matches_snapshot(me, "forum", "1 comment", "△ 1", "Needs you    ^y")


async def test_what_is_signed_and_an_invite(home, matches_snapshot):
    """An id, a signature and a code differ on each run, so fixed ones are shown."""
    async with window(home, SMALL, name="Ada") as me:
        await me.sees("Message #general")
        panes = me.panes
        event = Event("1" * 64, ADA.public, 1_798_000_000, 9, (("h", "general"),), "hi", "2" * 128)
        me.run(lambda: me.app.push_screen(Viewer.of_events([signed_form(event)])))
        await matches_snapshot(me, "signed-event", "created_at")
        await me.press("escape")
        me.run(lambda: me.app.push_screen(InviteForm(me.workspace.client.http)))
        await matches_snapshot(me, "invite", "Lasts")
        await me.press("escape")
        await me.workspace.send(panes.current, "hello")
        me.run(
            lambda: me.app.push_screen(
                AuditTrailScreen(me.workspace, me.workspace.state.people[ADA.public], panes.go_to)
            )
        )
        await me.sees("3 events")
        screen = me.app.screen
        # A profile has no stamp, so its place among events of the same second is not fixed.
        me.run(screen.show, sorted(screen.rows, key=lambda row: row.content.plain))
        await matches_snapshot(me, "trail", "wrote")


@pytest.mark.e2e
@SIZES
async def test_agents(home, tmp_path, size, matches_snapshot, monkeypatch):
    monkeypatch.setattr(Keys, "generate", lambda: SCOUT)
    async with window(home, size, name="Ada") as me:
        await until(lambda: me.panes.is_ready)
        host, general = me.app.context.agents, me.panes.current
        runtime = tmp_path / "scripted-acp"
        runtime.write_text(f"#!/bin/sh\nexec {shlex.join(SCRIPTED_RUNTIME)}")
        runtime.chmod(0o700)
        more = {"gate": Gate(RespondTo.ANYONE), "limits": AgentLimits(daily_turns=50)}
        (folder := tmp_path / "shop").mkdir()
        scout = await host.create("Scout", "Watch", ["scripted-acp"], folder, general, **more)
        await me.say("@Scout say all green")
        await until(lambda: not me.workspace.state.outbox_entries)
        await matches_snapshot(me, "offline", "ctrl+r starts it", "2 members", "Ada added Scout")
        await host.start(scout)
        await me.sees("Scout: all green")
        await me.say("@Scout show")
        await me.sees("Scout is working")
        await me.say("@Scout later")
        await matches_snapshot(me, "queued", "has it queued", "Scout is working", "busy")
        await me.press("f2")
        await matches_snapshot(me, "agents", "+httpx 28", "(working, 1 queued)", "$0.25")
        for key, name, phrase in (
            ("enter", "agent-actions", "Delete it"),
            ("w", "agent-gate", "Selected people"),
            ("b", "agent-limits", "at once, 1 to"),
            ("e", "agent-edit", "Model"),
        ):
            await me.press(key)
            await matches_snapshot(me, name, phrase)
            await me.press("escape")
        await me.press("enter")
        await me.sees("Delete it")
        await me.press("b")  # The menu's letters work in it too.
        await me.sees("Limits of Scout", "before commands and edits")


FORM_BUILDER = """\
id: form-builder
name: Form Builder
role: worker
domain: frontend
description: Builds and repairs the web forms.
expertise: [React, accessibility]
intents: [create_form, fix_form]
scope: {topics: [form], path_globs: [{pattern: "src/forms/**", priority: high}]}
workflow: [Read the nearest form, Make the change]
tools: [{name: read}, {name: execute, when: to run the tests}]
skills: [{id: testing}]
permissions: {can_edit_files: true, can_delete_files: false}
constraints: {never: [Add a dependency]}
"""
SKILLS = """\
skills:
  testing: {name: Write tests, category: testing, security_level: safe}
  deploy: {name: Deploy, category: devops, security_level: critical}
"""


@pytest.mark.parametrize("size", [SMALL, (160, 45)], ids=["80x24", "160x45"])
async def test_the_studio(home, tmp_path, size, matches_snapshot):
    (specs := tmp_path / ".agent-teams" / "agents").mkdir(parents=True)
    (specs / "form-builder.yml").write_text(FORM_BUILDER)
    (tmp_path / "skills.registry.yml").write_text(SKILLS)
    async with window(home, size, name="Ada") as me:
        await until(lambda: me.panes.is_ready)
        await me.press("f3")
        await matches_snapshot(me, "manager", "Not synced")
        await me.press("s")
        await matches_snapshot(me, "sync", "+name: form-builder")
        await me.press("escape", "enter")
        for step in STEPS:
            shown = (f"Edit Form Builder  {step.title}", step.fields[0].label, "You are the Form")
            await matches_snapshot(me, f"wizard-{step.short.lower()}", *shown)
            await me.press("pagedown")


@pytest.mark.parametrize("size", [SMALL, (160, 45)], ids=["80x24", "160x45"])
async def test_a_first_agent_in_the_studio(home, tmp_path, size, matches_snapshot):
    (tmp_path / "shop/src/forms").mkdir(parents=True)
    (tmp_path / "shop/src/forms/basket.ts").touch()
    (tmp_path / "shop/package.json").write_text('{"scripts": {"test": "vitest"}}')
    async with window(home, size, name="Ada") as me:
        await until(lambda: me.panes.is_ready)
        await me.say("/studio shop")
        await matches_snapshot(me, "starters", "Small team")
        await me.press("n")
        await me.sees("1 Identity")
        await me.say("Form Builder")
        await me.paste("Builds the forms, and fixes their bugs.")
        await matches_snapshot(me, "proposal", "npm test", "Builds the forms, and fixes", "## Job")
