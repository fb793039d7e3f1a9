"""The client against an older, stricter Buzz relay."""

import pytest

from buzz_core.client import canvases
from buzz_core.client.api import transfers
from buzz_core.client.api.search import MessageSearch
from buzz_core.client.workspace import Workspace
from buzz_core.errors import Unsupported
from buzz_core.protocol import tags
from buzz_core.protocol.chat import canvas, messages, presence
from buzz_core.protocol.people import members
from buzz_core.protocol.people.roster import InviteTerms
from tests.support.june import Quota, june_relay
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
async def june(tmp_path):
    async with june_relay(tmp_path / "relay") as running:
        running.bo = await running.relay.peer()
        running.room = await running.bo.create()
        await running.bo.publish(members.add(running.room, ADA.key))
        yield running


async def test_every_channel_goes_live_within_the_limits_on_one_socket(june):
    rooms = [await june.bo.create(f"room {number}") for number in range(60)]
    for room in rooms:
        await june.bo.publish(members.add(room, ADA.key))
    june.requests = Quota(25, 1)
    async with Workspace.open(june.address, ADA) as ada:
        for room in rooms:
            await june.bo.publish(messages.post(room, "live"))
        await until(lambda: all(ada.state.conversations[room].unread() for room in rooms))
    assert (june.sockets, june.frames.refusals) == (1, 0)


async def test_a_burst_and_a_message_too_long_for_a_frame_go_once_and_in_order(june):
    texts = [*map(str, range(12)), "x" * 65_536, *map(str, range(12))]
    june.stored = EverySeventh()
    async with Workspace.open(june.address, ADA) as ada:
        for text in texts:
            ada.post(ada.state.conversations[june.room], text)
        await until(lambda: not ada.state.outbox_entries)
    stored = await june.bo.read({"kinds": [9], "#h": [june.room]})
    assert [event.content for event in sorted(stored, key=tags.order_of)] == texts
    assert june.sockets == 1 and june.stored.asked > len(texts)


async def test_new_open_channels_are_found_by_asking(june, monkeypatch):
    monkeypatch.setattr(presence, "HEARTBEAT_SECONDS", 0.5)
    async with Workspace.open(june.address, ADA) as ada:
        await june.bo.create("later")
        await until(lambda: ada.state.named("later"))


async def test_what_it_lacks_is_said_or_made_up_for(june, tmp_path, monkeypatch):
    monkeypatch.setattr("buzz_core.protocol.tags.is_stale_revision", lambda *_: False)
    for number in range(40):
        await june.bo.publish(messages.post(june.room, f"needle {number}"))
    async with Workspace.open(june.address, ADA) as ada:
        room, http = ada.state.conversations[june.room], ada.client.http
        with pytest.raises(Unsupported, match="no invites"):
            await http.invite(InviteTerms())

        (tmp_path / "notes").write_text("notes")
        file = await transfers.upload(http, tmp_path / "notes", lambda _: None)
        assert await transfers.preview(http, file) == b"notes"

        search = MessageSearch("needle", ada.state, http)
        pages = [await search.next_page(), await search.next_page()]
        assert ([len(page) for page in pages], search.has_more) == ([30, 0], False)

        await ada.save_canvas(room, "one\ntwo", None)
        base = room.canvas
        await june.bo.publish(canvas.save(june.room, "ONE\ntwo", base))
        await canvases.save(ada, room, "one\nTWO", base.revision)
        assert room.canvas.text == "ONE\nTWO"
        assert await MessageSearch("two", ada.state, http).canvases() == {room.id: room.canvas}
