"""Reports, timeouts, bans that end, and the workspace's icon."""

import json
import time
from datetime import timedelta

import aiohttp
import pytest

from buzz_core.nostr import Filter, Template
from buzz_core.protocol import workspace_icon
from buzz_core.protocol.agents import directory
from buzz_core.protocol.agents.gates import Gate
from buzz_core.protocol.chat import messages, presence
from buzz_core.protocol.chat.presence import PresenceStatus
from buzz_core.protocol.people import members, moderation, roster
from buzz_core.protocol.people.moderation import ReportType, Resolution
from relay import limits
from tests.support.git import project_on
from tests.support.programs import run
from tests.support.relay import agent_of, person, running_relay
from tests.support.roster import ADA, BO, CY
from tests.support.waiting import until

MODERATORS_ONLY = "restricted: moderator access required"
ICON = "https://example.org/icon.png"


def in_an_hour():
    return int(time.time()) + 3600


async def listed(relay, what):
    status, rows = await relay.http(ADA, "GET", f"/moderation/{what}")
    assert status == 200, rows
    return rows


async def notices(relay, peer):
    posts = await peer.read(Filter(kinds=[9], authors=[relay.key]))
    return [each.content for each in posts if each.value("moderation_source")]


async def icon_of(relay):
    async with aiohttp.request("GET", f"{relay.address.http}/info") as response:
        return json.loads(await response.text()).get("icon")


@pytest.fixture
async def peers(closed):
    return [await closed.peer(each) for each in (ADA, BO, CY)]


async def test_a_report_reaches_only_the_moderators_and_its_author_hears_the_end(closed, peers):
    ada, bo, cy = peers
    room = await ada.create()
    spam = await ada.publish(messages.post(room, "Buy now"))
    report = await cy.publish(moderation.report(ADA.key, spam.id, ReportType.SPAM, "Again"))
    assert await cy.submit(report) == (True, "duplicate:")

    (row,) = await listed(closed, "reports?status=open")
    assert (row["report_event_id"], row["reporter_pubkey"]) == (report.id, CY.key)
    assert (row["target_kind"], row["target"], row["channel_id"]) == ("event", spam.id, room)
    assert (row["report_type"], row["note"]) == ("spam", "Again")
    assert await ada.read(Filter(kinds=[1984])) == []
    for what in ("reports", "audit", "restricted"):
        answer = await closed.http(CY, "GET", f"/moderation/{what}")
        assert answer == (403, {"error": MODERATORS_ONLY})
    dismissal = moderation.resolve(report.id, Resolution.DISMISS, "It was a joke")
    assert await cy.refusal(dismissal) == MODERATORS_ONLY

    await bo.publish(dismissal)

    assert "not open" in await ada.refusal(moderation.resolve(report.id, Resolution.BAN))
    assert await listed(closed, "reports?status=open") == []
    (row,), (entry,) = await listed(closed, "reports"), await listed(closed, "audit")
    assert (row["status"], row["resolved_by"]) == ("dismissed", BO.key)
    assert (entry["id"], entry["action"]) == (row["action_id"], "dismiss_report")
    (notice,) = await notices(closed, cy)
    assert "took no action" in notice and "It was a joke" in notice
    assert await notices(closed, ada) == []
    told = await cy.read(Filter(kinds=[40099, 44100, 9], tags={"p": [CY.key]}))
    told += await cy.read(Filter(kinds=[40099, 9], authors=[closed.key]))
    assert told and not any(BO.key.encode() in each.to_json() for each in told)


async def test_a_report_cannot_probe_for_what_its_author_cannot_see(closed, peers):
    ada, _, cy = peers
    secret = await ada.publish(messages.post(await ada.create(private=True), "Secret"))
    _, file = await closed.upload(ADA, b"private")
    for id_ in (secret.id, "0" * 64):
        refusal = await cy.refusal(moderation.report(ADA.key, id_, ReportType.OTHER))
        assert refusal == "invalid: report target event not found"
    of_file = Template(1984, "", (("p", ADA.key), ("x", file["sha256"], "malware")))
    assert await cy.refusal(of_file) == "invalid: report target blob not found"
    await ada.publish(of_file)


async def test_reports_are_limited_and_listed_newest_first(closed, peers, monkeypatch):
    monkeypatch.setattr(limits, "OPEN_REPORTS", 2)
    ada, _, cy = peers

    def report(note):
        return moderation.report(BO.key, None, ReportType.OTHER, note)

    assert "at most 2000" in await cy.refusal(report("x" * 2001))
    assert "type is one of" in await cy.refusal(Template(1984, "", (("p", BO.key, "dull"),)))
    first, _ = await cy.publish(report("one")), await cy.publish(report("two"))
    for reporter in (cy, await closed.peer(agent_of(CY))):
        assert "2 open reports" in await reporter.refusal(report("three"))
    await ada.publish(moderation.resolve(first.id, Resolution.ESCALATE))
    await cy.publish(report("three"))
    assert [row["note"] for row in await listed(closed, "reports?limit=2")] == ["three", "two"]
    assert (await closed.http(ADA, "GET", "/moderation/reports?limit=many"))[0] == 400


async def test_a_timeout_stops_every_write_of_a_key_and_its_agents(closed, peers, tmp_path):
    _, bo, cy = peers
    project, end = await project_on(closed, tmp_path / "work", cy), in_an_hour()
    agent = await closed.peer(agent_of(CY))
    await bo.publish(roster.add(agent.key))
    agents_agent, room = await closed.peer(agent_of(agent.identity)), await cy.create()

    await bo.publish(moderation.timeout(CY.key, end, "Cool down"))

    reason = f"restricted: you are timed out until {end}"
    for peer in (cy, agent, agents_agent):
        assert await peer.refusal(messages.post(room, "But")) == reason
    post = json.loads(CY.sign(messages.post(room, "But")).to_json())
    assert await closed.http(CY, "POST", "/events", post) == (403, {"error": reason})
    assert await closed.upload(CY, b"file") == (403, {"error": reason})
    pushed = await project.git(cy, "push", project.url, "main:other")
    assert pushed.code and "timed out" in pushed.err
    assert await project.remote(cy)
    await cy.publish(Template(30078, "read", (("d", "read-state"),)))
    await cy.publish(presence.announce(PresenceStatus.ONLINE))
    (notice,) = await notices(closed, cy)
    assert "timed you out" in notice and "Cool down" in notice
    (row,) = await listed(closed, "restricted")
    assert (row["pubkey"], row["banned"], row["mute_reason"]) == (CY.key, False, "Cool down")

    await bo.publish(moderation.end_timeout(CY.key))

    await agent.publish(messages.post(room, "Back"))
    assert await bo.refusal(moderation.end_timeout(CY.key)) == "invalid: member is not timed out"
    assert await bo.refusal(moderation.unban(CY.key)) == "invalid: member is not banned"
    assert await listed(closed, "restricted") == []
    assert [row["action"] for row in await listed(closed, "audit")] == ["untimeout", "timeout"]


async def test_who_may_time_out_whom(peers):
    ada, bo, cy = peers
    assert await cy.refusal(moderation.timeout(BO.key, in_an_hour())) == MODERATORS_ONLY
    assert "relay owner" in await bo.refusal(moderation.timeout(ADA.key, in_an_hour()))
    assert "requires an expiration" in await bo.refusal(Template(9042, "", (("p", CY.key),)))
    await ada.publish(moderation.timeout(BO.key, in_an_hour()))
    assert "only the owner" in await bo.refusal(moderation.end_timeout(BO.key))
    await bo.publish(roster.add(person().key))


async def test_an_owners_ban_of_their_agent_leaves_the_moderators_records_alone(closed, peers):
    _, bo, cy = peers
    agent = await closed.peer(agent_of(CY))
    await bo.publish(moderation.ban(agent.key, reason="Spam"))
    before = [await listed(closed, what) for what in ("restricted", "audit")]
    await cy.publish(moderation.ban(agent.key, reason="Retired"))
    assert [await listed(closed, what) for what in ("restricted", "audit")] == before


@pytest.mark.parametrize("name", ["reason", "public_reason", "reason_code", "action_id"])
async def test_what_the_relay_repeats_of_a_command_is_short(peers, name):
    ada, _, cy = peers
    room = await ada.create()
    await cy.publish(members.join(room))
    said = await ada.publish(messages.post(room, "Hello"))
    deletions = (messages.moderate(room, said.id), messages.retract(said.id))
    for command in (moderation.ban(CY.key), members.remove(room, CY.key), *deletions):
        assert "at most 2000" in await ada.refusal(command.with_tags((name, "x" * 2001)))


async def test_a_command_that_is_sent_again_does_not_undo_a_later_one(closed, peers):
    ada, _, cy = peers
    timeout = await ada.publish(moderation.timeout(CY.key, in_an_hour()))
    await ada.publish(moderation.end_timeout(CY.key))
    assert await ada.submit(timeout) == (True, "duplicate:")
    await cy.create()


async def test_a_ban_and_a_timeout_end_by_themselves_also_after_a_restart(
    tmp_path, database, monkeypatch
):
    agent, now = agent_of(ADA), moderation.now
    async with running_relay(tmp_path / "relay", ADA.key, database=database) as relay:
        ada = await relay.peer(ADA)
        await relay.peer(agent)
        await ada.publish(roster.add(CY.key))
        await ada.publish(moderation.timeout(CY.key, in_an_hour()))
        monkeypatch.setattr(moderation, "now", lambda: now() - timedelta(hours=1))
        for key in (agent.key, CY.key):
            await ada.publish(moderation.ban(key, int(time.time()) - 1))
        await ada.publish(directory.record(agent.key, "Scout", Gate(), deleted=True))
        assert not (await (await relay.stranger(CY)).log_in(relay.address))[0]
    monkeypatch.setattr(moderation, "now", lambda: now() + timedelta(hours=2))
    async with running_relay(tmp_path / "relay", ADA.key, database=database) as relay:
        await until(lambda: CY.key not in relay.community.directory.bans)
        await (await relay.peer(CY)).create()
        assert [row["pubkey"] for row in await listed(relay, "restricted")] == [agent.key]


async def test_the_relays_admins_moderate_the_channels_that_they_can_read(closed, peers):
    ada, bo, cy = peers
    room, private, dm = await cy.create(), await cy.create(private=True), await cy.open_dm(bo)
    posts = {id_: await cy.publish(messages.post(id_, "Spam")) for id_ in (room, private, dm)}
    await ada.publish(members.join(room))
    for channel in (private, dm):
        await bo.refusal(messages.moderate(channel, posts[channel].id))
    await bo.refusal(members.remove(room, CY.key))

    reasons = (("action_id", "a1"), ("reason_code", "spam"), ("public_reason", "No ads"))
    await bo.publish(messages.moderate(room, posts[room].id).with_tags(*reasons))
    await bo.publish(members.remove(room, ADA.key))

    assert await cy.read(Filter(ids=[posts[room].id])) == []
    lines = [json.loads(x.content) for x in await cy.read({"kinds": [40099], "#h": [room]})]
    (deleted,) = (line for line in lines if line["type"] == "message_deleted")
    assert deleted.items() >= set(reasons)
    log = [(row["action"], row["target_pubkey"]) for row in await listed(closed, "audit")]
    assert log == [("kick", ADA.key), ("delete_message", CY.key)]


async def test_an_admin_sets_and_clears_the_icon(closed, peers):
    _, bo, cy = peers
    assert "must be admin" in await cy.refusal(workspace_icon.set_to(ICON))
    for bad in ("javascript:alert(1)", "https://a b", "https://" + "a" * 2048):
        assert (await bo.refusal(Template(9033, "", (("icon", bad),)))).startswith("invalid:")
    await bo.publish(workspace_icon.set_to(ICON))
    assert await icon_of(closed) == ICON
    await bo.publish(workspace_icon.set_to(""))
    assert await icon_of(closed) is None


async def test_an_export_keeps_all_of_it(tmp_path):
    async def everything(relay):
        return [await listed(relay, what) for what in ("reports", "audit", "restricted")]

    async with running_relay(tmp_path / "old", ADA.key) as relay:
        ada = await relay.peer(ADA)
        await ada.publish(roster.add(CY.key))
        await ada.publish(moderation.report(CY.key, None, ReportType.SPAM))
        await ada.publish(moderation.timeout(CY.key, in_an_hour()))
        await ada.publish(moderation.ban(BO.key, in_an_hour(), "Spam"))
        await ada.publish(workspace_icon.set_to(ICON))
        agent = await relay.peer(agent_of(ADA))
        await agent.publish(Template(30175, "{}", (("d", "scout"),)))
        deletion = await ada.publish(Template(5, "", (("a", f"30175:{agent.key}:scout"),)))
        before = await everything(relay)
    for folder, verb in (("old", "export"), ("new", "import")):
        done = await run("buzz-relay", f"--data-dir={tmp_path / folder}", verb, f"{tmp_path}/all")
        assert done.code == 0, done.err
    async with running_relay(tmp_path / "new", ADA.key) as relay:
        assert all(before) and await everything(relay) == before
        assert await icon_of(relay) == ICON
        assert await relay.query(agent.identity, {"kinds": [5, 30175]}) == [deletion]
        assert "timed out" in await (await relay.peer(CY)).refusal(Template(1, "Hello"))
