"""A project whose remote is a bare repository beside it, and its owner's commands on a task."""

from buzz_core.client.sync.task_review import TaskReview
from buzz_core.protocol.tasks.activity import StepKind
from buzz_core.protocol.tasks.landings import Destination, LandingChoice
from tests.support.programs import run, variables_for
from tests.support.sandboxed import git, write
from tests.support.waiting import until

# Nothing but a folder can be reached, whatever a remote's URL says.
_ONLY_FILES = '[protocol]\nallow = never\n[protocol "file"]\nallow = always\n'


def add_remote(dev, url=None):
    """Return the bare repository. Git goes there instead of to `url`."""
    bare = dev.logs.with_name("remote.git")
    git(dev.folder, "clone", "--bare", ".", bare)
    git(dev.folder, "remote", "add", "origin", url or bare)
    instead = f'[url "{bare}"]\ninsteadOf = {url}\n' if url else ""
    write(dev.owners_home / ".gitconfig", _ONLY_FILES + instead)
    return bare


def commit_in(bare, branch, name):
    """Someone else pushes a new file. Return that commit."""
    clone = bare.with_name(f"clone-for-{name}")
    git(bare, "clone", f"--branch={branch}", ".", clone)
    write(clone / name, "theirs\n")
    git(clone, "add", ".")
    git(clone, "commit", f"--message=Add {name}")
    git(clone, "push")
    return tip(bare, branch)


def tip(bare, branch):
    return git(bare, "rev-parse", branch).strip()


async def tasks(dev, command, root, *flags):
    variables = variables_for(dev.owner.identity, dev.owner.relay)
    return await run("buzz", "tasks", command, root.id, *flags, **variables)


async def land(dev, root, message="", **choice):
    review = TaskReview(dev.owner.client, dev.owner.tasks, dev.task(root).key)
    return (await review.land(LandingChoice(Destination.PULL_REQUEST, **choice), message)).landing


async def changed(dev, script, root=None, file_count=1):
    """Have it run a script, wait until the task has so many files, and return the thread's root."""
    root, _ = await dev.works(script, root)
    await dev.task_when(root, file_count=file_count)
    return root


def notes(dev, root):
    pages = dev.owner.state.tasks.pages_in(dev.channel.id, root.id)
    return [x.text for page in pages for x in page.steps if x.kind is StepKind.NOTE]


async def noted(dev, root, words):
    await dev.owner.tasks.load(dev.channel.id, root.id)
    await until(lambda: any(words in x for x in notes(dev, root)), lambda: f"{notes(dev, root)}")
