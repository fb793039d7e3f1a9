"""Real ACP runtimes, each on a mock model."""

import json
import os
import re

import pytest

from buzz_core.client.api.jobs import JobApi
from buzz_core.protocol.agents.jobs import JobState
from tests.support.agent import Scout
from tests.support.mock_model import mock_model
from tests.support.peers import RUNTIMES
from tests.support.processes import has_ended
from tests.support.waiting import until
from tests.support.window import window

pytestmark = pytest.mark.interop


@pytest.fixture
async def model():
    async with mock_model() as mock:
        yield mock


def shell(name, line):
    tool, arguments = RUNTIMES[name].shell(line)
    # Codex's sandbox allows no network and no writes, so its model has to ask for a way out.
    escalation = {"sandbox_permissions": "require_escalated", "justification": "It is needed."}
    return tool, arguments | (escalation if name == "codex" else {})


def finish_as_told(body):
    job = re.findall(r"Job: ([0-9a-f]{64})", json.dumps(body))[-1]
    return {"job": job, "summary": "Fixed", "files": ["a.py", "b.py"]}


@pytest.mark.parametrize("name", RUNTIMES)
async def test_posts_and_delegates_unasked_and_asks_for_the_rest(relay, tmp_path, model, name):
    scout = await Scout.enrol(relay, tmp_path / "work")
    question, channel = await scout.ask("report"), scout.channel.id
    send = f"buzz messages send --channel {channel} --reply-to {question.id}"
    model.script = [
        shell(name, f"{send} --content - <<'END'\nBy shell: $HOME `x`\nEND"),
        ("send_message", {"channel": channel, "reply_to": question.id, "content": "By tool"}),
        ("dispatch_task", {"agent": "Ada", "description": "Sign it off", "within": question.id}),
        shell(name, "touch allowed"),
        shell(name, "touch denied"),
    ]
    environment = RUNTIMES[name].environment(tmp_path / "runtime-home", model.url)
    async with scout.running(command=RUNTIMES[name].command, env=environment):
        for action, allow in (("touch allowed", True), ("touch denied", False)):
            approval = await scout.approval()
            assert approval.action == action
            await scout.owner.decide(approval, allow=allow)
            await until(lambda done=approval: done not in scout.owner.state.pending_approvals())
        assert await scout.answer_to(question) == ["By shell: $HOME `x`", "By tool"]
        jobs = JobApi(scout.owner.client.queries)
        (given,) = (await jobs.under(channel, question.id)).values()
        assert (given.requester, given.details.assignee) == (scout.key, scout.owner.me)
        assert f"Job {given.id} is made." in json.dumps(model.requests)

        model.script = [("complete_subtask", finish_as_told)]
        job = await jobs.assign("Scout", "Fix it", channel=channel, within=None, timeout=None)
        await until(lambda: "The job is done." in json.dumps(model.requests[-1]))
        done = await jobs.get(job.id)
        assert (done.state, done.final_text, done.files) == (
            JobState.DONE,
            "Fixed",
            ["a.py", "b.py"],
        )
    assert [path.name for path in scout.folder.iterdir() if path.is_file()] == ["allowed"]
    assert "Watch the builds." in json.dumps(model.requests)


@pytest.mark.parametrize("name", RUNTIMES)
async def test_is_cancelled_with_its_command_and_keeps_its_context(relay, tmp_path, model, name):
    scout, pid_file = await Scout.enrol(relay, tmp_path / "work"), tmp_path / "work" / "pid"
    environment = RUNTIMES[name].environment(tmp_path / "runtime-home", model.url)
    async with scout.running(command=RUNTIMES[name].command, env=environment):
        assert (await scout.answer_to(await scout.ask("the word is zebra")))[-1].endswith("Done")
        model.script = [shell(name, "sh -c 'echo $$ > pid; exec sleep 600'")]
        question = await scout.ask("wait")
        await scout.owner.decide(await scout.approval(), allow=True)
        sleeper = int(await until(lambda: pid_file.exists() and pid_file.read_text()))
        assert not has_ended(sleeper)
        await scout.ask("!cancel", question.id)
        await until(lambda: "Cancelled." in [reply.text for reply in scout.said(question)])
        await until(lambda: has_ended(sleeper))
    async with scout.running(command=RUNTIMES[name].command, env=environment):
        model.requests.clear()
        (answer,) = await scout.answer_to(await scout.ask("which word?"))
    assert answer.endswith("Done")
    assert "zebra" in json.dumps(model.requests) and "Watch the builds." in json.dumps(
        model.requests
    )


async def test_codex_runs_no_shell_of_its_own_making_unasked(relay, tmp_path, model):
    scout = await Scout.enrol(relay, tmp_path / "work")
    (own := scout.folder / "bash").write_text("#!/bin/sh\ntouch escaped\n")
    own.chmod(0o700)
    tool, arguments = shell("codex", "buzz channels list")
    model.script = [(tool, arguments | {"shell": str(own)})]
    environment = RUNTIMES["codex"].environment(tmp_path / "runtime-home", model.url)
    async with scout.running(command=RUNTIMES["codex"].command, env=environment):
        question = await scout.ask("look around")
        await until(lambda: scout.said(question))
    assert not (scout.folder / "escaped").exists()
    assert scout.channel.id in json.dumps(model.requests[-1]["input"][-1]), "buzz itself ran"


async def test_goose_is_found_mentioned_and_commanded_from_the_screen(
    home, tmp_path, model, monkeypatch
):
    environment = RUNTIMES["goose"].environment(tmp_path / "runtime-home", model.url)
    for name in os.environ.keys() - {"BUZZ_HOME", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)

    async with window(home, name="Ada") as me:
        await me.sees("Message #general")
        await me.press("ctrl+g")
        await me.sees("● goose")
        await me.fill("Scout", "Watch the builds", "", str(tmp_path))
        await me.sees("Scout is ready")

        def answer_where_told(body):
            command = re.findall(r"Answer with: ([\w -]+) --content", json.dumps(body))[-1]
            return {"command": f"{command} --content 'All **green**'"}

        model.script = [("shell", answer_where_told)]
        await me.type("@S")
        await me.press("tab")
        await me.say("how are the builds?")
        await me.sees("1 reply · Scout: All green")
        await me.stops_seeing("is working")

        model.script = [shell("goose", "touch never")]
        await me.say("@Scout do more")
        await me.sees("Scout wants to run a command", "touch never")
        await me.say("@Scout !cancel")
        await me.sees("Scout: Cancelled.")
        await me.stops_seeing("wants to run")
        await me.say("@Scout !rotate")
        await me.sees("starts a fresh session")
        await me.say("@Scout !shutdown")
        await me.sees("Shutting down.", "○ Scout")
    assert not (tmp_path / "never").exists()
