"""How a task stands to the branch that it is meant for, as that branch moves.

Nobody has asked to land, so none of the owner's filters runs on the task's files.
"""

from pathlib import Path

from buzz_agents.checkouts import git
from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.checkouts.source.project import git_folder_of, pointer
from buzz_agents.landing.proposal import overlap
from buzz_agents.landing.remotes import Remote
from buzz_agents.landing.repository import BRANCHES, Repository
from buzz_agents.landing.scratch import ScratchRepository
from buzz_core.protocol.tasks.landings import Landing
from buzz_core.protocol.tasks.records import BranchConflict


def conflict_of(checkout: Checkout) -> BranchConflict | None:
    """With the branch that it began on."""
    with checkout.explaining("compare the task with its branch"):
        repository, info = Repository(checkout.project.root), checkout.info
        branch, tip = repository.chosen_branch("", info.base_branch)
        if tip == info.base_commit:
            return None
        before, after = info.steps[0].tree, info.steps[-1].tree
        with ScratchRepository.of(checkout, repository.facts) as scratch:
            old, new = scratch.tree_of(info.base_commit), scratch.tree_of(tip)
            if not overlap(scratch.difference(old, new).new, scratch.difference(before, after).new):
                return None
            # What conflicted from the start is due to a filter or to uncommitted work.
            now, at_first = (scratch.merge(before, x, after).conflicts for x in (new, old))
        paths = tuple(git.shown(name) for name in now if name not in at_first)
        is_checked_out = repository.is_ancestor(tip, "HEAD")
        return BranchConflict(after, branch, paths, is_checked_out) if paths else None


def files_of_branch(checkout: Checkout) -> list[Path]:
    """Git rewrites one of these when the task's branch moves, or another is checked out."""
    with checkout.explaining("compare the task with its branch"):
        if (own := git_folder_of(checkout.project.root)) is None:
            return []
        common = pointer(own / "commondir") or own
    names = (BRANCHES + checkout.info.base_branch, "packed-refs", "reftable/tables.list")
    return [own / "HEAD", *(common / name for name in names)]


def is_merged(checkout: Checkout, landing: Landing) -> bool:
    """Whether the remote's base has the pushed commit or, after a squash, all its changes."""
    with checkout.explaining("look for the task's merge"):
        repository = Repository(checkout.project.root)
        remote = Remote.chosen(repository, landing.remote, "", lambda url: ())
        base = remote.for_repository(landing.upstream)
        if (tip := base.branches(landing.into)[1].get(landing.into)) in (None, landing.onto):
            return False
        base.fetch(landing.into, tip)
        if repository.is_ancestor(landing.commit, tip):
            return True
        if not repository.commit_of(landing.commit):  # It was pushed from another disk.
            return False
        with ScratchRepository.of(checkout, repository.facts) as scratch:
            old, theirs, ours = map(scratch.tree_of, (landing.onto, tip, landing.commit))
            return scratch.merge(old, theirs, ours).tree == theirs
