"""A huddle's events, and who gets into its audio."""

import json
import time
from types import SimpleNamespace

import pytest

from buzz_core.nostr import Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.chat.channels import ChannelChanges, Visibility
from buzz_core.protocol.chat.huddles import lifecycle
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members, moderation, roster
from buzz_core.protocol.people.members import Role
from relay import limits
from tests.support.huddles import history, join, knock, new_room, start
from tests.support.programs import run
from tests.support.relay import agent_of, person, running_relay
from tests.support.roster import ADA, CY
from tests.support.waiting import until

STARTED, JOINED, LEFT, ENDED = (Kind(n) for n in range(48100, 48104))
NOT_A_MEMBER = {"type": "error", "message": "not a member"}
HAS_ENDED = {"type": "error", "message": "huddle has ended", "code": "room_ended"}


@pytest.fixture
async def ada(relay):
    return await relay.peer()


@pytest.fixture
async def bo(relay):
    return await relay.peer()


@pytest.fixture
async def parent(ada, bo):
    channel = await ada.create(private=True)
    await ada.publish(members.add(channel, bo.key))
    return channel


@pytest.fixture
async def room(ada, parent):
    return await start(ada, parent)


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr(limits, "HUDDLE_CHECK_SECONDS", 0.2)


async def is_archived(peer, room):
    return any(x.value("archived") == "true" for x in await peer.read(channels.records(room)))


async def has_ended(peer, parent):
    return ENDED in dict(await history(peer, parent))


async def test_from_its_start_to_the_last_peers_leaving(relay, ada, bo, parent, room):
    first = await join(relay, room, ada.identity)
    second = await join(relay, room, bo.identity)
    assert [x["pubkey"] for x in second.welcome["peers"]] == [ada.key, bo.key]
    assert await first.next() == second.welcome
    await bo.publish(messages.post(room, "Joining made me a member"))

    await first.say(type="leave")
    left = {"type": "left", "pubkey": ada.key, "peer_index": first.index, "epoch": 0, "revision": 3}
    assert await second.next() == left
    await second.socket.close()

    await until(lambda: has_ended(bo, parent))
    assert await history(bo, parent) == [
        (STARTED, None),
        *((kind, peer.key) for kind in (JOINED, LEFT) for peer in (ada, bo)),
        (ENDED, bo.key),
    ]
    events = await bo.read({"kinds": [JOINED, LEFT], "#h": [parent], "#p": [bo.key]})
    contents = [json.loads(each.content) for each in events]
    assert {each.pubkey for each in events} == {relay.key}
    assert {each["ephemeral_channel_id"] for each in contents} == {room}
    assert len({each["admission_id"] for each in contents}) == 1
    assert await is_archived(ada, room)
    assert (await knock(relay, room, ada.identity))[1] == HAS_ENDED
    await ada.publish(lifecycle(ENDED, parent, room))  # Buzz's desktop app sends one as well.


async def test_a_start_needs_a_new_private_room_of_the_signers(ada, bo, parent, room):
    for content, reason in (
        ("[]", "content must be a JSON object"),
        ("{}", "must name an ephemeral_channel_id"),
        ('{"ephemeral_channel_id": "x"}', "must be a UUID"),
    ):
        assert reason in await ada.refusal(tags.in_channel(STARTED, parent, content))
    shared, archived, own = await new_room(bo), await new_room(ada), await new_room(ada)
    await bo.publish(members.add(shared, ada.key))
    await ada.publish(ChannelChanges(archived=True).command(archived))
    for unknown in (channels.new_id(), await new_room(bo)):
        assert "channel not found" in await ada.refusal(lifecycle(STARTED, parent, unknown))
    wrong = ({"ttl": 60}, {"visibility": Visibility.OPEN}, {"type": "forum"})
    for unfit in (shared, archived, *[await new_room(ada, **each) for each in wrong]):
        assert "active private ephemeral" in await ada.refusal(lifecycle(STARTED, parent, unfit))
    assert "active private ephemeral" in await ada.refusal(lifecycle(STARTED, own, own))
    assert "has had a huddle" in await ada.refusal(lifecycle(STARTED, await ada.create(), room))
    for kind in (JOINED, LEFT, Kind.HUDDLE_LIVE):
        assert await ada.refusal(lifecycle(kind, parent, room)) == "restricted: relay-only kind"


async def test_only_its_creator_ends_it_and_only_in_its_parent(relay, ada, bo, parent, room):
    listener = await join(relay, room, bo.identity)
    assert "only the Huddle creator" in await bo.refusal(lifecycle(ENDED, parent, room))
    assert "does not match" in await ada.refusal(lifecycle(ENDED, await ada.create(), room))
    await ada.publish(lifecycle(ENDED, parent, room))
    assert await listener.rest() == [HAS_ENDED]
    assert await is_archived(ada, room)
    assert sorted(kind for kind, _ in await history(ada, parent)) == [STARTED, JOINED, LEFT, ENDED]


@pytest.mark.parametrize("closing", ["archive", "delete", "archive the parent"])
async def test_closing_its_room_or_its_parent_ends_it(relay, ada, bo, parent, room, closing):
    listener = await join(relay, room, bo.identity)
    command = channels.delete if closing == "delete" else ChannelChanges(archived=True).command
    await ada.publish(command(parent if "parent" in closing else room))
    assert await listener.rest() == [HAS_ENDED]
    await until(lambda: has_ended(bo, parent))


async def test_a_claimed_parent_opens_nothing(relay, ada, parent, room):
    eve, guest = await relay.peer(), person()
    eves = await eve.create()
    await ada.publish(members.add(parent, guest.key, Role.GUEST))
    for target, who, claimed in (
        *((room, eve.identity, each) for each in (eves, parent, None)),
        (room, guest, parent),
        (room, agent_of(ada.identity), parent),
        (await new_room(ada), ada.identity, parent),
        (eves, eve.identity, eves),
        ("nonsense", eve.identity, None),
    ):
        audio, answer = await knock(relay, target, who, parent=claimed)
        assert (answer, await audio.rest()) == (NOT_A_MEMBER, [])
    assert await history(ada, parent) == [(STARTED, None)]


@pytest.mark.parametrize("loss", ["removed", "made private", "made a guest", "deleted"])
async def test_whoever_loses_the_parent_stops_hearing_and_reading(relay, ada, bo, parent, loss):
    if loss == "made private":
        parent = await ada.create()
    room, agent = await start(ada, parent), await relay.peer(agent_of(bo.identity))
    await ada.publish(members.add(room, agent.key, Role.BOT))
    speaker = await join(relay, room, ada.identity)
    listeners = [await join(relay, room, each.identity) for each in (bo, agent)]
    commands = {
        "removed": members.remove(parent, bo.key),
        "made private": ChannelChanges(visibility=Visibility.PRIVATE).command(parent),
        "made a guest": members.add(parent, bo.key, Role.GUEST),
        "deleted": channels.delete(parent),
    }

    live, _ = await bo.subscribe({"kinds": [9], "#h": [room]})

    back_to_back = (commands[loss], messages.post(room, "secret"))
    for event in (signed := [ada.identity.sign(each) for each in back_to_back]):
        await ada.send("EVENT", json.loads(event.to_json()))
    accepted = [(await ada.expect("OK", event.id))[2] for event in signed]

    assert accepted == [True, loss != "deleted"] and await bo.live(live) == []
    if loss != "deleted":
        await speaker.speak(b"secret")
    for peer, listener in zip((bo, agent), listeners, strict=True):
        *earlier, last = await listener.rest()
        assert last == NOT_A_MEMBER and not any(isinstance(each, bytes) for each in earlier)
        assert await peer.read({"kinds": [9], "#h": [room]}) == "restricted: not a channel member"
        assert (await knock(relay, room, peer.identity))[1] == NOT_A_MEMBER


async def test_an_ended_huddles_room_follows_its_parent_too(relay, ada, bo, parent):
    room = await start(bo, parent)
    await join(relay, room, ada.identity)
    said = await bo.publish(messages.post(room, "Noted"))
    await bo.publish(lifecycle(ENDED, parent, room))
    await bo.publish(members.leave(parent))
    assert await bo.read({"ids": [said.id]}) == []
    (record,) = await ada.read(channels.records(room, kinds=[Kind.MEMBERS]))
    assert members.parse(record) == {ada.key: Role.OWNER}
    await ada.publish(channels.delete(parent))
    assert relay.community.directory.awaiting_erasure().keys() == {parent, room}


async def test_no_outsider_gets_into_a_direct_messages_room(relay, ada, bo):
    dm, room, eve = await ada.open_dm(bo), await new_room(ada), await relay.peer()
    await ada.publish(members.add(room, eve.key))
    await ada.publish(lifecycle(STARTED, dm, room))
    assert await eve.read({"kinds": [9], "#h": [room]}) == "restricted: not a channel member"
    for outsider in (eve, await relay.peer(agent_of(eve.identity))):
        assert "only those who can post" in await ada.refusal(members.add(room, outsider.key))
    opening = ChannelChanges(visibility=Visibility.OPEN).command(room)
    assert "stays private" in await ada.refusal(opening)
    assert "active private" in await ada.refusal(lifecycle(STARTED, room, await new_room(ada)))


async def test_an_export_keeps_it_and_erasing_its_parent_leaves_nothing(tmp_path):
    async def command(folder, *words):
        done = await run("buzz-relay", f"--data-dir={tmp_path / folder}", *words)
        assert done.code == 0, done.err
        return done.out

    async with running_relay(tmp_path / "old") as relay:
        ada = await relay.peer(ADA)
        room = await start(ada, parent := await ada.create())
        await join(relay, room, ADA)
        await ada.publish(messages.post(room, "Spoken words"))
        await command("old", "export", f"{tmp_path}/all")
    await command("new", "import", f"{tmp_path}/all")
    async with running_relay(tmp_path / "new") as relay:
        ada = await relay.peer(ADA)
        await ada.publish(lifecycle(ENDED, parent, room))
        await ada.publish(channels.delete(parent))
    await command("new", "erase", "--all")
    left = await command("new", "export", "-")
    assert "Spoken words" not in left and '"huddle"' not in left


async def test_an_agent_that_was_added_takes_part_in_its_owners_direct_message(relay, ada, bo):
    room, agent = await start(ada, await ada.open_dm(bo)), await relay.peer(agent_of(ada.identity))
    await ada.publish(members.add(room, agent.key, Role.BOT))
    listener, speaker = [await join(relay, room, each.identity) for each in (bo, agent)]
    await speaker.speak(b"hello")
    assert (await listener.audio()).endswith(b"hello")


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (moderation.ban, "blocked: you are banned"),
        (lambda key: moderation.timeout(key, 2**32), "restricted: you are timed out"),
        (roster.remove, "restricted: not a relay member"),
    ],
)
async def test_moderation_holds_for_audio(closed, command, reason):
    ada = await closed.peer(ADA)
    room = await start(ada, await ada.create())
    listener = await join(closed, room, CY)
    await ada.publish(command(CY.key))
    (last,) = await listener.rest()
    assert last["message"].startswith(reason)
    assert (await knock(closed, room, CY))[1] == last


async def test_a_lost_connection_leaves_time_to_come_back(relay, ada, parent, room, monkeypatch):
    async def drop(audio, count):
        audio.socket.transport.abort()

        async def is_noticed():
            return (await history(ada, parent)).count((LEFT, ada.key)) == count

        await until(is_noticed)

    await drop(await join(relay, room, ada.identity), 1)
    again = await join(relay, room, ada.identity)
    monkeypatch.setattr(limits, "HUDDLE_GRACE_SECONDS", 0)
    await drop(again, 2)
    await until(lambda: has_ended(ada, parent))


async def test_one_that_nobody_joins_ends(ada, parent, monkeypatch):
    monkeypatch.setattr(limits, "HUDDLE_START_SECONDS", 0)
    room = await start(ada, parent)
    await until(lambda: is_archived(ada, room))
    assert await history(ada, parent) == [(STARTED, None), (ENDED, None)]


async def test_talking_keeps_its_room_from_expiring(relay, ada, room, monkeypatch):
    await join(relay, room, ada.identity)
    before = relay.community.directory.channels[room].deadline
    later = SimpleNamespace(time=lambda: time.time() + 2000)
    monkeypatch.setattr("relay.effects.channels.time", later)
    await until(lambda: relay.community.directory.channels[room].deadline >= before + 2000)


async def test_it_outlasts_a_restart(tmp_path, database):
    async with running_relay(tmp_path / "relay", database=database) as relay:
        ada = await relay.peer(ADA)
        room = await start(ada, await ada.create())
        (await join(relay, room, ADA)).socket.transport.abort()
    async with running_relay(tmp_path / "relay", database=database) as relay:
        assert len((await join(relay, room, ADA)).welcome["peers"]) == 1


async def test_liveness_is_told_to_those_who_see_the_parent(relay, ada, bo, parent, room):
    wanted, eve = {"kinds": [48104], "#h": [parent], "#d": [room]}, await relay.peer()
    assert await bo.read(wanted) == []
    await join(relay, room, ada.identity)
    (live,), (joined,) = await bo.read(wanted), await bo.read({"kinds": [48101], "#h": [parent]})
    assert (live.pubkey, live.value("d")) == (relay.key, room)
    assert json.loads(live.content)["generation"] == json.loads(joined.content)["generation"]
    assert await bo.read(wanted | {"#d": ["other"]}) == []
    assert await eve.read(wanted | {"#h": [parent, await eve.create()]}) == []


async def test_a_reaction_reaches_only_the_room(relay, ada, bo, room):
    await join(relay, room, bo.identity)
    reaction = Template(24810, "👍", (("h", room),))
    id_, _ = await ada.subscribe({"kinds": [24810], "#h": [room]})
    await (await relay.peer()).refusal(reaction)
    assert [await bo.publish(reaction)] == await ada.live(id_)
