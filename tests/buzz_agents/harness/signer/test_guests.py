"""A turn that a guest asked for reads and writes only where the guest can read."""

import asyncio
import json
import os

import pytest
from websockets.asyncio.client import connect

from buzz_agents.harness.guests import Guests
from buzz_core.client import signer_link
from buzz_core.client.signer_link import SignRequest
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Filter, Template
from buzz_core.protocol import tags, workflows
from buzz_core.protocol.agents.jobs import JobRequest
from buzz_core.protocol.chat import channels, messages, reactions
from buzz_core.protocol.git import repos, tickets
from buzz_core.protocol.git.tickets import Ticket, TicketStatus
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members
from tests.support.git import project_on
from tests.support.programs import started
from tests.support.relay import Peer, dated
from tests.support.waiting import until

CANNOT = "Whoever asked for this turn cannot read"


def say(channel, text, *fields):
    return tags.in_channel(Kind.MESSAGE, channel, text, *fields)


def contents(rows):
    return sorted(row["content"] for row in rows)


@pytest.fixture
async def bo(relay):
    return await relay.peer()


@pytest.fixture
async def lobby(channel):
    return await channel("lobby")


@pytest.fixture
async def shared(channel, bo):
    return await channel("shared", bo, private=True)


@pytest.fixture
async def vault(channel):
    return await channel("vault", private=True)


@pytest.fixture
async def sandbox(sandbox_for, bo, lobby, shared, vault):
    return await sandbox_for(bo)


def test_guests_have_one_spelling():
    a, b, place = "a" * 64, "b" * 64, channels.new_id()
    assert not Guests()
    assert Guests((b, a, b)) == Guests((a, b))
    all_ = [Guests(), Guests((a,)), Guests((a, b), place), Guests((), place)]
    assert [Guests.parse(str(each)) for each in all_] == all_
    assert len({each.folder_name for each in all_}) == len(all_)
    for bad in ("a", f"{a}+", f"{a}@", "@x"):
        with pytest.raises(InvalidInput):
            Guests.parse(bad)


async def test_a_private_channel_is_hidden_everywhere(sandbox, owner, agent, lobby, shared, vault):
    direct = await owner.open_dm(agent)
    for place, text in ((lobby, "open"), (shared, "ours"), (vault, "hush"), (direct, "hush")):
        event = await owner.publish(say(place, f"plan {text}", ("p", agent.key)))
        await owner.publish(reactions.react(event.id, text))
    assert {x["name"] for x in (await sandbox.buzz("channels list")).json} == {"lobby", "shared"}
    assert (await sandbox.buzz("dms list")).json == []
    for line in ("messages search --query plan", "feed get"):
        assert contents((await sandbox.buzz(line)).json) == ["plan open", "plan ours"]
    assert contents(await sandbox.query({"kinds": [7]})) == ["open", "ours"]
    assert await sandbox.query({"ids": [event.id]}) == []
    await agent.publish(Template(Kind.APP_DATA, "hush", (("d", "x"), ("p", agent.key))))
    every_kind = [int(x) for x in Kind if x is not Kind.MEMORY]
    for wanted in (
        {"kinds": every_kind},
        {"#p": [agent.key]},
        {"#p": [agent.key], "feed_types": ["mentions"]},
        {"kinds": [9, 7, 1621], "search": "plan"},
    ):
        found = json.dumps(await sandbox.query(wanted))
        assert "plan open" in found
        assert not any(each in found for each in ("hush", vault, direct))


async def test_a_hidden_channel_looks_like_none(sandbox, vault):
    none = channels.new_id()
    for line in ("messages get", "canvas get", "messages send --content x", "channels members"):
        hidden, missing = [await sandbox.buzz(f"{line} --channel {x}") for x in (vault, none)]
        assert hidden.complaint.replace(vault, none) == missing.complaint
    assert CANNOT in (await sandbox.buzz(f"messages get --channel {vault}")).complaint


async def test_every_guest_must_be_a_member_now(sandbox, sandbox_for, relay, owner, bo, shared):
    line = f"messages get --channel {shared}"
    assert (await sandbox.buzz(line)).json == []
    both = await sandbox_for(bo, await relay.peer())
    assert CANNOT in (await both.buzz(line)).complaint
    await owner.publish(members.remove(shared, bo.key))
    assert CANNOT in (await sandbox.buzz(line)).complaint


async def test_an_agent_that_asks_opens_only_its_channel(sandbox_for, channel, bo, lobby, shared):
    await channel("other", bo, private=True)
    sandbox = await sandbox_for(bo, channel=shared)
    assert {x["name"] for x in (await sandbox.buzz("channels list")).json} == {"lobby", "shared"}


async def test_pages_stay_whole(sandbox, owner, lobby, vault):
    now = (await owner.publish(say(lobby, "now"))).created_at
    for age, place in enumerate([vault] * 4 + [lobby, vault, vault, lobby, lobby], 1):
        event = await owner.publish(dated(say(place, f"word {age}"), now - age))
        await owner.publish(dated(reactions.react(event.id, str(age)), now - age))
    assert contents(await sandbox.query({"kinds": [7], "limit": 2})) == ["5", "8"]
    for kinds in ([9], [9, 1621]):
        search = {"kinds": kinds, "search": "word", "limit": 2}
        assert [len(await sandbox.query(search | {"page": x})) for x in (1, 2, 3)] == [2, 1, 0]


async def test_there_is_no_memory(sandbox, sandbox_for):
    assert (await (await sandbox_for()).buzz("mem set plans hush")).code == 0
    for line in ("ls", "get plans", "set plans x", "rm plans"):
        assert f"{CANNOT} your memory" in (await sandbox.buzz(f"mem {line}")).complaint
    assert Kind.MEMORY not in {x["kind"] for x in await sandbox.query({"kinds": [30174, 0]})}


async def test_live_events_are_sifted(sandbox, owner, bo, lobby, shared, vault):
    await owner.publish(say(vault, "stored hush"))
    await owner.publish(say(shared, "stored"))
    url, headers = sandbox.link.address.websocket, sandbox.link.headers
    async with connect(url, additional_headers=headers, proxy=None) as socket:
        inside = Peer(socket, bo.identity)
        id_, stored = await inside.subscribe(Filter(kinds=[9], tags={"h": [lobby, shared, vault]}))
        assert [each.content for each in stored] == ["stored"]
        assert CANNOT in await inside.read(tags.channel_filter(vault, [9]))
        await owner.publish(members.remove(shared, bo.key))
        for place, text in ((vault, "hush"), (shared, "too late"), (lobby, "open")):
            await owner.publish(say(place, text))
        assert (await inside.expect("EVENT", id_))[2]["content"] == "open"


async def test_watch_prints_only_what_the_guest_can_read(sandbox, owner, lobby, vault):
    await owner.publish(say(vault, "word hush"))
    await owner.publish(say(lobby, "word open"))
    watch = ("buzz", "messages", "watch", "--since", "1")
    async with started(*watch, ready="word .+?\\b", env=os.environ | sandbox.variables) as running:
        assert running[1][0] == "word open"


async def test_writing_is_limited_too(sandbox, owner, agent, bo, lobby, shared, vault):
    hidden = await agent.publish(say(vault, "hush"))
    for template in (
        say(vault, "x"),
        members.add(vault, bo.key),
        messages.edit(lobby, hidden.id, "x"),
        reactions.react(hidden.id, "+").with_tags(("h", lobby)),
        messages.retract(hidden.id).with_tags(("h", lobby)),
    ):
        signing = await sandbox.request(signer_link.SIGN_PATH, SignRequest(template, True))
        publishing = await sandbox.request("/events", agent.identity.sign(template))
        assert CANNOT in signing[1]
        assert CANNOT in publishing[1]
    for kind in (Kind.WORKFLOW, Kind.RUN_WORKFLOW, Kind.GRANT_APPROVAL, Kind.ROSTER_ADD, Kind.BAN):
        asked = SignRequest(tags.in_channel(kind, lobby), True)
        assert "that your owner asked" in (await sandbox.request(signer_link.SIGN_PATH, asked))[1]
    assert CANNOT in (await sandbox.buzz(f"dms open --pubkey {owner.key}")).complaint
    sent = (await sandbox.buzz("messages send --channel shared --content Hi")).json["event_id"]
    for line in (
        f"dms open --pubkey {bo.key}",
        f"reactions add --event {sent} --emoji +",
        f"reactions remove --event {sent} --emoji +",
        f"messages edit --event {sent} --content Hello",
        f"messages delete --event {sent}",
        "canvas set --channel lobby --content Plan",
        "channels create --name new --type stream --visibility open",
        "users set-presence --status away",
    ):
        done = await sandbox.buzz(line)
        assert done.code == 0, (line, done.err)


async def test_a_workflow_that_may_hold_a_token_is_hidden(sandbox, agent, lobby):
    start = "name: w\ntrigger: {on: webhook}\nsteps:\n- id: a\n  action: "
    plain = start + "send_message\n  text: Hi\n"
    calling = start + "call_webhook\n  url: https://hooks.invalid/hush\n"
    own = await agent.create("own")
    for text in (plain, calling):
        await agent.command(workflows.save(own, channels.new_id(), text, None))
    assert contents(await sandbox.query({"kinds": [30620]})) == [plain]


async def test_files_are_as_private_as_their_links(sandbox, relay, owner, lobby, vault, tmp_path):
    urls = {}
    for place in (lobby, vault):
        urls[place] = (await relay.upload(owner.identity, place.encode()))[1]["url"]
        await owner.publish(say(place, f"See {urls[place]}"))
    assert (await sandbox.buzz(f"media get {urls[lobby]} --output {tmp_path}/a")).code == 0
    for line in (f"media get --output {tmp_path}/b", "messages send --channel lobby --content"):
        assert CANNOT in (await sandbox.buzz(f"{line} {urls[vault]}")).complaint
    (tmp_path / "new.txt").write_text("New")
    line = f"messages send --channel lobby --content Here --file {tmp_path}/new.txt"
    assert (await sandbox.buzz(line)).code == 0


async def test_a_repository_is_as_private_as_its_channel(
    sandbox, relay, owner, agent, lobby, vault, tmp_path
):
    seen = await project_on(relay, tmp_path / "seen", owner, lobby, "seen")
    hush = await project_on(relay, tmp_path / "hush", owner, vault, "hush")
    for project in (seen, hush):
        word = project.name.id
        issue = await owner.publish(tickets.issue(project.name, word, word, []))
        await owner.publish(tickets.comment(Ticket.parse(issue), word))
        await owner.publish(tickets.set_status(issue.id, TicketStatus.CLOSED, word))
        await owner.publish(reactions.react(issue.id, word))
    found = await sandbox.query({"kinds": [1, 7, 1621, 1632, 30617, 30618]})
    assert sorted(x["kind"] for x in found) == [1, 7, 1621, 1632, 30617, 30618]
    assert "hush" not in json.dumps(found)
    assert (await sandbox.git(seen.folder, "push", seen.url, "main:new")).code == 0
    for command in (("fetch", hush.url), ("push", hush.url, "main:new")):
        assert f"remote: {CANNOT}" in (await sandbox.git(hush.folder, *command)).err
    assert len(sandbox.asked) == 1
    await agent.publish(repos.announce("mine", channel=vault))
    for template in (repos.announce("mine", channel=lobby), tickets.issue(hush.name, "a", "", [])):
        assert CANNOT in (await sandbox.request("/events", agent.identity.sign(template)))[1]
    assert (await sandbox.buzz("repos create --id fresh --channel lobby")).code == 0
    assert (await sandbox.buzz("issues create --repo-id seen --title A --content B")).code == 0


async def test_a_guest_who_leaves_stops_a_waiting_push(sandbox, relay, owner, bo, shared, tmp_path):
    project = await project_on(relay, tmp_path / "app", owner, shared)
    sandbox.decided.clear()
    pushing = asyncio.create_task(sandbox.git(project.folder, "push", project.url, "main:new"))
    await until(lambda: sandbox.asked)
    await owner.publish(members.remove(shared, bo.key))
    sandbox.decided.set()
    assert CANNOT in (await pushing).err


async def test_a_job_names_its_guests(sandbox, owner, agent, bo, shared):
    line = f"jobs create --channel shared --to {owner.key} --content Look"
    assert (await sandbox.buzz(line)).code == 0
    (job,) = await owner.read(tags.channel_filter(shared, [Kind.JOB_REQUEST]))
    assert Guests.of_job(job) == Guests((bo.key,))
    other = JobRequest(channel=shared, assignee=bo.key, task="x").template()
    other = Guests((owner.key,)).named_in(other)
    _, text = await sandbox.request(signer_link.SIGN_PATH, SignRequest(other, True))
    assert [x for x in json.loads(text)["tags"] if x[0] == "guests"] == [["guests", bo.key]]
    assert "another turn" in (await sandbox.request("/events", agent.identity.sign(other)))[1]
