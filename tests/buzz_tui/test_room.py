import pytest
from textual import events

from buzz_core.protocol.chat import messages
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.relay_info import RelayInfo
from tests.support.relay import running_relay
from tests.support.waiting import until
from tests.support.window import window


async def test_a_paste_is_one_clean_draft_and_is_not_sent(ada_on):
    async with ada_on() as ada:
        await ada.sees("Message #general")
        await ada.paste("one\r\ntwo\x1b\r")
        composer = ada.panes.channel.composer
        assert await until(lambda: composer.text) == "one\ntwo\ufffd\n"
        await ada.sees("No messages yet")
        assert ada.workspace.state.outbox_entries == []


async def test_text_that_cannot_be_sent_comes_back(home, tmp_path):
    serving = running_relay(tmp_path / "relay")
    relay = await serving.__aenter__()
    async with window(home, relay=relay.address.websocket, name="Ada") as ada:
        await ada.sees("Message #general")
        await ada.say("/nonsense here")
        await ada.sees("There is no /nonsense", "│ /nonsense here")
        await ada.press("ctrl+u")
        await serving.__aexit__(None, None, None)
        await ada.sees("offline", "Offline.")
        await ada.say("precious words")
        await ada.sees("precious words", "pending")
        await ada.press("up", "e")
        await ada.sees("│ precious words")
        await ada.stops_seeing("pending")


async def test_each_channel_keeps_its_draft_and_counts_what_is_unread(relay, ada_on, monkeypatch):
    def named(**fields):
        return RelayInfo(**fields | {"name": "Meadow\nLabs"})

    monkeypatch.setattr("relay.server.routes.info.RelayInfo", named)
    async with ada_on() as ada:
        await ada.sees("Meadow Labs", "Message #general")
        await ada.type("for general")
        general = ada.workspace.state.named("general")
        await ada.press("ctrl+n")
        await ada.say("other")
        await ada.sees("Message #other")
        await (await relay.peer()).publish(
            messages.post(general.id, "hi", mentions=[ada.workspace.me])
        )
        await ada.sees("@1")
        await ada.press("tab", "up", "enter")
        await ada.sees("│ for general")
        await ada.stops_seeing("@1")


async def test_the_agent_form_explains_and_keeps_what_was_typed(ada_on, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    async with ada_on() as ada:
        await ada.sees("Message #general")
        await ada.press("ctrl+g")
        await ada.fill("Scout", "Watch builds")
        await ada.press("down", "enter")
        await ada.fill("missing-acp --fast", "")
        await ada.sees("There is no command “missing-acp”", "Watch builds")
        assert ada.workspace.state.people.agents() == []
        assert ada.app.focused.value == "missing-acp --fast"


@pytest.mark.parametrize(
    ("opens", "closes"),
    [("ctrl+k", "enter"), *((key, "escape") for key in ("ctrl+p", "f1", "ctrl+n", "ctrl+o"))],
)
async def test_a_doubled_key_closes_an_overlay_and_not_the_room(ada_on, opens, closes):
    async with ada_on() as ada:
        await ada.sees("Message #general")
        room = ada.app.screen
        await ada.press(opens)
        for _ in range(2):
            ada.app.post_message(events.Key(closes, None))
        await until(lambda: ada.app.screen is room)
        await ada.say("still here")
        await ada.stops_seeing("No messages yet")


async def test_keys_that_arrive_together_act_in_order(in_general, bo):
    async with in_general() as ada:
        other = await ada.workspace.client.create_channel("other", private=False)
        ada.hit("ctrl+k", *"oth", "enter", *"draft", "ctrl+k", *"gen", "enter")
        ada.hit(*"hello", "enter", "ctrl+k", *"oth", "enter", "!")
        await ada.sees("│ draft!")
        await until(lambda: [each.text for each in bo.general.unread()] == ["hello"])
        assert not other.timeline().has_posts


@pytest.mark.parametrize("last_key", ["enter", "escape"])
async def test_a_reply_whose_thread_is_deleted_stays_whole_and_goes_nowhere(
    in_general, bo, last_key
):
    root = await bo.send(bo.general, "the root")
    async with in_general() as ada:
        await ada.sees("the root")
        await ada.press("ctrl+t")
        await ada.type("my reply")
        await bo.delete(bo.general, root)
        await ada.sees("This thread was deleted")
        await ada.type(" goes on")
        await ada.press(last_key)
        await ada.sees("1 message not sent")
        await ada.say("/unsent")
        await ada.pick("my reply goes on")
        await ada.sees("│ my reply goes on")
        assert bo.general.unread() == []


async def test_a_draft_in_a_channel_that_is_taken_away_is_kept(in_general, bo):
    secret = await bo.client.create_channel("secret", private=True)
    async with in_general() as ada:
        await bo.client.add_member(secret, ada.workspace.me, Role.MEMBER)
        await ada.sees("◆ secret")
        ada.hit("ctrl+k", *"sec", "enter", *"private", "ctrl+k", *"gen", "enter")
        await until(lambda: ada.app.context.window_state.places_with_drafts())
        await ada.sees("▌# general")
        await bo.client.remove_member(secret, ada.workspace.me)
        await ada.sees("1 message not sent")
        assert [outbox_entry.text for outbox_entry in ada.workspace.state.outbox_entries] == [
            "private"
        ]


async def test_what_an_open_thread_hides_stays_unread(in_general, bo):
    root = await bo.send(bo.general, "the root")
    async with in_general(size=(80, 24)) as ada:
        await ada.sees("the root")
        await ada.press("ctrl+t")
        await bo.send(bo.general, "in sight", root.id)
        await ada.sees("in sight")
        await until(lambda: not ada.panes.current.unread())
        await bo.send(bo.general, f"nostr:{ada.workspace.identity.keys.npub} urgent")
        await ada.sees("@1")
        await ada.press("escape")
        await ada.stops_seeing("@1")
