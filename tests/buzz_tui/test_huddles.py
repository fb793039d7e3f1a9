"""What needs no sound. tests/interop/huddles has the rest."""

from buzz_core.huddle import extra, rooms
from buzz_core.protocol.chat import huddles
from buzz_core.protocol.kinds import Kind
from tests.support.huddles import join
from tests.support.waiting import until


async def test_without_speech_a_huddle_shows_and_its_transcript_can_be_read(
    relay, bo, in_general, monkeypatch
):
    monkeypatch.setattr(extra, "requirements", lambda: ["a-package-that-is-not-installed>=1"])
    async with in_general(size=(80, 24)) as ada:
        room = await rooms.start(bo.client, bo.general)
        peer = await join(relay, room, bo.identity)
        await ada.sees("♪ Huddle, live · Bo · f7 joins it")
        await ada.sees("▌♪ general")
        await ada.press("f7")
        await ada.sees("Install speech?")
        await ada.press("escape")
        await ada.sees("Huddles need speech")
        ada.run(ada.app.clear_notifications)

        await peer.say(type="leave")
        await ada.sees("♪ Huddle ended")
        card = bo.general.huddles.get(room).start_id
        bo.post(bo.general, "- **Bo:** Ship it", card, tags=[huddles.TRANSCRIPT])
        await ada.sees("1 reply")
        await ada.press("ctrl+t")
        await ada.sees("Bo: Ship it", "Thread")
    async with in_general() as ada:
        await ada.sees("♪ Huddle ended", "1 reply")


async def test_a_room_is_no_channel_and_an_ended_one_is_not_followed(relay, bo):
    room = await rooms.start(bo.client, bo.general)
    await bo.client.publish(huddles.lifecycle(Kind.HUDDLE_ENDED, bo.general.id, room))
    again = await relay.workspace("Bo", bo.identity)
    await again.wait_for_first_sync()
    assert room in again.state.conversations and not again.client.sync.is_following(room)

    live = await rooms.start(bo.client, bo.general)
    await until(lambda: live in again.state.conversations)
    assert [each.id for each in again.state.active_conversations()] == [bo.general.id]


async def test_two_who_start_at_once_meet_in_one_huddle(relay, bo):
    ada = await relay.workspace("Ada")
    general = await ada.client.create_or_join("general")
    first = await rooms.start(bo.client, bo.general)
    assert await rooms.start(ada.client, general) == first
    assert (await rooms.find_live(ada.client, general)).room == first
    assert general.huddles.latest().ended_at is not None


async def test_commands_say_what_they_need(in_general):
    async with in_general() as ada:
        await ada.press("f12")
        await ada.sees("You are in no huddle. f7 starts or joins one.")
        await ada.say("/transcript")
        await ada.sees("There is nothing to keep.")


async def test_a_huddle_in_a_direct_message_rings_and_is_offered_anywhere(bo, in_general):
    async with in_general() as ada:
        ours = await bo.client.open_dm([ada.workspace.me])
        await until(lambda: getattr(ada.workspace.state.dm_with([bo.me]), "is_current", False))
        await rooms.start(bo.client, ours)
        await ada.sees("Bo started a huddle with you. f7 joins it.")
        await ada.press("f7")
        await ada.sees("Join the huddle with Bo", "Start one in #general")
