"""An agent that a moderator has timed out or banned, or whose channel was archived."""

import time

import pytest

from buzz_core.client.state.progress import ProgressState, progress_of
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.kinds import MODERATION_COMMAND_KINDS
from buzz_core.protocol.people import moderation, roster
from buzz_tui.screens.agents.summary import report_of
from tests.support.agent import Scout
from tests.support.programs import run, variables_for
from tests.support.relay import person, running_relay
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


@pytest.fixture
async def moderated(tmp_path):
    """An agent of Ada's, and the relay's owner."""
    founder, ada = person(), person()
    async with running_relay(tmp_path / "relay", founder.key) as relay:
        moderator = await relay.peer(founder)
        await moderator.publish(roster.add(ada.key))
        yield await Scout.enrol(relay, tmp_path / "work", ada), moderator


def start(scout):
    variables = variables_for(scout.identity, scout.owner.relay)
    return run("buzz-acp", "--agent-command=true", **variables)


async def test_requests_wait_out_a_timeout_and_the_owner_sees_why(moderated):
    scout, moderator = moderated
    ada = scout.owner

    def progress():
        posts = scout.channel.thread(second.id)
        return [
            each.state for post in posts for each in progress_of(ada.state, scout.channel, post)
        ]

    async with scout.running("--poll-interval=0.5"):
        await moderator.publish(moderation.timeout(scout.key, int(time.time()) + 3600))
        first = await scout.ask("one")
        reason = await until(lambda: report_of(ada, ada.state.people[scout.key]).timed_out)
        assert "so it cannot post" in reason and "timed you out until" in reason
        second = await scout.ask("two")
        await until(lambda: progress() == [ProgressState.TIMED_OUT])
        assert not any("Content: @Scout two" in each for each in scout.prompts)
        await moderator.publish(moderation.end_timeout(scout.key))
        assert await scout.answer_to(second) == ["You said: two"]
        # A turn that overlaps the timeout may have lost a post, and then also says so.
        answer, *notices = await scout.answer_to(first)
        assert answer == "You said: one" and all("cut short" in each for each in notices)
        await until(lambda: not ada.state.people.timed_out)


async def test_a_start_during_a_timeout_waits_for_its_end(moderated, monkeypatch):
    monkeypatch.setattr(
        "relay.policy.moderation._DURING_A_TIMEOUT", MODERATION_COMMAND_KINDS
    )  # As Buzz's.
    scout, moderator = moderated
    await moderator.publish(moderation.timeout(scout.key, int(time.time()) + 3600))
    async with scout.running(ready="timed you out until"):
        asked = await scout.ask("one")
        await moderator.publish(moderation.end_timeout(scout.key))
        assert await scout.answer_to(asked) == ["You said: one"]


async def test_it_stops_when_its_owner_is_banned(moderated):
    scout, moderator = moderated
    async with scout.running() as process:
        await moderator.publish(moderation.ban(scout.owner.me))
        assert await process.wait() == 0
    assert "banned this agent's key or its owner's" in (await start(scout)).err


async def test_it_hears_a_channel_that_was_archived_when_it_started(enrolled):
    client, lab = enrolled.owner.client, enrolled.channel
    await client.update_channel(lab, ChannelChanges(archived=True))
    async with enrolled.running("--poll-interval=3600"):
        for text in ("one", "two"):
            await client.update_channel(lab, ChannelChanges(archived=False))
            assert await enrolled.answer_to(await enrolled.ask(text)) == [f"You said: {text}"]
            await client.update_channel(lab, ChannelChanges(archived=True))
