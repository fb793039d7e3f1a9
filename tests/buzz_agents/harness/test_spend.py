"""Each token and dollar is booked once, whatever span a runtime reports."""

import pytest

from buzz_agents.config.runtimes import TokenReport
from buzz_agents.harness.acp.metering import SessionMeter
from buzz_agents.harness.state.ledger import SessionTotals
from buzz_core.protocol.agents import usage
from buzz_core.protocol.agents.observer import Cost, SessionUpdate
from tests.support.acp_steps import END, costs, ends_with, says, update
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.waiting import until

LOADS = (*SCRIPTED_RUNTIME, "--loads")


def used(tokens):
    return {"inputTokens": tokens, "outputTokens": 0, "totalTokens": tokens}


@pytest.mark.parametrize(
    ("total", "tokens", "expected"),
    [
        (5.5, 100, 0.5),  # It kept its total.
        (0.5, 100, 0.5),  # It started again.
        (6, 1200, 6),  # It started again, and one turn cost more than all before.
        (4.05, 10, 0.05),  # It kept an older total.
    ],
)
def test_a_resumed_session_is_charged_only_for_its_new_turn(total, tokens, expected):
    meter = SessionMeter(booked=SessionTotals(cost=5, tokens=1000), is_resumed=True)
    meter.take(SessionUpdate(cost=Cost(total)), 0)
    assert meter.measure(used(tokens), 1).cost == pytest.approx(expected)
    meter.take(SessionUpdate(cost=Cost(total + 0.25)), 0)
    assert meter.measure(used(1), 1).cost == pytest.approx(0.25)


def test_a_session_with_no_record_is_not_charged_for_its_past():
    meter = SessionMeter(is_resumed=True, is_known=False)
    meter.take(SessionUpdate(cost=Cost(40)), 0)
    assert meter.measure(used(100), 1).cost is None
    meter.take(SessionUpdate(cost=Cost(41)), 0)
    assert meter.measure(used(100), 1).cost == 1


def test_a_count_since_the_start_and_one_of_the_last_request():
    meter = SessionMeter(TokenReport.SINCE_START)
    counts = [meter.measure(x, 1).tokens.total_tokens for x in (used(30), None, used(75))]
    assert counts == [30, 0, 45]
    last = SessionMeter(TokenReport.LAST_REQUEST).measure(used(15), 5)
    assert (last.tokens.total_tokens, last.are_estimated) == (75, True)


@pytest.mark.e2e
async def test_a_total_that_survives_a_restart_is_not_charged_again(enrolled):
    for total in (2, 3):
        async with enrolled.running(command=LOADS):
            await enrolled.answer_to(await enrolled.play(says("Hi"), costs(total), ends_with(100)))
    assert (enrolled.spent().cost, enrolled.spent().tokens) == (3, 200)


def with_model(name):
    option = {"id": "model", "category": "model", "currentValue": name, "options": []}
    return update("config_option_update", configOptions=[option])


@pytest.mark.e2e
async def test_a_budget_in_dollars_holds_where_the_runtime_reports_no_cost(enrolled):
    async with enrolled.running("--daily-cost=1"):
        steps = (with_model("openai/gpt-4o"), says("Hi"), ends_with(1_000_000))
        await enrolled.answer_to(await enrolled.play(*steps))
        (refusal,) = await enrolled.answer_to(await enrolled.ask("again"))
        wanted = usage.records(enrolled.key, enrolled.owner.me, 0)
        (record,) = await until(lambda: enrolled.owner.client.http.query(wanted))
    assert "budget of $1.00" in refusal
    keys = enrolled.owner.identity.keys
    assert usage.spend_in(record, keys).cost == pytest.approx(2.5) and usage.is_estimate(
        record, keys
    )


@pytest.mark.e2e
async def test_a_budget_in_dollars_says_when_a_model_has_no_price(enrolled):
    async with enrolled.running("--daily-cost=1"):
        question = await enrolled.play(with_model("homemade"), says("Hi"), ends_with(100))
        assert any("no price for “homemade”" in x for x in await enrolled.words(question, 2))
        assert await enrolled.answer_to(await enrolled.play(says("Hi"), END)) == ["Hi"]


def test_a_cancelled_turn_that_reports_nothing_is_estimated():
    meter = SessionMeter(TokenReport.LAST_REQUEST)
    meter.take(SessionUpdate(used=100), 0)
    meter.measure(used(100), 1)
    cut = meter.measure(used(0), 3, is_cut=True)
    assert (cut.tokens.total_tokens, cut.are_estimated) == (300, True)
