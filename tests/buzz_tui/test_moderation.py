import base64
import io
import json
import random
import time
from contextlib import asynccontextmanager

import pytest
from PIL import Image

from buzz_core.client.api.moderation import ModerationApi
from buzz_core.protocol.people import moderation, roster
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.people.moderation import ReportType
from buzz_tui import clock
from buzz_tui.context import identity_in
from buzz_tui.screens.moderation import reminder
from tests.support.relay import agent_of, person, running_relay
from tests.support.waiting import until

OWNER, BO, CY = person(), person(), person()


@pytest.fixture
async def relay(tmp_path, home):
    """Ada, whose window it is, starts as a plain member."""
    async with running_relay(tmp_path / "relay", OWNER.key) as running:
        running.owner = await running.http_client(OWNER)
        for key in (identity_in(home).key, BO.key, CY.key):
            await running.owner.publish(roster.add(key))
        running.api = ModerationApi(running.owner)
        yield running


@pytest.fixture
async def bo(relay):
    workspace = await relay.workspace("Bo", BO)
    workspace.general = await workspace.client.create_or_join("general")
    await workspace.load(workspace.general)
    return workspace


@pytest.fixture
async def cy(relay, bo):
    workspace = await relay.workspace("Cy", CY)
    workspace.general = await workspace.client.create_or_join("general")
    return workspace


@pytest.fixture
def as_admin(relay, home, in_general):
    @asynccontextmanager
    async def opening():
        await relay.owner.publish(roster.set_role(identity_in(home).key, Role.ADMIN))
        async with in_general(size=(80, 24)) as ada:
            yield ada

    return opening


async def reported(author, reporter, text, note="", place=None):
    message = await author.send(place or author.general, text)
    await reporter.client.publish(moderation.report(author.me, message.id, ReportType.SPAM, note))
    return message


async def actions(relay):
    return sorted(entry.action for entry in await relay.api.log(50))


async def test_a_member_reports_a_message_and_a_person_and_hears_back(relay, bo, in_general):
    spam = await bo.send(bo.general, "buy now")
    async with in_general(size=(80, 24)) as ada:
        await ada.sees("buy now")
        await ada.press("up", "d")
        await ada.sees("! reports it")
        await ada.press("!")
        await ada.sees("Report this message", "Bo: buy now")
        await ada.press("down", "enter")
        await ada.say("rude")
        await ada.sees("Reported.")
        await ada.press("escape")
        await ada.say("/report Bo")
        await ada.sees("Report Bo")
        await ada.press("enter", "enter")
        await ada.stops_seeing("Report Bo")
        cases = {case.target: case for case in await relay.api.open_cases()}
        assert {key: (x.reports[0].report_type, x.reports[0].note) for key, x in cases.items()} == {
            spam.id: ("profanity", "rude"),
            bo.me: ("spam", None),
        }

        await ada.say("/moderation")
        await ada.sees("Moderation is for the workspace's")
        await relay.api.close(cases[spam.id], moderation.Resolution.DISMISS, "It is a real offer")
        await until(lambda: ada.workspace.state.dm_with([relay.key]))
        ada.run(ada.panes.open, ada.workspace.state.dm_with([relay.key]))
        await ada.sees("It is a real offer", "Nobody reads replies here")


async def test_in_a_direct_message_the_author_is_what_is_reported(relay, bo, in_general):
    async with in_general(size=(80, 24)) as ada:
        await bo.send(await bo.client.open_dm([ada.workspace.me]), "a threat")
        await ada.say("/dm Bo")
        await ada.sees("a threat", "Message Bo")
        await ada.press("up", "!")
        await ada.sees("cannot see this message", "● Its author", " Report ")
        await ada.press("enter", "enter", "enter")
        await ada.sees("Reported.")
    assert [case.person for case in await relay.api.open_cases()] == [bo.me]


async def test_an_admin_deletes_a_message_that_two_reported_and_an_edit_hid(
    relay, bo, cy, as_admin
):
    spam = await reported(bo, cy, "[bold]buy\x1b[2J now", "[red]an ad")
    await relay.owner.publish(moderation.report(bo.me, spam.id, ReportType.MALWARE))
    await bo.edit(bo.general, spam, "good morning")
    async with as_admin() as ada:
        await ada.say("/moderation")
        await ada.sees("Reports 2", "good morning", "before an edit: [bold]buy", "Cy: [red]an ad")
        assert "\x1b" not in ada.text
        await ada.press("enter")
        await ada.sees("Cy reported spam", "reported malware")
        await ada.press("escape", "d")
        await ada.pick("Delete Bo's message for everyone?")
        await ada.sees("No report is open")
        await until(lambda: bo.general.post(spam.id) is None)
        await ada.press("left")
        await ada.sees("Ada closed 2 reports of a message with a deletion")
    assert await relay.api.open_cases() == []


async def test_an_admin_times_out_from_a_report_and_lifts_it(relay, bo, cy, as_admin):
    spam = await reported(bo, cy, "buy now")
    async with as_admin() as ada:
        await ada.say("/moderation")
        await ada.sees("buy now", "t time out")
        await ada.press("t")
        await ada.sees("Time out Bo?")
        await ada.press("right", "enter", "right", "enter")
        await ada.say("No ads")
        await ada.sees("No report is open", "Timed out Bo until tomorrow")
        [held] = await relay.api.restrictions()
        assert (held.pubkey, held.mute_reason) == (bo.me, "No ads")
        assert abs(held.muted_until.timestamp() - time.time() - 86400) < 60
        await until(lambda: bo.general.post(spam.id) is None)
        await ada.press("right")
        await ada.sees("Bo  timed out until tomorrow", "by Ada", "No ads")
        await ada.press("u")
        await ada.sees("Nobody is banned or timed out")
    await bo.send(bo.general, "sorry")
    assert {"timeout", "resolve:timeout", "untimeout"} <= {*await actions(relay)}


async def test_an_admin_removes_the_author_from_the_channel(relay, bo, cy, as_admin):
    await reported(cy, bo, "off topic")
    async with as_admin() as ada:
        await ada.say("/moderation")
        await ada.sees("r remove")
        await ada.press("r")
        await ada.pick("Remove Cy from # general?")
        await ada.sees("No report is open")
        await until(lambda: cy.me not in bo.general.members)
    assert "resolve:kick" in await actions(relay)


async def test_a_report_stays_open_if_its_action_is_refused(relay, bo, cy, as_admin):
    await relay.owner.publish(roster.set_role(bo.me, Role.ADMIN))
    await reported(bo, cy, "buy now")
    async with as_admin() as ada:
        await ada.say("/moderation")
        await ada.sees("b ban")
        await ada.press("b")
        await ada.sees("Ban Bo from the workspace?")
        await ada.press("enter", "enter", "enter")
        await ada.sees("The relay refused")
    assert len(await relay.api.open_cases()) == 1 and await actions(relay) == []


async def test_what_an_admin_cannot_read_is_not_shown_and_can_be_dismissed(relay, bo, as_admin):
    secret = await bo.client.create_channel("secret", private=True)
    await reported(bo, bo, "not for Ada", place=secret)
    async with as_admin() as ada:
        await ada.say("/moderation")
        await ada.sees("A message that you cannot read", "x dismiss")
        assert not any(x in ada.text for x in ("not for Ada", "secret", "d delete", "b ban"))
        await ada.press("d", "r", "b", "x")
        await ada.pick("Dismiss 1 report", "Ask me in")
        await ada.sees("No report is open")
    assert [(x.action, x.public_reason) for x in await relay.api.log(5)] == [
        ("dismiss_report", "Ask me in")
    ]


async def test_a_report_of_a_message_that_is_gone_is_closed_as_deleted(relay, bo, cy, as_admin):
    await reported(bo, cy, "buy now")
    async with as_admin() as ada:
        await ada.sees("buy now")
        await ada.press("up", "d")
        await ada.pick("Delete this message for everyone?")
        await ada.stops_seeing("buy now")
        await ada.press("escape")
        await ada.say("/moderation")
        await ada.sees("A deleted message", "d close as deleted")
        await ada.press("d")
        await ada.pick("deleted already")
        await ada.sees("No report is open")
    assert "resolve:delete" in await actions(relay)


async def test_an_admin_bans_for_a_week_from_the_list_of_people(relay, bo, as_admin):
    async with as_admin() as ada:
        await ada.say("/people")
        await ada.pick("Everyone in the workspace", "bo")
        await ada.sees("Time them out")
        await ada.click("Ban from the workspace")
        await ada.sees("They and their agents are cut off")
        await ada.press("right", "right", "enter")
        await ada.say("Spam")
        await ada.sees("Banned Bo from the workspace.")
        [held] = await relay.api.restrictions()
        assert held.is_banned and held.ban_reason == "Spam"
        assert abs(held.ban_expires_at.timestamp() - time.time() - 7 * 86400) < 60
        await ada.say("/moderation")
        await ada.sees("Banned or timed out 1")
        await ada.press("right", "u")
        await ada.sees("Lifted the ban on Bo.")
    assert await relay.api.restrictions() == []


async def test_an_admin_is_told_of_open_reports_and_of_each_new_one(
    relay, bo, cy, as_admin, monkeypatch
):
    monkeypatch.setattr(reminder, "_POLL_SECONDS", 0.2)
    await reported(bo, cy, "buy now")
    async with as_admin() as ada:
        await ada.sees("1 open report. See /moderation.")
        await reported(bo, cy, "buy more")
        await ada.sees("2 open reports. See /moderation.")


async def test_closing_a_report_of_someone_banned_leaves_their_ban_as_it_is(
    relay, bo, cy, as_admin
):
    await reported(cy, bo, "first in the queue")
    await reported(bo, cy, "buy now")
    await relay.owner.publish(moderation.ban(bo.me, int(time.time()) + 600, "Spam"))
    before = await relay.api.restrictions()
    async with as_admin() as ada:
        await ada.say("/moderation")
        await ada.sees("Bo  banned", "b close as banned")
        await ada.press("down")
        await ada.sees("t time out")
        await ada.press("up", "b")
        await ada.pick("Bo is banned already")
        await ada.sees("Reports 1", "t time out")
    assert await relay.api.restrictions() == before
    assert [case.person for case in await relay.api.open_cases()] == [cy.me]


async def test_an_admin_sets_the_icon_from_a_file_or_a_url_and_clears_it(
    relay, bo, as_admin, tmp_path
):
    async def icon():
        accept = {"Accept": "application/nostr+json"}
        async with relay.owner.stream("GET", "/", accept) as answer:
            return json.loads(b"".join([x async for x in answer.chunks])).get("icon")

    noise = Image.frombytes("RGBA", (200, 128), random.Random(1).randbytes(200 * 128 * 4))
    noise.save(tmp_path / "logo.png")
    (tmp_path / "notes.png").write_text("no picture")
    async with as_admin() as ada:
        await ada.say(f"/icon {tmp_path}/logo.png")
        await ada.sees("Set the icon")
        sent = Image.open(io.BytesIO(base64.b64decode((await icon()).partition(",")[2])))
        assert sent.size == (128, 128)
        await ada.say("/icon")
        await ada.click("Clear it")
        await ada.sees("Cleared the icon")
        assert not await icon()
        await ada.say("/icon https://example.com/a.png")
        await ada.sees("Set the icon")
        await ada.say(f"/icon {tmp_path}/notes.png")
        await ada.sees("Cannot read notes.png")
        assert await icon() == "https://example.com/a.png"


async def test_a_member_cannot_change_the_icon(relay, bo, in_general):
    async with in_general() as ada:
        await ada.say("/icon")
        await ada.sees("Only the workspace's owner and admins")


async def test_someone_timed_out_is_told_until_when_and_keeps_their_text(relay, bo, in_general):
    async with in_general() as ada:
        until_ = int(time.time()) + 600
        await relay.owner.publish(moderation.timeout(ada.workspace.me, until_))
        await ada.say("my long answer")
        await ada.sees("my long answer", "Not sent.", "timed you out", clock.time_label(until_))
        assert str(until_) not in ada.text
        await relay.owner.publish(moderation.end_timeout(ada.workspace.me))
        await ada.press("up", "e")
        await ada.stops_seeing("Not sent.")
        await ada.press("enter")
        await until(lambda: bo.general.timeline().has_posts)


async def test_an_owner_changes_archives_and_deletes_their_agents_channel(relay, bo, in_general):
    async with in_general() as ada:
        scout = await relay.workspace("Scout", agent_of(ada.workspace.identity))
        made = await scout.client.create_channel("findings", private=False)
        await until(lambda: ada.workspace.state.named("findings"))
        await ada.sees("Scout")
        await ada.press("ctrl+k")
        await ada.pick("Jump to", "findings")
        await ada.sees("Write to join #findings")
        await ada.say("/configure")
        await ada.sees("Settings of #findings", "Access")
        assert "Topic" not in ada.text
        await ada.say("results")
        await ada.sees("Write to join #results")
        await ada.say("/archive")
        await ada.sees("Archived, so read-only")
        await ada.say("/archive")
        await ada.sees("Write to join #results")
        await ada.say("/destroy")
        await ada.pick("Delete #results?", "results")
        await until(lambda: made.id not in scout.state.conversations)


async def test_only_a_member_sets_the_topic(relay, bo, in_general):
    await bo.client.create_channel("plans", private=False)
    async with in_general() as ada:
        await ada.sees("# plans")
        await ada.press("ctrl+k")
        await ada.pick("Jump to", "plans")
        await ada.sees("Write to join #plans")
        await ada.say("/topic mine")
        await ada.sees("/join it first")
