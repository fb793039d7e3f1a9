"""An emoji or a member in a workflow, written as people write them."""

import pytest

from buzz_core.client.api.workflows import WorkflowApi
from buzz_core.errors import InvalidInput
from buzz_core.protocol import tags, workflows
from buzz_core.protocol.chat import messages
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members, profiles
from buzz_core.protocol.workflows import RunStatus
from buzz_core.workflows import member_names
from tests.support.waiting import until
from tests.support.workflows import Flow, say

APPROVAL = """\
name: Déploy 🚀
trigger: {on: message_posted}
steps:
  - id: ask
    action: request_approval
    from: '@lead'
    message: Ship it?
  - {id: tell, action: send_dm, to: Lead, text: Done}  # Kept.
"""


@pytest.mark.parametrize(
    "trigger",
    [
        {"emoji": "white_check_mark"},
        {"emoji": ":white_check_mark:"},
        {"emoji": "✅\ufe0f"},
        {"filter": 'trigger_emoji == "white_check_mark"'},
        {"filter": '"eyes" != trigger_emoji && trigger_author != ""'},
    ],
    ids=str,
)
async def test_a_reaction_fires_a_trigger_in_any_spelling(relay, trigger):
    ada = await relay.peer()
    channel = await ada.create()
    step = say("Got {{trigger.emoji}}")
    flow = await Flow.save(relay, ada.identity, channel, step, on="reaction_added", **trigger)
    message = await ada.publish(messages.post(channel, "Ready"))
    for written in ("👀", "✅", ":white_check_mark:"):
        await ada.publish(tags.stamped(Kind.REACTION, written, ("e", message.id)))
    await flow.reaches(RunStatus.COMPLETED, 2)
    assert await flow.posts() == ["Got ✅", "Got :white_check_mark:"]


async def test_a_name_is_the_member_who_had_it_when_the_workflow_was_saved(relay):
    ada, lead, outsider = await relay.peer(), await relay.peer(), await relay.peer()
    channel = await ada.create()
    api = WorkflowApi(await relay.http_client(ada.identity))
    await outsider.publish(profiles.describe("lead"))
    with pytest.raises(InvalidInput, match="Line 8: Nobody here is called Lead"):
        await api.save(channel, APPROVAL)

    await lead.publish(profiles.describe("Lead"))
    await ada.publish(members.add(channel, lead.key))
    id_ = workflows.result_in((await api.save(channel, APPROVAL)).message)["workflow_id"]
    await ada.publish(members.add(channel, outsider.key))
    await ada.publish(messages.post(channel, "Go"))

    (run,) = await until(lambda: waiting_runs(api, id_))
    assert run.approvals[0].approver_spec == lead.key
    with pytest.raises(InvalidInput, match="2 people are called"):
        await api.save(channel, APPROVAL)


async def waiting_runs(api, id_):
    return [each for each in await api.runs(id_, 10) if each.approvals]


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_only_the_names_are_replaced(start, line_end):
    wanted = APPROVAL.replace("'@lead'", '"KEY"  # @lead').replace("to: Lead", 'to: "KEY"')
    given = start + APPROVAL.replace("\n", line_end)
    assert member_names.with_keys(given, lambda _: "KEY") == wanted.replace("\n", line_end)
