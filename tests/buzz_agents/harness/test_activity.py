"""A turn's steps on the relay: who reads them, and what becomes of them."""

import json
import os

import psutil
import pytest

from buzz_core.client.api.audit_trail import AuditTrail
from buzz_core.protocol.chat import messages
from buzz_core.protocol.tasks.activity import PlanItem, StepKind, StepStatus
from tests.support.acp_client import scrubbed
from tests.support.activity import (
    END,
    call,
    command,
    delta,
    ended,
    lines,
    page_events,
    result,
    say,
    steps_of,
    steps_when,
    update,
)
from tests.support.mock_provider import mock_provider
from tests.support.waiting import until
from tests.support.wire_formats import Step

pytestmark = pytest.mark.e2e

BY_THREAD = "--session-policy=thread"
UNASKED = "--permission-mode=bypass-permissions"
TRACEBACK = "".join(f'  File "app.py", line {n}, in step\n    go()\n' for n in range(200))
FAILURE = f"{TRACEBACK}AssertionError\n=== 1 failed, 13 passed in 0.52s ==="


@pytest.fixture
async def scout(enrolled):
    async with enrolled.running(BY_THREAD, UNASKED, "--respond-to=anyone"):
        yield enrolled


def plan(*statuses):
    items = zip(("Look", "Fix"), statuses, strict=True)
    return update("plan", entries=[{"content": text, "status": x} for text, x in items])


async def shown(scout, question, condition, reader=None):
    return await steps_when(reader or scout.owner, scout, question.id, condition)


async def test_a_turn_is_shown_live_and_then_without_its_answer(scout):
    question = await scout.play(
        say("It may be the lock.", "agent_thought_chunk"),
        *(say("I will "), say("run the tests."), plan("in_progress", "pending")),
        call("r", "read", {"path": str(scout.folder / "src/app.py")}),
        result("r", "the file's content"),
        call("t", "execute", {"command": "pytest -q"}),
        delta("t", "\x1b[32m10%\r50%\rcollected\x1b[0m\n"),
        {"wait": "go"},
        result("t", f"```console\n{FAILURE}\n```", rawOutput={"exit_code": 1}),
        *(plan("completed", "in_progress"), say("It is broken."), END),
    )
    live = await shown(scout, question, lambda steps: steps and steps[-1].output == "collected")
    assert lines(live)[-1] == ("command", "pytest -q", "running", "")
    await until(lambda: scout.owner.state.tasks.pages_in(scout.channel.id, question.id))
    (scout.folder / "go").touch()
    assert await scout.answer_to(question) == ["It is broken."]
    left = (PlanItem("Look", StepStatus.DONE), PlanItem("Fix", StepStatus.UNFINISHED))
    steps = await shown(scout, question, lambda x: ended(4)(x) and x[1].plan == left)
    assert lines(steps) == [
        ("narration", "I will run the tests.", "done", ""),
        ("plan", "", "done", ""),
        ("read", "src/app.py", "done", ""),
        ("command", "pytest -q", "failed", "1 failed, 13 passed"),
    ]
    assert (steps[2].output, steps[3].output) == ("", FAILURE)
    assert steps[3].milliseconds > 0
    trail = await AuditTrail(scout.key, scout.owner.state, scout.owner.client.http).next_page()
    assert trail and not any("buzz-tui:activity" in entry.signed_form for entry in trail)


async def test_an_answer_alone_has_no_page(scout):
    plain = await scout.ask("hello")
    await scout.answer_to(plain)
    await shown(scout, await scout.ask("work true"), ended(1))
    assert await page_events(scout.owner, scout, plain.id) == []


async def test_a_harness_with_its_defaults_stores_none(enrolled):
    async with enrolled.running(UNASKED):
        question = await enrolled.ask("work true")
        assert await enrolled.answer_to(question) == ["I have worked"]
    assert await page_events(enrolled.owner, enrolled, question.id) == []


async def test_an_asker_reads_their_own_turn_only_and_while_a_member(scout, bo, relay):
    cy = await relay.workspace("Cy")
    await cy.client.create_or_join("lab")
    question = await bo.send(bo.lab, "@Scout work echo for Bo")
    await shown(scout, question, ended(1), bo)
    await scout.wait_until_idle()
    await scout.ask("work echo for Ada", question.id)
    assert [x.output for x in await shown(scout, question, ended(2))] == ["for Bo", "for Ada"]
    assert [x.output for x in await steps_of(bo, scout, question.id)] == ["for Bo"]
    assert await steps_of(cy, scout, question.id) == []

    later = await bo.send(bo.lab, "@Scout work until [ -e go ]; do sleep 0.05; done; echo late")
    await shown(scout, later, len, bo)
    await scout.owner.client.remove_member(scout.channel, bo.me)
    await until(lambda: bo.me not in scout.channel.members)
    await scout.ask("hello")
    (scout.folder / "go").touch()
    assert (await shown(scout, later, ended(1)))[0].output == "late"
    assert "late" not in [x.output for x in await steps_of(bo, scout, later.id)]


async def test_a_denied_call_says_so_and_a_cancelled_one_is_unfinished(enrolled):
    async with enrolled.running(BY_THREAD):
        denied = await enrolled.ask("work touch a")
        await enrolled.owner.decide(await enrolled.approval(), allow=False)
        steps = await shown(enrolled, denied, ended(1))
        assert lines(steps) == [("command", "touch a", "failed", "not allowed")]
        await enrolled.wait_until_idle()
        cancelled = await enrolled.ask("work touch b")
        await shown(enrolled, cancelled, len)
        await enrolled.ask("!cancel", cancelled.id)
        steps = await shown(enrolled, cancelled, ended(1))
        assert lines(steps) == [("command", "touch b", "unfinished", "")]


async def test_the_next_start_ends_the_steps_that_a_crash_left_running(enrolled):
    async with enrolled.running(BY_THREAD) as process:
        question = await enrolled.play(call("t", "execute", {"command": "make"}), {"wait": "go"})
        await shown(enrolled, question, len)
        process.kill()
    (enrolled.folder / "play.json").write_text(json.dumps([say("Back."), END]))
    async with enrolled.running(BY_THREAD):
        steps = await shown(enrolled, question, ended(1))
    assert lines(steps) == [("command", "make", "unfinished", "")]


async def test_work_between_turns_is_shown_in_the_thread_that_started_it(scout):
    question = await scout.play(
        *(say("Started."), END, {"wait": "go"}), *command("t", "make", "built"), say("It is built.")
    )
    await scout.answer_to(question)
    (scout.folder / "go").touch()
    assert await scout.words(question, 2) == ["Started.", "It is built."]
    assert lines(await shown(scout, question, ended(1))) == [("command", "make", "done", "")]


async def test_deleting_a_request_or_its_root_erases_its_pages_after_a_restart(enrolled, bo):
    async with enrolled.running(BY_THREAD, UNASKED):
        root = await bo.send(bo.lab, "the root")
        await enrolled.owner.load(enrolled.channel)
        asked = []
        for number in range(3):
            asked.append(await enrolled.ask(f"work echo {number}", root.id))
            await shown(enrolled, root, ended(number + 1))
            await enrolled.wait_until_idle()
    await enrolled.owner.delete(enrolled.channel, asked[1])
    async with enrolled.running(BY_THREAD, UNASKED):
        assert [x.output for x in await shown(enrolled, root, ended(2))] == ["0", "2"]
        await bo.client.publish(messages.retract(root.id))
        await shown(enrolled, root, ended(0))
    await until(lambda: not enrolled.owner.state.tasks.pages_in(enrolled.channel.id, root.id))


async def test_deleting_a_running_request_erases_its_pages(scout):
    question = await scout.ask("work sleep 100")
    await shown(scout, question, len)
    await scout.owner.delete(scout.channel, question)
    await shown(scout, question, ended(0))
    await shown(scout, await scout.ask("work true"), ended(1))
    assert await steps_of(scout.owner, scout, question.id) == []


async def test_the_models_key_and_granted_variables_are_removed(enrolled):
    secrets = {"OPENAI_API_KEY": "made-up-model-key", "DATABASE": "made-up-address", "MODE": "test"}
    async with enrolled.running(
        BY_THREAD, "--allow-variable=DATABASE,MODE", env=os.environ | secrets
    ):
        both = "made-up-model-key made-up-address test"
        question = await enrolled.play(
            say(both),
            update("plan", entries=[{"content": both}]),
            *command("a", f"echo {both}", both),
            *(call("b", "edit", {"path": "new.txt", "content": both}), result("b")),
            *(call("c", "execute", {"command": "env"}), delta("c", "key: made-up-mod")),
            {"wait": "go"},
        )
        steps = await shown(enrolled, question, lambda x: len(x) == 5 and x[-1].output)
    assert "made-up" not in str(steps) and str(steps).count("[removed] [removed] test") == 5


async def test_any_text_fits_a_page(scout):
    texts = ["😀" * 200_000, '"\\\x01' * 100_000, "a\ud83d" * 50_000, "\n" * 100_000 + "x"]
    steps = [update("plan", entries=[{"content": texts[0][:999]}] * 100)]
    for n, text in enumerate(texts):
        diffs = [{"type": "diff", "path": text[:999] + str(x), "newText": text} for x in range(30)]
        steps += [say(text), call(f"c{n}", "execute", {"command": text})]
        steps += [call(f"e{n}", "edit", content=diffs), result(f"e{n}", content=[])]
    steps += [result(f"c{n}", text, "failed") for n, text in enumerate(texts)]
    question = await scout.play(*steps, say("Done."), END)
    assert await scout.answer_to(question) == ["Done."]
    found = await shown(scout, question, ended(13))
    assert [x.kind for x in found[1:]] == [StepKind.NARRATION, StepKind.COMMAND, StepKind.EDIT] * 4
    assert max(len(x.content) for x in await page_events(scout.owner, scout, question.id)) < 30_000


async def test_a_huge_turn_is_whole_in_bounded_memory(enrolled):
    printed = ("x" * 99 + "\n") * 500
    async with enrolled.running(BY_THREAD, UNASKED) as process:
        before = psutil.Process(process.pid).memory_info().rss
        question = await enrolled.play(
            {"repeat": 2000, "steps": command("c#", "step #", printed)},
            call("big", "execute", {"command": "yes"}),
            {"repeat": 2000, "steps": [delta("big", f"start #\n{printed}end #\n")]},
            *(result("big"), {"wait": "go"}, say("Done."), END),
        )
        await until(lambda: enrolled.prompts)
        state, place = enrolled.owner.state, (enrolled.channel.id, question.id)
        for count in range(200, 2001, 200):
            await until(lambda n=count: sum(len(x.steps) for x in state.tasks.pages_in(*place)) > n)
        assert psutil.Process(process.pid).memory_info().rss - before < 80e6
        (enrolled.folder / "go").touch()
        assert await enrolled.answer_to(question) == ["Done."]
        *steps, big = await shown(enrolled, question, ended(2001))
    assert [x.text for x in steps] == [f"step {n}" for n in range(2000)]
    assert big.output.startswith("start 0\n") and big.output.endswith("end 1999")


async def test_the_built_in_runtime(enrolled):
    (enrolled.folder / "a.py").write_text("one\ntwo\n")
    calls = {
        "todo": {"todos": [{"text": "Mend it", "done": True}]},
        "read_file": {"path": "a.py"},
        "str_replace": {"path": "a.py", "old_str": "two", "new_str": "2"},
        "shell": {"command": "seq 1500; exit 3"},
    }
    async with mock_provider("chat") as provider:
        provider.script = [Step(calls=[(f"buzz-dev-mcp__{x}", calls[x])]) for x in calls]
        provider.script.append(Step("Mended"))
        variables = scrubbed(enrolled.folder, **provider.variables)
        flags = (BY_THREAD, UNASKED, "--mcp-command=buzz-dev-mcp")
        async with enrolled.running(*flags, command=("buzz-agent",), env=variables):
            question = await enrolled.ask("mend it")
            assert await enrolled.answer_to(question) == ["Mended"]
            steps = await shown(enrolled, question, ended(4))
    assert steps[0].plan == (PlanItem("Mend it", StepStatus.DONE),)
    assert lines(steps[1:]) == [
        ("read", "a.py", "done", ""),
        ("edit", "a.py", "done", ""),
        ("command", "seq 1500; exit 3", "failed", "exit 3"),
    ]
    assert steps[2].changes[0].diff == "@@ -1,2 +1,2 @@\n one\n-two\n+2"
    assert steps[3].output.split() == [str(n) for n in range(1, 1501)]
