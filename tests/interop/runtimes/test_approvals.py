"""Readable edits, reasons and waiting, on each real runtime."""

import json

import pytest

from buzz_core import patch
from buzz_core.protocol.agents.permits import Permit, PermitKind
from tests.support.peers import RUNTIMES
from tests.support.waiting import until

pytestmark = [pytest.mark.interop, pytest.mark.parametrize("name", RUNTIMES)]

TEXT = "".join(f"    line {number}\n" for number in range(1, 21))


def edit(name, path, old, new):
    if name == "codex":
        body = f"*** Begin Patch\n*** Update File: {path.name}\n@@\n-{old}\n+{new}\n*** End Patch"
        return RUNTIMES[name].shell(f"apply_patch <<'END'\n{body}\nEND")
    tool, *keys = {
        "claude": ("Edit", "file_path", "old_string", "new_string"),
        "goose": ("edit", "path", "before", "after"),
        "gemini": ("replace", "file_path", "old_string", "new_string"),
        "opencode": ("edit", "filePath", "oldString", "newString"),
        "copilot": ("edit", "path", "old_str", "new_str"),
    }[name]
    arguments = dict(zip(keys, (str(path), old, new), strict=True))
    return tool, arguments | ({"instruction": "Mend it"} if name == "gemini" else {})


async def test_edits_show_what_is_then_written_and_a_reason_comes_in_time(agent, model, name):
    path, new = agent.folder / "a.txt", agent.folder / "new.txt"
    path.write_text(TEXT)
    model.script = [
        *([("Read", {"file_path": str(path)})] if name == "claude" else []),
        edit(name, path, "    line 12", "    twelve"),
        agent.runtime.write(new),
        agent.runtime.shell("touch x"),
    ]
    async with agent.running():
        question = await agent.ask("work")
        edited, created = await agent.decide(allow=True), await agent.decide(allow=True)
        command = await agent.approval()
        asked = len(model.working_requests())
        await agent.owner.decide(command, allow=False, reason="Zebras only")
        await agent.hears(question, "Done")
    (change,) = edited.changes
    assert (edited.action, edited.arguments, created.arguments) == ("a.txt", "", "")
    assert change.diff.startswith("@@ -9,7 +9,7 @@")
    assert patch.apply(change.diff, TEXT) == path.read_text() != TEXT
    assert [(x.path, x.new_text) for x in created.changes] == [("new.txt", new.read_text())]
    assert edited.permits == (Permit(PermitKind.EDIT),)
    assert command.permits == (Permit(PermitKind.PROGRAM, "touch"),)
    assert "Zebras only" in json.dumps(model.working_requests()[asked])


async def test_a_first_turn_goes_on_after_a_restart_and_its_call_passes(agent, model):
    model.script = [agent.runtime.shell("echo quagga > x")]
    async with agent.running():
        question = await agent.ask("work")
        approval = await agent.approval()
    await agent.owner.decide(approval, allow=True)
    model.script = [agent.runtime.shell("echo quagga > x")]
    async with agent.running():
        await agent.hears(question, "Done")
        await until(lambda: [x.text for x in agent.said(question)] == ["Done"])
    assert (agent.folder / "x").exists()
    assert "Your owner allowed it" in json.dumps(model.working_requests()[-1])
