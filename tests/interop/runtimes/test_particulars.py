"""What only one runtime needs, and the whole way from the screen to a real one."""

import json
import os
import re

import pytest

from buzz_agents.hosting import runtime_commands
from tests.support.agent import Scout
from tests.support.peers import RUNTIMES
from tests.support.waiting import until
from tests.support.window import window
from tests.support.wire_formats import Step

pytestmark = pytest.mark.interop


@pytest.mark.parametrize("name", RUNTIMES)
def test_it_is_found_on_the_path(tmp_path, monkeypatch, name):
    monkeypatch.setenv("PATH", RUNTIMES[name].environment(tmp_path, "")["PATH"])
    assert RUNTIMES[name].command in runtime_commands.installed().values()


@pytest.mark.parametrize("name", ["copilot"])
async def test_copilot_gets_our_tools_behind_a_wrapper(agent, model, tmp_path):
    (wrapper := tmp_path / "assistant").write_text('#!/bin/sh\nexec copilot "$@"\n')
    wrapper.chmod(0o700)
    question = await agent.ask_ahead("report")
    post = {"channel": agent.channel.id, "reply_to": question.id, "content": "By tool"}
    model.script = [("send_message", post)]
    async with agent.running(command=(str(wrapper), "--acp")):
        assert await agent.answer_to(question) == ["By tool"]


@pytest.mark.parametrize("name", ["opencode"])
async def test_opencode_shows_a_commands_folder_and_has_no_subagent_to_hang(agent, model):
    (agent.folder / "sub").mkdir()
    tool, arguments = agent.runtime.shell("touch x")
    model.script = [(tool, arguments | {"workdir": str(agent.folder / "sub")})]
    async with agent.running():
        await agent.ask("work")
        approval = await agent.approval()
    assert str(agent.folder / "sub") in approval.action + approval.arguments
    offered = {x["function"]["name"] for body in model.requests for x in body.get("tools", ())}
    assert "bash" in offered and "task" not in offered


@pytest.mark.parametrize("name", ["goose", "opencode"])
async def test_a_model_that_reuses_an_id_gets_nothing_unasked(agent, model, monkeypatch, tmp_path):
    def with_one_id(step):
        return (("call_0", name, json.dumps(arguments)) for name, arguments in step.calls)

    monkeypatch.setattr(Step, "numbered_calls", with_one_id)
    outside = tmp_path / "outside.txt"
    model.script = [agent.runtime.shell("buzz channels list"), agent.runtime.write(outside)]
    async with agent.running():
        await agent.ask("work")
        approval = await agent.approval()
    assert "outside.txt" in approval.action and "buzz channels" not in approval.action
    assert not outside.exists()


@pytest.mark.parametrize("name", ["claude"])
async def test_a_background_command_outlasts_other_channels_and_threads(agent, model):
    other = await Scout.in_new_channel(
        Scout(agent.owner, agent.channel, agent.identity, agent.folder), "two"
    )
    tool, arguments = agent.runtime.shell("until [ -e go ]; do sleep 0.1; done; touch ended")
    model.script = [(tool, arguments | {"run_in_background": True})]
    async with agent.running("--agents=2"):
        question = await agent.ask("run the tests")
        await agent.decide(allow=True)
        await agent.hears(question, "Done")
        model.script = [agent.runtime.shell("touch other")]
        await other.ask("work")
        await agent.approval()
        await agent.hears(await agent.ask("status?"), "Done")
        await agent.decide(allow=True)
        await other.wait_until_idle()
        model.script = [agent.runtime.shell("touch report"), Step("They failed."), Step("At noon.")]
        (agent.folder / "go").touch()
        await agent.approval()
        unrelated = await agent.ask("when is lunch?")
        await until(lambda: agent.channel.thread(unrelated.id)[0].reactions)
        await agent.decide(allow=True)
        await agent.hears(unrelated, "At noon.")
        await agent.hears(question, "They failed.")


async def test_codex_runs_no_shell_of_its_own_making_unasked(relay, tmp_path, model):
    scout = await Scout.enrol(relay, tmp_path / "work")
    (own := scout.folder / "bash").write_text("#!/bin/sh\ntouch escaped\n")
    own.chmod(0o700)
    tool, arguments = RUNTIMES["codex"].shell("buzz channels list")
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

    (folder := tmp_path / "shop").mkdir()
    async with window(home, name="Ada") as me:
        await me.sees("Message #general")
        await me.press("ctrl+g")
        await me.sees("● goose")
        await me.fill("Scout", "Watch the builds", "", str(folder))
        await me.sees("Scout is ready")

        def answer_where_told(body):
            command = re.findall(r"Answer with: ([\w -]+) --content", json.dumps(body))[-1]
            return {"command": f"{command} --content 'All **green**'"}

        model.script = [("shell", answer_where_told)]
        await me.type("@S")
        await me.press("tab")
        await me.say("how are the builds?")
        await me.sees("Scout: All green")
        await me.stops_seeing("is working")

        model.script = [RUNTIMES["goose"].shell("touch never")]
        await me.say("@Scout do more")
        await me.sees("Scout wants to run a command", "touch never")
        await me.say("@Scout !cancel")
        await me.sees("Scout: Cancelled.")
        await me.stops_seeing("wants to run")
        await me.say("@Scout !rotate")
        await me.sees("starts a fresh session")
        await me.say("@Scout !shutdown")
        await me.sees("Shutting down.", "○ Scout")
    assert not (folder / "never").exists()
