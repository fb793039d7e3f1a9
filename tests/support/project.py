"""An agent whose folder is a git repository, so that each of its threads is a task."""

import itertools
from dataclasses import replace

from buzz_agents.checkouts.store import CheckoutStore
from buzz_core.local.files import home
from buzz_core.protocol.tasks.records import TaskState
from tests.support.agent import prompts_in
from tests.support.programs import SCRIPTED_RUNTIME
from tests.support.sandboxed import SandboxedAgent, git, write
from tests.support.waiting import until

CART = "".join(f"line {number}\n" for number in range(1, 21))
_numbers = itertools.count()


def state_of(folder):
    """All that a task must leave alone in its owner's repository."""
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def until_there(path):
    return f"while [ ! -e {path} ]; do sleep 0.05; done"


class ProjectAgent(SandboxedAgent):
    """What its scripted runtime logs, and its commands print, goes to `logs`."""

    @classmethod
    async def in_a_project(cls, relay, folder):
        self = await cls.in_a_home(relay, folder)
        self.logs = folder / "logs"
        self.logs.mkdir()
        write(self.folder / "cart.py", CART)
        write(self.folder / "README.md", "# Shop\n")
        write(self.folder / ".gitignore", ".env\n.venv/\nout/\n")
        (self.folder / "acp.jsonl").symlink_to(self.logs / "acp.jsonl")
        git(self.folder, "init", "--initial-branch=main")
        git(self.folder, "config", "user.name", "Ada")
        git(self.folder, "config", "user.email", "ada@example.org")
        git(self.folder, "add", ".")
        git(self.folder, "commit", "--message=Begin")
        return self

    async def colleague(self, relay, name, folder=None):
        """Another agent of its owner's, by default in the same folder."""
        other = await self.sibling(relay, name)
        return self.with_fields(identity=other.identity, name=name, folder=folder or self.folder)

    def with_fields(self, **fields):
        other = replace(self, **fields)
        other.logs, other.variables = self.logs, self.variables
        return other

    def running(self, *flags, mode="default", policy="thread", **options):
        options.setdefault("command", (*SCRIPTED_RUNTIME, "--loads", "--hardy"))
        flags = (f"--session-policy={policy}", f"--allow-write={self.logs}", *flags)
        return super().running(*flags, mode=mode, **options)

    async def start(self, script, thread_root=None, asker=None):
        name = self.logs / f"script-{next(_numbers)}"
        write(name, f"(\n{script}\n) >{name}.part 2>&1; mv {name}.part {name}.out")
        speaker = asker or self.owner
        place = speaker.state.conversations[self.channel.id]
        request = await speaker.send(place, f"@{self.name} run sh {name}", thread_root)
        return request, name.with_suffix(".out")

    async def works(self, script, root=None, asker=None):
        """Have it run a script in a task. Return the thread's root, and what the script printed."""
        started = await self.start(script, root and root.id, asker)
        return root or started[0], await self.output_of(started)

    def task(self, root, reader=None):
        tasks = (reader or self.owner).state.tasks
        found = (*tasks.in_place(self.channel.id, root.id), *tasks.named(root.id))
        return next((task for task in found if task.id == root.id), None)

    async def task_when(self, root, state=TaskState.READY, reader=None, **changes):
        def is_there():
            task = self.task(root, reader)
            has_them = task and all(getattr(task.changes, x) == y for x, y in changes.items())
            return has_them and task.state is state and task

        return await until(is_there, lambda: f"{self.task(root, reader)}")

    async def diff_of(self, root, reader=None):
        task = await self.task_when(root, reader=reader)
        return (await (reader or self.owner).tasks.api.diff(task.latest)).decode()

    async def control(self, root, control, value=""):
        return (await self.owner.tasks.control(self.task(root), control, value)).text

    def checkouts(self):
        return CheckoutStore(self.home or home(), self.owner.me, None).all()

    @property
    def prompts(self):
        return prompts_in(self.logs)
