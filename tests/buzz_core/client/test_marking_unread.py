"""Marks as unread, and read marks, between processes, machines and Buzz's app."""

import pytest

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Keys
from buzz_core.protocol.chat import read_state
from buzz_core.protocol.chat.messages import Message, Thread
from tests.support.reading import Readers
from tests.support.waiting import until


@pytest.fixture
async def scene(relay, tmp_path):
    return await Readers.on(relay, tmp_path)


async def three_messages(scene):
    return [await scene.says(text, off) for text, off in (("a", -30), ("b", -20), ("c", -10))]


async def test_a_mark_outlasts_a_restart_and_is_cleared_from_another_machine(scene):
    room, (_, b, c) = scene.room, await three_messages(scene)
    async with scene.ada() as ada:
        ada.mark_read(ada.room)
        ada.mark_unread(ada.room, Message.parse(b))
        assert ada.inbox.unread_counts(ada.room).unread == 2
    shared = await scene.shared()
    assert shared[room] == shared[f"ov_b:{room}"] == c.created_at
    assert (shared[f"ov_s:{room}"], shared[f"ov_c:{room}"]) == (1, 0)
    async with scene.ada(opens_room=False) as ada:
        assert ada.unread() == ["b", "c"]
        async with scene.ada("office", opens_room=False) as office:
            await until(lambda: office.unread() == ["b", "c"])
            office.mark_read(office.room)
        await until(lambda: not ada.unread())
        ada.mark_unread(ada.room, Message.parse(c))
        assert ada.unread() == ["c"]


async def test_buzzs_mark_shows_in_a_closed_channel_and_leaves_only_its_count(scene):
    room, (*_, c) = scene.room, await three_messages(scene)
    await scene.says("d", -5)
    async with scene.ada() as ada:
        ada.mark_read(ada.room)
    read = (await scene.shared())[room]
    mark = {room: read, f"ov_s:{room}": 4, f"ov_c:{room}": 3, f"ov_b:{room}": read}
    async with scene.ada(opens_room=False) as ada:
        await scene.desktop_shares(mark)
        await until(lambda: ada.unread() == ["d"])
        ada.mark_read(ada.room)
    assert await scene.shared() == {room: read, f"ov_c:{room}": 5}
    async with scene.ada() as ada:
        ada.mark_unread(ada.room, Message.parse(c))
        await scene.desktop_shares({room: read + 1})  # Reading further ends it too.
        await until(lambda: not ada.unread())


@pytest.mark.parametrize(
    ("group", "is_kept"),
    [
        ({"ov_s:x": 1, "ov_c:x": 0, "ov_b:x": 9}, True),
        ({"ov_c:x": 2}, True),
        ({"ov_s:x": 1, "ov_c:x": 0}, False),
        ({"ov_s:x": "1", "ov_c:x": 7, "ov_b:x": 9}, False),
        ({"ov_s:x": 2**32, "ov_c:x": 7, "ov_b:x": 9}, False),
        ({"here:x": 1, "esc:ov_s:x": 1}, False),
    ],
)
def test_an_override_counts_whole_or_not_at_all(group, is_kept):
    keys = Keys.generate()
    record = read_state.record(keys, "a" * 32, {"x": 9} | group).sign(keys)
    assert read_state.parse(record, keys) == {"x": 9} | (group if is_kept else {})


def test_a_full_record_drops_messages_before_channels_and_never_an_override():
    kept = {"ov_c:old": 1}
    channels = {f"{number:036}": number for number in range(500)}
    posts = {f"msg:{number:064}": 2**31 + number for number in range(2000)}
    (marks,), keys = read_state.in_records(kept, posts | channels), Keys.generate()
    assert marks.keys() > {*kept, *channels, max(posts)} and min(posts) not in marks
    assert read_state.parse(read_state.record(keys, "a" * 32, marks).sign(keys), keys) == marks


async def test_marks_that_fill_several_records_reach_another_machine(scene):
    marks = {f"{number:036}": (1000 + number, 0, "") for number in range(2500)}

    async def records():
        return {x.id for x in await scene.desktop.read(read_state.of(scene.identity.key))}

    async with scene.ada() as laptop:
        laptop.state.advance_marks(marks)
        await laptop._read_marks.share_before_closing()
        before = await records()
        marks[min(marks)] = (9000, 0, "")
        laptop.state.advance_marks(marks)
    assert len(await records() - before) == 2 < len(before), "only what changed is sent again"
    async with scene.ada("desk") as desk:
        await until(lambda: all(desk.state.marks[key][0] == x[0] for key, x in marks.items()))


async def test_marks_of_messages_and_threads_count_from_several_slots(scene):
    a, b, _ = await three_messages(scene)
    reply = await scene.says("reply", thread=Thread.under(a.id))
    async with scene.ada() as ada:
        assert ada.inbox.unread_counts(ada.room).unread == 4
        await scene.desktop_shares({f"msg:{b.id}": b.created_at})
        await scene.desktop_shares({f"thread:{a.id}": reply.created_at})
        await until(lambda: ada.inbox.unread_counts(ada.room).unread == 2)
        assert ada.unread() == ["a", "c"]


async def test_processes_on_one_machine_learn_from_each_other_without_the_relay(scene, monkeypatch):
    monkeypatch.setattr("buzz_core.client.sync.read_marks.DEBOUNCE_SECONDS", 3600)
    async with scene.ada() as window, scene.ada(opens_room=False) as watcher:
        said = await scene.says("hello", to=window)
        await until(lambda: watcher.unread() == ["hello"])
        window.mark_read(window.room)
        await until(lambda: not watcher.unread())
        window.mark_unread(window.room, Message.parse(said))
        await until(lambda: watcher.unread() == ["hello"])


async def test_my_own_last_message_cannot_be_unread(scene):
    async with scene.ada() as ada:
        with pytest.raises(InvalidInput, match="Nobody else has written"):
            ada.mark_unread(ada.room, await ada.send(ada.room, "mine"))
