"""Where none can start, where the owner wants none, and which folders can have one."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from buzz_agents.sandbox import seatbelt, support
from buzz_agents.sandbox.layout import Access, Layout
from buzz_core.client.api.approvals import ApprovalApi
from buzz_core.protocol.agents.permits import Permit, PermitKind, PermitRule
from tests.support import agent as agent_module
from tests.support import programs
from tests.support.agent import acp_log
from tests.support.programs import SCRIPTED_RUNTIME, program, run, variables_for
from tests.support.sandboxed import SECRET, without_namespaces, write
from tests.support.waiting import until

pytestmark = pytest.mark.cold


@pytest.fixture
def locked_down(tmp_path, monkeypatch):
    script = f'#!/bin/sh\nexec {" ".join(without_namespaces())} {program("buzz-acp")} "$@"\n'
    wrapper = write(tmp_path / "locked-down", script, 0o755)
    monkeypatch.setattr(programs, "program", lambda name: str(wrapper))
    assert agent_module.started is programs.started


async def test_it_asks_for_each_action_whatever_its_mode_and_rules(agent, locked_down, capfd):
    rule = PermitRule.new(agent.key, (Permit(PermitKind.PROGRAM, "touch"),))
    await ApprovalApi(agent.owner.client.http).add_rule(rule)
    async with agent.running("--relay-observer", command=(*SCRIPTED_RUNTIME, "--claude")):
        await agent.ask("run touch x")
        approval = await agent.approval()
        assert (approval.action, approval.permits) == ("touch x", ())
        activity = agent.owner.agent_activity.activity[agent.key]
        report = await until(lambda: activity.report)
    assert "No sandbox can start" in report.sandbox_problem and "un:" in report.sandbox_problem
    assert "No sandbox can start" in capfd.readouterr().out


async def test_a_runtime_that_cannot_be_made_to_ask_is_refused(agent, locked_down):
    async with agent.running():
        (notice,) = await agent.answer_to(await agent.ask("hello"))
    assert "no sandbox can start" in notice and acp_log(agent.folder, "session/new") == []


async def test_a_container_counts_as_one(agent, locked_down):
    async with agent.running("--sandbox=container"):
        found = await agent.runs("buzz channels list; env")
    assert '"lab"' in found and "BUZZ_PRIVATE_KEY" not in found


def test_the_doctor_gives_the_command_that_mends_it():
    doctor = [program("buzz-tui"), "--doctor"]
    usual = subprocess.run(doctor, capture_output=True, text=True).stdout
    assert "ok    sandbox  Agents run in bubblewrap." in usual
    locked = subprocess.run([*without_namespaces(), *doctor], capture_output=True, text=True).stdout
    assert "No sandbox can start: bwrap:" in locked and "asks for each action" in locked
    hidden = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", os.devnull, shutil.which("bwrap")]
    missing = subprocess.run([*hidden, *doctor], capture_output=True, text=True).stdout
    assert "bubblewrap is not installed. Run: sudo " in missing


def test_the_remedy_on_ubuntu_is_a_profile_for_bubblewrap_alone(monkeypatch):
    monkeypatch.setattr(support, "_setting", lambda name: "1" if "apparmor" in name else "")
    assert support._remedy("/usr/bin/bwrap").startswith(
        "Run: echo 'profile buzz-bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' | sudo tee "
    )


@pytest.mark.e2e
async def test_off_is_a_choice_that_gives_the_runtime_all_as_before(agent, capfd):
    async with agent.running("--sandbox=off"):
        found = await agent.runs('cat ~/.npmrc "$BUZZ_PRIVATE_KEY_FILE"; echo $DEPLOY_TOKEN')
    assert found.count(SECRET) == 2 and agent.identity.keys.secret_is_in(found)
    assert "Its sandbox is off" in capfd.readouterr().out


@pytest.mark.e2e
async def test_a_home_folder_is_no_default_and_is_refused_if_named(agent, monkeypatch, home):
    monkeypatch.chdir(agent.owners_home)
    agent.variables |= variables_for(agent.identity, agent.owner.relay)
    command = f"--agent-command={SCRIPTED_RUNTIME[0]}"
    refused = await run("buzz-acp", command, f"--workdir={agent.owners_home}", **agent.variables)
    assert "Choose a project's folder" in refused.complaint
    async with agent.running("--workdir=."):
        await agent.answer_to(await agent.ask("hello"))
    (folder,) = (agent.owners_home / "buzz-agents").iterdir()
    assert acp_log(folder, "session/new")[0]["cwd"] == str(folder)

    flags = ("--name=Dev", "--job=Code", "--channel=general", "--no-start", "--runtime=sh")
    write(home / "identity.key", agent.owner.identity.keys.nsec, 0o600)
    relay = f"--relay={agent.owner.relay.link}"
    flags = ("--as-me", relay, "agents", "create", *flags, "--channel=lab")
    made = await run("buzz", *flags, HOME=str(agent.owners_home))
    assert made.json["folder"] == str(agent.owners_home / "buzz-agents/work")
    off = await run("buzz", "--as-me", relay, "agents", "sandbox", "Dev", "off")
    assert off.json["limits"]["sandbox"] == "off" and "sandbox is off" in off.json["warnings"][0]


def test_seatbelts_profile_has_each_path_as_a_parameter_after_its_folder(tmp_path):
    folder = Path(os.path.realpath(tmp_path)) / 'odd") (allow default) ("'
    config = write(folder / ".git/config", "")
    (layout := Layout()).allow(folder, Access.WRITE)
    layout.protect(config)
    _, profile, *definitions, _ = seatbelt.arguments(layout, [61080])
    assert "(allow default)" not in profile and profile.count("(") == profile.count(")")
    assert definitions[:3] == [f"-DP1={folder}", f"-DP2={config}", f"-DP3={config.parent}"]
    order = ['file-write* (subpath (param "P1', '(deny file-write* (subpath (param "P2', "unlink"]
    assert sorted(order, key=profile.index) == order and '"localhost:61080"' in profile
