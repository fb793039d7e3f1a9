"""The client against our imitation of Block's relay."""

import pytest

from buzz_core.client import canvases
from buzz_core.client.api import transfers
from buzz_core.client.api.search import MessageSearch
from buzz_core.client.workspace import Workspace
from buzz_core.protocol import tags
from buzz_core.protocol.chat import canvas, channels, messages, presence
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.people import members
from tests.support.buzz_imitation import Quota, imitated_buzz
from tests.support.relay import person
from tests.support.waiting import until

ADA = person()


class EverySeventh:
    """A quota that a slow machine meets too."""

    asked = 0

    def refusal(self):
        self.asked += 1
        return None if self.asked % 7 else "rate-limited: quota exceeded; retry in 1s"


@pytest.fixture
async def buzz(tmp_path):
    async with imitated_buzz(tmp_path / "relay") as running:
        running.bo = await running.relay.peer()
        running.room = await running.bo.create()
        await running.bo.publish(members.add(running.room, ADA.key))
        yield running


async def test_every_channel_goes_live_within_the_limits_on_one_socket(buzz):
    rooms = [await buzz.bo.create(f"room {number}") for number in range(60)]
    for room in rooms:
        await buzz.bo.publish(members.add(room, ADA.key))
    buzz.requests = Quota(25, 1)
    async with Workspace.open(buzz.address, ADA) as ada:
        for room in rooms:
            await buzz.bo.publish(messages.post(room, "live"))
        await until(lambda: all(ada.state.conversations[room].unread() for room in rooms))
    assert (buzz.sockets, buzz.frames.refusals) == (1, 0)


async def test_a_burst_and_a_message_too_long_for_a_frame_go_once_and_in_order(buzz):
    texts = [*map(str, range(12)), "x" * 65_536, *map(str, range(12))]
    buzz.events, buzz.frame_bytes = EverySeventh(), 65_536  # Its operator can lower that.
    async with Workspace.open(buzz.address, ADA) as ada:
        for text in texts:
            ada.post(ada.state.conversations[buzz.room], text)
        await until(lambda: not ada.state.outbox_entries)
    stored = await buzz.bo.read({"kinds": [9], "#h": [buzz.room]})
    assert [event.content for event in sorted(stored, key=tags.order_of)] == texts
    assert buzz.sockets == 1 and buzz.events.asked > len(texts)


async def test_new_open_channels_are_found_by_asking(buzz, monkeypatch):
    monkeypatch.setattr(presence, "HEARTBEAT_SECONDS", 0.5)
    async with Workspace.open(buzz.address, ADA) as ada:
        await buzz.bo.create("later")
        await until(lambda: ada.state.named("later"))


async def test_a_channel_that_is_not_listed_yet_is_not_made_twice(buzz):
    async with Workspace.open(buzz.address, ADA) as ada:
        general = Channel(channels.well_known_id(buzz.relay.key, "general"), "general")
        await buzz.bo.publish(general.create())
        buzz.empty_listings = 2
        assert (await ada.client.create_or_join("general")).id == general.id


async def test_what_it_lacks_is_said_or_made_up_for(buzz, tmp_path, monkeypatch):
    monkeypatch.setattr("buzz_core.protocol.tags.is_stale_revision", lambda *_: False)
    for number in range(40):
        await buzz.bo.publish(messages.post(buzz.room, f"needle {number}"))
    async with Workspace.open(buzz.address, ADA) as ada:
        room, http = ada.state.conversations[buzz.room], ada.client.http
        (tmp_path / "notes").write_text("notes")
        file = await transfers.upload(http, tmp_path / "notes", lambda _: None)
        assert await transfers.preview(http, file) == b"notes"

        search = MessageSearch("needle", ada.state, http)
        pages = [await search.next_page(), await search.next_page()]
        assert ([len(page) for page in pages], search.has_more) == ([30, 10], False)

        await ada.save_canvas(room, "one\ntwo", None)
        base = room.canvas
        await buzz.bo.publish(canvas.save(buzz.room, "ONE\ntwo", base))
        await canvases.save(ada, room, "one\nTWO", base.revision)
        assert room.canvas.text == "ONE\nTWO"
        assert await MessageSearch("two", ada.state, http).canvases() == {room.id: room.canvas}
