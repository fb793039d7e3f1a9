"""Copies of the project in which checks run, each with the files of one tree."""

from collections.abc import Iterator
from contextlib import contextmanager

from buzz_agents.checkouts import git
from buzz_agents.checkouts.checkout import Checkout


@contextmanager
def to_fill(task: Checkout) -> Iterator[Checkout]:
    """Yield a `new_copy`, for its files to be changed. It is deleted only if that fails."""
    copy = task.new_copy()
    try:
        yield copy
        # A check may ask git for the project's files, or for what it has changed itself.
        with copy.explaining("copy the task"):
            own = git.Git(None, copy.work_folder, {"GIT_DIR": copy.work_folder / ".git"})
            own.run("-c", "core.safecrlf=false", "add", "--all", "--ignore-errors", most_code=1)
    except BaseException:
        copy.delete()
        raise


def of_snapshot(task: Checkout, tree: str) -> Checkout:
    with to_fill(task) as copy:
        copy.check_out(tree)
    return copy
