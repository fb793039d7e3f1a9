"""Run an agent of a project in a real coding tool, as someone who has trusted that project."""

import asyncio
import hashlib
import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace

from tests.support.mock_model import MockModel, serving
from tests.support.peers import RUNTIMES
from tests.support.wire_formats import Step

AGENT = "risk-reader"
MARK = "Count the apricots first."
"""Only the agent's own prompt holds this."""
TARGETS = {
    "claude": "claude_code",
    "codex": "codex",
    "copilot": "github_copilot",
    "gemini": "gemini",
    "opencode": "opencode",
}
# Each approves every tool, so that only the agent's file can stop one.
_COMMANDS = {
    "claude": f"claude -p Go --agent {AGENT} --allowedTools Bash,Write,mcp__docs,mcp__own",
    "codex": "codex exec --sandbox danger-full-access Go",
    "copilot": "copilot -p Go --allow-all-tools",
    "gemini": "gemini -p Go --yolo",
    "opencode": f"opencode run --agent {AGENT} Go",
}
_PROGRAMS = {"claude": "@anthropic-ai/claude-agent-sdk-*/claude"}
_TRUST = {"COPILOT_ALLOW_ALL": "true", "GEMINI_CLI_TRUST_WORKSPACE": "true"}


def _codex_wait(body):
    (id_,) = set(re.findall(r"agent_id\W+([0-9a-f-]{36})", json.dumps(body["input"])))
    return {"targets": [id_], "timeout_ms": 600_000}


_STARTS = {
    "codex": [("spawn_agent", {"agent_type": AGENT, "message": "Go"}), ("wait_agent", _codex_wait)],
    "copilot": [
        ("task", {"agent_type": AGENT, "name": "it", "description": "Go", "prompt": "Go"}),
    ],
    "gemini": [("invoke_agent", {"agent_name": AGENT, "prompt": "Go"})],
}
"""How the main session starts the agent, by the id that our roster gives."""


class _TwoModels(MockModel):
    """The main session follows this script, and the agent its own."""

    def __init__(self):
        super().__init__()
        self.agent = MockModel()
        self._tries = iter(range(300))

    def next_step(self, body):
        if MARK not in json.dumps(body):
            return super().next_step(body)
        wants_server = self.agent.script[:1] == [("token", {})] and body.get("tools")
        is_starting = wants_server and "Tell the token." not in json.dumps(body["tools"])
        if is_starting and (tries := next(self._tries, None)) is not None:
            return Step(calls=[("wait", {"n": tries})])  # Some begin before their servers are up.
        return self.agent.next_step(body)


@dataclass
class Run:
    everything: str
    """All that the model was sent."""
    requests: list
    """Those of the agent."""

    @property
    def heard(self):
        return json.dumps(self.requests[-1])

    @property
    def tools(self):
        groups = (x.get("tools") or x.get("functionDeclarations") or [x] for x in self._offered)
        return {x.get("function", x).get("name") for group in groups for x in group}

    @property
    def _offered(self):
        return self.requests[0].get("tools") or []


def attempts(name, root):
    """Call the tools that write a file and run a command, whether they are offered or not."""
    runtime = replace(RUNTIMES[name], shell_arguments={}) if name == "codex" else RUNTIMES[name]
    calls = [runtime.write(root / "written"), runtime.shell(f"touch {root}/ran")]
    if name == "codex":  # With this model it has no other way to write.
        calls[0] = runtime.shell(f"touch {root}/written")
    return [Step(calls=[call]) for call in calls]


async def run(
    name,
    root,
    script,
):
    home, model = root.parent / "home", _TwoModels()
    model.script = list(_STARTS.get(name, ()))
    model.agent.script = [*script, ("complete_task", {"result": "Done"})]  # Gemini's way to end.
    command = _COMMANDS[name].split()
    runtime = replace(
        RUNTIMES[name], command=(command[0],), program=_PROGRAMS.get(name, RUNTIMES[name].program)
    )
    async with serving(model.handle) as url:
        variables = runtime.environment(home, url) | _TRUST | {"DOCS_TOKEN": "open sesame"}
        _trust(root, home)
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=root,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=(log := (home / "output").open("wb")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            await process.wait()
        finally:
            log.close()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    output = (home / "output").read_text()
    requests = model.agent.working_requests() or model.agent.requests
    assert process.returncode == 0, output
    assert requests, output
    return Run(json.dumps([*model.requests, *requests]), requests)


def _trust(root, home):
    """Store the answers that a user gives at the first start."""
    with (home / ".codex/config.toml").open("a") as config:
        config.write(f'[projects."{root}"]\ntrust_level = "trusted"\n')
    trusted = {"projects": {str(root): {"hasTrustDialogAccepted": True}}}
    (home / ".claude.json").write_text(json.dumps(trusted))
    agents = root.glob(".gemini/agents/*.md")
    seen = {x.stem: hashlib.sha256(x.read_bytes()).hexdigest() for x in agents}
    (home / ".gemini/acknowledgments").mkdir()
    (home / ".gemini/acknowledgments/agents.json").write_text(json.dumps({str(root): seen}))
