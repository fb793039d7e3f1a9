"""`with_channel` and `accepted_after`."""

import time

import pytest

from buzz_core.protocol.chat import messages, reactions
from tests.support.relay import dated


async def test_an_event_can_say_where_it_is_stored(relay):
    ada = await relay.peer()
    rooms = [await ada.create("one"), await ada.create("two")]
    post = await ada.publish(messages.post(rooms[1], "hello"))
    live = {"kinds": [7], "#h": rooms, "limit": 0}
    (plain, _), (labelled, _) = [
        await ada.subscribe(live | x) for x in ({}, {"with_channel": True})
    ]
    await ada.publish(reactions.react(post.id, "👍"))
    assert "channel" not in (await ada.expect("EVENT", plain))[2]
    assert (await ada.expect("EVENT", labelled))[2]["channel"] == rooms[1]
    filters = [{"kinds": [7], "#h": [room], "with_channel": True} for room in rooms]
    _, (found,) = await relay.http(ada.identity, "POST", "/query", filters)
    assert found["channel"] == rooms[1]


async def test_only_what_was_accepted_after_an_event_comes_whatever_its_date(relay):
    ada, bo = await relay.peer(), await relay.peer()
    room, secret = await ada.create(), await bo.create("secret", private=True)

    async def after(id_, channel=room):
        wanted = {"kinds": [9], "#h": [channel], "since": 0, "accepted_after": id_}
        _, found = await relay.http(ada.identity, "POST", "/query", [wanted])
        return [x["content"] for x in found], found and found[0]["last_accepted"]

    first = await ada.publish(messages.post(room, "first"))
    hidden = await bo.publish(messages.post(secret, "hidden"))
    late = await ada.publish(dated(messages.post(room, "late"), int(time.time()) - 600))
    assert await after(first.id) == (["late"], late.id)
    assert await after(late.id) == await after("", secret) == ([], [])
    for unknown in ("", "0" * 64, hidden.id):
        assert await after(unknown) == (["first", "late"], late.id)
    await ada.publish(messages.retract(first.id))
    assert await after(first.id) == (["late"], late.id)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"accepted_after": 5, "since": 0}, "an event's id"),
        ({"accepted_after": "beef", "since": 0}, "an event's id"),
        ({"accepted_after": ""}, "requires since"),
        ({"with_channel": True, "#h": None}, "one #h channel"),
    ],
)
async def test_a_filter_that_misuses_them_is_refused(relay, fields, reason):
    ada = await relay.peer()
    wanted = {"kinds": [9], "#h": [await ada.create()]} | fields
    wanted = {name: value for name, value in wanted.items() if value is not None}
    status, answer = await relay.http(ada.identity, "POST", "/query", [wanted])
    assert status == 400 and reason in answer["error"]
