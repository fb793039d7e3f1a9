"""Land tasks: in a repository with no harness and no relay, or as a real agent's owner."""

import os
import subprocess
from contextlib import contextmanager

from buzz_agents.landing.commits import Author
from buzz_agents.landing.lander import Lander
from buzz_agents.landing.target import LandingTarget
from buzz_core.client.sync.task_review import TaskReview
from buzz_core.nostr import Keys
from buzz_core.protocol.tasks.landings import LandingChoice
from buzz_core.protocol.tasks.receipts import (
    ApprovalStatement,
    Contribution,
    Receipt,
    WorkStatement,
)
from buzz_core.review.digest import digest_of
from tests.support.checkouts import AGENT, LINES, Shop, files_in
from tests.support.programs import run, variables_for

ADA, HARNESS = Keys.generate(), Keys.generate()


def edited(*numbers, by="new"):
    """`LINES`, with these changed."""
    text = LINES
    for number in numbers:
        text = text.replace(f"line {number}\n", f"{by} {number}\n")
    return text


def edit(number, name="cart.py"):
    """A command that changes one of `LINES`."""
    return f"sed 's/^line {number}\\(\r*\\)$/new {number}\\1/' {name} >.t; cat .t >{name}; rm .t"


def every_byte(folder):
    """All of a repository, with git's own files."""
    return files_in(folder), files_in(folder / ".git")


def approval_of(task, reviewer):
    changes = task.changes()
    return ApprovalStatement(changes.tree, digest_of(changes.diff)).sign(reviewer)


class LandingShop(Shop):
    def __init__(self, folder):
        super().__init__(folder)
        self.support = None  # A landing's git has no sandbox, and the tests are quicker with none.

    def sh(self, script, folder=None):
        """Run it as the owner."""
        done = subprocess.run(
            ["sh", "-ec", script], cwd=folder or self.root, capture_output=True, env=os.environ
        )
        assert done.returncode == 0, done.stderr
        return os.fsdecode(done.stdout)

    def worked(self, script, name="one", folder=None):
        task = self.task(name, folder)
        self.turn(task, script)
        return task

    def target(self, task):
        return LandingTarget.of(task, Author("Ada", "ada@example.org"))

    @contextmanager
    def lander(self, task, **choice):
        task.snapshot(label="", by=AGENT)
        with self.target(task) as target:
            yield Lander(target, task, LandingChoice(**choice), None, lambda url: ())

    def land(self, task, message="Land it", approvals=(), checks=None, **choice):
        with self.lander(task, **choice) as lander:
            parts = (Contribution(HARNESS.public),)
            work = WorkStatement(ADA.public, lander.tree, lander.task_tree, parts, checks or {})
            receipt = Receipt.issue(ADA, lander.tree, lander.onto, work.sign(HARNESS), approvals)
            landing = lander.commit(message, receipt)
            lander.publish(landing, message)
        return landing

    def revert(self, task, landing):
        with self.target(task) as target:
            return target.revert(landing)

    def status(self, folder=None):
        """It also checks that the repository is sound, and that no landing is under way."""
        self.sh("git fsck --strict --no-dangling", folder)
        own = [path.name for path in (self.root / ".git").rglob("*")]
        assert not [name for name in own if name.endswith(".lock") or name == "buzz-landing"]
        return self.sh("git --no-optional-locks status --porcelain", folder).splitlines()

    def committed(self, name, commit="HEAD"):
        return self.sh(f"git cat-file blob '{commit}:{name}'")

    def subjects(self, branch="HEAD"):
        return self.git("log", "--format=%s", branch).splitlines()


def as_owner(dev, *words, who=None):
    """Run `buzz tasks` for a `ProjectAgent`'s owner."""
    variables = variables_for((who or dev.owner).identity, dev.owner.relay)
    return run("buzz", "tasks", *words, **variables)


def review_of(dev, root):
    return TaskReview(dev.owner.client, dev.owner.tasks, dev.task(root).key)
