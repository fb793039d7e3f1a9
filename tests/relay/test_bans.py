import time

import pytest
from websockets.exceptions import ConnectionClosed

from buzz_agents.hosting.agents import AgentHost
from buzz_core.errors import NotAdmitted
from buzz_core.nostr import Filter
from buzz_core.protocol.agents import directory
from buzz_core.protocol.agents.gates import Gate
from buzz_core.protocol.chat import messages
from buzz_core.protocol.people import members, moderation, roster
from relay.refusal import BANNED
from tests.support.git import project_on
from tests.support.programs import run
from tests.support.relay import agent_of, person, running_relay
from tests.support.roster import ADA, BO, CY

BLOCKED = f"blocked: {BANNED}"


async def login(relay, identity):
    return await (await relay.stranger(identity)).log_in(relay.address)


async def invite(relay, creator=ADA):
    return {"code": (await relay.http(creator, "POST", roster.INVITES_PATH, {}))[1]["code"]}


async def test_a_copy_of_a_deleted_agents_key_is_refused_on_every_route(closed, tmp_path, home):
    workspace = await closed.workspace("Cy", CY)
    channel = await workspace.client.create_channel("code", private=True)
    project = await project_on(closed, tmp_path / "work", await closed.peer(CY), channel.id)
    host = AgentHost(workspace.client, home, False)
    agent = await host.create("Scout", "Watch", ["true"], tmp_path, channel)
    copy, claim = host.identity_of(agent), await invite(closed)
    socket = await closed.peer(copy)
    _, file = await closed.upload(copy, b"notes")
    assert await project.remote(socket)

    assert (await host.delete(agent)).is_banned

    with pytest.raises(ConnectionClosed):
        await socket.expect("never")
    assert await login(closed, copy) == (False, BLOCKED)
    post = copy.sign(messages.post(channel.id, "Still here"))
    with pytest.raises(NotAdmitted, match="banned"):
        await (await closed.http_client(copy)).publish(post)
    for path, body in (("/query", [{"kinds": [9]}]), ("/count", [{}]), (roster.CLAIM_PATH, claim)):
        assert await closed.http(copy, "POST", path, body) == (403, {"error": BLOCKED})
    assert (await closed.upload(copy, b"more"))[0] == 403
    assert (await closed.download(copy, file["url"]))[0] == 403
    for command in (("ls-remote", project.url), ("push", project.url, ":main")):
        refused = await project.git(socket, *command)
        assert refused.code and BANNED in refused.err
    assert "refs/heads/main" in await project.remote()


async def test_a_deleted_agent_cannot_vouch_for_a_new_key(relay):
    owner, agent = await relay.peer(CY), agent_of(CY)
    await relay.peer(agent)
    await owner.publish(directory.record(agent.key, "Scout", Gate(), deleted=True))
    assert await login(relay, agent_of(agent)) == (False, BLOCKED)


async def test_only_its_owner_can_delete_an_agent(closed):
    agent = agent_of(ADA)
    await closed.peer(agent)
    for key in (agent.key, BO.key):
        await (await closed.peer(CY)).publish(directory.record(key, "Scout", Gate(), deleted=True))
    assert await (await closed.peer(agent)).read(Filter(kinds=[9])) == []
    assert await login(closed, BO) == (True, "")


async def test_who_may_ban_whom(closed):
    ada, bo, cy = [await closed.peer(each) for each in (ADA, BO, CY)]
    adas, cys = agent_of(ADA), agent_of(CY)
    for agent in (adas, cys):
        await closed.peer(agent)
    assert await cy.refusal(moderation.ban(adas.key)) == "restricted: moderator access required"
    assert "relay owner" in await bo.refusal(moderation.ban(ADA.key))
    assert "relay owner" in await ada.refusal(moderation.ban(closed.key))
    assert "in the past" in await ada.refusal(moderation.ban(cys.key, 9))
    assert "moderator" in await cy.refusal(moderation.ban(cys.key, int(time.time()) + 60))
    await bo.publish(moderation.ban(adas.key))
    await cy.publish(moderation.ban(cys.key))
    assert "moderator" in await cy.refusal(moderation.unban(cys.key))
    assert [await login(closed, each) for each in (adas, cys)] == [(False, BLOCKED)] * 2
    await bo.publish(moderation.unban(cys.key))
    assert await login(closed, cys) == (True, "")
    await ada.publish(moderation.ban(CY.key))
    assert [await login(closed, each) for each in (CY, cys)] == [(False, BLOCKED)] * 2


async def test_removing_a_member_revokes_the_link_that_they_joined_by(closed):
    used, other, guest = await invite(closed), await invite(closed), person()
    assert (await closed.http(guest, "POST", roster.CLAIM_PATH, used))[0] == 200
    await (await closed.peer(BO)).publish(roster.remove(guest.key))
    for key in (guest, person()):
        assert (await closed.http(key, "POST", roster.CLAIM_PATH, used))[0] == 403
    assert (await closed.http(person(), "POST", roster.CLAIM_PATH, other))[0] == 200


@pytest.mark.parametrize("owner", [ADA.key, None], ids=["closed", "open"])
async def test_the_operator_removes_an_agent_for_good(tmp_path, owner):
    async def members_command(*words):
        return await run("buzz-relay", "members", *words, f"--data-dir={tmp_path}/relay")

    agent = agent_of(ADA)
    async with running_relay(tmp_path / "relay", owner) as relay:
        ada = await relay.peer(ADA)
        await ada.publish(members.add(await ada.create(), (await relay.peer(agent)).key))
    assert "Banned the agent" in (await members_command("remove", agent.keys.npub)).out
    assert f"{agent.keys.npub}  banned" in (await members_command("list")).out
    async with running_relay(tmp_path / "relay", owner) as relay:
        assert await login(relay, agent) == (False, BLOCKED)
    assert (await members_command("unban", agent.key)).code == 0
    assert "not banned" in (await members_command("unban", agent.key)).complaint
    async with running_relay(tmp_path / "relay", owner) as relay:
        assert await login(relay, agent) == (True, "")
