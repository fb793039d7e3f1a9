import pytest

from tests.support.buzzkit import buzzkit
from tests.support.programs import relay_process
from tests.support.relay import person
from tests.support.window import window

pytestmark = pytest.mark.interop


async def test_what_buzzkit_does_shows_in_the_tui(home, tmp_path):
    async with (
        relay_process(tmp_path / "relay") as (_, address),
        window(home, relay=address.websocket, name="Ada") as ada,
        buzzkit(address, person()) as kit,
    ):
        await ada.sees("Message #general")
        (general,) = await kit("list_channels")
        channel = general["channel_id"]
        await kit("set_profile", "Kit")
        assert (await kit("join_channel", channel))["accepted"]
        await kit("listen", channel)

        post = (await kit("send_message", channel, 'héllo **world** 🐝\n"quoted"\\'))["event_id"]
        await ada.sees("Kit joined", "héllo world 🐝")
        assert (await kit("hear"))["id"] == post

        await ada.say("@Kit heard you")
        assert (await kit("hear"))["content"] == "@Kit heard you"

        reply = (await kit("send_message", channel, "first", reply_to=post))["event_id"]
        await ada.sees("1 reply · Kit: first")
        await kit("send_message", channel, "nested", reply_to=reply, reply_root=post)
        await ada.sees("2 replies")

        reaction = (await kit("react", post, "🎉"))["event_id"]
        await ada.sees("🎉 1")
        await kit("remove_reaction", reaction)
        await ada.stops_seeing("🎉")

        await kit("edit_message", channel, post, "second thoughts")
        await ada.sees("second thoughts (edited)")

        assert (await kit("delete_message", channel, post))["accepted"]
        await ada.sees("Kit deleted a message")
        assert "second thoughts" not in ada.text

        await kit("set_topic", channel, "Interop")
        await ada.sees("# general  Interop")
