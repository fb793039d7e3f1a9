"""The owner's repository, held against other landings, and the moving of its branches."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.checkouts.locks import folder_lock
from buzz_agents.landing import proposal, switching, work_tree
from buzz_agents.landing.commits import Author, Committer
from buzz_agents.landing.repository import BRANCHES, Repository
from buzz_agents.landing.scratch import ScratchRepository
from buzz_core.errors import BuzzError, Conflict
from buzz_core.protocol.tasks.landings import BranchMoved, Landing
from buzz_core.text import one_line

_PAUSES = (0.1, 0.2, 0.7)
"""For the brief lock of another git."""


class LandingTarget:
    def __init__(
        self, repository: Repository, scratch: ScratchRepository, lock: int, owner: Author
    ) -> None:
        self.repository, self.scratch = repository, scratch
        self._lock, self._owner = lock, owner

    @classmethod
    @contextmanager
    def of(cls, checkout: Checkout, owner: Author) -> Iterator["LandingTarget"]:
        with checkout.explaining("land the task"):
            repository = Repository(checkout.project.root)
            with (
                folder_lock(repository.facts.common) as lock,
                ScratchRepository.of(checkout, repository.facts) as scratch,
            ):
                # A landing that was cut short is first finished, or taken back.
                for folder in (
                    repository.work_trees() if switching.was_cut_short(repository) else ()
                ):
                    switching.recover(folder, scratch)
                yield cls(repository, scratch, lock, owner)

    @cached_property
    def committer(self) -> Committer:
        return Committer(self.repository, self.scratch, self._owner)

    def move(self, branch: str, old: str, new: str, why: str) -> None:
        """Raise `BranchMoved` unless it is still at `old`."""
        try:
            if folder := self.repository.folder_on(branch):
                for seconds in _PAUSES:
                    with suppress(switching.IndexInUse):
                        return self._switch(folder, (branch, old, new), why)
                    time.sleep(seconds)
                return self._switch(folder, (branch, old, new), why)
            self.committer.install([new], [old])
            self.repository.run("update-ref", "-m", why, BRANCHES + branch, new, old)
        except BuzzError:
            if self.repository.commit_of(BRANCHES + branch) not in (old, new):
                raise BranchMoved from None
            raise

    def _switch(self, folder: Repository, move: tuple[str, str, str], why: str) -> None:
        (_, old, new), scratch = move, self.scratch
        switching.check_unlocked(folder)
        update = work_tree.planned(folder, scratch, *map(scratch.tree_of, (old, new)))
        self.committer.install([new, update.old_files, update.new_files, update.new_staged], [old])
        switching.switch(folder, scratch, update, move, why, self._lock)

    def revert(self, landing: Landing) -> str:
        """Return the new commit."""
        repository, branch = self.repository, landing.branch
        if not repository.has_in(branch, landing.commit):
            raise Conflict(f"{branch} no longer has {landing.commit[:10]}. Revert it with git.")
        tip = repository.commit_of(BRANCHES + branch)
        tree = proposal.reverted(self.scratch, landing.onto, landing.commit, tip)
        if tree == self.scratch.tree_of(tip):
            raise Conflict(f"{branch} is without those changes already.")
        subject = repository.run("log", "-1", "--no-show-signature", "--format=%s", landing.commit)
        title = one_line(subject.decode(errors="replace"))
        message = f'Revert "{title}"\n\nThis reverts commit {landing.commit}.'
        commit = self.committer.commit(tree, [tip], message)
        self.move(branch, tip, commit, f"revert: {title}")
        return commit
