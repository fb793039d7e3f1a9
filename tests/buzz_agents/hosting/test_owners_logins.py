"""A landing pushes with the owner's logins, so their variables reach a launched harness."""

import psutil
import pytest

from buzz_core.local.files import agent_folder
from buzz_core.local.process_lock import ProcessLock
from buzz_tui.context import Options, open_context
from tests.support.agent import prompts_in
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.waiting import until

NAMES = ("GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GH_CONFIG_DIR", "SSH_AUTH_SOCK", "GIT_SSH_COMMAND")


@pytest.mark.cold
async def test_they_reach_the_harness_and_not_its_sandbox(home, tmp_path, monkeypatch):
    logins = {name: str(tmp_path / f"dummy-{name}") for name in NAMES}
    for name, value in logins.items():
        monkeypatch.setenv(name, value)
    (folder := tmp_path / "work").mkdir()
    async with open_context(Options(home=home, name="Ada")) as context:
        general = await context.first_channel()
        agent = await context.agents.create("Scout", "Job", SCRIPTED_RUNTIME, folder, general)
        await context.agents.start(agent)
        await context.workspace.send(general, "@Scout hello")
        await until(lambda: prompts_in(folder))
        harness = psutil.Process(ProcessLock(agent_folder(agent.key, home)).running().pid)
        assert {name: harness.environ().get(name) for name in NAMES} == logins
        below = harness.children(recursive=True)
        runtimes = [x for x in below if x.cmdline()[1:2] == [SCRIPTED_RUNTIME[1]]]
        assert runtimes and not any(name in x.environ() for x in runtimes for name in NAMES)
