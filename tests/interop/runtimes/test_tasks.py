"""Real runtimes at work in tasks, on a mock model."""

import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from buzz_core.protocol.tasks.activity import StepKind, StepStatus
from buzz_core.protocol.tasks.controls import TaskControl
from buzz_core.protocol.tasks.records import TaskState
from tests.support.agent import skill, write_pack
from tests.support.peers import RUNTIMES
from tests.support.project import state_of
from tests.support.sandboxed import git, write
from tests.support.waiting import until
from tests.support.wire_formats import Step

pytestmark = pytest.mark.interop

CART = '''\
def total(prices):
    """Return what a cart costs."""
    return sum(prices)
'''
FEATURES = {"discount": "0.9", "shipping": "1.1", "deposit": "1.5"}
TESTS = ".venv/bin/python -m unittest discover -s tests"


def shop_in(folder):
    """A project that is installed in its own environment, and has work that is not committed."""
    write(folder / "src/shop/__init__.py", "")
    write(folder / "src/shop/cart.py", CART)
    write(folder / "README.md", "# Shop\n")
    write(folder / "tests/test_cart.py", "import unittest\n")
    write(folder / ".gitignore", ".venv/\n__pycache__/\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    write(next(folder.glob(".venv/lib/*/site-packages")) / "shop.pth", f"{folder}/src\n")
    git(folder, "init", "--initial-branch=main")
    git(folder, "config", "user.name", "Ada")
    git(folder, "config", "user.email", "ada@example.org")
    git(folder, "add", ".")
    git(folder, "commit", "--message=Begin")
    write(folder / "README.md", "# Shop\n\nNot yet committed.\n")


def twenty_steps(folder, name):
    def call(tool, path, **arguments):
        return tool, {"file_path": str(folder / path), **arguments}

    def run(command):
        return "Bash", {"command": command}

    module, test = f"src/shop/{name}.py", f"tests/test_{name}.py"
    expected = f"self.assertEqual({name}.total([10]), 10 * {FEATURES[name]})"
    case = f"import unittest\nfrom shop import {name}\n\n\nclass Case(unittest.TestCase):\n"
    return [
        run("git status --short"),
        run("git log --oneline"),
        call("Read", "README.md"),
        call("Read", "src/shop/cart.py"),
        run("grep -rn total src --include='*.py'"),
        run(f"git switch -c {name}"),
        call("Write", test, content=f"{case}    def test_it(self):\n        {expected}\n"),
        run(TESTS),
        call("Write", module, content="RATE = 1\n"),
        run(f"printf '\\n\\ndef total(prices):\\n    return sum(prices) * RATE\\n' >>{module}"),
        run(TESTS),
        call("Read", module),
        call("Edit", module, old_string="RATE = 1", new_string=f"RATE = {FEATURES[name]}"),
        run(TESTS),
        call("Edit", "src/shop/cart.py", old_string="costs.", new_string=f"costs, before {name}."),
        run("echo scratch >notes.txt"),
        run("rm notes.txt"),
        run("git diff --stat"),
        run(f"git add src tests && git commit -qm 'Add {name}'"),
        run(TESTS),
    ]


@pytest.mark.timeout(400)
@pytest.mark.parametrize("name", ["claude"])
async def test_three_tasks_of_twenty_steps_at_once_ask_nothing(agent, model, tmp_path):
    shop_in(folder := agent.folder)
    before, progress, together = state_of(folder), Counter(), set()
    scripts = {name: twenty_steps(folder, name) for name in FEATURES}

    def next_step(body):
        asked = re.search(r"Content: @Scout add (\w+)", json.dumps(body))
        if not (asked and body.get("tools")):
            return Step("Done")
        name = asked[1]
        if len(progress) < len(FEATURES) and progress[name]:  # None goes on alone.
            return Step(calls=[("Bash", {"command": "sleep 1"})])
        progress[name] += 1
        together.update(progress if progress[name] == 2 else ())
        steps = scripts[name]
        return Step(calls=[steps.pop(0)]) if steps else Step(f"Added {name}.")

    model.next_step, tasks = next_step, agent.owner.state.tasks
    async with agent.running("--session-policy=thread"):
        roots = {name: await agent.ask(f"add {name}") for name in FEATURES}
        while any(scripts.values()):
            count = progress.total()
            await until(lambda count=count: progress.total() > count)
            assert not agent.owner.state.approvals.open()
        for name, root in roots.items():
            assert await agent.answer_to(root) == [f"Added {name}."]
        await until(lambda: [task.state for task in tasks.all()] == [TaskState.READY] * 3)
    assert together == set(FEATURES) and state_of(folder) == before
    for name, root in roots.items():
        (task,) = tasks.in_place(agent.channel.id, root.id)
        files = {"src/shop/cart.py", f"src/shop/{name}.py", f"tests/test_{name}.py"}
        assert {each.path for each in task.changes.files} == files and task.latest.branch == name
        assert [each.paths for each in tasks.overlaps(task)] == [("src/shop/cart.py",)] * 2
        await agent.owner.load_thread(agent.channel, root.id)
        steps = [x for page in tasks.pages_in(agent.channel.id, root.id) for x in page.steps]
        runs = [x for x in steps if x.kind is StepKind.COMMAND and x.text == TESTS]
        assert [x.status for x in runs] == [StepStatus.FAILED] * 2 + [StepStatus.DONE] * 2
        assert "Traceback" in runs[1].output and "Ran 1 test" in runs[3].output
        write(
            patch := tmp_path / "task.diff",
            (await agent.owner.tasks.api.diff(task.latest)).decode(),
        )
        git(folder, "apply", patch)
        subprocess.run(TESTS, shell=True, cwd=folder, check=True)
        git(folder, "apply", "--reverse", patch)


@pytest.mark.parametrize("name", RUNTIMES)
async def test_each_runtime_works_unasked_and_is_told_of_an_undo(agent, model, name):
    shop_in(agent.folder)
    before, tasks = state_of(agent.folder), agent.owner.state.tasks
    agent.runtime = replace(agent.runtime, shell_arguments={}) if name == "codex" else agent.runtime
    model.script = [agent.runtime.shell("echo one >/tmp/scratch; cp /tmp/scratch first.txt")]
    async with agent.running("--session-policy=thread"):
        root = await agent.ask("make a file")
        await agent.hears(root, "Done")
        (task,) = await until(lambda: [x for x in tasks.all() if x.state is TaskState.READY])
        assert [each.path for each in task.changes.files] == ["first.txt"]
        await agent.owner.tasks.control(task, TaskControl.UNDO)
        model.script = [agent.runtime.shell("echo two >second.txt")]
        await agent.hears(await agent.ask("and another", root.id), "Done")
        await until(lambda: [x.path for x in tasks.all()[0].changes.files] == ["second.txt"])
    last = json.dumps(model.working_requests()[-1])
    assert "Your owner undid" in last and "echo one" in last  # It is the same session.
    assert state_of(agent.folder) == before


@pytest.mark.parametrize("name", RUNTIMES)
async def test_each_runtime_finds_a_personas_skills_in_a_task(agent, model, tmp_path):
    shop_in(agent.folder)
    before = state_of(agent.folder)
    pack = write_pack(tmp_path / "crew", {"scout": {}}, skill("sort-refunds"))
    async with agent.running("--session-policy=thread", f"--persona-pack={pack}"):
        await agent.hears(await agent.ask("what can you do?"), "Done")
    assert "sort-refunds" in json.dumps(model.working_requests()[-1])
    assert state_of(agent.folder) == before
