import time

import pytest
from msgspec.structs import replace

from buzz_core.protocol.chat import canvas, messages
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.relay_info import ERASURE, EXTENSIONS
from tests.support.proxy import relay_behind_proxy
from tests.support.waiting import until
from tests.support.window import window


async def test_react_edit_copy_and_delete_by_keyboard(ada_on):
    async with ada_on() as ada:
        await ada.sees("Message #general")
        await ada.type("first draft :tad")
        await ada.sees("tada")
        await ada.press("tab", "enter")
        await ada.sees("first draft 🎉")
        await until(lambda: not ada.workspace.state.outbox_entries)

        await ada.press("up", "+")
        await ada.say("rocket")
        await ada.sees("🚀 1")
        await ada.press("+")
        await ada.say("rocket")
        await ada.stops_seeing("🚀")

        await ada.press("e")
        await ada.type(" again")
        await ada.press("escape", "e")
        await ada.sees("your unsaved draft", "🎉 again")
        await ada.press("ctrl+r")
        await ada.stops_seeing("again")
        await ada.press("ctrl+u")
        await ada.say("final **text**")
        await ada.sees("final text (edited)")
        await ada.press("c")
        await until(lambda: ada.app.clipboard == "final **text**")
        assert not ada.app.context.window_state.places_with_drafts()
        await ada.press("e")
        await ada.type(" unsaved")
        await ada.press("escape", "d")
        await ada.sees("Delete this message")
        await ada.press("enter")
        await ada.sees("No messages yet")
        await until(lambda: not ada.app.context.window_state.places_with_drafts())


async def test_a_refused_message_says_why_and_comes_back(relay, ada_on):
    bo = await relay.peer()
    room = await bo.create("general")
    await bo.publish(ChannelChanges(join_role=Role.GUEST).command(room))
    async with ada_on() as ada:
        await ada.sees("Message #general")
        await ada.say("let me speak")
        await ada.sees("let me speak", "Not sent.", "only members can post")
        await ada.press("up", "e")
        await ada.sees("│ let me speak")
        await ada.stops_seeing("Not sent.")


async def test_a_channel_opens_at_what_is_new_and_is_read_at_the_bottom(relay, ada_on):
    bo = await relay.peer()
    async with ada_on() as ada:
        await ada.sees("Message #general")
        room = await bo.create("news")
        await bo.publish(members.add(room, ada.workspace.me))
    for number in range(60):
        await bo.publish(messages.post(room, f"story {number}."))

    async with ada_on() as ada:
        await ada.sees("# news              60")
        await ada.press("ctrl+l")
        await ada.sees("─ new ─", "story 0.", "60 new messages")
        assert "story 59." not in ada.text
        await ada.press("escape")
        await ada.sees("story 59.")
        await until(lambda: "60" not in ada.words, lambda: ada.text)


async def test_the_app_opens_offline_and_sends_when_it_can(home, tmp_path):
    async with relay_behind_proxy(tmp_path / "relay") as (_, proxy):
        async with window(home, relay=proxy.address.websocket, name="Ada") as ada:
            await ada.sees("Message #general")
            await ada.say("from before")
            await until(
                lambda: not ada.workspace.state.outbox_entries and "from before" in ada.text
            )
        proxy.drop(stay_down=True)
        async with window(home, relay=proxy.address.websocket) as ada:
            await ada.sees("from before", "Offline.")
            await ada.say("on the train")
            await ada.sees("on the train", "pending")
            proxy.drop(stay_down=False)
            await until(lambda: not ada.workspace.state.outbox_entries)
            await ada.stops_seeing("pending")
            assert ada.text.count("on the train") == 1


async def test_a_direct_message_arrives_hides_and_returns(relay, ada_on):
    bo = await relay.workspace("Bo")
    async with ada_on() as ada:
        await ada.sees("Message #general")
        await ada.say("/dm bo")
        await ada.sees("▌● Bo", "@ Bo", "Message Bo")
        await ada.say("psst")
        dm = await until(
            lambda: next((c for c in bo.state.conversations.values() if c.is_direct), None)
        )
        (message,) = await until(dm.unread)
        assert (message.text, message.mentions, bo.state.title_of(dm)) == ("psst", (bo.me,), "Ada")
        await ada.say("/leave")
        await ada.sees("Message #general")
        await ada.stops_seeing("● Bo")
        await bo.send(dm, "what?")
        await ada.sees("● Bo", "@1")


async def test_search_goes_to_a_canvas_and_to_a_reply_far_back(relay, ada_on):
    bo = await relay.peer()
    room, earlier = await bo.create("general"), int(time.time()) - 60
    root = await bo.publish(replace(messages.post(room, "the plan"), created_at=earlier))
    reply = messages.post(room, "we chose the Configuración", thread=Thread.under(root.id))
    await bo.publish(replace(reply, created_at=earlier))
    await bo.publish(canvas.save(room, "filler\n\n" * 60 + "Configure by hand", None))
    for number in range(450):
        await bo.publish(
            replace(messages.post(room, f"chatter {number}"), created_at=earlier + 1 + number // 10)
        )
    async with ada_on() as ada:
        await ada.sees("chatter")
        await ada.press("ctrl+f")
        await ada.say("config in:nowhere")
        await ada.sees("There is no channel “nowhere”")
        await ada.press("ctrl+u")
        await ada.say("config in:#general after:2020-01-01")
        await ada.sees("1 canvas and 1 message", "canvas  # general", "Configure by hand")
        await ada.press("enter")
        await ada.sees("e edit", "Configure by hand")
        await ada.press("escape", "ctrl+f")
        await ada.say("config")
        await ada.sees("we chose the Configuración")
        await ada.press("down", "enter")
        await ada.sees("Thread", "the plan", "▌  we chose the Configuración")


async def test_what_came_while_away_is_new_in_the_channel_that_opens_first(relay, ada_on):
    bo = await relay.peer()
    room = await bo.create("general")
    async with ada_on() as ada:
        await ada.sees("Message #general")
    for number in range(60):
        await bo.publish(messages.post(room, f"story {number}."))
    async with ada_on() as ada:
        await ada.sees("─ new ─", "story 0.", "60 new messages")


async def test_a_message_to_a_channel_that_is_lost_can_be_recovered(home, tmp_path):
    async with (
        relay_behind_proxy(tmp_path / "relay") as (relay, proxy),
        window(home, relay=proxy.address.websocket, name="Ada") as ada,
    ):
        await ada.sees("Message #general")
        bo = await relay.peer()
        secret = await bo.create("secret", private=True)
        await bo.publish(members.add(secret, ada.workspace.me))
        await ada.sees("◆ secret")
        await ada.press("ctrl+k")
        await ada.say("secret")
        await ada.sees("Message #secret", "added Ada")
        proxy.drop(stay_down=True)
        await ada.sees("Offline.")
        await ada.say("precious")
        await ada.sees("pending")
        await bo.publish(members.remove(secret, ada.workspace.me))
        proxy.drop(stay_down=False)
        await ada.sees("#secret is gone", "1 message not sent")
        await ada.say("/unsent")
        await ada.sees("Put an unsent message")
        await ada.press("enter")
        await ada.sees("│ precious")
        assert ada.workspace.state.outbox_entries == []


@pytest.mark.parametrize("erases", [True, False])
async def test_deleting_promises_erasure_only_where_the_relay_does(in_general, monkeypatch, erases):
    if not erases:
        others = [each for each in EXTENSIONS if each != ERASURE]
        monkeypatch.setattr("relay.server.routes.info.EXTENSIONS", others)
    async with in_general() as ada:
        await ada.workspace.send(ada.panes.current, "a mistake")
        await ada.sees("a mistake")
        await ada.press("up", "d")
        await ada.sees("The relay erases it, with its edits" if erases else "may keep it")
        assert ("erases" in ada.text) == erases
