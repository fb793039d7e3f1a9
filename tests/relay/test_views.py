import json
import time

import pytest
from msgspec.structs import replace

from buzz_core.nostr import Template
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.people import profiles
from relay import limits


def newest_first(events):
    return sorted(events, key=lambda event: (-event.created_at, event.id))


@pytest.fixture
async def ada(relay):
    return await relay.peer()


@pytest.mark.parametrize("byte_limit", [limits.RESULT_BYTES, 1000])
async def test_a_window_pages_top_level_rows_exactly(relay, ada, byte_limit, monkeypatch):
    monkeypatch.setattr(limits, "RESULT_BYTES", byte_limit)
    room = await ada.create()
    rows = [await ada.publish(messages.post(room, f"row {n}")) for n in range(11)]
    thread = Thread.under(rows[0].id)
    rows.append(await ada.publish(messages.post(room, "loud", thread=thread, broadcast=True)))
    await ada.publish(messages.post(room, "quiet", thread=thread))
    await ada.publish(
        messages.post(room, "deep", thread=Thread.answering(rows[-1]), broadcast=True)
    )

    seen, cursor, position = [], {}, "head"
    while position:
        wanted = {"kinds": [9], "#h": [room], "top_level": True, "limit": 4, **cursor}
        *page, bounds = await relay.query(ada.identity, wanted)
        assert (bounds.kind, bounds.pubkey) == (39006, relay.key)
        assert bounds.tags == (("d", f"{room}:{position}"), ("h", room))
        seen, after = seen + page, json.loads(bounds.content)
        last = after["next_cursor"]
        assert after["has_more"] == bool(last)
        cursor = last and {"until": last["created_at"], "before_id": last["id"]}
        position = last and f"{last['created_at']}:{last['id']}"
    assert seen == newest_first(rows)


async def test_a_window_carries_amendments_and_summaries(relay, ada):
    bo, room = await relay.peer(), await ada.create()
    root = await ada.publish(messages.post(room, "root"))
    reply = await ada.publish(messages.post(room, "reply", thread=Thread.under(root.id)))
    gone = await ada.publish(messages.post(room, "gone", thread=Thread.under(root.id)))
    later = messages.post(room, "nested", thread=Thread.answering(reply))
    nested = await bo.publish(replace(later, created_at=reply.created_at + 5))
    await ada.publish(messages.retract(gone.id))
    amendments = {
        await ada.publish(messages.edit(room, root.id, "edited")),
        await bo.publish(reactions.react(root.id, "👍")),
    }
    await bo.publish(reactions.react(reply.id, "👍"))

    extras = {"top_level": True, "include_aux": True, "include_summaries": True}
    row, *aux, summary, _ = await relay.query(bo.identity, {"kinds": [9], "#h": [room], **extras})
    assert (row, set(aux)) == (root, amendments)
    assert (summary.kind, summary.tags) == (39005, (("e", root.id), ("d", root.id), ("h", room)))
    assert json.loads(summary.content) == {
        "reply_count": 1,
        "descendant_count": 2,
        "last_reply_at": nested.created_at,
        "participants": [bo.key, ada.key],
    }


@pytest.mark.parametrize(
    "wanted",
    [
        {"top_level": True},
        {"top_level": True, "#h": ["a", "b"]},
        {"top_level": True, "#h": ["a"], "until": 5},
        {"before_id": "a" * 64},
        {"feed_types": ["gossip"]},
        {"depth_limit": "deep"},
    ],
)
async def test_a_malformed_view_is_refused(relay, ada, wanted):
    status, answer = await relay.http(ada.identity, "POST", "/query", [{"kinds": [9], **wanted}])
    assert (status, answer["error"][:8]) == (400, "invalid:")


async def test_a_thread_is_read_oldest_first_to_a_depth(relay, ada):
    room = await ada.create()
    root = await ada.publish(messages.post(room, "root"))
    direct = [
        await ada.publish(messages.post(room, "a", thread=Thread.under(root.id))) for _ in range(5)
    ]
    nested = await ada.publish(messages.post(room, "b", thread=Thread.answering(direct[0])))
    direct.sort(key=lambda event: (event.created_at, event.id))
    wanted = {"kinds": [1], "#e": [root.id], "#h": [room]}

    assert await relay.query(ada.identity, wanted | {"depth_limit": 1}) == direct
    assert nested in await relay.query(ada.identity, wanted | {"depth_limit": 2})
    cursor = {"thread_cursor": direct[1].created_at, "thread_cursor_id": direct[1].id}
    assert (
        await relay.query(ada.identity, wanted | cursor | {"depth_limit": 1, "limit": 2})
        == direct[2:4]
    )
    assert await ada.read(wanted | {"depth_limit": 2}) == []


async def test_feeds_share_a_limit_in_order(relay, ada):
    bo, room = await relay.peer(), await ada.create()
    mention = await ada.publish(messages.post(room, "hi", mentions=[bo.key]))
    reminder = await ada.publish(Template(40007, "", (("h", room), ("p", bo.key))))
    chatter = await ada.publish(replace(messages.post(room, "so"), created_at=int(time.time()) + 9))

    async def feed(*names, **more):
        return await relay.query(bo.identity, {"#p": [bo.key], "feed_types": names, **more})

    assert await feed("needs_action", "mentions", "activity") == [reminder, mention, chatter]
    assert await feed("agent_activity", "needs_action", limit=2) == [chatter, mention]
    assert await feed("activity", since=chatter.created_at) == [chatter]


async def test_search_ranks_pages_and_narrows(relay, ada):
    bo, room, other = await relay.peer(), await ada.create(), await ada.create()
    best = await ada.publish(messages.post(room, "deploy"))
    wordy = await bo.publish(messages.post(room, "we deploy " + "and talk " * 30))
    partial = await ada.publish(
        replace(messages.post(other, "deployment"), created_at=best.created_at - 60)
    )
    profile = await bo.publish(profiles.describe("Déploy Bot"))

    async def found(**more):
        return await relay.query(ada.identity, {"kinds": [9], "search": "deploy", **more})

    assert await found() == [best, wordy, partial]
    assert await found(limit=2, page=2) == await found(until=best.created_at - 1) == [partial]
    assert await found(authors=[bo.key]) == [wordy]
    assert await found(**{"#h": [other]}) == [partial]
    assert await found(kinds=[0]) == [profile]
    assert await ada.read({"kinds": [9], "search": "a"}, {"kinds": [9]}) == (
        "error: mixed search and non-search filters not supported"
    )


async def test_a_prefix_with_very_many_completions_still_finds_all(relay, ada):
    room = await ada.create()
    posted = {await ada.publish(messages.post(room, f"item{number}")) for number in range(80)}
    assert set(await ada.read({"kinds": [9], "search": "ite"})) == posted
