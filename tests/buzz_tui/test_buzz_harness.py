"""The owner of an agent that runs under Block's harness, which has few of our controls."""

from contextlib import asynccontextmanager

import pytest

from buzz_core.client.sync import agent_sessions
from buzz_core.nostr import Filter
from buzz_core.protocol import tags
from buzz_core.protocol.agents.directory import WORKING
from buzz_core.protocol.agents.usage import TokenCounts, Usage
from buzz_core.protocol.chat import reactions
from buzz_core.protocol.kinds import Kind
from tests.support.buzz_harness import under_buzz_harness
from tests.support.waiting import until


@pytest.fixture
def with_goose(in_general):
    @asynccontextmanager
    async def opening():
        async with (
            in_general(size=(120, 36)) as ada,
            under_buzz_harness(ada.workspace, ada.panes.current) as goose,
        ):
            await ada.sees("● Goose")
            yield ada, goose

    return opening


async def begin_turn(ada, goose):
    await goose.start_turn(ada.panes.current.id)
    await until(lambda: ada.workspace.agent_activity.sessions.under_buzz.models)


async def tagged(goose):
    wanted = Filter(kinds=[Kind.MESSAGE])
    events = await goose.client.http.query(wanted)
    return {each.content for each in events if goose.key in tags.people_of(each)}


async def test_one_that_is_silent_and_has_no_lease_is_named_as_the_cause(with_goose, monkeypatch):
    monkeypatch.setattr(agent_sessions, "_SECONDS", 0.1)
    async with with_goose() as (ada, _):
        await ada.say("/plan")
        await ada.sees("Goose runs under Buzz's harness", "that.")
        await ada.press("ctrl+u")
        await ada.say("/model")
        await ada.sees("NAME")


async def test_its_model_is_switched_from_the_list_that_it_sent(with_goose):
    async with with_goose() as (ada, goose):
        await begin_turn(ada, goose)
        await ada.say("/model")
        await ada.sees("● Small", "○ Large")
        await ada.pick("Goose's model", "lar")
        await ada.sees("Goose's model here is now large.")
        await ada.say("/model huge")
        await ada.sees("Goose did not switch: its runtime has no such model.")
        assert goose.model == "large"


async def test_its_turn_shows_and_can_be_cancelled_with_no_report(with_goose):
    async with with_goose() as (ada, goose):
        await begin_turn(ada, goose)
        await ada.press("f2")
        await ada.sees("# general (working)", "under Buzz's harness", "acts without asking you")
        await ada.press("p")
        await ada.sees("which has no rules")
        await ada.press("c")
        await until(lambda: tagged(goose))
        await goose.tell("turn_completed", turn_id="turn")
        await ada.stops_seeing("(working)")
        assert await tagged(goose) == {"!cancel"}


async def test_its_spend_counts_a_first_turn_and_tokens_with_no_total(with_goose):
    async with with_goose() as (ada, goose):
        counts = TokenCounts(90, 10, None, 0.25)
        for fields in (
            {"turn_seq": 1, "cumulative": counts, "delta_reliable": False},
            {"turn_seq": 2, "cumulative": TokenCounts(180, 20, None, 0.5), "turn": counts},
        ):
            usage = Usage("goose", "", **fields)
            await goose.client.publish(usage.encrypt(goose.client.identity.keys, ada.workspace.me))
        await ada.press("f2")
        await ada.sees("today 2 turns · ~200 tokens · ~$0.50")


async def test_no_task_is_promised_and_no_queue_is_said_to_go(with_goose):
    async with with_goose() as (ada, goose):
        await begin_turn(ada, goose)
        await ada.say("/dm Goose")
        await ada.sees("Message Goose")
        await ada.say("/new")
        await ada.sees("begins a fresh session")
        await ada.say("work")
        direct = ada.panes.current
        asked = await until(lambda: goose.client.http.query(Filter(kinds=[9], search="work")))
        await goose.client.publish(reactions.react(asked[0].id, WORKING))
        await until(lambda: direct.thread(asked[0].id)[0].agent_reactions)
        await ada.press("f8")
        await ada.sees("What it has queued here stays.")


async def test_a_follow_up_tags_it_unless_it_names_someone(with_goose):
    async with with_goose() as (ada, goose):
        await begin_turn(ada, goose)
        workspace, general = ada.workspace, ada.panes.current
        asked, other = [await workspace.send(general, x) for x in ("@Goose look", "elsewhere")]
        await until(lambda: general.thread(asked.id))
        for text, root in (("and then?", asked), ("@Ada note", asked), ("not for it", other)):
            await workspace.send(general, text, root.id)
        assert await tagged(goose) == {"@Goose look", "and then?"}
