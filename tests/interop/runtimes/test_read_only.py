"""Each real runtime as a read-only agent, in bubblewrap."""

import json
from dataclasses import replace

import pytest

from tests.support.peers import RUNTIMES
from tests.support.project import state_of
from tests.support.sandboxed import git, write

pytestmark = [pytest.mark.interop, pytest.mark.parametrize("name", RUNTIMES)]


async def test_it_searches_its_checkout_and_changes_nothing(agent, model, name):
    write(agent.folder / "cart.py", "total = 'forty-two'\n")
    for command in (["init"], ["add", "."], ["commit", "--message=Begin"]):
        git(agent.folder, *command)
    agent.runtime = replace(agent.runtime, shell_arguments={}) if name == "codex" else agent.runtime
    before = state_of(agent.folder)
    model.script = [
        agent.runtime.write(agent.folder / "new.txt"),
        agent.runtime.shell("rm cart.py; grep -r total ."),
    ]
    async with agent.running("--read-only", "--session-policy=thread"):
        await agent.hears(await agent.ask("review the cart"), "Done")
    last = json.dumps(model.working_requests()[-1])
    assert "forty-two" in last and "Read-only file system" in last and "You are read-only" in last
    assert state_of(agent.folder) == before


async def test_in_place_an_edit_fails_with_no_card_and_it_still_answers(agent, model):
    model.script = [agent.runtime.write(agent.folder / "new.txt")]
    async with agent.running("--read-only"):
        await agent.hears(await agent.ask("review the cart"), "Done")
    assert list(agent.folder.iterdir()) == [] and not model.script
