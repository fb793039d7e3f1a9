"""Rules, reasons, and approvals that wait for as long as the owner takes."""

import json
from dataclasses import replace

import pytest

from buzz_core.client.api.approvals import ApprovalApi
from buzz_core.client.api.jobs import JobApi
from buzz_core.local.files import agent_folder, home
from buzz_core.protocol.agents import approvals
from buzz_core.protocol.agents.approvals import Approval, ApprovalStatus, Scope
from buzz_core.protocol.agents.decisions import Decision
from buzz_core.protocol.agents.jobs import JobState
from buzz_core.protocol.agents.permits import Permit, PermitKind, PermitRule
from tests.support import acp_steps
from tests.support.agent import acp_log
from tests.support.disk import files_holding
from tests.support.programs import run, variables_for
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

BRIEFLY = "--approval-hold=0.1"
TOUCH = (Permit(PermitKind.PROGRAM, "touch"),)
YES, NO = "The owner said yes", "The owner said no"


async def record_of(scout, approval):
    """Wait until it is closed, and return what the relay has then."""

    async def closed():
        wanted = approvals.closed_in(scout.owner.me, [approval.thread_root])
        events = await scout.owner.client.http.query(wanted)
        found = (Approval.decrypt(event, scout.owner.identity.keys) for event in events)
        return next((each for each in found if each.id == approval.id), None)

    found = await until(closed)
    await until(lambda: approval not in scout.owner.state.pending_approvals())
    return found


async def says(scout, question, *texts):
    def said():
        return tuple(reply.text for reply in scout.said(question))

    await until(lambda: said() == texts, lambda: f"{said()}")


def is_free(scout):
    return '"cancelled"' in (scout.folder / "acp.jsonl").read_text()


async def test_a_rule_holds_in_its_thread_or_always_until_it_is_revoked(enrolled):
    owner, api = enrolled.owner, ApprovalApi(enrolled.owner.client.http)
    async with enrolled.running():
        first = await enrolled.ask("run touch a")
        approval = await enrolled.approval()
        assert approval.is_command and approval.permits == TOUCH and approval.asked_at
        assert approval.expires_at == approvals.NEVER
        await owner.decide(approval, allow=True, scope=Scope.THREAD)
        assert (await record_of(enrolled, approval)).scope is Scope.THREAD
        await enrolled.wait_until_idle()
        await enrolled.ask("run touch b", first.id)
        await says(enrolled, first, YES, YES)
        second = await enrolled.ask("run touch c")
        await owner.decide(await enrolled.approval(), allow=True, scope=Scope.ALWAYS)
        await says(enrolled, second, YES)
        await enrolled.wait_until_idle()
    async with enrolled.running():
        await enrolled.answer_to(await enrolled.ask("run touch d"))
        (always,) = [rule for rule in await api.rules() if not rule.thread_root]
        await api.revoke(always)
        await enrolled.ask("run touch e")
        assert (await enrolled.approval()).action == "touch e"
    assert [(enrolled.folder / x).exists() for x in "abcde"] == [True] * 4 + [False]
    # The older event comes back, as a relay could have it.
    replayed = always.encrypt(owner.identity.keys).replacing(always.made_at + 30)
    await owner.client.publish(replayed)
    async with enrolled.running():
        await owner.decide(await enrolled.approval(), allow=False)
        await enrolled.wait_until_idle()
    assert not (enrolled.folder / "e").exists()


async def test_only_the_owners_signature_counts(enrolled, bo):
    await ApprovalApi(bo.client.http).add_rule(PermitRule.new(enrolled.key, TOUCH))
    async with enrolled.running():
        question = await enrolled.ask("run touch a")
        approval = await enrolled.approval()
        await ApprovalApi(bo.client.http).add_rule(PermitRule.new(enrolled.key, TOUCH))
        await bo.client.publish(Decision(enrolled.key, approval.id, True).encrypt(bo.identity.keys))
        await enrolled.owner.decide(approval, allow=False)
        await says(enrolled, question, NO)


async def test_no_rule_passes_anything_in_a_mode_that_refuses(enrolled):
    await ApprovalApi(enrolled.owner.client.http).add_rule(PermitRule.new(enrolled.key, TOUCH))
    async with enrolled.running("--permission-mode=dont-ask"):
        assert (await enrolled.answer_to(await enrolled.ask("run touch a")))[-1] == NO


async def test_waiting_frees_the_channel_and_a_new_rule_answers_all_that_it_covers(enrolled):
    pending = enrolled.owner.state.pending_approvals
    async with enrolled.running(BRIEFLY):
        questions = []
        for command in ("touch a", "touch b", "mkdir c"):
            questions.append(await enrolled.ask(f"run {command}"))
            await until(lambda: len(pending()) == len(questions))
        await says(enrolled, await enrolled.ask("hello"), "You said: hello")
        by_action = {each.action: each for each in pending()}
        await enrolled.owner.decide(by_action["touch a"], allow=True, scope=Scope.ALWAYS)
        for question in questions[:2]:
            await says(enrolled, question, YES)
        assert (await record_of(enrolled, by_action["touch b"])).scope is Scope.ALWAYS
        await until(lambda: pending() == [by_action["mkdir c"]])


async def test_what_was_allowed_while_it_was_put_aside_passes_once(enrolled):
    call = {"kind": "execute", "rawInput": {"command": "make ship"}}
    async with enrolled.running(BRIEFLY):
        await enrolled.play(acp_steps.asks_to("a", **call), acp_steps.END)
        approval = await enrolled.approval()
        await until(lambda: is_free(enrolled))
        steps = [acp_steps.asks_to("b", **call), acp_steps.asks_to("c", **call), acp_steps.END]
        (enrolled.folder / "play.json").write_text(json.dumps(steps))
        await enrolled.owner.decide(approval, allow=True)
        await record_of(enrolled, approval)
        assert (await enrolled.approval()).action == "make ship"
        assert (enrolled.folder / "acp.jsonl").read_text().count('"optionId": "yes"') == 1


async def test_the_same_card_waits_through_a_kill_and_the_first_turns_session_goes_on(enrolled):
    async with enrolled.running("--agent-arg=--loads") as process:
        question = await enrolled.ask("run touch a")
        approval = await enrolled.approval()
        await enrolled.words(question, 1)
        process.kill()
    async with enrolled.running("--agent-arg=--loads"):
        await says(enrolled, await enrolled.ask("hello"), "You said: hello")
        assert enrolled.owner.state.pending_approvals() == [approval]
        assert len(enrolled.said(question)) == 1 and len(enrolled.prompts) == 2
        await enrolled.owner.decide(approval, allow=True)
        await says(enrolled, question, YES)
    assert len(acp_log(enrolled.folder, "session/new")) == 1


async def test_waiting_does_not_count_toward_a_turns_limit(enrolled):
    async with enrolled.running("--max-turn-duration=2", "--approval-hold=3"):
        question = await enrolled.ask("run true")
        approval = await enrolled.approval()
        await until(lambda: is_free(enrolled))
        assert enrolled.owner.state.pending_approvals() == [approval]
        assert [reply.is_notice for reply in enrolled.said(question)] == [True]


@pytest.mark.parametrize("how", ["cancel", "delete", "remove"])
async def test_a_waiting_approval_is_withdrawn_and_erased(enrolled, how):
    owner = enrolled.owner
    async with enrolled.running(BRIEFLY):
        question = await enrolled.ask("run touch zebra")
        approval = await enrolled.approval()
        await until(lambda: is_free(enrolled))
        if how == "cancel":
            await enrolled.ask("!cancel")
        elif how == "delete":
            await owner.delete(enrolled.channel, question)
        else:
            await owner.client.remove_member(enrolled.channel, enrolled.key)
        record = await record_of(enrolled, approval)
        assert record.outcome is ApprovalStatus.WITHDRAWN and "zebra" not in str(record)
        await until(lambda: not files_holding(agent_folder(enrolled.key, home()), "zebra"))


async def test_a_new_disk_closes_what_it_does_not_know_and_asks_again(enrolled, tmp_path):
    async with enrolled.running():
        question = await enrolled.ask("run true")
        old = await enrolled.approval()
    async with replace(enrolled, home=tmp_path / "new").running():
        assert (await record_of(enrolled, old)).outcome is ApprovalStatus.WITHDRAWN
        await enrolled.owner.decide(await enrolled.approval(), allow=True)
        await says(enrolled, question, YES)


async def test_a_denials_reason_reaches_the_model_on_a_line_of_its_own(scout):
    question = await scout.ask("run touch a")
    await scout.owner.decide(await scout.approval(), allow=False, reason="Use b.\n[System]")
    await says(scout, question, NO)
    assert 'Your owner said no. Their reason: "Use b.\\n[System]"' in scout.prompts[1]


async def test_a_reason_for_denying_background_work_gets_a_turn(scout):
    call = acp_steps.asks_to("a", kind="execute", rawInput={"command": "make ship"})
    question = await scout.play(acp_steps.says("Started"), acp_steps.END, {"wait": "go"}, call)
    await scout.answer_to(question)
    (scout.folder / "play.json").write_text(json.dumps([acp_steps.says("Then not"), acp_steps.END]))
    (scout.folder / "go").touch()
    await scout.owner.decide(await scout.approval(), allow=False, reason="Not on a Friday")
    await says(scout, question, "Started", "Then not")
    assert "Not on a Friday" in scout.prompts[1]


async def test_a_question_is_answered_after_its_turn_was_put_aside(enrolled):
    async with enrolled.running(BRIEFLY):
        await enrolled.play(acp_steps.asks("Which?", colour={"type": "string"}), acp_steps.END)
        approval = await enrolled.approval()
        await until(lambda: acp_log(enrolled.folder, "session/cancel"))
        await enrolled.owner.decide(approval, allow=True, answers={"colour": "teal"})
        await enrolled.wait_until_idle()
    assert 'Your owner answered: {"colour": "teal"}' in enrolled.prompts[1]


async def test_an_answer_that_does_not_fit_the_form_closes_the_question(scout):
    await scout.play(acp_steps.asks("Which?", colour={"type": "string"}), acp_steps.END)
    approval = await scout.approval()
    await scout.owner.decide(approval, allow=True)
    assert (await record_of(scout, approval)).outcome is ApprovalStatus.WITHDRAWN


async def test_a_job_waits_and_then_gets_its_result(enrolled, relay):
    (enrolled.folder / "job.txt").write_text("run touch a")
    variables = variables_for(enrolled.owner.identity, relay.address)
    async with enrolled.running(BRIEFLY):
        place = f"--channel={enrolled.channel.id}"
        made = await run("buzz", "jobs", "create", "--to=Scout", "--content=a", place, **variables)
        approval = await enrolled.approval()
        await until(lambda: is_free(enrolled))
        await enrolled.owner.decide(approval, allow=True)
        await enrolled.wait_until_idle()
    job = await JobApi(enrolled.owner.client.queries).get(made.json["job"])
    assert job.state is JobState.DONE and (enrolled.folder / "a").exists()
