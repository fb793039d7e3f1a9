import time

import pytest
from websockets.exceptions import ConnectionClosed

from buzz_core.nostr import Template
from buzz_core.protocol.chat import messages
from buzz_core.protocol.people import roster
from buzz_core.protocol.people.members import Role
from relay.effects import roster as effects
from tests.support.relay import agent_of, person, running_relay

OWNER = person()
STRANGER = (False, "restricted: not a relay member")


@pytest.fixture
async def closed(tmp_path):
    async with running_relay(tmp_path, owner=OWNER.key) as relay:
        yield relay


async def admitted(relay, role=Role.MEMBER):
    identity = person()
    await (await relay.peer(OWNER)).publish(roster.add(identity.key, role))
    return await relay.peer(identity)


async def mint(relay, who=OWNER, **terms):
    status, invite = await relay.http(who, "POST", "/api/invites", terms)
    assert status == 200, invite
    return invite


async def claim(relay, code, who=None):
    status, answer = await relay.http(who or person(), "POST", "/api/invites/claim", {"code": code})
    return status, answer.get("status") or answer["error"]


async def test_commands_emit_the_roster_and_are_not_stored(closed):
    owner = await closed.peer(OWNER)
    live, _ = await owner.subscribe({"kinds": [8000, 8001, 13534, 9030]})
    bo = await admitted(closed)
    joined, record = await owner.live(live)
    assert (joined.kind, joined.tags[:2]) == (8000, (("-",), ("p", bo.key)))
    assert record.tags == (("-",), ("member", OWNER.key, "owner"), ("member", bo.key, "member"))
    assert await owner.read({"kinds": [9030]}) == []
    await bo.publish(roster.leave())
    assert [event.kind for event in await owner.live(live)] == [8001, 13534]
    assert await owner.refusal(roster.leave()) == "invalid: relay owner cannot leave"


async def test_who_may_change_whom(closed):
    owner, member = await closed.peer(OWNER), await admitted(closed)
    admin, other_admin = await admitted(closed, Role.ADMIN), await admitted(closed, Role.ADMIN)
    agent = await closed.peer(agent_of(OWNER))
    for actor, command, reason in [
        (member, roster.add(person().key), "must be admin or owner"),
        (agent, roster.add(person().key), "must be admin or owner"),
        (admin, roster.add(person().key, Role.ADMIN), "only owner can grant admin"),
        (admin, roster.remove(other_admin.key), "admins can only remove members"),
        (admin, roster.remove(OWNER.key), "cannot remove the relay owner"),
        (admin, roster.remove(admin.key), "cannot remove yourself"),
        (admin, roster.set_role(member.key, Role.ADMIN), "must be owner"),
        (owner, roster.set_role(member.key, Role.OWNER), "role must be member or admin"),
        (owner, Template(9030, "", (("p", "a" * 64),), int(time.time()) - 200), "timestamp"),
    ]:
        assert reason in await actor.refusal(command)
    await admin.publish(roster.add(other_admin.key))
    await admin.publish(roster.remove(member.key))
    (record,) = await owner.read(roster.current())
    assert list(roster.parse(record).values()) == [Role.OWNER, Role.ADMIN, Role.ADMIN]


async def test_removing_an_owner_cuts_off_their_agents_at_once(closed):
    owner, bo = await closed.peer(OWNER), await admitted(closed)
    agent, room = await closed.peer(agent_of(bo.identity)), await owner.create()
    for peer in (bo, agent):
        await peer.subscribe({"kinds": [9], "#h": [room]}, {"kinds": [9], "#h": [room]})
    await owner.publish(roster.remove(bo.key))
    await owner.publish(messages.post(room, "after"))
    for peer in (bo, agent):
        assert await peer.receive() == ["NOTICE", STRANGER[1]]
        with pytest.raises(ConnectionClosed, match="1008"):
            await peer.receive()
        assert await (await closed.stranger(peer.identity)).log_in(closed.address) == STRANGER
        assert (await closed.http(peer.identity, "POST", "/query", [{"kinds": [9]}]))[0] == 403


async def test_an_invite_has_a_use_count_an_expiry_and_can_be_revoked(closed, monkeypatch):
    invite, bo = await mint(closed, max_uses=1), person()
    assert invite["url"] == f"{closed.address.http}/invite/{invite['code']}"
    assert round((invite["expires_at"] - time.time()) / 3600) == 72
    assert await claim(closed, invite["code"], bo) == (200, "joined")
    assert await claim(closed, invite["code"], bo) == (200, "already_member")
    assert await claim(closed, invite["code"]) == (403, "invite_exhausted")
    assert await claim(closed, "guess") == (403, "invite_invalid")
    await closed.peer(bo)

    for method, path in (("POST", ""), ("GET", ""), ("DELETE", f"/{invite['id']}")):
        assert (await closed.http(bo, method, f"/api/invites{path}"))[0] == 403
    assert (await closed.http(OWNER, "POST", "/api/invites", {"ttl_secs": 59}))[0] == 400

    revoked, brief = await mint(closed), await mint(closed, ttl_secs=60)
    await closed.http(OWNER, "DELETE", f"/api/invites/{revoked['id']}")
    assert await claim(closed, revoked["code"]) == (403, "invite_invalid")
    later = type("Clock", (), {"time": staticmethod(lambda: time.time() + 61)})
    monkeypatch.setattr(effects, "time", later)
    assert await claim(closed, brief["code"]) == (403, "invite_expired")


async def test_a_removed_admins_invites_go_with_them(closed):
    admin = await admitted(closed, Role.ADMIN)
    invite = await mint(closed, admin.identity)
    await (await closed.peer(OWNER)).publish(roster.remove(admin.key))
    assert await claim(closed, invite["code"], admin.identity) == (403, "invite_invalid")


async def test_guessing_codes_is_slowed(closed):
    eve = person()
    statuses = [(await claim(closed, f"guess{number}", eve))[0] for number in range(14)]
    assert statuses[:10] == [403] * 10 and 429 in statuses


async def test_it_stays_closed_when_restarted_without_an_owner(tmp_path):
    heir = person()
    for owner in (OWNER.key, heir.key, None):
        async with running_relay(tmp_path, owner=owner) as relay:
            assert await (await relay.stranger()).log_in(relay.address) == STRANGER
            roles = dict(relay.community.directory.roster)
    assert roles == {OWNER.key: Role.ADMIN, heir.key: Role.OWNER}
