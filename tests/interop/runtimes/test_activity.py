"""One turn on each real runtime gives the same clean steps."""

from dataclasses import replace

import pytest

from buzz_core.protocol.agents.approvals import FileChange
from buzz_core.protocol.tasks.activity import StepKind
from tests.support.activity import ended, lines, steps_when
from tests.support.peers import RUNTIMES
from tests.support.wire_formats import Step

pytestmark = pytest.mark.interop

OLD, NEW = "line 20\n", "line 20\nnew\n"
PATCH = "*** Begin Patch\n*** Update File: calc.py\n@@\n line 20\n+new\n line 21\n*** End Patch"
HUNK = "@@ -18,6 +18,7 @@\n line 18\n line 19\n line 20\n+new\n line 21\n line 22\n line 23"
TESTS = """\
import unittest
class Tests(unittest.TestCase):
    def test_good(self): pass
    def test_bad(self): self.assertEqual(1, 2)
"""
TODO = {"content": "Mend it", "activeForm": "Mend it", "status": "pending", "priority": "high"}
PLANS = {
    # It names this to the model, and describes it only on request.
    "claude": Step(calls=[("TaskCreate", {"subject": "Mend it", "description": "Mend it"})]),
    "codex": ("update_plan", {"plan": [{"step": "Mend it", "status": "pending"}]}),
    "goose": ("todo_write", {"content": "- [ ] Mend it"}),
    "gemini": ("write_todos", {"todos": [{"description": "Mend it", "status": "pending"}]}),
    "opencode": ("todowrite", {"todos": [TODO]}),
}


def editing(name, path, shell):
    replacing = {"file_path": path, "old_string": OLD, "new_string": NEW}
    return {
        "claude": [("Read", {"file_path": path}), ("Edit", replacing)],
        "codex": [shell("cat calc.py"), shell(f"apply_patch <<'END'\n{PATCH}\nEND")],
        "goose": [("edit", {"path": path, "before": OLD, "after": NEW})],
        "gemini": [
            ("read_file", {"file_path": path}),
            ("replace", replacing | {"instruction": "Add"}),
        ],
        "opencode": [
            ("read", {"filePath": path}),
            ("edit", {"filePath": path, "oldString": OLD, "newString": NEW}),
        ],
        "copilot": [
            ("view", {"path": path}),
            ("edit", {"path": path, "old_str": OLD, "new_str": NEW}),
        ],
    }[name]


@pytest.mark.parametrize("name", RUNTIMES)
async def test_a_plan_an_edit_and_a_passing_and_a_failing_command(agent, model, name):
    (path := agent.folder / "calc.py").write_text("".join(f"line {n}\n" for n in range(1, 41)))
    (agent.folder / "checks.py").write_text(TESTS)
    flags = ["--session-policy=thread", "--permission-mode=bypass-permissions"]
    if name == "codex":
        agent.runtime = replace(agent.runtime, shell_arguments={})
    if name == "goose":
        agent.runtime = replace(
            agent.runtime,
            command=("goose", "acp", "--with-builtin=developer", "--with-builtin=todo"),
        )
    shell = agent.runtime.shell
    passing, failing = "python3 -m unittest checks.Tests.test_good", "python3 -m unittest checks"
    exiting = "echo out; exit 3"
    edits = editing(name, str(path), shell)
    question = await agent.ask_ahead("mend it")
    post = {"channel": agent.channel.id, "reply_to": question.id, "content": "Mended"}
    commands = map(shell, (passing, failing, exiting))
    model.script = [*filter(None, [PLANS.get(name)]), *edits, *commands, ("send_message", post)]
    # Gemini CLI sends neither a plan nor its tools' arguments, and Copilot CLI an empty plan.
    has_plan = name not in ("gemini", "copilot")
    async with agent.running(*flags):
        await agent.hears(question, "Mended")
        steps = await steps_when(agent.owner, agent, question.id, ended(has_plan + len(edits) + 3))
    assert name != "claude" or "TaskCreate" in str(model.working_requests()[0])
    assert [x.text for step in steps for x in step.plan] == ["Mend it"] * has_plan
    assert lines(steps[has_plan:]) == [
        *[("read", "calc.py", "done", "")] * (len(edits) - 1),
        ("edit", "calc.py", "done", ""),
        ("command", passing, "done", "1 passed"),
        ("command", failing, "failed", "1 failed, 1 passed"),
        # Gemini CLI sends no exit code.
        ("command", exiting, *(("done", "") if name == "gemini" else ("failed", "exit 3"))),
    ]
    edit, _, failure, exited = steps[-4:]
    assert (edit.changes, edit.added, edit.removed) == ((FileChange("calc.py", HUNK),), 1, 0)
    assert "Traceback (most recent call last):" in failure.output
    assert failure.output.endswith("FAILED (failures=1)") and exited.output == "out"
    assert not any(x.output for x in steps if x.kind is not StepKind.COMMAND)
