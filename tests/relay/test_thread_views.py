"""A thread as Buzz's apps read it: with its amendments, in windows, and by live summaries."""

import json

import pytest

from buzz_core.nostr import Filter
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.chat.views import ThreadWindow
from relay import limits
from tests.support.relay import person


@pytest.fixture
async def ada(relay):
    return await relay.peer()


@pytest.fixture
async def room(ada):
    return await ada.create(private=True)


@pytest.fixture
async def root(ada, room):
    return await ada.publish(messages.post(room, "Question"))


def reply(room, parent, text="Answer"):
    return messages.post(room, text, thread=Thread.answering(parent))


def window(room, root, **fields):
    return {"thread_window": True, "#h": [room], "#e": [root.id], "kinds": [9], **fields}


@pytest.mark.parametrize("byte_limit", [limits.RESULT_BYTES, 1000])
async def test_windows_page_the_replies_newest_first(
    relay, ada, room, root, byte_limit, monkeypatch
):
    monkeypatch.setattr(limits, "RESULT_BYTES", byte_limit)
    replies = [await ada.publish(reply(room, root)) for _ in range(8)]
    await ada.publish(reply(room, replies[0], "Too deep"))

    seen, cursor = [], {}
    while cursor is not None:
        wanted = window(room, root, limit=4, depth_limit=1, **cursor)
        *page, bounds = await relay.query(ada.identity, wanted)
        asked = ThreadWindow.of(Filter.from_wire(wanted))
        assert (bounds.kind, bounds.pubkey) == (39007, relay.key)
        assert bounds.tags == asked.bounds(relay.address.authority, ada.key, None).tags
        seen, after = seen + page, json.loads(bounds.content)
        last = after["next_cursor"]
        assert (after["version"], after["direction"], after["has_more"]) == (1, "older", bool(last))
        cursor = last and {"until": last["created_at"], "before_id": last["id"]}
    assert seen == sorted(replies, key=lambda event: (-event.created_at, event.id))


def test_a_windows_bounds_name_its_request_as_buzz_does():
    key, channel = "ab" * 32, "00000000-0000-0000-0000-000000000000"
    wanted = Filter.from_wire({"thread_window": True, "#h": [channel], "#e": [key], "kinds": [9]})
    assert ThreadWindow.of(wanted).bounds("relay.example", key, None).tags == (
        ("d", "tw:1:5252322dfd797ddb1d5f1150acd4cf914b9fc09e39bcf3048d25aed514b3546d"),
        ("h", channel),
        ("e", key),
    )


async def test_a_window_is_strict_about_its_fields(relay, ada, room, root):
    good = window(room, root)
    faults = [{"kinds": [7]}, {"kinds": []}, {"limit": 0}, {"limit": 201}, {"depth_limit": 101}]
    faults += [{"until": 5}, {"since": 5}, {"top_level": True}, {"#e": [root.id, "0" * 64]}]
    for filters in (*([good | each] for each in faults), [good, {"kinds": [9]}], [good] * 5):
        assert (await relay.http(ada.identity, "POST", "/query", filters))[0] == 400, filters


async def test_a_thread_shows_nothing_to_an_outsider_or_under_another_channel(
    relay, ada, room, root
):
    await ada.publish(reply(room, root))
    await ada.publish(reactions.react(root.id, "👍"))
    outsider, other = person(), await ada.create()
    assert await relay.query(outsider, window(room, root, include_aux=True)) == []
    found = await relay.query(outsider, window(other, root, include_aux=True))
    assert [event.kind for event in found] == [39007]
    oldest_first = {"#e": [root.id], "kinds": [9], "depth_limit": 9, "include_aux": True}
    assert await relay.query(outsider, oldest_first) == []


@pytest.mark.parametrize("mode", [{"thread_window": True}, {"depth_limit": 64}])
async def test_amendments_cover_the_root_and_the_rows(relay, ada, room, root, mode, monkeypatch):
    monkeypatch.setattr(limits, "AMENDMENTS", 1)
    answer = await ada.publish(reply(room, root))
    taken_back = await ada.publish(reactions.react(answer.id, "👎"))
    await ada.publish(messages.retract(taken_back.id))
    amendments = {
        await ada.publish(reactions.react(root.id, "👍")),
        await ada.publish(messages.edit(room, answer.id, "Better")),
    }
    wanted = {"#h": [room], "#e": [root.id], "kinds": [9], **mode}
    for extra, expected in (({}, set()), ({"include_aux": True}, amendments)):
        found = await relay.query(ada.identity, wanted | extra)
        assert {event for event in found if event.kind != 39007} == {answer, *expected}


async def test_a_summary_follows_each_reply_and_deletion_and_is_not_stored(relay, ada, room, root):
    wanted = {"kinds": [39005], "#h": [room]}
    id_, _ = await ada.subscribe(wanted)
    outsider = await relay.peer()
    outside, _ = await outsider.subscribe({"kinds": [39005], "#h": [room, await ada.create()]})

    async def summary():
        event = (await ada.expect("EVENT", id_))[2]
        assert (event["pubkey"], event["tags"][0]) == (relay.key, ["e", root.id])
        counts = json.loads(event["content"])
        return counts["reply_count"], counts["descendant_count"], counts["participants"]

    first = await ada.publish(reply(room, root))
    assert await summary() == (1, 1, [ada.key])
    second = await ada.publish(reply(room, first))
    assert await summary() == (1, 2, [ada.key])
    await ada.publish(messages.retract(second.id))
    assert await summary() == (1, 1, [ada.key])
    await ada.publish(messages.moderate(room, first.id))
    assert await summary() == (0, 0, [])
    assert await ada.read(wanted) == []
    assert await outsider.live(outside) == []
