import pytest

from buzz_core.protocol.chat import messages
from buzz_core.protocol.people import profiles
from buzz_core.protocol.people.members import Role
from buzz_tui.app import BuzzApp
from tests.support.proxy import relay_behind_proxy
from tests.support.relay import agent_of
from tests.support.waiting import until
from tests.support.window import window


@pytest.fixture
def bells(monkeypatch):
    rung = []
    monkeypatch.setattr(BuzzApp, "bell", lambda app: rung.append(app))
    monkeypatch.setattr("buzz_tui.screens.room.alerts._QUIET_SECONDS", 0)
    return rung


async def test_it_gathers_what_concerns_me_and_works_offline(home, tmp_path):
    async with relay_behind_proxy(tmp_path / "relay") as (relay, proxy):
        bo = await relay.workspace("Bo")
        async with window(home, relay=proxy.address.websocket, name="Ada") as ada:
            await ada.sees("Message #general")
            mine = ada.workspace
            work = await mine.client.create_channel("work", private=False)
            question = await mine.send(work, "any objections?")
            theirs = await until(lambda: bo.state.named("work"))
            scout = await relay.peer(agent_of(mine.identity))
            await scout.publish(profiles.describe("Scout"))
            await mine.client.add_member(work, scout.key, Role.BOT)
            await scout.publish(messages.post(work.id, "the build is green"))
            await bo.client.join(theirs)
            chatter = await bo.send(theirs, "chatter")
            await bo.send(theirs, "more chatter", chatter.id)
            await bo.edit(theirs, await bo.send(theirs, "none", question.id), "just one")
            await bo.delete(theirs, await bo.send(theirs, "@Ada oops"))
            await bo.send(theirs, "@Ada **urgent**")
            await until(lambda: any("urgent" in each.text for each in work.unread()))
            await ada.sees_row("Needs you", "2")
        proxy.drop(stay_down=True)
        async with window(home, relay=proxy.address.websocket) as ada:
            await ada.sees_row("Needs you", "2")
            await ada.press("ctrl+y")
            await ada.sees("2 items", "@Ada urgent", "just one", "Offline")
            assert "chatter" not in ada.text and "oops" not in ada.text
            await ada.press("l", "l", "l")
            await ada.sees("1 item, 1 new", "the build is green")
            await ada.press("h")
            await ada.sees("1 item,", "Bo  replied  # work")
            await ada.press("enter")
            await ada.sees("Thread", "▌  just one")
            await ada.sees_row("Needs you", "^y")


async def test_alerts_respect_the_open_channel_and_muting(in_general, bo, bells, home):
    async with in_general() as ada:
        work = await ada.workspace.client.create_channel("work", private=False)
        await until(lambda: ada.workspace.me in bo.general.members)
        await bo.send(bo.general, "@Ada in plain sight")
        await ada.sees("in plain sight")
        await ada.press("ctrl+k")
        await ada.pick("Jump to", "work")
        await bo.send(bo.general, "nothing for her")
        await ada.sees("# general            1")
        assert bells == []
        await bo.send(bo.general, "@Ada elsewhere")
        await ada.sees("@1")
        assert len(bells) == 1

        await ada.press("ctrl+l")
        await ada.say("/mute")
        await ada.sees("# general        muted")
        await ada.press("ctrl+k")
        await ada.pick("Jump to", work.channel.name)
    async with in_general(channel="general") as ada:
        await ada.press("ctrl+k")
        await ada.pick("Jump to", "work")
        await bo.send(bo.general, "noise")
        await until(ada.workspace.state.named("general").unread)
        await ada.press("ctrl+l")
        await ada.sees("You have read every other channel", "muted")
        await bo.send(bo.general, "@Ada counted, not rung")
        await ada.sees("@1")
        assert len(bells) == 1


async def test_a_row_that_arrives_does_not_change_what_enter_opens(in_general, bo):
    async with in_general() as ada:
        await until(lambda: ada.workspace.me in bo.general.members)
        await bo.send(bo.general, "@Ada the older one")
        await ada.press("ctrl+y", "l")
        await ada.sees("1 item,")
        await bo.send(bo.general, "@Ada the newer one")
        await ada.sees("2 items,")
        assert ada.where("the newer one")[1] < ada.where("the older one")[1]
        await ada.press("enter")
        await ada.sees("▌  @Ada the older one")
