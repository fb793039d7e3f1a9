import asyncio

import pytest

from buzz_agents.harness.state.term import ClockReading, LeaseTerm


@pytest.mark.parametrize("clock", ["monotonic", "wall"])
async def test_a_tool_call_waits_until_the_lease_is_confirmed_again(clock):
    term, now = LeaseTerm(60, "here", None, is_at_launch=True), ClockReading.now()
    await term.confirmed()
    term.confirm(now._replace(**{clock: getattr(now, clock) - 61}))
    decision = asyncio.ensure_future(term.confirmed())
    await asyncio.sleep(0)
    assert not decision.done()
    term.confirm(ClockReading.now())
    await decision
    assert term.is_confirmed
    term.lost.set()
    assert not term.is_confirmed
