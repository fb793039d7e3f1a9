"""A read-only agent in the list of my agents."""

import pytest

from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.waiting import until


@pytest.mark.parametrize("size", [(80, 24), (160, 45)], ids=str)
async def test_it_shows_as_read_only_and_stays_so_when_its_limits_change(
    in_general, tmp_path, size
):
    async with in_general() as ada:
        await ada.resize(*size)
        host = ada.app.context.agents
        scout = await host.create(
            "Scout", "Watch", SCRIPTED_RUNTIME, tmp_path, ada.panes.current, read_only=True
        )
        await ada.sees("○ Scout")
        await ada.press("f2")
        await ada.sees("read-only, as its persona's tools are")
        await ada.press("b")
        await ada.sees("Limits of Scout")
        await ada.press("tab")
        await ada.say("9")
        await until(lambda: host.get(scout.key).limits.daily_turns == 9)
        assert host.get(scout.key).read_only
