"""One landing: the tree that it would commit, and then the commit itself."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from buzz_agents.checkouts import folders, git
from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.landing import agent_commits, landing_files, proposal, remotes, work_tree
from buzz_agents.landing.branch_resolver import BranchResolver
from buzz_agents.landing.proposal import TaskChange
from buzz_agents.landing.remotes import Settings
from buzz_agents.landing.repository import BRANCHES
from buzz_agents.landing.target import LandingTarget
from buzz_core.errors import Conflict, InvalidInput
from buzz_core.protocol.tasks.landings import Destination, Landing, LandingChoice
from buzz_core.protocol.tasks.receipts import InvalidReceipt, Receipt
from buzz_core.review.sensitive import is_sensitive
from buzz_core.text import one_line


class Lander:
    """The caller has locked the task, and taken a snapshot."""

    def __init__(
        self,
        target: LandingTarget,
        checkout: Checkout,
        choice: LandingChoice,
        earlier: Landing | None,
        login: Callable[[str], Settings],
    ) -> None:
        self._target, self._checkout, self._info = target, checkout, checkout.info
        self._repository, self._scratch = target.repository, target.scratch
        self.task_tree = self._info.steps[-1].tree
        self._place = place = BranchResolver(self._repository, self._info, choice, earlier, login)
        self.choice, self.onto, self.remote = place.choice, place.onto, place.remote
        self.pushed, self.upstream, self._where = place.pushed, place.upstream, place.name

    @cached_property
    def _change(self) -> TaskChange:
        info = self._info
        base = (info.base_commit, info.steps[0].tree)
        return TaskChange(self._repository, self._scratch, *base, self.task_tree)

    @cached_property
    def tree(self) -> str:
        """Raises `Conflict` if something is in the way."""
        if conflicts := self._info.steps[-1].conflicts:
            names = proposal.named([each.name for each in conflicts])
            raise proposal.MergeConflict(f"The task still has a conflict in {names}.")
        if not self._change.new:
            raise InvalidInput("The task has no changes, so there is nothing to land.")
        try:
            tree = self._change.onto(self.onto, self._where)
        except proposal.MergeConflict as error:
            if remedy := self._place.before_an_update():
                raise Conflict(f"{error} {remedy}") from None
            raise
        if tree == self._scratch.tree_of(self.onto):
            raise InvalidInput(f"{self._where} has these changes already. Discard the task.")
        if self.pushed not in ("", self._place.ours):
            self._check_has_what_others_pushed(tree)
        return tree

    def _check_has_what_others_pushed(self, tree: str) -> None:
        """Their own changes are not merged in, since the receipt would then vouch for them."""
        scratch, theirs = self._scratch, self._scratch.tree_of(self.pushed)
        ours, base = self._place.ours, self._merge_base(self.pushed, self.onto)
        # What the branch would hold if they had only brought it up to date.
        trees = map(scratch.tree_of, (self._merge_base(ours, base), ours, base))
        updated = scratch.merge(*trees).tree or scratch.tree_of(base)
        if scratch.merge(updated, tree, theirs).tree != tree:
            names = proposal.named(sorted(scratch.difference(updated, theirs).new))
            raise Conflict(
                f"Someone else has pushed changes to {names} on {self.choice.branch}, and the task "
                "lacks them. Have the agent make the same changes, or name another branch."
            )

    def _merge_base(self, one: str, other: str) -> str:
        """Empty if they have none, or if the repository has lost one of them."""
        return self._repository.attempt("merge-base", one, other).stdout.decode().strip()

    def check_folder(self) -> None:
        """Raise `Conflict` if the owner's uncommitted work is in the way."""
        is_in_project = self.choice.destination is Destination.BRANCH
        if is_in_project and (folder := self._repository.folder_on(self.choice.into)):
            work_tree.planned(folder, self._scratch, self._scratch.tree_of(self.onto), self.tree)

    @cached_property
    def commits(self) -> list[agent_commits.AgentCommit]:
        return agent_commits.listed(self._checkout)

    def message_or(self, title: str) -> str:
        """Suggest one for the last commit. Raise `Conflict` if the commits cannot be kept."""
        if kept := self._kept_commits:
            return kept[-1].message if kept[-1].tree == self.tree else title
        return self.commits[0].message if len(self.commits) == 1 else title

    @property
    def remote_names(self) -> tuple[str, ...]:
        return tuple(sorted(remotes.urls_of(self._repository)))

    def sensitive_paths(self) -> list[str]:
        hooks = self._repository.hooks_folder
        real = (Path(os.path.realpath(each)) for each in (hooks, *hooks.glob("*")))
        root = self._repository.root
        run_by_git = {folders.name_of(root, each) for each in real if root in each.parents}
        return [
            git.shown(name)
            for name in self._change.new
            if is_sensitive(os.fsdecode(name)) or folders.top_in(run_by_git, name)
        ]

    def new_copy(self) -> Checkout:
        """Return a copy of the project with the files that would land."""
        return landing_files.copy_with(self._checkout, self._repository, self._scratch, self.tree)

    def commit(self, message: str, receipt: Receipt) -> Landing:
        """Make the commits. They are in no repository yet."""
        committer, choice = self._target.committer, self.choice
        parents = [self.pushed or self.onto]
        if self.pushed and self._repository.answer("rev-list", "-1", self.onto, f"^{self.pushed}"):
            parents.append(self.onto)
        for tree, text in self._kept_commits:
            if tree != self.tree:
                parents = [committer.commit(tree, parents, text, receipt.as_part_header())]
        is_up_to_date = self.pushed and len(parents) == 1
        is_unchanged = is_up_to_date and self._scratch.tree_of(self.pushed) == self.tree
        return Landing(
            destination=choice.destination,
            task_tree=self.task_tree,
            commit=self.pushed
            if is_unchanged and self._has_the_same_approvals(receipt)
            else committer.commit(self.tree, parents, message, receipt.as_header()),
            onto=self.onto,
            into=choice.into,
            branch=choice.branch or choice.into,
            remote=choice.remote,
            upstream=self.upstream,
        )

    def publish(self, landing: Landing, message: str) -> str:
        """Move the branch, or push it. Return the link that a host prints."""
        why = f"land: {one_line(message.strip().splitlines()[0])}"
        if landing.destination is Destination.BRANCH:
            self._target.move(landing.branch, landing.onto, landing.commit, why)
            return ""
        self._target.committer.install([landing.commit], [landing.onto, self.pushed])
        if self.remote:
            return self.remote.push(landing.commit, landing.branch)
        self._repository.run("update-ref", "-m", why, BRANCHES + landing.branch, landing.commit, "")
        return ""

    def _has_the_same_approvals(self, receipt: Receipt) -> bool:
        """Landing again only retries what came after the push, unless the receipt has news."""
        try:
            pushed = Receipt.in_commit(self._scratch.git.run("cat-file", "commit", self.pushed))
            old, new = (replace(x.facts_for(self.tree).work, follows="") for x in (pushed, receipt))
        except InvalidReceipt:  # The last commit is someone else's.
            return False
        return (pushed.approvals, old) == (receipt.approvals, new)

    @cached_property
    def _kept_commits(self) -> list[agent_commits.AgentCommit]:
        """The agent's, as they would be on the branch. Only the last may have the landed tree."""
        if self.pushed or not self.choice.keeps_commits:
            return []
        change, tree, kept = self._change, self._scratch.tree_of(self.onto), []
        every = agent_commits.files_of(self._checkout, self._scratch, change, self.commits)
        for commit, files in zip(self.commits, every, strict=True):
            try:
                before, tree = tree, change.onto(self.onto, self._where, files)
            except Conflict:
                raise Conflict(
                    f"The commit “{one_line(commit.message, 60)}” cannot be kept, since by itself "
                    f"it conflicts with {self._where}. Squash the task's commits."
                ) from None
            if tree != before:
                kept.append(commit._replace(tree=tree))
            if tree == self.tree:
                break
        return kept
