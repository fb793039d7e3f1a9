import json
import time
from datetime import datetime

import pytest

from buzz_core.protocol.chat import messages
from buzz_core.protocol.people import moderation, profiles, roster
from buzz_core.protocol.people.moderation import ReportType
from tests.support.relay import person, running_relay

ADA, BO, CY = person(), person(), person()


@pytest.fixture
async def relay(tmp_path):
    """Ada owns it, and Bo and Cy are members."""
    async with running_relay(tmp_path / "relay", ADA.key) as running:
        for name, identity in (("Ada", ADA), ("Bo", BO), ("Cy", CY)):
            if identity is not ADA:
                await (await running.http_client(ADA)).publish(roster.add(identity.key))
            await (await running.http_client(identity)).publish(profiles.describe(name))
        yield running


@pytest.fixture
async def ada(relay):
    return await relay.peer(ADA)


def failure(finished):
    said = json.loads(finished.complaint)
    return finished.code, said["error"], said["message"]


async def test_a_report_is_listed_resolved_and_logged(relay, buzz):
    bo, cy = await relay.peer(BO), await relay.peer(CY)
    channel = await bo.create()
    spam = await bo.publish(messages.post(channel, "buy now"))
    first = await cy.publish(moderation.report(BO.key, spam.id, ReportType.SPAM, "an \x1b[2Jad"))
    await cy.publish(moderation.report(BO.key, None, ReportType.OTHER))

    rows = {x["target_kind"]: x for x in (await buzz("moderation reports")).json}
    assert rows["pubkey"]["target"] == BO.key
    assert (rows["event"]["target"], rows["event"]["channel_id"]) == (spam.id, channel)
    assert rows["event"]["report_event_id"] == first.id
    assert len((await buzz("moderation reports --limit 1")).json) == 1
    table = (await buzz("--format table moderation reports")).out
    assert all(x in table for x in ("a message", "#room", "Cy", first.id)) and "\x1b" not in table

    resolve = f"moderation resolve --report {first.id} --status dismissed --action dismiss"
    receipt = (await buzz(f"{resolve} --reason fine")).json
    assert receipt["accepted"] and set(receipt) == {"event_id", "accepted", "message"}
    [left] = (await buzz("moderation reports --status open")).json
    assert left["target_kind"] == "pubkey"
    [entry] = (await buzz("moderation audit")).json
    assert (entry["action"], entry["public_reason"]) == ("dismiss_report", "fine")
    assert failure(await buzz(resolve))[:2] == (2, "relay_error")


async def test_a_timeout_and_a_ban_hold_until_they_are_lifted(relay, ada, buzz):
    channel = await ada.create()
    send = f"messages send --channel {channel} --content hello"
    await buzz(f"channels join --channel {channel}", who=BO)
    assert (await buzz("moderation timeout --pubkey Bo --expires-in 600 --reason calm")).json
    end = int(time.time()) + 86400
    assert (await buzz(f"moderation ban --pubkey {CY.keys.npub} --expires-at {end}")).json

    rows = {x["pubkey"]: x for x in (await buzz("moderation restricted")).json}
    assert datetime.fromisoformat(rows[CY.key]["ban_expires_at"]).timestamp() == end
    lasts = datetime.fromisoformat(rows[BO.key]["muted_until"]).timestamp() - time.time()
    assert 500 < lasts <= 602 and rows[BO.key]["mute_reason"] == "calm"
    table = (await buzz("--format table moderation restricted")).out
    assert f"{datetime.fromtimestamp(end):%Y-%m-%d %H:%M}" in table and "timed out" in table
    assert "timed you out" in failure(await buzz(send, who=BO))[2]
    assert failure(await buzz("channels list", who=CY))[0] == 3

    assert (await buzz("moderation untimeout --pubkey Bo")).json
    assert (await buzz("moderation unban --pubkey Cy")).json
    assert (await buzz(send, who=BO)).json and (await buzz("channels list", who=CY)).json
    assert (await buzz("moderation restricted")).json == []
    log = (await buzz("--format table moderation audit")).out
    assert all(x in log for x in ("untimeout", "unban", "Ada", "Bo", "calm"))


@pytest.mark.parametrize("command", ["reports", "restricted", "audit"])
async def test_a_member_is_told_who_may_moderate(buzz, command):
    code, kind, message = failure(await buzz(f"moderation {command}", who=BO))
    assert (code, kind) == (3, "auth_error") and "owner and admins" in message


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("timeout --pubkey Bo", "--expires-in or --expires-at"),
        ("ban --pubkey Bo --expires-in 5 --expires-at 5", "only one"),
        ("ban --pubkey Bo --expires-at 3600", "not in the future"),
        ("resolve --report 12 --status resolved --action ban", "report_event_id"),
        (f"resolve --report {'a' * 64} --status resolved --action dismiss", "--status dismissed"),
    ],
)
async def test_bad_flags_change_nothing(relay, buzz, line, remedy):
    code, kind, message = failure(await buzz(f"moderation {line}"))
    assert (code, kind) == (1, "user_error") and remedy in message
    assert await relay.http(ADA, "GET", moderation.AUDIT_PATH) == (200, [])
