"""A long roster, or a channel of many members, is not signed anew at each change."""

import pytest

from buzz_core.nostr import Filter
from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members, roster
from buzz_core.protocol.people.member_changes import LONG_LIST, MemberChange
from buzz_core.protocol.people.members import Role
from relay import limits
from tests.support.programs import run
from tests.support.relay import person, running_relay
from tests.support.waiting import until

ADA, BO, CY = person(), person(), person()
CROWD = [f"{number:064x}" for number in range(1, LONG_LIST + 1)]


@pytest.fixture(autouse=True)
def no_timer(monkeypatch):
    monkeypatch.setattr(limits, "MEMBER_RECORD_SECONDS", 3600)


async def crowded(relay):
    """Return Ada's socket and her private channel. It and the roster have just become long."""
    ada = await relay.peer(ADA)
    room = await ada.create(private=True)
    for key in CROWD:
        await ada.publish(roster.add(key))
        await ada.publish(members.add(room, key))
    return ada, room


async def admit_bo_and_drop_one(ada, room):
    """Return the members that each list then has."""
    for identity in (BO, CY):
        await ada.publish(roster.add(identity.key))
        await ada.publish(members.add(room, identity.key))
    await ada.publish(roster.set_role(BO.key, Role.ADMIN))
    await ada.publish(members.add(room, BO.key, Role.ADMIN))
    await ada.publish(roster.remove(CY.key))
    await ada.publish(members.remove(room, CY.key))
    return {ADA.key: Role.OWNER, BO.key: Role.ADMIN, **dict.fromkeys(CROWD, Role.MEMBER)}


async def lists_read_by(peer, room):
    (everyone,) = await peer.read(roster.current())
    (in_room,) = await peer.read(channels.records(room, kinds=[Kind.MEMBERS]))
    return [roster.parse(everyone), members.parse(in_room)]


@pytest.fixture
async def relay(tmp_path, database):
    async with running_relay(tmp_path / "relay", ADA.key, database=database) as running:
        yield running


async def test_changes_hold_at_once_and_a_reader_gets_the_whole_list(relay):
    ada, room = await crowded(relay)
    whole, _ = await ada.subscribe(Filter(kinds=[Kind.MEMBERS, Kind.ROSTER], limit=0))
    expected = await admit_bo_and_drop_one(ada, room)
    assert await ada.live(whole) == []
    await (await relay.peer(BO)).publish(messages.post(room, "I am in"))
    assert (await (await relay.stranger(CY)).log_in(relay.address))[0] is False
    assert await lists_read_by(ada, room) == [expected, expected]
    (admins,) = await ada.read(channels.records(room, kinds=[Kind.ADMINS]))
    assert set(admins.values("p")) == {ADA.key, BO.key}
    assert [event.kind for event in await ada.live(whole)] == [Kind.ROSTER, Kind.MEMBERS]
    assert await ada.read(Filter(kinds=[Kind.MEMBER_CHANGE, Kind.ROSTER_CHANGE])) == []


async def test_the_record_follows_unasked_but_not_for_one_who_follows_changes(relay, monkeypatch):
    ada, room = await crowded(relay)
    monkeypatch.setattr(limits, "MEMBER_RECORD_SECONDS", 0.01)
    whole, _ = await ada.subscribe(Filter(kinds=[Kind.MEMBERS], limit=0))
    changes, _ = await ada.subscribe(Filter(kinds=[Kind.MEMBERS, Kind.MEMBER_CHANGE], limit=0))
    await ada.publish(members.add(room, BO.key))
    await ada.expect("EVENT", whole)
    await ada.publish(ChannelChanges(topic="news").command(room))
    (change,) = map(MemberChange.parse, await ada.live(changes))
    assert change[:3] == (room, BO.key, Role.MEMBER)


async def test_a_private_channels_changes_are_for_its_members(relay):
    ada, room = await crowded(relay)
    await ada.publish(roster.add(BO.key))
    bo = await relay.peer(BO)
    changes, _ = await bo.subscribe(Filter(kinds=[Kind.MEMBER_CHANGE]))
    await ada.publish(members.add(room, CY.key))
    assert await bo.live(changes) == await bo.read(Filter(kinds=[Kind.MEMBER_CHANGE])) == []
    forged = MemberChange(room, BO.key, Role.OWNER).template()
    assert await bo.refusal(forged) == "restricted: relay-only kind"


async def test_a_list_that_shrinks_and_grows_again_loses_nobody(relay):
    ada, room = await crowded(relay)
    for key in CROWD[:3]:
        await ada.publish(roster.remove(key))
        await ada.publish(members.remove(room, key))
    for key in CROWD[1:3]:
        await ada.publish(roster.add(key))
        await ada.publish(members.add(room, key))
    expected = await admit_bo_and_drop_one(ada, room)
    del expected[CROWD[0]]
    assert await lists_read_by(ada, room) == [expected, expected]


@pytest.mark.sqlite_only
async def test_a_client_follows_a_long_list_by_its_changes(relay):
    ada, room = await crowded(relay)
    conversation = (await relay.workspace("Ada", ADA)).state.conversations[room]
    expected = await admit_bo_and_drop_one(ada, room)
    await ada.publish(ChannelChanges(topic="news").command(room))
    await until(lambda: conversation.channel.topic == "news")
    assert conversation.members == expected


async def test_changes_outlast_a_restart_an_audit_and_an_export(tmp_path):
    async with running_relay(tmp_path / "old", ADA.key) as relay:
        ada, room = await crowded(relay)
        expected = await admit_bo_and_drop_one(ada, room)
    old, new = (f"--data-dir={tmp_path / name}" for name in ("old", "new"))
    export = await run("buzz-relay", "export", "-", old)
    assert '"kind":44190' in export.out
    assert (await run("buzz-relay", "import", "-", new, stdin=export.out.encode())).code == 0
    for name, flag in (("old", old), ("new", new)):
        assert "The chain holds" in (await run("buzz-relay", "verify", flag)).out
        async with running_relay(tmp_path / name) as relay:
            assert await lists_read_by(await relay.peer(BO), room) == [expected, expected]


@pytest.mark.interop
async def test_another_process_applies_the_changes(tmp_path, postgres):
    options = {"database": postgres.new_database(), "public": []}
    async with (
        running_relay(tmp_path / "relay", ADA.key, **options) as one,
        running_relay(tmp_path / "relay", **options) as two,
    ):
        ada, room = await crowded(one)
        expected = await admit_bo_and_drop_one(ada, room)
        bo = await two.peer(BO)
        await bo.publish(members.remove(room, CROWD[0]))
        await ada.publish(members.remove(room, CROWD[1]))
        in_room = {key: role for key, role in expected.items() if key not in CROWD[:2]}
        await bo.read(Filter(kinds=[]))
        for each in (one, two):
            assert each.community.directory.roster == expected
            assert each.community.directory.channels[room].members == in_room
        assert await lists_read_by(bo, room) == [expected, in_room]
