"""Landing takes two controls. The harness says what it would commit, and the owner signs that."""

import re
from enum import StrEnum

import msgspec

from buzz_core.errors import Conflict, InvalidInput
from buzz_core.nostr import Event
from buzz_core.protocol.tasks.checks import CheckRun, CheckState
from buzz_core.protocol.tasks.receipts import ObjectId, Receipt

MAX_MESSAGE_CHARACTERS = 4000
MAX_NAMED_PATHS = 30


class BranchMoved(Conflict):
    """A control's result has only its text, by which a client knows to plan again."""

    TEXT = "The branch has moved meanwhile, so nothing has changed. Try again."

    def __init__(self) -> None:
        super().__init__(self.TEXT)


class Destination(StrEnum):
    BRANCH = "branch"
    NEW_BRANCH = "new-branch"
    PULL_REQUEST = "pull-request"


class LandingChoice(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is left empty, the harness chooses."""

    destination: Destination = Destination.BRANCH
    into: str = ""
    """The branch that the change is put on."""
    branch: str = ""
    """The name of a new branch, or of a pull request's."""
    remote: str = ""
    keeps_commits: bool = False


class PlanRequest(msgspec.Struct, frozen=True, omit_defaults=True):
    choice: LandingChoice
    task_tree: str = ""
    """The one that the owner has seen. If the task has changed since, it is refused."""
    runs_checks: bool = False
    """Whether to start them if that is needed, and to wait a while for them."""


class LandingPlan(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    choice: LandingChoice
    """With nothing left to choose."""
    task_tree: ObjectId
    onto: ObjectId
    upstream: str = ""
    """As in `Landing`."""
    tree: ObjectId = ""
    """Empty if there is a conflict."""
    conflict: str = ""
    """What stands in the way, and its remedy."""
    agent_can_resolve: bool = False
    message: str = ""
    """A suggestion."""
    sensitive: tuple[str, ...] = ()
    """Changed files that hooks, CI or agents run."""
    sensitive_count: int = 0
    has_moved: bool = False
    """Whether the branch has other commits than when the task began."""
    commit_count: int = 0
    """Of the agent's own."""
    remotes: tuple[str, ...] = ()
    check_names: tuple[str, ...] = ()
    checks: CheckRun | None = None
    """Only a run on `tree`."""
    is_sandboxed: bool = True
    work: Event | None = None
    """The harness's `WorkStatement`."""

    @property
    def base_name(self) -> str:
        return base_name(self.choice, self.upstream)

    @property
    def awaits_checks(self) -> bool:
        has_ended = self.checks and self.checks.state is not CheckState.RUNNING
        return bool(self.check_names and not has_ended)


class LandRequest(msgspec.Struct, frozen=True):
    choice: LandingChoice
    message: str
    receipt: Receipt


class Landing(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Where a task's work has gone. With a pull request, the task is open until that is merged."""

    destination: Destination
    task_tree: ObjectId
    commit: ObjectId
    onto: ObjectId
    into: str
    branch: str
    """The one that has the commit."""
    remote: str = ""
    upstream: str = ""
    """If the remote is a fork on GitHub, the OWNER/REPO that has `into` and the pull request."""
    url: str = ""
    """Of its pull request, or the link that the host printed."""
    relay_repo: str = ""
    """The `buzz://` link of the remote, if that is on this relay."""
    remote_checks: CheckState | None = None
    has_feedback: bool = False
    """Whether its pull request has comments or failures that the agent has not been given."""
    reverted_by: ObjectId = ""


def base_name(choice: LandingChoice, upstream: str) -> str:
    """Name the branch that a change is put on, for messages."""
    if upstream:
        return f"{upstream}:{choice.into}"
    return "/".join(filter(None, (choice.remote, choice.into)))


def checked_message(message: str) -> str:
    lines = re.split(r"\r\n?|\n", message.removeprefix("\ufeff").strip())
    if not lines[0] or "\0" in message or len(message) > MAX_MESSAGE_CHARACTERS:
        raise InvalidInput(
            f"A commit's message is text of 1 to {MAX_MESSAGE_CHARACTERS:,} characters. Write one."
        )
    return "".join(f"{line.rstrip()}\n" for line in lines)
