"""A guest borrows none of the agent's own rights: its roles, its records or its moderation."""

import json

import pytest

from buzz_core.client import signer_link
from buzz_core.client.signer_link import SignRequest
from buzz_core.nostr import Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat import messages, reactions
from buzz_core.protocol.git import projects, repos, tickets
from buzz_core.protocol.git.assignments import Assignments
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.git.tickets import Ticket, TicketStatus
from buzz_core.protocol.kinds import MODERATION_COMMAND_KINDS, Kind
from buzz_core.protocol.people import members, moderation, roster
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.people.moderation import ReportType
from tests.support.relay import dated, person, running_relay

FOR_THE_OWNER = "only in a turn that your owner asked for"


@pytest.fixture
async def bo(relay):
    return await relay.peer()


async def refusal(sandbox, template):
    status, text = await sandbox.request(signer_link.SIGN_PATH, SignRequest(template, True))
    return "" if status == 200 else json.loads(text)["error"]


async def test_its_own_records_and_commands_are_for_its_owners_turn(sandbox, sandbox_for, bo):
    guests = await sandbox_for(bo)
    records = (0, 3, 10000, 10001, 10002, 10003, 10100, 30000, 30003, 30175, 30176, 30178, 30621)
    for kind in (*MODERATION_COMMAND_KINDS, Kind.WORKSPACE_ICON, Kind.REPORT, *records):
        assert await refusal(sandbox, Template(kind)) == ""
        assert FOR_THE_OWNER in await refusal(guests, Template(kind))


async def test_a_guest_reads_its_projects_and_lists_and_deletes_none(sandbox_for, agent, bo):
    guests = await sandbox_for(bo)
    project = await agent.publish(projects.create("app", [], {}))
    pins = await agent.publish(Template(Kind.PINS))
    await agent.publish(Template(Kind.PRIVATE_AGENT, "sealed", (("d", bo.key),)))
    found = await guests.query({"kinds": [30621, 10001, 30179], "authors": [agent.key]})
    assert {each["id"] for each in found} == {project.id, pins.id}
    for deletion in (projects.withdraw(project), messages.retract(pins.id)):
        assert FOR_THE_OWNER in await refusal(guests, deletion)


async def test_its_role_in_a_channel_serves_only_a_guest_who_has_it(
    sandbox_for, channel, owner, agent, bo
):
    lab, other = await channel("lab", bo, private=True), person().key
    await owner.publish(members.add(lab, agent.key, Role.OWNER))
    await owner.publish(members.add(lab, other))
    theirs = await owner.publish(messages.post(lab, "Mine"))
    own = await agent.publish(messages.post(lab, "Its own"))

    def command(kind, *fields):
        return tags.in_channel(kind, lab, "", *fields)

    for_anyone = [
        command(Kind.EDIT_CHANNEL, ("topic", "Builds")),
        command(Kind.MODERATE, ("e", own.id)),
        members.add(lab, person().key, Role.BOT),
        members.remove(lab, agent.key),
    ]
    for_admins = [
        command(Kind.EDIT_CHANNEL, ("visibility", "open")),
        command(Kind.MODERATE, ("e", theirs.id)),
        command(Kind.MODERATE, ("e", own.id), ("public_reason", "Spam")),
        members.add(lab, other, Role.ADMIN),
        members.add(lab, other, Role.GUEST),
        members.remove(lab, other),
    ]
    for_owners = [command(Kind.DELETE_CHANNEL), members.remove(lab, owner.key)]
    guests, through_an_agent = await sandbox_for(bo), await sandbox_for(bo, channel=lab)

    async def allowed(sandbox):
        every = (*for_anyone, *for_admins, *for_owners)
        return [each for each in every if not await refusal(sandbox, each)]

    assert await allowed(guests) == for_anyone
    assert "its owner or an admin" in await refusal(guests, for_admins[0])
    await owner.publish(members.add(lab, bo.key, Role.ADMIN))
    assert await allowed(guests) == for_anyone + for_admins
    assert await allowed(through_an_agent) == for_anyone
    await owner.publish(members.add(lab, bo.key, Role.OWNER))
    assert await allowed(guests) == for_anyone + for_admins + for_owners


async def test_a_guest_assigns_only_whom_they_could(sandbox_for, channel, owner, agent, bo):
    await agent.publish(repos.announce("app", channel=await channel("lab")))
    guests, name = await sandbox_for(bo), RepoName(agent.key, "app")
    others, own = [await x.publish(tickets.issue(name, "Fix", "", [])) for x in (owner, bo)]

    def assigning(issue, peer):
        return Assignments(Ticket.parse(issue)).change(agent.key, [peer.key], "x", assigns=True)

    assert "can assign others" in await refusal(guests, assigning(others, owner))
    for issue, peer in ((others, bo), (others, agent), (own, owner)):
        assert await refusal(guests, assigning(issue, peer)) == ""


async def test_its_rights_in_a_repository_serve_only_a_maintainer(
    sandbox_for, channel, owner, agent, bo
):
    lab = await channel("lab")
    announcement = await agent.publish(repos.announce("app", channel=lab))
    guests, name = await sandbox_for(bo), RepoName(agent.key, "app")
    issues = [await x.publish(tickets.issue(name, "Fix", "", [])) for x in (owner, bo, agent)]
    others, *own = (tickets.set_status(x.id, TicketStatus.CLOSED, repo=name) for x in issues)
    for_maintainers = (
        others,
        repos.set_maintainers(announcement, [bo.key]),
        repos.withdraw(announcement),
    )
    for each in (*own, repos.announce("new", channel=lab)):
        assert await refusal(guests, each) == ""
    for each in for_maintainers:
        assert "maintainers" in await refusal(guests, each)
    await owner.publish(members.add(lab, bo.key, Role.ADMIN))
    for each in for_maintainers:
        assert await refusal(guests, each) == ""


async def test_many_filters_are_answered_for_the_channels_in_reach(
    sandbox, sandbox_for, channel, owner, bo
):
    lobby, vault = await channel("lobby"), await channel("vault", private=True)
    for place, text in ((lobby, "open"), (vault, "hush")):
        await owner.publish(messages.post(place, text))
    filters = [{"kinds": [9], "#h": [each], "limit": 1} for each in (lobby, vault)] * 64
    assert {x["content"] for x in await sandbox.query(*filters)} == {"open", "hush"}
    assert [x["content"] for x in await (await sandbox_for(bo)).query(*filters)] == ["open"]


async def test_a_numbered_page_counts_no_hidden_row(sandbox_for, channel, owner, bo):
    lobby, vault = await channel("lobby"), await channel("vault", private=True)
    now = (await owner.publish(Template(Kind.PINS))).created_at
    for age, place in enumerate([vault, vault, lobby, vault, lobby, lobby, vault], 1):
        event = await owner.publish(dated(messages.post(place, str(age)), now - age))
        await owner.publish(dated(reactions.react(event.id, str(age)), now - age))
    guests = await sandbox_for(bo)
    for kinds in ([7], [9]):
        pages = [await guests.query({"kinds": kinds, "limit": 2, "page": x}) for x in (1, 2, 3)]
        assert [[x["content"] for x in page] for page in pages] == [["3", "5"], ["6"], []]


async def test_a_thread_comes_with_its_amendments_and_bounds(sandbox_for, channel, owner, bo):
    guests, threads = await sandbox_for(bo), []
    for is_private in (False, True):
        place = await channel(f"lab-{is_private}", private=is_private)
        root = await owner.publish(messages.post(place, "root"))
        fields = ("e", root.id, "", "reply")
        reply = await owner.publish(tags.in_channel(Kind.MESSAGE, place, "reply", fields))
        await owner.publish(reactions.react(reply.id, "+"))
        threads.append({"kinds": [9], "#e": [root.id], "#h": [place], "include_aux": True})
    for view, kinds in (({"depth_limit": 9}, [7, 9]), ({"thread_window": True}, [7, 9, 39007])):
        seen, hidden = (each | view for each in threads)
        assert sorted(x["kind"] for x in await guests.query(seen)) == kinds
        assert (await guests.request("/query", [hidden]))[0] == 403
        elsewhere = await guests.query(hidden | {"#h": seen["#h"]})
        assert {x["kind"] for x in elsewhere} <= {39007}


class TestAnAgentThatIsAnAdmin:
    @pytest.fixture
    def founder(self):
        return person()

    @pytest.fixture
    async def relay(self, tmp_path, founder):
        async with running_relay(tmp_path / "relay", founder.key) as running:
            yield running

    @pytest.fixture
    async def owner(self, relay, founder):
        return await relay.peer(founder)

    async def test_it_moderates_only_for_its_owner(self, sandbox, sandbox_for, owner, agent):
        bo, line = person(), "moderation reports --status open --limit 5"
        await owner.publish(roster.add(bo.key))
        await owner.publish(moderation.report(bo.key, None, ReportType.SPAM, "Adverts"))
        assert "owner and admins" in (await sandbox.buzz(line)).complaint
        await owner.publish(roster.add(agent.key, Role.ADMIN))
        assert [each["note"] for each in (await sandbox.buzz(line)).json] == ["Adverts"]
        guests = await sandbox_for(bo)
        for verb in ("reports", "audit", "restricted", f"ban --pubkey {owner.key}"):
            assert FOR_THE_OWNER in (await guests.buzz(f"moderation {verb}")).complaint
