"""No author's clock hides a message or puts it out of order, and nor does the reader's."""

import itertools
import time

import pytest

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.subscription import FetchResult, InMemorySubscriber
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.messages import Message, Thread
from tests.support.programs import relay_process
from tests.support.reading import Readers, texts, true_time
from tests.support.relay import clients_of, dated, person
from tests.support.waiting import until


@pytest.fixture
async def scene(relay, tmp_path):
    return await Readers.on(relay, tmp_path)


@pytest.mark.parametrize("opens_room", [True, False])
@pytest.mark.parametrize("offs", [(600, 0), (0, -600), (600, -600)])
async def test_a_mention_after_a_read_message_is_unread_and_last(scene, offs, opens_room):
    async with scene.ada(opens_room=opens_room) as ada:
        first = await scene.says("first", offs[0], to=ada)
        ada.mark_read(ada.room)
        await scene.says("second", offs[1], to=ada, mentions=[ada.me])
        assert ada.unread() == ["second"] and ada.inbox.unread_counts(ada.room).mentions == 1
    assert (await scene.shared())[scene.room] <= time.time()
    async with scene.ada(opens_room=False) as ada:
        assert ada.unread() == ["second"]
        assert [item.is_unread for item in ada.inbox.items()] == [True]
        await ada.load(ada.room)
        assert texts(ada.room.timeline()) == ["first", "second"]
        assert ada.signed_events(ada.room, ada.room.post(first.id).message) == [first]
        ada.mark_read(ada.room)
    async with scene.ada() as ada:
        assert ada.unread() == []


async def test_what_came_backdated_during_a_gap_is_fetched_and_unread(scene):
    await scene.says("ahead", 840)
    async with scene.ada() as ada:
        ada.mark_read(ada.room)
    await scene.says("behind", -600)
    await scene.says("right")
    async with scene.ada(opens_room=False) as ada:
        assert sorted(ada.unread()) == ["behind", "right"]
        await ada.load(ada.room)
        assert texts(ada.room.timeline()) == ["ahead", *ada.unread()]


async def test_what_one_machine_read_out_of_its_time_is_read_on_the_other(scene):
    await scene.says("old")
    async with scene.ada("office") as office:
        office.mark_read(office.room)
    async with scene.ada() as ada:
        await scene.says("behind", -600, to=ada)
        await scene.says("ahead", 600, to=ada)
        ada.mark_read(ada.room)
    async with scene.ada("office") as office:
        await until(lambda: not office.unread())
        assert texts(office.room.timeline())[-1] == "ahead"


async def test_another_clients_mark_in_the_future_covers_only_what_has_come(scene):
    async with scene.ada() as ada:
        ahead = await scene.says("ahead", 600, to=ada)
        await scene.desktop_shares({scene.room: ahead.created_at})
        await until(lambda: not ada.unread())
    await scene.says("later")
    async with scene.ada() as ada:
        assert ada.unread() == ["later"]


@pytest.mark.parametrize("off", [600, -600])
async def test_my_own_clock_may_be_wrong(tmp_path, monkeypatch, off):
    async with relay_process(tmp_path / "relay") as (_, address), clients_of(address) as relay:
        scene = await Readers.on(relay, tmp_path)
        monkeypatch.setattr("buzz_core.client.transport.relay_clock._ahead_by", {})
        monkeypatch.setattr(time, "time", lambda: true_time() + off)
        monkeypatch.setattr(time, "time_ns", lambda: int(1e9 * time.time()))
        async with scene.ada() as ada:
            await scene.says("question", to=ada)
            ada.mark_read(ada.room)
            await ada.send(ada.room, "answer")
            await scene.says("thanks", to=ada)
            assert texts(ada.room.timeline()) == ["question", "answer", "thanks"]
            assert ada.unread() == ["thanks"]
        assert (await scene.shared())[scene.room] <= true_time()


def test_a_reply_follows_its_question_in_any_order_of_loading():
    bo, said = person(), []
    for text, seconds in (("root", 500), ("question", 900), ("answer", 300), ("thanks", 100)):
        thread = Thread.answering(said[-1]) if said else None
        said.append(bo.sign(dated(messages.post("room", text, thread=thread), seconds)))
    for events in itertools.permutations(said):
        conversation = Conversation(Channel("room", "room"), "me")
        for event in events:
            conversation.apply(event)
        assert texts(conversation.thread(said[0].id)) == [event.content for event in said]
        assert messages.in_reading_order(events) == said
        after = conversation.messages_after(Message.parse(said[1]), bo.key)
        assert after[-1].text == conversation.post(said[0].id).last_reply.text == "thanks"


async def test_a_watcher_fetches_what_came_backdated_but_not_what_was_there_before():
    bo, handled = person(), []
    before, late = (bo.sign(dated(messages.post("room", x), 9400)) for x in ("before", "late"))
    subscriber = InMemorySubscriber(lambda _, event: handled.append(event), 10_000)
    for stored in ([before], [before, late]):
        since = subscriber.positions(["room"])["room"].since
        fetched = FetchResult([event for event in stored if event.created_at >= since])
        await subscriber.on_fetched({"room": fetched}, 10_000)
    assert handled == [late]
