"""A release workflow is written in the TUI, and approved there after the relay was killed."""

import pytest

from tests.support.programs import relay_process, unused_port
from tests.support.waiting import until
from tests.support.window import window

pytestmark = pytest.mark.e2e


async def test_a_release_is_approved_after_a_relay_restart(tmp_path, home):
    arguments = (tmp_path / "relay", "--port", str(unused_port()))
    async with (
        relay_process(*arguments) as (first, address),
        window(home, (80, 24), relay=address.websocket, name="Ada") as ada,
    ):
        await ada.sees("# general")
        await until(lambda: ada.panes.is_ready and ada.panes.current.is_current)
        await ada.say("/workflows")
        await ada.sees("No workflow yet")
        await ada.press("n")
        await ada.sees("A release that waits")
        await ada.press("enter")
        await ada.sees("Valid: 2 steps")
        await ada.press("x", "ctrl+s")
        await ada.sees("Line 1: “xname” has no meaning")
        await ada.press("delete")
        await ada.sees("Valid: 2 steps")
        await ada.press("ctrl+s")
        await ada.sees("on message_posted · 2 steps")
        await ada.press("escape")
        await ada.say("ship 2.4")
        await until(ada.workspace.state.workflow_approvals.waiting)

        first.kill()
        await first.wait()
        await until(lambda: ada.workspace.state.offline_reason)
        async with relay_process(*arguments):
            await until(lambda: not ada.workspace.state.offline_reason)
            await ada.press("ctrl+y")
            await ada.sees(
                "Release needs your approval", "Go ahead with: ship 2.4?", "enter decide"
            )
            await ada.press("enter")
            await ada.sees("y approve")
            await ada.answer("y")
            await ada.sees("Approved: ship 2.4", "Buzz")
            assert ada.text.count("Approved: ship 2.4") == 1
            assert len(ada.workspace.needs.all()) == 0

            await ada.say("/workflows")
            await ada.sees("1 workflow")
            await ada.press("t")
            await ada.sees("Run Release")
            await ada.say("[b]2.5")
            await ada.sees("! ask       waits for approval by Ada", "✓ announce  completed")
            await ada.press("home", "enter")
            await ada.sees("Go ahead with: [b]2.5?")
            await ada.answer("n")
            await ada.say("/workflows")
            await ada.sees("1 workflow")
            await ada.press("enter")
            await ada.sees("✗ ask       denied by Ada")
            await ada.press("escape", "d")
            await ada.sees("Delete Release?")
            await ada.press("enter")
            await ada.sees("No workflow yet")
