import asyncio

import pytest

from buzz_agents.harness.state.term import LeaseTerm, Moment


@pytest.mark.parametrize("clock", ["monotonic", "wall"])
async def test_a_tool_call_waits_until_the_lease_is_confirmed_again(clock):
    async def allow(_call):
        return True

    term, now = LeaseTerm(60, "here", None, is_at_launch=True), Moment.now()
    assert await term.guarded(allow)("call")
    term.confirm(now._replace(**{clock: getattr(now, clock) - 61}))
    decision = asyncio.ensure_future(term.guarded(allow)("call"))
    await asyncio.sleep(0)
    assert not decision.done()
    term.confirm(Moment.now())
    assert await decision
    term.lost.set()
    assert not term.is_confirmed
