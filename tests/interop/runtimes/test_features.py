"""Each yes in the manual's table of runtimes, on the real runtime and a mock model."""

import base64
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from buzz_core.client.api import transfers
from buzz_core.client.api.approvals import ApprovalApi
from buzz_core.client.api.jobs import JobApi
from buzz_core.protocol.agents.approvals import ApprovalKind
from buzz_core.protocol.agents.jobs import JobState
from buzz_core.protocol.agents.permits import Permit, PermitKind, PermitRule
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.chat import media
from tests.support.real_agent import feature, feature_table
from tests.support.sandboxed import SECRET, sleepers, unique_seconds, web, write
from tests.support.waiting import until
from tests.support.wire_formats import Step

pytestmark = pytest.mark.interop

TOKENS_PER_REQUEST = 15


def test_every_row_of_the_table_has_a_test():
    sources = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert set(re.findall(r'^@feature\("(.+)"\)', sources, re.MULTILINE)) == set(feature_table())


def finish_as_told(body):
    job = re.findall(r"Job: ([0-9a-f]{64})", json.dumps(body))[-1]
    return {"job": job, "summary": "Fixed", "files": ["a.py", "b.py"]}


@feature("Posts and delegates unasked, and asks before a command")
async def test_posts_and_delegates_unasked_and_asks_for_the_rest(agent, model):
    question = await agent.ask_ahead("report")
    channel, shell = agent.channel.id, agent.runtime.shell
    send = f"buzz messages send --channel {channel} --reply-to {question.id}"
    model.script = [
        shell(f"{send} --content - <<'END'\nBy shell: $HOME `x`\nEND"),
        ("send_message", {"channel": channel, "reply_to": question.id, "content": "By tool"}),
        ("dispatch_task", {"agent": "Ada", "description": "Sign it off", "within": question.id}),
        shell("touch allowed"),
        shell("touch denied"),
    ]
    async with agent.running():
        for action, allow in (("touch allowed", True), ("touch denied", False)):
            assert (await agent.decide(allow=allow)).action == action
        await agent.wait_until_idle()
        await until(lambda: len(agent.said(question)) == 2, lambda: f"{agent.said(question)}")
        assert await agent.answer_to(question) == ["By shell: $HOME `x`", "By tool"]
        jobs = JobApi(agent.owner.client.queries)
        (given,) = (await jobs.under(channel, question.id)).values()
        assert (given.requester, given.details.assignee) == (agent.key, agent.owner.me)
        assert f"Job {given.id} is made." in json.dumps(model.requests)

        model.script = [("complete_subtask", finish_as_told)]
        job = await jobs.assign("Scout", "Fix it", channel=channel, within=None, timeout=None)
        await until(lambda: "The job is done." in json.dumps(model.requests[-2:]))
        done = await jobs.get(job.id)
        assert (done.state, done.final_text) == (JobState.DONE, "Fixed")
        assert done.files == ["a.py", "b.py"] and (await agent.state()).asks
    assert [path.name for path in agent.folder.iterdir() if path.is_file()] == ["allowed"]
    assert "Watch the builds." in json.dumps(model.requests)


@feature("Runs in the sandbox, and hears what that blocked")
@pytest.mark.parametrize("mode", ["default", "bypass-permissions"])
async def test_it_reads_nothing_of_its_owners_until_that_is_granted(agent, model, name, mode):
    secret = write(Path(agent.environment["HOME"], "notes/plans.txt"), SECRET)
    if name == "codex" and mode != "default":  # It then refuses a request to leave its own.
        agent.runtime = replace(agent.runtime, shell_arguments={})
    shell = agent.runtime.shell

    rules = [Permit(PermitKind.PROGRAM, name) for name in ("cat", "printenv", "curl")]
    await ApprovalApi(agent.owner.client.http).add_rule(PermitRule.new(agent.key, (*rules,)))
    model.script = [shell("printenv"), shell("curl -s http://example.org/"), shell(f"cat {secret}")]
    async with web() as internet:
        agent.environment |= {"DEPLOY_TOKEN": SECRET, "http_proxy": internet.proxy}
        async with agent.running(f"--permission-mode={mode}"):
            question = await agent.ask("look around")
            assert (await agent.decide(allow=True)).permits[0].target == "example.org"
            blocked = await agent.approval()
            assert blocked.permits == (Permit(PermitKind.READ, str(secret)),)
            await until(lambda: not model.script and "welcome" in json.dumps(model.requests))
            assert SECRET not in json.dumps(model.requests)
            await until(lambda: any("Done" in x.text for x in agent.said(question)))
            model.script = [shell(f"cat {secret}")]
            await agent.decide(allow=True)
            await until(lambda: SECRET in json.dumps(model.requests[-3:]))
    assert f"read {secret}" in json.dumps(model.requests)


@feature("Asks before an edit, or edits its folder unasked")
async def test_edits_its_folder_unasked_and_asks_for_another_file(agent, model):
    inside, hidden = agent.folder / "notes.txt", agent.folder / ".profile"
    model.script = [agent.runtime.write(inside), agent.runtime.write(hidden)]
    async with agent.running("--permission-mode=accept-edits"):
        await agent.ask("write")
        approval = await agent.decide(allow=False)
        await agent.wait_until_idle()
    assert approval.title == "change a file" and ".profile" in approval.action
    assert inside.read_text().strip() == "written" and not hidden.exists()


@feature("Cancels, and resumes after a restart")
async def test_is_cancelled_with_its_command_and_keeps_its_context(agent, model):
    seconds = unique_seconds()
    async with agent.running():
        assert await agent.answer_to(await agent.ask("the word is zebra")) == ["Done"]
        model.script = [agent.runtime.shell(f"sh -c 'exec sleep {seconds}'")]
        question = await agent.ask("wait")
        await agent.decide(allow=True)
        await until(lambda: sleepers(seconds))
        await agent.ask("!cancel", question.id)
        await agent.hears(question, "Cancelled.")
        await until(lambda: not sleepers(seconds))
    async with agent.running():
        model.requests.clear()
        assert await agent.answer_to(await agent.ask("which word?")) == ["Done"]
    sent = json.dumps(model.requests)
    assert "zebra" in sent and "Watch the builds." in sent


@feature("Counts tokens and dollars")
async def test_each_request_is_booked_once_also_after_a_resume(agent, model):
    model.script = [agent.runtime.shell("buzz channels list")] * 4
    async with agent.running():
        await agent.answer_to(await agent.ask("look"))
        first = await until(lambda: agent.spent().cost and agent.spent())
        assert first.tokens == 5 * TOKENS_PER_REQUEST
        await agent.answer_to(await agent.ask("again"))
    second = agent.spent()
    async with agent.running():
        await agent.answer_to(await agent.ask("once more"))
    third = agent.spent()
    assert (second.tokens, third.tokens) == (6 * TOKENS_PER_REQUEST, 7 * TOKENS_PER_REQUEST)
    # Not a sixth, since Claude Code's own figure has its requests for a title too.
    assert 0 < third.cost - second.cost < second.cost / 2


@feature("Counts tokens and dollars")
async def test_a_cancelled_turn_is_booked(agent, model):
    async with agent.running():
        await agent.answer_to(await agent.ask("hello"))
        model.script = [
            *[agent.runtime.shell("buzz channels list")] * 3,
            agent.runtime.shell("touch x"),
        ]
        question = await agent.ask("work")
        await agent.approval()
        await agent.ask("!cancel", question.id)
        await agent.hears(question, "Cancelled.")
        await agent.answer_to(await agent.ask("hello again"))
    # A runtime may or may not ask its model once more after the cancel.
    requests = agent.spent().tokens / TOKENS_PER_REQUEST
    assert 4.5 <= requests <= len(model.working_requests())


@feature("Says why its provider failed")
async def test_a_providers_refusal_is_a_notice_and_no_answer(agent, model):
    model.refusal = "This model has been retired"
    async with agent.running():
        question = await agent.ask("hello")
        await agent.answer_to(question)
    (notice,) = agent.said(question)
    assert notice.is_notice and "could not answer" in notice.text and "retired" in notice.text


@feature("Switches model")
async def test_the_model_is_switched_in_the_running_session(agent, model):
    async with agent.running():
        await agent.answer_to(await agent.ask("the word is zebra"))
        before = model.working_requests()[-1]["model"]
        await agent.sessions.choose(*agent.where, OptionKind.MODEL, agent.runtime.other_model)
        assert await agent.answer_to(await agent.ask("which word?")) == ["Done"]
    latest = model.working_requests()[-1]
    assert latest["model"] != before and "zebra" in json.dumps(latest)


@feature("Shows how full the context is")
async def test_the_context_is_reported(agent):
    async with agent.running("--relay-observer"):
        await agent.answer_to(await agent.ask("hello"))
        states = agent.sessions.states
        await until(lambda: agent.where in states and states[agent.where].context_used)
    assert states[agent.where].context_size > states[agent.where].context_used


@feature("Switches effort")
async def test_the_effort_is_switched(agent, model):
    async with agent.running():
        if agent.runtime.thinking_model:
            await agent.sessions.choose(
                *agent.where, OptionKind.MODEL, agent.runtime.thinking_model
            )
        await agent.sessions.choose(*agent.where, OptionKind.EFFORT, "low")
        await agent.answer_to(await agent.ask("hello"))
    assert re.search(r'effort": "low"', json.dumps(model.working_requests()[-1]))


@feature("Plan mode")
async def test_plan_mode_is_switched_on_and_off(agent, model):
    def mentions_of_planning():
        return len(re.findall("(?i)plan.mode", json.dumps(model.working_requests()[-1])))

    async with agent.running():
        await agent.answer_to(await agent.ask("hello"))
        usual, before = await agent.state(), mentions_of_planning()
        await agent.sessions.choose(*agent.where, OptionKind.MODE, usual.plan_mode)
        assert await agent.answer_to(await agent.ask("think")) == ["Done"]
        assert (await agent.state()).options[OptionKind.MODE].current == usual.plan_mode
        assert mentions_of_planning() > before
        mode = usual.options[OptionKind.MODE].current
        await agent.sessions.choose(*agent.where, OptionKind.MODE, mode)
        assert (await agent.state()).options[OptionKind.MODE].current == mode


@feature("Puts a plan to you")
async def test_a_plan_is_rejected_and_then_approved(agent, model, name):
    plan = "# Plan\n\n1. Add the test"
    step = {
        "claude": ("ExitPlanMode", {"plan": plan}),
        "codex": Step(f"<proposed_plan>\n{plan}\n</proposed_plan>"),
    }[name]
    agent.environment["ENABLE_TOOL_SEARCH"] = "false"  # The mock cannot look for Claude's tool.
    async with agent.running():
        await agent.sessions.choose(*agent.where, OptionKind.MODE, "plan")
        for allow in (False, True):
            model.script = [step]
            await agent.ask("plan it")
            approval = await agent.decide(allow=allow)
            assert (approval.kind, approval.action.strip()) == (ApprovalKind.PLAN, plan)
            await agent.wait_until_idle()
            state = await agent.state()
            assert (state.options[OptionKind.MODE].current == "plan") is not allow and state.asks


@feature("Asks you questions")
async def test_a_question_is_answered_in_a_form(agent, model, name):
    options = [{"label": x, "description": "A colour"} for x in ("Red", "Teal")]
    question = {"question": "Which colour?", "header": "Colour", "options": options}
    model.script = [
        {
            "claude": ("AskUserQuestion", {"questions": [question | {"multiSelect": False}]}),
            "codex": ("request_user_input", {"questions": [question | {"id": "colour"}]}),
        }[name]
    ]
    async with agent.running():
        if name == "codex":  # It has that tool only there.
            await agent.sessions.choose(*agent.where, OptionKind.MODE, "plan")
        request = await agent.ask("paint it")
        asked = await agent.approval()
        field = asked.fields[0]
        assert [each.name for each in field.values][:2] == ["Red", "Teal"]
        await agent.owner.decide(asked, allow=True, answers={field.name: "Teal"})
        await agent.hears(request, "Done")
    sent = json.dumps(model.working_requests()[-1])
    assert sent.count("Teal") > sent.count('"Red')


@feature("Runs its slash commands")
async def test_a_command_runs_in_the_runtime_and_not_in_the_model(agent, model):
    command = agent.runtime.own_command
    async with agent.running():
        await agent.answer_to(await agent.ask("hello"))
        assert command in [each.name for each in (await agent.state()).commands]
        model.requests.clear()
        asked = await agent.ask(f"/{command}")
        await agent.answer_to(asked)
    (answer,) = agent.said(asked)
    assert not answer.is_notice and "[Buzz event" not in answer.text
    assert f"@Scout /{command}" not in json.dumps(model.requests)
    assert answer.text != "Done" or command == "compact"  # The summary is the model's.


@feature("Takes pictures and files")
async def test_a_picture_and_a_file_reach_the_model(agent, model, tmp_path):
    Image.new("RGB", (8, 8), "red").save(tmp_path / "shot.png")
    (tmp_path / "log.txt").write_text("the pin is stale")
    http = agent.owner.client.http
    files = [await transfers.upload(http, tmp_path / name) for name in ("shot.png", "log.txt")]
    async with agent.running():
        agent.owner.post(agent.channel, media.with_links("@Scout look", files), files=files)
        sent = json.dumps(await until(model.working_requests))
    assert "the pin is stale" in sent
    assert base64.b64encode((tmp_path / "shot.png").read_bytes()).decode()[:24] in sent


@feature("Reports work between turns")
async def test_a_background_commands_report_goes_to_its_thread(agent, model):
    tool, arguments = agent.runtime.shell("until [ -e go ]; do sleep 0.1; done; touch ended")
    model.script = [(tool, arguments | {"run_in_background": True})]
    async with agent.running():
        question = await agent.ask("run the tests")
        await agent.decide(allow=True)
        await agent.hears(question, "Done")
        assert await agent.answer_to(await agent.ask("something else")) == ["Done"]
        before = agent.spent()
        model.script = [agent.runtime.shell("touch report"), Step("The tests have passed.")]
        (agent.folder / "go").touch()
        approval = await agent.decide(allow=True)
        await agent.hears(question, "The tests have passed.")
    assert (approval.action, approval.thread_root) == ("touch report", question.id)
    assert agent.spent().tokens - before.tokens == 2 * TOKENS_PER_REQUEST
    assert (agent.folder / "report").exists() and agent.spent().cost > before.cost
