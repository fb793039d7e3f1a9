"""One window on several workspaces, and how channels are arranged in one."""

import json
import shlex

import pytest

from buzz_agents.hosting.own_relay import default_relay, own_keys
from buzz_agents.watcher.settings import NotifySettings
from buzz_core.client.identity import Identity
from buzz_core.protocol.chat.links import link_to
from buzz_core.protocol.people import roster
from buzz_core.protocol.tasks.records import TaskState
from buzz_tui.context import Options, open_context
from buzz_tui.storage.window_state import WindowState
from tests.support.asking import Asker
from tests.support.relay import person, running_relay
from tests.support.tasks import diff_of
from tests.support.waiting import until
from tests.support.window import window


@pytest.fixture
async def grace(tmp_path, home):
    """She owns a second relay, which Ada has joined. `ada` is Ada's other machine there."""
    owner = person()
    async with running_relay(tmp_path / "second", owner=owner.key) as relay:
        grace = await relay.workspace("Grace", owner)
        await grace.client.publish(roster.add(own_keys(home).public))
        grace.relay_, grace.ada = relay, await relay.workspace("Ada", Identity(own_keys(home)))
        for each in (grace, grace.ada):
            each.ops = await each.client.create_or_join("ops")
            await each.load(each.ops)
        await until(lambda: grace.ada.me in grace.ops.members)
        WindowState(home, relay.address).save()
        yield grace


async def test_another_workspace_is_counted_and_settled_from_here(in_general, bo, grace, home):
    async with in_general() as ada:
        await ada.sees("WORKSPACES", "● Grace's workspace")
        await grace.send(grace.ops, "for everyone")
        await ada.sees_row("Grace's workspace", "1")
        scout = await Asker.join(grace.relay_, grace.ada, grace.ada.ops)
        await scout.asks(await grace.send(grace.ops, "@Ada tidy up"), "rm -r build")
        await ada.sees_row("Needs you", "2")
        await ada.type("half a thought")
        await ada.press("ctrl+y")
        await ada.sees("2 items", "Grace's workspace · rm -r build", "Grace mentioned you")
        await ada.press("enter")
        await ada.sees("y allow", "# ops")
        await ada.answer("y")
        await until(scout.answers)
        await ada.sees_row("Needs you", "^y")
        await until(lambda: default_relay(home) == grace.relay.websocket)

        await until(lambda: ada.workspace.me in bo.general.members)
        link = link_to(await bo.send(bo.general, "@Ada come back"))
        await ada.sees_row(bo.relay.authority, "@1")
        await grace.send(grace.ops, f"see {link}")
        await ada.press("escape")
        await ada.say(f"/goto {link}")
        await ada.sees("▌  @Ada come back", "half a thought")

        await ada.press("f6")
        await ada.pick("Switch from", "Forget")
        await ada.pick("Take a relay off")
        await ada.sees("Forget Grace's workspace?")
        await ada.press("enter")
        await until(lambda: len(ada.app.context.workspaces.all()) == 1)
        await ada.stops_seeing("WORKSPACES")


async def test_one_forgotten_elsewhere_is_closed_once_it_is_left(in_general, grace, home):
    async with in_general() as ada:
        first = ada.app.context.joined
        await ada.click("Grace's workspace")
        await ada.sees("# ops")
        await until(lambda: ada.panes.is_ready and not ada.app.context.window_state.save())
        WindowState(home, None).forget_relay(grace.relay.websocket)
        await ada.click(first.title)
        await until(lambda: ada.app.context.workspaces.all() == [first])


async def test_a_guests_sidebar_keeps_the_workspaces_name_before_it_connects(grace, home):
    async with window(home, relay=grace.relay.websocket, name="Ada") as ada:
        await until(lambda: ada.text.startswith(" Grace's workspace"))
    async with open_context(Options(home=home, relay=grace.relay.websocket)) as context:
        assert (context.title, context.workspace.client.relay_key) == ("Grace's workspace", None)


async def test_stars_and_sections_arrange_the_sidebar_on_each_machine(in_general, relay):
    async with in_general() as ada:
        await ada.workspace.client.create_channel("work", private=False)
        await ada.say("/star")
        await ada.sees("STARRED")
        assert ada.where("STARRED")[1] + 1 == ada.where("▌# general")[1]
        await ada.press("ctrl+k")
        await ada.pick("Jump to", "work")
        await ada.say("/section")
        await ada.pick("Move #work to")
        await ada.pick("New section", "Day job")
        await ada.sees("DAY JOB", "It is in Day job.")
        assert ada.where("DAY JOB")[1] + 1 == ada.where("▌# work")[1]
        elsewhere = await relay.workspace("Ada", ada.workspace.identity)
        await elsewhere.preferences.move_to_section(ada.panes.current.id, "")
        await ada.stops_seeing("DAY JOB")


async def test_a_mute_of_the_last_release_still_holds(in_general, bo, home):
    home.mkdir(mode=0o700)
    (home / "window.json").write_text(json.dumps({"format": 1, "muted": [bo.general.id]}))
    async with in_general() as ada:
        await ada.sees_row("# general", "muted")
        await ada.say("/mute")
        await ada.sees("Unmuted general")
    async with in_general() as ada:
        assert not ada.workspace.preferences.is_muted(bo.general.id)


async def test_a_task_is_reviewed_snoozed_and_dismissed_from_the_list(with_stand_in):
    async with with_stand_in() as ada:
        request = await ada.ask("add codes")
        await ada.dev.begin(
            request, "add codes", TaskState.READY, diff=diff_of("cart.py", "a", "b")
        )
        await ada.sees_row("Needs you", "1")
        await ada.press("ctrl+y")
        await ada.sees("✓ Dev has 1 file to review", "d review  L land  x done  z later")
        await ada.press("d")
        await ada.sees("cart.py", "r comment")
        await ada.press("escape", "z")
        await ada.sees("In 20 minutes")
        await ada.press("enter")
        await ada.sees("Nothing needs you", "You will be reminded")
        await ada.press("left")
        await ada.sees("◷ Reminder of Ada's message", "add codes")
        await ada.press("x")
        await ada.sees("No reminder is set")


async def test_a_reminder_falls_due_and_leads_to_its_message(in_general, bo):
    async with in_general() as ada:
        await bo.send(bo.general, "the release is at five")
        await ada.sees("the release is at five")
        await ada.press("up", "y")
        await until(lambda: ada.app.clipboard.startswith("buzz://message?channel="))
        await ada.press("z")
        await ada.sees("Another time…")
        await ada.press("end", "enter")
        await ada.pick("Such as 20m", "soon")
        await ada.sees("Start with a time")
        await ada.press("ctrl+u")
        await ada.say("0m")
        await ada.sees_row("Needs you", "1")
        await ada.press("i")
        await ada.say("/remind 0m water the plants")
        await ada.sees_row("Needs you", "2")
        await ada.press("ctrl+y")
        await ada.sees("water the plants")
        await ada.click("Reminder of Bo's message")
        await ada.sees("▌  the release is at five")


async def test_an_idle_window_reads_nothing(in_general, bo):
    async with in_general() as ada:
        await until(lambda: ada.workspace.me in bo.general.members)
        ada.app.context.use._input_at -= 3600
        await bo.send(bo.general, "@Ada are you there?")
        await ada.sees("are you there?")
        await ada.sees_row("Needs you", "1")
        await ada.press("a")
        await ada.sees_row("Needs you", "^y")


async def test_a_destination_is_set_up_with_a_test_message(in_general, home, tmp_path):
    async with in_general(size=(80, 24)) as ada:
        await ada.say("/notify")
        await ada.sees("+ Add a destination")
        await ada.press("enter")
        await ada.sees("Where shall you be told?")
        await ada.press("up")
        await ada.sees("$BUZZ_BODY", "● Counts only")
        await ada.press("enter")
        await ada.say(f"cat > {shlex.quote(str(tmp_path / 'told'))}")
        await ada.press("enter")
        await ada.sees("Sent a test message to cat …", "gets counts only")
        assert (tmp_path / "told").read_text().startswith("Buzz: a test\n")
        await ada.click("Quiet hours")
        await ada.pick("From-to", "22-7:30")
        await ada.sees("22:00-07:30")
        await ada.press("home", "x")
        await until(lambda: not NotifySettings.of(home).destinations)
