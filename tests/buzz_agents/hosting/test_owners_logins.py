"""A landing pushes with the owner's logins, so their variables reach a launched harness."""

import json

import pytest

from buzz_agents.config.settings import AgentLimits, SandboxMode
from buzz_tui.context import Options, open_context
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

NAMES = ("GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GH_CONFIG_DIR", "SSH_AUTH_SOCK", "GIT_SSH_COMMAND")


@pytest.mark.cold
async def test_they_reach_the_harness_and_not_its_sandbox(home, tmp_path, monkeypatch):
    logins = {name: str(tmp_path / f"dummy-{name}") for name in NAMES}
    for name, value in logins.items():
        monkeypatch.setenv(name, value)

    async def given_to_runtime(name, sandbox):
        (folder := tmp_path / name).mkdir()
        limits, written = AgentLimits(sandbox=sandbox), folder / "environment.json"
        agent = await host.create(name, "Job", SCRIPTED_RUNTIME, folder, general, limits=limits)
        await host.start(agent)
        await context.workspace.send(general, f"@{name} environment")
        text = await until(lambda: written.exists() and written.read_text())
        return {name: value for name, value in json.loads(text)[0].items() if name in NAMES}

    async with open_context(Options(home=home, name="Ada")) as context:
        host, general = context.agents, await context.first_channel()
        assert await given_to_runtime("Bare", SandboxMode.OFF) == logins  # It has the harness's.
        assert await given_to_runtime("Scout", SandboxMode.ON) == {}
