"""The workflow screens, as a newcomer meets them."""

import pytest

from buzz_core.protocol import workflows
from buzz_core.protocol.chat import messages
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.members import Role
from buzz_tui import clock
from tests.buzz_tui.test_snapshots import matches_snapshot  # noqa: F401 - a fixture
from tests.support.waiting import until
from tests.support.window import window
from tests.support.workflows import Flow, say, text_of


@pytest.mark.parametrize("size", [(80, 24), (160, 45)], ids=["80x24", "160x45"])
async def test_workflows(home, size, matches_snapshot, monkeypatch):  # noqa: F811
    monkeypatch.setattr(clock, "moment_label", lambda _: "Today 10:41")
    async with window(home, size, name="Ada", channel="release") as me:
        await me.sees("Message #release")
        await me.say("/workflows")
        await me.sees("No workflow yet")
        await me.press("n")
        await me.sees("A reminder")
        await me.press("enter")
        await me.sees("Valid: 2 steps")
        await me.press(*["down"] * 6, "end", "s")
        await matches_snapshot(me, "editor", "Line 7: “request_approvals” is unknown")
        await me.press("escape")
        await me.sees("Your draft is kept")
        await me.press("n", "enter")
        await me.sees("your draft", "request_approvals")
        await me.press("ctrl+r")
        await me.sees("Valid: 2 steps")
        await me.press("ctrl+s")
        await me.sees("1 workflow")
        await me.press("n")
        await me.sees("A reminder")
        await me.press("down", "enter")
        await me.sees("Valid: 1 step")
        await me.press("ctrl+s")
        await matches_snapshot(me, "list", "2 workflows", "on schedule 0 9 * * MON-FRI UTC")
        await me.press("up", "t")
        await matches_snapshot(me, "start", "Stands for trigger.text")
        await me.say("ship 2.4")
        await me.sees("waits for approval by Ada")
        await until(me.workspace.state.workflow_approvals.waiting)
        await me.press("enter")
        await me.sees("Go ahead with: ship 2.4?", "Set off by Ada", "y approve  n deny  tab note")
        await me.press("tab")
        await me.say("Not on a Friday")
        await me.sees("Your note: Not on a Friday")
        await me.answer("n")
        await me.sees("Ada denied workflow")
        await me.say("/workflows")
        await me.sees("2 workflows")
        await me.press("home", "t")
        await me.sees("Run Release")
        await me.say("ship 2.5")
        await me.sees("waits for approval by Ada")
        await until(me.workspace.state.workflow_approvals.waiting)
        await me.press("enter")
        await me.answer("y")
        await me.say("/workflows")
        await me.sees("2 workflows")
        await me.press("home", "enter")
        await me.sees("✓ announce")
        me.app.clear_notifications()
        await matches_snapshot(me, "runs", "approved by Ada", "denied by Ada: Not on a Friday")


async def test_anothers_workflow_is_read_and_a_long_reason_is_whole(relay, bo, in_general):
    async with in_general(size=(80, 24)) as ada:
        call = {"action": "call_webhook", "url": relay.address.http}
        flow = await Flow.save(relay, bo.identity, bo.general.id, call, say("x"), on="webhook")
        await flow.workflow_api.trigger(flow.id)
        await flow.reaches("failed")
        await ada.say("/workflows")
        await ada.sees("No workflow yet", "shown only to admins")
        await ada.press("escape")
        await bo.client.add_member(bo.general, ada.workspace.me, Role.ADMIN)
        await ada.say("/workflows")
        await ada.sees("1 workflow")
        await ada.press("enter")
        await ada.sees("--allow-private-webhooks", "not run")
        await ada.press("escape")
        await ada.sees("1 workflow")
        await ada.press("t")
        await ada.sees("Only its author can run")
        await ada.press("e")
        await ada.sees("only its author can change it", "call_webhook")


async def test_the_channel_shows_a_waiting_approval_and_which_workflow_posts(relay, bo, in_general):
    async with in_general(size=(80, 24)) as ada:
        ask = {"action": "request_approval", "from": ada.workspace.me, "message": "Ship it?"}
        flow = await Flow.save(relay, bo.identity, bo.general.id, ask, say("Out"), on="webhook")
        await flow.workflow_api.trigger(flow.id)
        await ada.sees(
            "Workflow Test asked Ada for approval", "Test needs your approval", "^r review"
        )
        await ada.press("ctrl+r")
        await ada.sees("Ship it?")
        await ada.answer("y")
        await ada.sees("Ada approved workflow Test", "Buzz workflow Test", "Out")
        await ada.stops_seeing("needs your approval")
        await bo.client.publish(
            messages.from_workflow(messages.post(bo.general.id, "Posing"), "Payday")
        )
        await ada.sees("Posing")
        assert "Payday" not in ada.text


async def test_a_token_is_steered_to_a_secret_which_is_never_shown(home):
    async with window(home, (80, 24), name="Ada", channel="release") as me:
        await me.sees("Message #release")
        await me.say("/workflows")
        await me.sees("No workflow yet")
        await me.press("n")
        await me.sees("with a secret")
        await me.press(*["down"] * 4, "enter")
        await me.sees("Valid: 1 step")
        await me.press(*["down"] * 9, "end", *["left"] * 14, "backspace")
        await me.sees("may hold a token")
        await me.press(".")
        await me.stops_seeing("may hold a token")
        await me.press("ctrl+s")
        await me.sees("Press s to set PAGER_TOKEN, PAGER_URL")
        await me.press("s")
        await me.sees("PAGER_TOKEN  not set")
        await me.press("enter")
        await me.sees("Set PAGER_TOKEN")
        await me.press(*"hunter2")
        await me.sees("•••••••")
        assert "hunter2" not in me.text
        await me.press("enter")
        await me.sees("PAGER_TOKEN  set", "PAGER_URL    not set")
        await me.press("d")
        await me.sees("Delete PAGER_TOKEN?")
        await me.press("enter")
        await me.sees("PAGER_TOKEN  not set")


async def test_an_approval_names_the_thread_where_its_run_began(relay, bo, in_general):
    async with in_general() as ada:
        root = await bo.send(bo.general, "Release 2.4")
        ask = {"action": "request_approval", "from": ada.workspace.me, "message": "Ship it?"}
        await Flow.save(relay, bo.identity, bo.general.id, ask)
        thread = messages.Thread.under(root.id)
        await bo.client.publish(messages.post(bo.general.id, "ship", thread=thread))
        await ada.sees("needs your approval")
        await ada.press("ctrl+y")
        await ada.sees("Inbox", "In # general, thread “Release 2.4”. Set off by Bo.")
        await ada.press("enter")
        await ada.sees("y approve", "thread “Release 2.4”")


async def test_opening_the_client_signs_a_copy_without_tokens_for_agents(relay, in_general):
    call = {"action": "call_webhook", "url": "https://a.test/hunter2"}
    async with in_general() as ada:
        me, channel = ada.workspace.identity, ada.panes.conversation.id
        text = text_of(call, say("@Scout it is out"))
        await ada.workspace.client.publish(workflows.save(channel, workflows.new_id(), text))
    async with in_general():
        (copy,) = await until(lambda: relay.query(me, {"kinds": [Kind.MASKED_WORKFLOW]}))
    assert "@Scout it is out" in copy.content and "hunter2" not in copy.content
