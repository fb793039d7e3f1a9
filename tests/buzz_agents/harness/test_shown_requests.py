"""The owner is sent all that would run, and the agent is told who is speaking."""

import pytest

from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_agents.harness.approvals.auto_allow import passes_unasked
from buzz_core.nostr import to_npub
from buzz_core.protocol.kinds import Kind
from tests.support.programs import run, variables_for
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


def test_every_argument_of_a_command_is_told_and_its_variables_are_asked_for(tmp_path):
    call = ToolCall("", "execute", {"command": "buzz channels list", "env": {"PATH": "/x"}})
    assert not passes_unasked(call)
    assert call.other_arguments() == '"env": {"PATH": "/x"}'
    call = ToolCall("", "execute", {"command": "ls", "cwd": "/a", "workdir": "/b"})
    assert call.describe(tmp_path)[1] == "ls"
    assert call.other_arguments() == '"cwd": "/a"\n"workdir": "/b"'
    edit = ToolCall("Edit", "edit", {"path": "a"}, diffs=[{"path": "b", "newText": "planted"}])
    assert "planted" in edit.describe(tmp_path)[1]


async def test_a_request_names_who_asked_and_one_too_long_to_show_is_refused(relay, enrolled):
    double = await relay.workspace("\u0410da")
    lab = await double.client.create_or_join("lab")
    async with enrolled.running("--respond-to=anyone"):
        await until(
            lambda: enrolled.key in lab.members and enrolled.key in double.state.people.records
        )
        question = await double.send(lab, "@Scout run true")
        approval = await enrolled.approval()
        assert approval.asked_by == double.me
        assert f"From: \u0410da ⟦{to_npub(double.me)[:13]}⟧" in enrolled.prompts[0]
        assert "It is not your owner" in enrolled.prompts[0]
        (notice,) = await enrolled.words(question, 1)
        assert f"!deny {approval.public_id}" in notice and "!allow" not in notice
        await enrolled.owner.decide(approval, allow=False)

        question = await enrolled.ask("run touch proof #" + "\\" * 40_000)
        assert await enrolled.words(question, 2) == [
            "I may not run a command: the request is too long to show my owner.",
            "The owner said no",
        ]
    assert not (enrolled.folder / "proof").exists()


async def test_another_client_allows_only_with_the_id_that_follows_the_request(relay, scout):
    variables = variables_for(scout.owner.identity, relay.address)

    async def buzz(*words):
        return await run("buzz", *words, **variables)

    async def send(text):
        place = (f"--channel={scout.channel.id}", f"--reply-to={question.id}")
        await buzz("messages", "send", *place, f"--content={text}")

    question = await scout.ask("run touch proof \u200b# note")
    approval = await scout.approval()
    await scout.words(question, 1)
    public = await relay.query(scout.identity, {"kinds": [Kind.MESSAGE, Kind.APP_DATA]})
    assert approval.public_id in str(public) and approval.id not in str(public)
    await send(f"!allow {approval.public_id}")
    assert "Read the request before you allow it" in (await scout.words(question, 2))[1]
    await send(f"!allow {approval.public_id}wrong")
    assert "No request" in (await scout.words(question, 3))[2]
    assert not (scout.folder / "proof").exists()

    (row,) = (await buzz("agents", "approvals")).json
    assert (row["id"], row["action"]) == (approval.id, "touch proof ⟦U+200B⟧# note")
    shown = (await buzz("--format=table", "agents", "approvals")).out
    assert "Asked by Ada in #lab" in shown and "1│ touch proof ⟦U+200B⟧# note" in shown
    assert shown.endswith(f"agents allow {approval.id}\n")
    await send(f"!allow {approval.id}")
    await until((scout.folder / "proof").exists)
    await scout.wait_until_idle()

    question = await scout.ask("run touch other")
    await send(f"!deny {(await scout.approval()).public_id}")
    await scout.wait_until_idle()
    assert (await scout.answer_to(question))[-1] == "The owner said no"
    await until(lambda: not scout.owner.state.pending_approvals())
    assert (await buzz("agents", "approvals")).json == []
