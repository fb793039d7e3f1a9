import asyncio
import json

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from buzz_core.nostr import Template, nip98
from buzz_core.protocol.chat import channels, messages, presence
from buzz_core.protocol.chat.channels import Channel
from relay import limits
from tests.support.relay import person, running_relay
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        (Template(1, "x" * (limits.CONTENT_BYTES + 1)), "content exceeds"),
        (Template(1, tags=(("t", "x"),) * (limits.TAGS + 1)), "tags"),
        (Template(30023, tags=(("d", "x" * 1025),)), "d tag exceeds"),
        (Template(1, "a\0b"), "NUL"),
        (Template(1, tags=(("t", "\0"),)), "NUL"),
        (Template(1, " ".join(f"/media/{n:064x}" for n in range(201))), "files"),
        (Channel(channels.new_id(), "x", about="x" * 4001).create(), "at most 4000"),
        (Template(22242), "login"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_an_event_past_a_limit_gets_its_reason(relay, template, reason):
    ada = await relay.peer()
    assert reason in await ada.refusal(template.replacing(None))
    await ada.publish(Template(1, "x" * limits.CONTENT_BYTES))


async def test_requests_past_a_limit(relay, monkeypatch):
    monkeypatch.setattr(limits, "SUBSCRIPTIONS", 3)
    ada = await relay.peer()
    many_channels = {"kinds": [9], "#h": [str(n) for n in range(129)]}
    assert await ada.read(many_channels) == "restricted: too many explicit channels"
    for wanted in (
        {"kinds": list(range(2001))},
        {"search": "x" * 501},
        {"#t": ["\0"]},
        {"limit": 2**64},
    ):
        await ada.send("REQ", "a", wanted)
        assert (await ada.expect("CLOSED", "a"))[2].startswith("invalid:")
    heavy = {"kinds": [1], "#t": ["x" * 400_000]}
    results = [
        (await ada.subscribe(each))[1] for each in (heavy, heavy, heavy, *[{"kinds": [1]}] * 2)
    ]
    assert results == [[], [], "error: too many subscriptions", [], "error: too many subscriptions"]


async def test_an_oversized_frame_or_body_is_refused(relay):
    ada = await relay.peer()
    assert (await relay.http(ada.identity, "POST", "/query", "x" * limits.HTTP_BODY_BYTES))[
        0
    ] == 413
    with pytest.raises(ConnectionClosed):
        await ada.socket.send("x" * (limits.FRAME_BYTES + 1))
        await ada.receive()


async def test_a_socket_that_does_not_log_in_is_dropped(relay, monkeypatch):
    member = await relay.peer()
    monkeypatch.setattr(limits, "AUTH_SECONDS", 0.5)
    reader, writer = await asyncio.open_connection("127.0.0.1", relay.address.port)
    writer.write(b"GET / HTTP/1.1\r\nHost: never finished")
    with pytest.raises(ConnectionClosed):
        await (await relay.stranger()).receive()
    assert await reader.read() == b""
    writer.close()
    assert await member.read({"kinds": [1]}) == []


async def test_claims_that_strangers_leave_hanging_keep_nobody_out(relay, monkeypatch):
    monkeypatch.setattr(limits, "HTTP_REQUESTS", 1)
    login = nip98.authorization(
        person().keys, "POST", f"{relay.address.http}/api/invites/claim", b""
    )
    reader, writer = await asyncio.open_connection("127.0.0.1", relay.address.port)
    head = f"POST /api/invites/claim HTTP/1.1\r\nHost: x\r\nAuthorization: {login}\r\n"
    writer.write(f"{head}Content-Length: 9\r\nExpect: 100-continue\r\n\r\n".encode())
    assert b"100" in await reader.readline()
    assert await relay.query((await relay.peer()).identity, {"kinds": [1]}) == []
    writer.close()


@pytest.mark.parametrize("limit", ["CONNECTIONS", "UNAUTHENTICATED_SOCKETS"])
async def test_connections_are_limited(relay, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    first, _ = await relay.stranger(), await relay.stranger()
    with pytest.raises(InvalidStatus, match="503"):
        await relay.stranger()
    assert await first.log_in(relay.address) == (True, "")


@pytest.mark.parametrize("limited", [True, False])
async def test_the_rate_limit_is_for_each_key_and_spares_answers(tmp_path, monkeypatch, limited):
    monkeypatch.setattr(limits, "REQUEST_BURST", 3)
    monkeypatch.setattr(limits, "REQUESTS_PER_SECOND", 0.001)
    async with running_relay(tmp_path, rate_limit=limited) as relay:
        ada, bo = await relay.peer(), await relay.peer()
        for _ in range(5):
            await ada.submit(presence.announce(presence.PresenceStatus.ONLINE))
        replies = [await ada.submit(Template(1, str(number))) for number in range(4)]
        status, _ = await relay.http(ada.identity, "POST", "/query", [{"kinds": [1]}])
        await bo.publish(Template(1, "mine"))
    assert replies[:3] == [(True, "")] * 3
    assert replies[3][1].startswith("rate-limited: quota exceeded; retry in") == limited
    assert status == (429 if limited else 200)


async def test_a_write_past_the_backlog_is_refused_and_the_next_is_taken(relay, monkeypatch):
    monkeypatch.setattr(limits, "WRITE_BACKLOG_BYTES", 2000)
    ada = await relay.peer()
    assert (
        await ada.refusal(Template(1, "x" * 2000)) == "rate-limited: too many concurrent requests"
    )
    for number in range(10):
        await ada.publish(Template(1, str(number)))


async def test_a_socket_waits_for_its_writes_instead_of_filling_the_backlog(relay, monkeypatch):
    monkeypatch.setattr(limits, "WRITES_IN_FLIGHT", 2)
    monkeypatch.setattr(limits, "WRITE_BACKLOG_BYTES", 1000)
    ada = await relay.peer()
    events = [ada.identity.sign(Template(1, str(number))) for number in range(40)]
    for event in events:
        await ada.send("EVENT", json.loads(event.to_json()))
    assert [await ada.receive() for _ in events] == [["OK", x.id, True, ""] for x in events]


async def test_a_reader_that_pauses_gets_everything_in_order(relay):
    writer, reader = await relay.peer(), await relay.peer()
    room = await writer.create()
    id_, _ = await reader.subscribe({"kinds": [9], "#h": [room]})
    reader.socket.transport.pause_reading()
    sent = [await writer.publish(messages.post(room, f"{n} {'x' * 60_000}")) for n in range(130)]
    reader.socket.transport.resume_reading()
    assert await reader.live(id_) == sent


@pytest.mark.parametrize(
    "changed",
    [{}, {"OUTBOUND_BYTES": 2**40, "TOTAL_OUTBOUND_BYTES": limits.MIB}],
    ids=["own queue", "all queues"],
)
async def test_a_slow_reader_is_dropped_and_others_miss_nothing(relay, monkeypatch, changed):
    for name, value in changed.items():
        monkeypatch.setattr(limits, name, value)
    writer, slow, quick = await relay.peer(), await relay.peer(), await relay.peer()
    room = await writer.create()
    await slow.subscribe({"kinds": [9], "#h": [room]})
    await quick.subscribe({"kinds": [9], "#h": [room]})
    slow.socket.transport.pause_reading()
    for _ in range(1000):
        if relay.community.presence.sockets < 3:
            break
        sent = await writer.publish(messages.post(room, "x" * 60_000))
        assert (await quick.receive())[2]["id"] == sent.id
    await until(lambda: relay.community.presence.sockets == 2)
    await writer.publish(messages.post(room, "still served"))
    assert "still served" in json.dumps(await quick.receive())
