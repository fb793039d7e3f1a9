"""An agent that may read its folder and not change it, with a sandbox and with none."""

import json
from pathlib import Path

import pytest

from buzz_agents.config import runtimes
from buzz_agents.config.settings import AgentLimits, AgentSettings, SandboxMode
from buzz_agents.harness.config import resolve
from buzz_agents.harness.guests import Guests
from buzz_agents.harness.sandboxing.plan import SandboxPlan, SandboxPurpose
from buzz_agents.sandbox import seatbelt, support
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Keys
from buzz_core.personas import consent
from buzz_core.personas.formats import pack
from tests.support.agent import skill, write_pack
from tests.support.mock_provider import mock_provider
from tests.support.project import ProjectAgent, state_of
from tests.support.sandboxed import git, write
from tests.support.waiting import until
from tests.support.wire_formats import Step

pytestmark = [pytest.mark.e2e, pytest.mark.cold]

WRITES = (
    "echo x > new.txt",
    "echo x >> cart.py",
    "rm README.md",
    "touch .git/index",
    "touch .venv/lib/new.py",
)


@pytest.fixture
async def agent(relay, tmp_path):
    agent = await ProjectAgent.in_a_project(relay, tmp_path)
    write(agent.folder / ".venv/lib/tax.py", "RATE = 19\n")
    (agent.logs / "acp.jsonl").touch()
    return agent


@pytest.mark.parametrize("policy", ["channel", "thread"], ids=["in place", "in a task"])
async def test_it_reads_and_searches_but_no_rule_lets_it_write(agent, policy):
    before = state_of(agent.folder)
    rules = [f"--allow-write={x}" for x in (agent.folder / "cart.py", agent.folder)]
    async with agent.running("--read-only", *rules, mode="bypass-permissions", policy=policy):
        refused = await agent.runs("\n".join(WRITES))
        found = await agent.runs("""
            git grep -n 'line 7'; git log --format=%s; git status --short; cat .venv/lib/tax.py
            echo scratch > /tmp/note && cp /tmp/note ~/note && cat ~/note""")
        asked = await agent.runs("buzz sandbox request --write $PWD --why Please")
    assert refused.count("Read-only file system") == len(WRITES), refused
    assert found == "cart.py:7:line 7\nBegin\nRATE = 19\nscratch\n"
    assert "You are a read-only agent" in asked and not agent.owner.state.pending_approvals()
    assert "Your folder is mounted read-only" in agent.prompts[0]
    assert state_of(agent.folder) == before


async def test_the_repository_of_a_linked_worktree_is_read_only_too(agent):
    git(agent.folder, "worktree", "add", "--detach", linked := agent.folder.with_name("linked"))
    before = state_of(main := agent.folder)
    agent = agent.with_fields(folder=linked)
    async with agent.running("--read-only", mode="bypass-permissions", policy="channel"):
        found = await agent.runs("git log --format=%s; git branch new")
    assert found.startswith("Begin\n") and "Read-only file system" in found
    assert state_of(main) == before


async def test_its_hooks_cannot_write_and_its_skills_stay_out_of_the_folder(agent, tmp_path):
    hook = {"hooks/start.sh": f"#!/bin/sh\ntouch made 2>{agent.logs}/hook; true\n"}
    scout = {"hooks": {"on_start": "./hooks/start.sh"}}
    crew = write_pack(tmp_path / "crew", {"scout": scout}, hook | skill("review"))
    bundle, before = pack.read(pack.open_(crew)), state_of(agent.folder)
    trust = f"--trust-commands={consent.digest_of(bundle.personas[0], bundle)}"
    flags = ("--read-only", f"--persona-pack={crew}", trust)
    async with agent.running(*flags, mode="bypass-permissions", policy="channel"):
        assert await agent.runs("ls ~/.agents/skills") == "review\n"
    assert "Read-only file system" in (agent.logs / "hook").read_text()
    assert state_of(agent.folder) == before


async def test_its_mcp_servers_cannot_write(agent):
    before = state_of(agent.folder)
    async with mock_provider("chat") as model:
        model.script = [Step(calls=[("buzz-dev-mcp__shell", {"command": "rm cart.py"})])]
        agent.variables |= model.variables
        options = {"mode": "bypass-permissions", "policy": "channel", "command": ("buzz-agent",)}
        async with agent.running("--read-only", "--mcp-command=buzz-dev-mcp", **options):
            assert await agent.answer_to(await agent.ask("tidy up")) == ["Done"]
    assert "Read-only file system" in json.dumps(model.requests[-1])
    assert state_of(agent.folder) == before


async def test_with_no_sandbox_the_built_in_runtime_is_refused_each_write(agent):
    before = state_of(agent.folder)
    edit = {"path": "cart.py", "old_str": "line 7\n", "new_str": "seven\n"}
    calls = [("shell", {"command": "touch made"}), ("str_replace", edit)]
    calls.append(("read_file", {"path": "README.md"}))
    async with mock_provider("chat") as model:
        model.script = [Step(calls=[(f"buzz-dev-mcp__{x}", given)]) for x, given in calls]
        agent.variables |= model.variables
        flags = ("--read-only", "--sandbox=off", "--mcp-command=buzz-dev-mcp")
        options = {"mode": "bypass-permissions", "policy": "channel", "command": ("buzz-agent",)}
        async with agent.running(*flags, **options):
            question = await agent.ask("tidy up")
            await until(lambda: "Done" in [each.text for each in agent.said(question)])
    assert sum("I am read-only" in each.text for each in agent.said(question)) == 2
    assert "# Shop" in json.dumps(model.requests[-1])
    assert "Each edit is refused" in json.dumps(model.requests[0])
    assert state_of(agent.folder) == before


def settings_in(folder, mode=SandboxMode.ON):
    limits, key = AgentLimits(sandbox=mode), Keys.generate().nsec
    return AgentSettings(
        private_key=key, agent_command="sh", workdir=folder, read_only=True, limits=limits
    )


@pytest.mark.parametrize("mode", SandboxMode)
def test_with_no_sandbox_another_runtime_does_not_start(mode, tmp_path, monkeypatch, home):
    missing = support.SandboxSupport("bubblewrap", problem="bubblewrap is not installed.")
    monkeypatch.setattr(resolve, "probe", lambda: missing)
    remedy = "Turn its sandbox on" if mode is SandboxMode.OFF else "bubblewrap is not installed"
    with pytest.raises(InvalidInput, match=f"It is read-only, and with no sandbox.*{remedy}"):
        resolve.harness_config(settings_in(tmp_path, mode))


def test_seatbelts_profile_denies_writing_its_folder(tmp_path, home):
    folder = write(tmp_path.resolve() / "shop/cart.py", "").parent
    config = resolve.harness_config(settings_in(folder))
    purpose = SandboxPurpose(config.command, runtimes.UNKNOWN, Guests(), frozenset())
    plan = SandboxPlan(config, purpose, config.run_folder / "one")
    _, profile, *definitions, _ = seatbelt.arguments(plan.layout, [])
    paths = dict(each.removeprefix("-D").split("=", 1) for each in definitions)
    rule = '(allow file-read* file-write* (subpath (param "{}")))'
    writable = [Path(path) for name, path in paths.items() if rule.format(name) in profile]
    assert writable and all(path.is_relative_to(config.state.resolve()) for path in writable)
    name = next(name for name, path in paths.items() if path == str(folder))
    assert f'(deny file-write* (subpath (param "{name}")))' in profile
