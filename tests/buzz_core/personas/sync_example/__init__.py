"""A project with an agent of each role, what it must sync to, and ways to make other projects."""

from pathlib import Path

import yaml

from buzz_core.personas.project import loader
from buzz_core.personas.sync import planner

SPECS, EXPECTED = (Path(__file__).with_name(name) for name in ("specs", "expected"))
EVERY_TARGET = ["github_copilot", "claude_code", "codex"]


class Site:
    """A project's folder."""

    def __init__(self, root):
        self.root = root
        (root / ".agent-teams").mkdir(parents=True)

    def write(self, path, content):
        if isinstance(content, dict):
            content = yaml.safe_dump(content)
        (file := self.root / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def own(self, path, content):
        return self.write(f".agent-teams/{path}", content)

    def spec(self, id_="scout", **fields):
        required = {"id": id_, "name": id_.title(), "description": "Finds things", "role": "worker"}
        return self.own(f"agents/{id_}.yml", required | fields)

    def link(self, path, target):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).symlink_to(target)

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def has(self, path):
        return (self.root / path).exists()

    def claude(self, id_="scout"):
        return self.read(f".claude/agents/{id_}.md")

    def copilot(self, id_="scout"):
        return self.read(f".github/agents/{id_}.agent.md")

    def agents(self):
        return sorted(path.stem for path in self.root.glob(".claude/agents/*"))

    def load(self):
        return loader.load(self.root)

    def plan(self):
        return planner.plan(self.load())

    def sync(self):
        """Every sync in these tests also shows that the next one has nothing to write."""
        (plan := self.plan()).apply()
        before = self.snapshot()
        (again := self.plan()).apply()
        assert [change.path for change in again.changes if change.writes] == []
        assert self.snapshot() == before
        return plan

    def snapshot(self):
        """The inode shows a file that was written again with the same bytes."""
        files = (path for path in self.root.rglob("*") if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_ino) for path in files}


def actions(plan):
    return {change.path: change.action for change in plan.changes}


def reason(plan, path):
    (change,) = (each for each in plan.changes if each.path == path)
    assert change.action == "keep"
    return change.reason


def head(text):
    return yaml.safe_load(text.split("---\n")[1])
