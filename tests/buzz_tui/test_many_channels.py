import time

from buzz_core.client import subscription
from buzz_core.client.api import channel_pages
from buzz_core.client.sync import history
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.people import members
from buzz_core.protocol.tasks.records import TaskState
from buzz_tui.widgets.room import sidebar
from tests.support.many import channels_with, publish_all
from tests.support.proxy import relay_behind_proxy
from tests.support.relay import dated
from tests.support.waiting import until
from tests.support.window import window


async def test_a_long_list_of_channels_and_its_totals_catch_up(relay, in_general, monkeypatch):
    monkeypatch.setattr(sidebar, "_FEW_CHANNELS", 10)
    monkeypatch.setattr(sidebar, "_LISTED_PER_SECOND", 100)
    bo = await relay.peer()
    async with in_general() as ada:
        me = ada.workspace.me
        rooms = await channels_with(bo, [me], 50)
        await ada.sees("room-00000")
        for count, room in enumerate(rooms[-2:], 1):
            await bo.publish(messages.post(room, "look", mentions=[me]))
            await ada.sees_row("↓ more", f"@{count}")
            await ada.sees_row("Needs you", str(count))


async def test_what_needs_me_stays_in_sight_while_the_channels_scroll(relay, with_stand_in):
    async with with_stand_in() as ada:
        await ada.dev.begin(await ada.ask("tax"), "Tax", TaskState.NEEDS_YOU)
        await channels_with(await relay.peer(), [ada.workspace.me], 30)
        await until(lambda: len(ada.workspace.state.joined()) == 31)
        await ada.press("ctrl+k")
        await ada.say("room-00029")
        await ada.sees("▌◆ room-00029", "↑ more", "Needs you", "! Tax")
        await ada.click("room-00027")
        await ada.sees("▌◆ room-00027")
        await ada.click("! Tax")
        await ada.sees("Tax · Dev · needs you")


async def test_the_open_thread_outlasts_a_long_gap(tmp_path, home, monkeypatch):
    monkeypatch.setattr(history, "_LONGEST_GAP_HELD", 100)
    monkeypatch.setattr(subscription, "_MAX_HELD", 100)
    monkeypatch.setattr(channel_pages, "_ROWS", 100)
    async with (
        relay_behind_proxy(tmp_path / "relay") as (relay, proxy),
        window(home, relay=proxy.address.websocket, name="Ada") as ada,
    ):
        await until(lambda: ada.panes.is_ready and ada.panes.current.is_current)
        bo, general = await relay.peer(), ada.panes.current
        await bo.publish(members.join(general.id))
        root = await bo.publish(dated(messages.post(general.id, "the plan"), int(time.time()) - 9))
        await ada.sees("the plan")
        await ada.press("ctrl+t")
        proxy.drop(stay_down=True)
        await ada.sees("Offline")
        await publish_all([bo], (messages.post(general.id, f"missed {n}") for n in range(260)))
        await bo.publish(messages.post(general.id, "agreed", thread=Thread.under(root.id)))
        proxy.is_down = False
        await until(lambda: len(general.thread(root.id)) == 2 and ada.panes.thread.place)
        await ada.sees("Thread", "the plan", "agreed")
