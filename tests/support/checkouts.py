"""An owner's repository, and tasks' checkouts of it."""

import io
import os
import shutil
import stat
import subprocess
from pathlib import Path

from buzz_agents.checkouts.source.project import find_project
from buzz_agents.checkouts.store import CheckoutStore
from buzz_agents.sandbox import support, toolchains
from buzz_agents.sandbox.layout import Layout
from tests.support.sandboxed import git, write

OWNER, AGENT = "a" * 64, "b" * 64
LINES = "".join(f"line {number}\n" for number in range(1, 21))
_AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Dev"), ("EMAIL", "dev@example.org"))
}


class Shop:
    def __init__(self, folder):
        self.folder = folder
        self.root, self.home = folder / "ada" / "shop", folder / "buzz"
        self.support = support.probe()

    @classmethod
    def with_a_commit(cls, folder):
        self = cls(folder)
        self.write("cart.py", LINES)
        self.write("src/prices.py", "price = 1\n")
        self.write(".gitignore", ".env\n.venv\nnode_modules/\nbuild/\n__pycache__/\n*.so\n")
        self.git("init", "-b", "main")
        self.commit()
        return self

    @property
    def store(self):
        return CheckoutStore(self.home, OWNER, self.support)

    def write(self, name, text="", mode=0o644):
        return write(self.root / name, text, mode)

    def git(self, *arguments):
        return git(self.root, *arguments).strip()

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-m", "Change")

    def handle(self, name="one", folder=None):
        return self.store.checkout(name, find_project(folder or self.root))

    def task(self, name="one", folder=None, **options):
        task = self.handle(name, folder)
        task.create(branch=f"task/{name}", **options)
        return task

    def run(self, task, script, layout=None):
        """Run it as the agent would, and return what it prints."""
        toolchains.add_system(layout := layout or Layout())
        task.mount(layout)
        command = ["sh", "-ec", script]
        if self.support:
            command = self.support.enclosed(layout, task.folder_inside, command)
        result = subprocess.run(
            command,
            cwd="/" if self.support else task.folder_inside,
            env={"PATH": os.defpath, **_AUTHOR},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert result.returncode == 0, result.stdout
        return result.stdout.rstrip()

    def turn(self, task, script, label="a change", request=""):
        self.run(task, script)
        return task.snapshot(label=label, by=AGENT, request=request)

    def with_diff_applied(self, task, *options):
        """Return the files of a copy of the owner's folder, after `git apply`."""
        copy = self.folder / "applied"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(self.root, copy, symlinks=True)
        task.write_diff(diff := io.BytesIO())
        subprocess.run(["git", *options, "apply"], input=diff.getvalue(), cwd=copy, check=True)
        return files_in(copy)


def files_in(folder):
    """Return each file's contents and whether it can be run, but for git's own."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - {".git"}
        for path in (Path(parent, name) for name in (*folders, *names) if name != ".git"):
            name = str(path.relative_to(folder))
            if path.is_symlink():
                found[name] = path.readlink()
            elif path.is_file():
                found[name] = (path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR))
    return found


def dates_in(folder):
    statuses = {path: path.lstat() for path in (folder, *folder.rglob("*"))}
    return {path: (x.st_mtime_ns, x.st_ctime_ns) for path, x in statuses.items()}


def changed(task, **options):
    return {each.path: each.status.value for each in task.changes(**options).files}
