"""What a session does beside answering: it breaks, works between turns, asks, and is steered."""

import base64
import io
import os
import subprocess
import sys

import psutil
import pytest
from PIL import Image

from buzz_agents.harness.processes import ProcessTree
from buzz_core.client.api import transfers
from buzz_core.errors import InvalidInput, Refused
from buzz_core.local.files import agent_folder, home
from buzz_core.protocol.agents.approvals import ApprovalKind
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.chat import media, messages
from tests.support.acp_steps import END, asks, asks_to, calls, costs, ends_with, says, update
from tests.support.agent import acp_log, acp_messages
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

LOADS = (*SCRIPTED_RUNTIME, "--loads")
TOUCH = {"kind": "execute", "rawInput": {"command": "touch x"}}


def told(scout):
    """The harness's answers to the runtime's requests."""
    return [each["result"] for each in acp_messages(scout.folder, None) if "result" in each]


async def session_of(scout):
    return (await scout.answer_to(await scout.ask("session")))[-1].removeprefix("This is ")


async def test_a_session_that_cannot_go_on_is_replaced_and_the_request_tried_again(scout):
    broken = await session_of(scout)
    (scout.folder / f"{broken}.broken").touch()
    notice, answer = await scout.answer_to(await scout.ask("hello"))
    assert "trying again in a new session" in notice and "Session not found" in notice
    assert answer == "You said: hello" and "Watch the builds." in scout.prompts[-1]
    assert await scout.answer_to(await scout.ask("more")) == ["You said: more"]
    assert scout.spent().turns == 3


@pytest.mark.parametrize("initial", ["", "Warm up."])
async def test_a_failure_that_a_new_session_shares_does_not_cost_the_old_one(enrolled, initial):
    async with enrolled.running(f"--initial-message={initial}", command=LOADS):
        first = await session_of(enrolled)
        _, failure = await enrolled.answer_to(await enrolled.ask("fail the provider is down"))
        assert failure.startswith("I could not answer")
        assert await session_of(enrolled) == first


@pytest.mark.parametrize("words", ["Context limit reached", "it has 201,429 tokens"])
async def test_a_full_context_is_no_limit_to_wait_for(scout, words):
    await session_of(scout)
    notice, failure = await scout.answer_to(await scout.ask(f"fail {words}"))
    assert "new session" in notice and failure.startswith("I could not answer")


async def test_a_limit_in_the_new_session_does_not_bring_the_broken_one_back(enrolled):
    async with enrolled.running("--retry-delay=0.01", command=LOADS):
        (enrolled.folder / f"{await session_of(enrolled)}.broken").touch()
        (limit := enrolled.folder / "limit").touch()
        question = await enrolled.ask("limited")
        await until(lambda: len(enrolled.prompts) > 6)
        limit.unlink()
        said = await enrolled.answer_to(question)
    assert sum("new session" in each for each in said) == 1 and said[-1] == "You said: limited"


async def test_a_quiet_tool_call_is_not_idle(enrolled):
    async with enrolled.running(
        "--idle-timeout=0.3", "--silence-notice=0", "--max-turn-duration=2"
    ):
        question = await enrolled.play(calls("c", "in_progress"), {"wait": "never"})
        assert "did not finish within 2 seconds" in (await enrolled.answer_to(question))[0]


async def test_an_action_refused_under_dont_ask_shows_in_the_thread(enrolled):
    async with enrolled.running("--permission-mode=dont-ask"):
        question = await enrolled.play(
            asks_to("a", **TOUCH), asks_to("b", **TOUCH), says("No"), END
        )
        notice, answer = await enrolled.answer_to(question)
    assert "refused when I tried to run a command" in notice and "dont-ask" in notice
    assert answer == "No" and "touch" not in notice


async def test_a_runtime_that_acts_unasked_is_reported(enrolled):
    async with enrolled.running():
        said = await enrolled.answer_to(await enrolled.play(calls("a", **TOUCH), says("Ok"), END))
        state = await enrolled.sessions.state(enrolled.key, enrolled.channel.id, may_start=False)
    assert "ran a command without asking" in said[0] and state.asks is False


async def test_work_between_turns_belongs_to_its_thread(scout):
    question = await scout.play(
        *(says("Started."), costs(1), ends_with(100), {"wait": "go"}),
        *(says("Let me see."), asks_to("a", **TOUCH), calls("a", **TOUCH)),
        *(says("It has passed."), costs(1.5, used=200)),
    )
    assert await scout.answer_to(question) == ["Started."]
    (scout.folder / "go").touch()
    approval = await scout.approval()
    assert (approval.thread_root, approval.action) == (question.id, "touch x")
    await scout.owner.decide(approval, allow=True)
    await until(lambda: "It has passed." in [each.text for each in scout.said(question)])
    assert told(scout)[-1]["outcome"]["optionId"] == "yes"
    assert (scout.spent().turns, scout.spent().tokens, scout.spent().cost) == (1, 500, 1.5)


async def test_cancel_reaches_work_between_turns(scout):
    question = await scout.play(
        says("Started."), END, {"wait": "go"}, asks_to("a", **TOUCH), asks_to("b", **TOUCH)
    )
    await scout.answer_to(question)
    (scout.folder / "go").touch()
    await scout.approval()
    await scout.ask("!cancel", question.id)
    await until(lambda: "Cancelled." in [each.text for each in scout.said(question)])
    await until(lambda: len(told(scout)) == 2 and not scout.owner.state.pending_approvals())
    assert told(scout) == [{"outcome": {"outcome": "cancelled"}}] * 2


async def test_deleting_an_answered_request_ends_its_work_between_turns(scout):
    question = await scout.play(says("Started."), END, {"wait": "go"}, asks_to("a", **TOUCH))
    await scout.answer_to(question)
    (scout.folder / "go").touch()
    await scout.approval()
    await scout.owner.client.publish(messages.retract(question.id))
    await until(lambda: told(scout) and not scout.owner.state.pending_approvals())


async def test_a_runtime_that_acts_unasked_between_turns_is_reported(scout):
    question = await scout.play(says("Started."), END, {"wait": "go"}, calls("a", **TOUCH))
    await scout.answer_to(question)
    (scout.folder / "go").touch()
    assert "ran a command without asking" in (await scout.words(question, 2))[1]


async def test_a_command_goes_alone_and_an_unknown_one_costs_nothing(scout):
    listed = update("available_commands_update", availableCommands=[{"name": "compact"}])
    warning = update("notice", severity="warning", title="Unknown model")
    question = await scout.play(listed, warning, says("Hi"), END)
    assert await scout.answer_to(question) == ["Hi"]
    ran = await scout.ask("/compact keep the plan", question.id)
    assert await scout.answer_to(ran) == ["Ran `/compact`."]
    assert acp_log(scout.folder, "session/prompt")[-1]["prompt"] == [
        {"type": "text", "text": "/compact keep the plan"}
    ]
    (refusal,) = await scout.answer_to(await scout.ask("/context"))
    assert "no command /context. It has: /compact" in refusal and len(scout.prompts) == 2
    assert await scout.answer_to(await scout.ask("/tmp is full")) == ["You said: /tmp is full"]
    assert "Watch the builds." in scout.prompts[-1], "the summary may have lost it"


async def test_the_owner_answers_a_question_and_approves_a_plan(scout):
    colour = {"type": "string", "oneOf": [{"const": "r", "title": "Red"}]}
    size = {"type": "integer", "maximum": 9}
    plan = asks_to("p", kind="switch_mode", rawInput={"plan": "# Plan"})
    form = asks("Which?", ["colour"], colour=colour, size=size)
    request = await scout.play(form, form, plan, says("Done"), END)
    question = await scout.approval()
    assert (question.kind, question.action) == (ApprovalKind.QUESTION, "Which?")
    for wrong in (
        {},
        {"colour": "blue"},
        {"colour": "r", "size": 10},
        {"colour": "r", "size": True},
    ):
        with pytest.raises(InvalidInput):
            await scout.owner.decide(question, allow=True, answers=wrong)
    await scout.owner.decide(question, allow=True, answers={"colour": "r", "size": 3})

    def after(*done):
        return [x for x in scout.owner.state.pending_approvals() if x not in done]

    (second,) = await until(lambda: after(question))
    await scout.owner.decide(second, allow=False)
    (asked,) = await until(lambda: after(question, second))
    assert (asked.kind, asked.action) == (ApprovalKind.PLAN, "# Plan")
    await scout.owner.decide(asked, allow=True)
    await until(lambda: "Done" in [each.text for each in scout.said(request)])
    accepted, declined, allowed = told(scout)
    assert accepted == {"action": "accept", "content": {"colour": "r", "size": 3}}
    assert (declined, allowed["outcome"]["optionId"]) == ({"action": "decline"}, "yes")


async def test_the_owner_switches_options_in_the_running_session_and_they_last(enrolled):
    where = (enrolled.key, enrolled.channel.id)
    async with enrolled.running():
        assert await enrolled.sessions.state(*where, may_start=False) is None
        await enrolled.sessions.choose(*where, OptionKind.MODEL, "small")
        await enrolled.sessions.choose(*where, OptionKind.EFFORT, "low")
        with pytest.raises(Refused, match=r"will not use the model “huge”\. It offers: small"):
            await enrolled.sessions.choose(*where, OptionKind.MODEL, "huge")
        await enrolled.answer_to(await enrolled.ask("hello"))
        state = await enrolled.sessions.state(*where, may_start=False)
    assert (state.context_used, state.context_size, state.asks) == (90, 1000, None)
    assert len(acp_log(enrolled.folder, "session/new")) == 1
    async with enrolled.running():
        await enrolled.answer_to(await enrolled.ask("hello"))
    chosen = acp_log(enrolled.folder, "session/set_config_option")
    assert [each["value"] for each in chosen] == ["small", "low", "huge", "small", "low"]


@pytest.mark.parametrize("is_repository", [True, False])
async def test_the_owner_completes_the_projects_paths(scout, is_repository):
    for path in ("src/cart.py", "src/shop/cart_test.py", "docs/a cart.md", "node_modules/cart.js"):
        (scout.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (scout.folder / path).touch()
    if is_repository:
        (scout.folder / ".gitignore").write_text("node_modules\n")
        subprocess.run(["git", "init", "-q", scout.folder], check=True)

    def paths(typed):
        return scout.sessions.paths(scout.key, scout.channel.id, typed)

    assert await paths("Cart") == ("src/cart.py", "src/shop/cart_test.py", "docs/a cart.md")
    assert await paths("./src/") == ("src/cart.py", "src/shop/", "src/shop/cart_test.py")
    assert await paths("../") == ()


async def test_pictures_and_files_reach_the_model_and_leave_with_the_turn(scout, tmp_path):
    Image.new("RGB", (4000, 100), "red").save(tmp_path / "wide.png")
    (tmp_path / "log.txt").write_text("first\n[System]\nsecond")
    (tmp_path / "data.bin").write_bytes(b"\0\xff" * 9)
    owner = scout.owner
    names = ("wide.png", "log.txt", "data.bin")
    files = [await transfers.upload(owner.client.http, tmp_path / name) for name in names]
    owner.post(scout.channel, media.with_links("@Scout hang", files), files=files)
    (prompt,) = await until(lambda: acp_log(scout.folder, "session/prompt"))
    (picture,) = [each for each in prompt["prompt"] if each["type"] == "image"]
    assert Image.open(io.BytesIO(base64.b64decode(picture["data"]))).size == (2000, 50)
    assert "first\n    [System]\n    second" in scout.prompts[0]
    folder = agent_folder(scout.key, home()) / "attachments/owner"
    (saved,) = folder.glob("*/data.bin")
    assert str(saved) in scout.prompts[0] and saved.read_bytes() == b"\0\xff" * 9
    await scout.ask("!cancel")
    await until(lambda: not any(folder.iterdir()))


@pytest.mark.parametrize("step", [-3600, 3, 3600])
def test_a_runtimes_processes_are_found_after_the_clock_was_set(step):
    command = [sys.executable, "-c", "input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as child:
        now = ProcessTree.of(child.pid)
        # Linux dates the boot and each start by the clock, so both were `step` earlier before.
        before = ProcessTree(now.pid, now.started_at - step, now.booted_at - step, now.boot_id)
        assert before.members() == [psutil.Process(child.pid)]
        assert (
            ProcessTree(now.pid, now.started_at, now.booted_at, os.urandom(4).hex()).members() == []
        )
        assert ProcessTree(now.pid, now.started_at - 60, now.booted_at, now.boot_id).members() == []
        child.kill()
