import aiohttp
import pytest

from buzz_core.nostr import Filter, Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat import channels, messages, presence, reactions
from buzz_core.protocol.chat.channels import ChannelChanges, Visibility
from buzz_core.protocol.chat.presence import PresenceStatus
from buzz_core.protocol.people import members


async def test_a_private_channel_is_hidden_on_every_path(relay):
    ada, eve = await relay.peer(), await relay.peer()
    everything, _ = await eve.subscribe({"kinds": [9, 39000, 39002, 40099]})
    room, secret = await ada.create(), await ada.create("secret", private=True)
    both, _ = await eve.subscribe({"kinds": [9, 20002], "#h": [room, secret]})
    message = await ada.publish(messages.post(secret, "the password", mentions=[eve.key]))
    await ada.publish(presence.typing(secret, None))

    assert await eve.read({"#h": [secret]}) == "restricted: not a channel member"
    http = await relay.http_client(eve.identity)
    for wanted in (
        Filter(kinds=[9]),
        Filter(ids=[message.id]),
        Filter(kinds=[9], authors=[ada.key]),
        Filter(kinds=[9], search="password"),
        Filter(tags={"p": [eve.key]}),
        Filter(kinds=[9], tags={"h": [room, secret]}),
        channels.records(secret),
    ):
        assert await eve.read(wanted) == await http.query(wanted) == []
        await eve.send("COUNT", "n", wanted.to_wire())
        assert await eve.expect("COUNT") == ["COUNT", "n", {"count": 0}]
    assert await eve.live(both) == []
    assert secret not in str(await eve.live(everything))
    assert await ada.read(Filter(kinds=[9], search="password")) == [message]


@pytest.mark.parametrize("how", ["removed", "made private"])
async def test_losing_access_ends_a_subscription(relay, how):
    ada, bo = await relay.peer(), await relay.peer()
    room = await ada.create(private=how == "removed")
    if how == "removed":
        await ada.publish(members.add(room, bo.key))
    subscription, _ = await bo.subscribe({"kinds": [9], "#h": [room]})
    made_private = ChannelChanges(visibility=Visibility.PRIVATE).command(room)
    await ada.publish(members.remove(room, bo.key) if how == "removed" else made_private)
    await ada.publish(messages.post(room, "after"))
    assert (await bo.expect("CLOSED", subscription))[2] == "restricted: channel access revoked"
    assert await bo.live(subscription) == []


async def test_a_read_that_overtakes_a_removal_shows_nothing_after_it(relay, monkeypatch):
    ada, bo = await relay.peer(), await relay.peer()
    room = await ada.create(private=True)
    await ada.publish(members.add(room, bo.key))
    directory = relay.community.directory
    before, version = directory.channels[room], directory.version
    await ada.publish(members.remove(room, bo.key))
    await ada.publish(messages.post(room, "after"))
    # The state between a commit and the moment at which the event loop hears of it.
    monkeypatch.setitem(directory.channels, room, before)
    monkeypatch.setattr(directory, "version", version)
    for wanted in ({"kinds": [9], "limit": 5}, {"kinds": [9], "search": "after"}):
        assert await bo.read(wanted) == await relay.query(bo.identity, wanted) == []


async def test_a_channel_that_was_never_readable_does_not_end_a_subscription(relay):
    ada, eve = await relay.peer(), await relay.peer()
    room, secret = await ada.create(), await ada.create(private=True)
    both, _ = await eve.subscribe({"kinds": [9], "#h": [room, secret]})
    await ada.publish(ChannelChanges(topic="new").command(secret))
    message = await ada.publish(messages.post(room, "hi"))
    assert await eve.live(both) == [message]


async def test_a_claimed_handle_is_looked_up(relay):
    ada = await relay.peer()
    await ada.publish(Template(0, '{"nip05": "Ada@127.0.0.1"}'))
    for name, names in (("ada", {"ada": ada.key}), ("ad", {}), ("", {})):
        path = f"/.well-known/nostr.json?name={name}"
        assert await relay.http(ada.identity, "GET", path) == (200, {"names": names})


async def test_it_describes_itself_to_a_browser_and_claims_only_what_it_meets(relay):
    async with aiohttp.ClientSession() as http:
        for method in ("OPTIONS", "GET"):
            answer = await http.request(method, relay.address.http)
            assert answer.ok
            for name in ("Origin", "Headers", "Methods"):
                assert answer.headers[f"Access-Control-Allow-{name}"]
        info = await answer.json()
    assert "software" not in info and info["version"].startswith("buzz-tui ")
    assert {9, 17, 34, 45}.isdisjoint(info["supported_nips"])


async def test_membership_notices_reach_only_their_subject(relay):
    ada, eve = await relay.peer(), await relay.peer()
    await ada.create()
    (notice,) = await ada.read({"kinds": [44100], "#p": [ada.key]})
    for wanted in ({}, {"kinds": [44100]}, {"kinds": [44100], "#p": [ada.key, eve.key]}):
        assert (
            await eve.read(wanted) == "restricted: p-gated events require #p matching your pubkey"
        )
    assert await eve.read({"ids": [notice.id]}) == []


async def test_as_upstream_only_a_channel_subscription_gets_channel_events(relay):
    ada = await relay.peer()
    room = await ada.create()
    everywhere, _ = await ada.subscribe({"kinds": [7, 9]})
    here, _ = await ada.subscribe({"kinds": [7, 9], "#h": [room]})
    message = await ada.publish(messages.post(room, "hi"))
    reaction = await ada.publish(reactions.react(message.id, "👍"))
    assert await ada.live(everywhere) == []
    assert await ada.live(here) == [message, reaction]
    assert await ada.read(tags.channel_filter(room, [7])) == [reaction]


async def test_search_forgives_and_follows_edits(relay):
    ada = await relay.peer()
    room = await ada.create()
    message = await ada.publish(messages.post(room, "La Configuración 東京タワー straße Łódź"))

    async def finds(query):
        return await ada.read(Filter(kinds=[9], search=query)) == [message]

    for query in ("configuracion", "CONFIG la", "京タ", "STRASSE", "lodz", '"config*'):
        assert await finds(query), query
    for query in ("figura", "京東", "", "config OR nothing", "'; --"):
        assert not await finds(query), query
    edit = await ada.publish(messages.edit(room, message.id, "something else"))
    assert await finds("else") and not await finds("config")
    await ada.publish(messages.retract(edit.id))
    assert await finds("config") and not await finds("else")


async def test_presence_is_live_and_in_a_snapshot(relay):
    ada, bo = await relay.peer(), await relay.peer()
    subscription, _ = await bo.subscribe({"kinds": [20001]})
    signal = await ada.publish(presence.announce(PresenceStatus.AWAY))
    assert await bo.live(subscription) == [signal]
    (entry,) = await (await relay.http_client(bo.identity)).query(
        presence.snapshot_of([ada.key, bo.key])
    )
    assert (entry.pubkey, entry.content, entry.tags) == (relay.key, "away", (("p", ada.key),))


@pytest.mark.parametrize(
    "frame",
    [
        "",
        "{}",
        '["REQ"]',
        '["REQ","a"]',
        '["REQ",5,{}]',
        '["REQ","a",{"kinds":"9"}]',
        '["REQ","a",{"since":100000000000000000000000}]',
        '["REQ","a",{"#t":["\\ud800"]}]',
        '["REQ","a"' + ",{}" * 11 + "]",
        '["EVENT",{"id":"x"}]',
        '["SHOUT","a"]',
        pytest.param("[" * 100_000, id="deep"),
    ],
)
async def test_a_malformed_frame_gets_a_reason_and_the_socket_lives(relay, frame):
    ada = await relay.peer()
    await ada.socket.send(frame)
    *start, reason = await ada.receive()
    is_request = frame.startswith('["REQ","a"') and "ud800" not in frame  # That is no JSON.
    assert start == (["CLOSED", "a"] if is_request else ["NOTICE"])
    assert reason.startswith("invalid: " if is_request else "invalid message: ")
    assert await ada.read({"kinds": [0]}) == []
