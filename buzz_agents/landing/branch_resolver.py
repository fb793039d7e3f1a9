"""Settle where a landing goes: its branches, its remote, and the commit that it is put on."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from buzz_agents.checkouts import own_clone
from buzz_agents.checkouts.info import CheckoutInfo
from buzz_agents.landing.github import GitHubRepository
from buzz_agents.landing.remotes import Remote, Settings
from buzz_agents.landing.repository import BRANCHES, Repository
from buzz_core.errors import InvalidInput
from buzz_core.protocol.tasks.landings import Destination, Landing, LandingChoice, base_name
from buzz_core.text import one_line

_MAX_NUMBER = 20


class BranchResolver:
    def __init__(
        self,
        repository: Repository,
        info: CheckoutInfo,
        choice: LandingChoice,
        earlier: Landing | None,
        login: Callable[[str], Settings],
    ) -> None:
        """`earlier` is the task's open pull request, which another landing there adds to."""
        self._repository, self._info = repository, info
        self.remote: Remote | None = None
        self.upstream = ""
        self.pushed = ""
        """The last commit of the pull request that this adds to."""
        self.ours = earlier.commit if earlier else ""
        """The last that the task pushed there. Someone else may have pushed since."""
        for name in filter(None, (choice.into, choice.branch)):
            own_clone.check_branch(name)
        if choice.destination is Destination.PULL_REQUEST:
            self.choice, self.onto = self._on_remote(choice, earlier, login)
        else:
            self.choice, self.onto = self._in_project(choice)

    @property
    def name(self) -> str:
        return base_name(self.choice, self.upstream)

    def before_an_update(self) -> str:
        """Return what the owner must do before the agent can resolve a conflict, if anything."""
        if self.remote and not self._would_an_update_bring(self.onto):
            return f"Your own branch differs from {self.name}, so pull or push it first."
        if self._repository.answer("rev-list", "-1", self.onto, "^HEAD"):
            return f"To hand that over, switch the project's folder to {self.name}."
        return ""

    def _would_an_update_bring(self, commit: str) -> bool:
        """An update merges the owner's folder into the task, and not a remote's branch."""
        is_in = partial(self._repository.is_ancestor, commit)
        return is_in("HEAD") and not is_in(self._info.base_commit)

    def _in_project(self, choice: LandingChoice) -> tuple[LandingChoice, str]:
        repository = self._repository
        into, _ = repository.chosen_branch(choice.into, self._info.base_branch)
        branch = ""
        if choice.destination is Destination.NEW_BRANCH:
            branch = self._free_name(choice, lambda x: bool(repository.commit_of(BRANCHES + x)))
        chosen = replace(choice, into=into, branch=branch, remote="")
        return chosen, repository.commit_of(BRANCHES + into)

    def _on_remote(
        self, choice: LandingChoice, earlier: Landing | None, login: Callable[[str], Settings]
    ) -> tuple[LandingChoice, str]:
        """It is put on the remote's own commit, so none that the owner has kept back is sent."""
        if (
            earlier
            and choice.remote in ("", earlier.remote)
            and choice.branch in ("", earlier.branch)
        ):
            if choice.into not in ("", earlier.into):
                raise InvalidInput(
                    f"Its pull request goes into {earlier.into}. For another, name a new branch."
                )
            choice = replace(
                choice, remote=earlier.remote, branch=earlier.branch, into=earlier.into
            )
        usual = self._info.base_branch
        remote = self.remote = Remote.chosen(self._repository, choice.remote, usual, login)
        if earlier and (earlier.remote, earlier.branch) != (remote.name, choice.branch):
            earlier = None
        self.upstream = earlier.upstream if earlier else GitHubRepository.upstream_of(remote)
        base, wanted = remote.for_repository(self.upstream), choice.into or usual
        listed = remote.branches(wanted, choice.branch, *self._usual_names)
        own, (default, bases) = listed[1], base.branches(wanted) if self.upstream else listed
        into = choice.into or (usual if usual in bases else default)
        if (onto := bases.get(into)) is None:
            name = one_line(into or usual, 80)
            raise InvalidInput(f"{base.name} has no branch {name} to merge into. Push it first.")
        base.fetch(into, onto)
        if earlier:
            self.pushed = own.pop(choice.branch, "")
            remote.fetch(choice.branch, self.pushed or onto)
        branch = self._free_name(choice, own.__contains__)
        return replace(choice, into=into, branch=branch, remote=remote.name), onto

    @property
    def _usual_names(self) -> list[str]:
        return [self._info.branch, *(f"{self._info.branch}-{n}" for n in range(2, _MAX_NUMBER))]

    def _free_name(self, choice: LandingChoice, is_taken: Callable[[str], bool]) -> str:
        names = [choice.branch] if choice.branch else self._usual_names
        if (name := next((each for each in names if not is_taken(each)), None)) is None:
            raise InvalidInput(f"A branch {one_line(names[0], 80)} exists already. Name another.")
        return name
