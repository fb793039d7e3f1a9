"""Who may merge a pull request, and the approvals and checks that its branch requires."""

from collections.abc import Callable
from dataclasses import dataclass

from buzz_core.errors import NewerFormat
from buzz_core.protocol.git.repos import PUSH_ROLES, short_name
from buzz_core.protocol.git.tickets import TicketStatus
from buzz_core.protocol.tasks.receipts import InvalidReceipt, Receipt
from buzz_core.text import counted, one_line
from relay.git.permissions import RepoPermissions
from relay.git.pulls import PullState
from relay.state import AccessLookup, Principal

_NOT_OPEN = {
    TicketStatus.DRAFT: "it is a draft; mark it open first",
    TicketStatus.CLOSED: "it is closed; reopen it first",
    TicketStatus.DONE: "it is marked merged, though its branch lacks it; reopen it first",
}


@dataclass(frozen=True)
class MergeRules:
    pull: PullState
    actor: str
    permissions: RepoPermissions
    """The actor's."""
    lookup: AccessLookup
    is_admitted: Callable[[Principal], bool]

    def why_not_allowed(self, ref: str) -> str | None:
        if self.actor != self.pull.ticket.author and not self.permissions.is_maintainer:
            return "only its author or a maintainer of the repository can merge it; ask one"
        return self.permissions.why_not_merge(ref)

    def why_not_open(self, *, is_in_branch: bool) -> str | None:
        is_a_retry = is_in_branch and self.pull.status is TicketStatus.DONE
        return None if is_a_retry else _NOT_OPEN.get(self.pull.status)

    def why_not_approved(self, ref: str) -> str | None:
        protections = self.permissions.protections_of(ref)
        if not (needed := max((each.required_approvals for each in protections), default=0)):
            return None
        discussion, commit = self.pull.discussion(self._is_person_who_pushes), self.pull.commit[:10]
        if objectors := discussion.objectors:
            return (
                f"{counted(len(objectors), 'reviewer')} requested changes to {commit}; "
                "update it, or ask them to approve it"
            )
        if (given := len(discussion.approvers)) < needed:
            return (
                f"{_named(ref)} needs {counted(needed, 'approval')} of {commit}, which has "
                f"{given}; ask a person who can push, other than its author, to approve it"
            )
        return None

    def required_checks(self, ref: str) -> list[str]:
        protections = self.permissions.protections_of(ref)
        return list(dict.fromkeys(name for each in protections for name in each.required_checks))

    def why_not_checked(
        self, ref: str, commit: bytes, tree: str, *, is_fast_forward: bool
    ) -> str | None:
        """`commit` is the object of the pull request's commit."""
        names = self.required_checks(ref)
        needs = f"{_named(ref)} needs the check {one_line(names[0], 60)}"
        try:
            facts = Receipt.in_commit(commit).facts_for(tree)
        except InvalidReceipt:
            return (
                f"{needs}, and {self.pull.commit[:10]} has no receipt that holds for its files; "
                "land it from a task, with `buzz tasks land --as pull-request`"
            )
        except NewerFormat:
            return "its receipt is from a newer buzz-tui; ask the operator to upgrade the relay"
        if not self._is_person_who_pushes(facts.landed_by):
            return f"{needs}, and whoever landed it is no person who can push; have one land it"
        harness = Principal(facts.harness, facts.landed_by)
        if self.lookup.owner_of(harness.key) != facts.landed_by or not self.is_admitted(harness):
            return (
                f"{needs}, and what ran it is no agent here of the person who landed it; "
                "land it with an agent of yours on this relay"
            )
        for name in names:
            if not (has_passed := facts.work.checks.get(name)):
                what = "was not run; name it in .buzz.toml"
                what = "failed; fix that" if has_passed is False else what
                return (
                    f"{_named(ref)} needs the check {one_line(name, 60)}, which {what}, "
                    "and land it again"
                )
        if not is_fast_forward:
            return (
                f"{_named(ref)} has moved, so no check has run on the merged files; land it again"
            )
        return None

    def _is_person_who_pushes(self, key: str) -> bool:
        principal = Principal(key, None)
        theirs = RepoPermissions.of(principal, self.permissions.repo, self.lookup)
        return theirs.role in PUSH_ROLES and not theirs.is_agent and self.is_admitted(principal)


def _named(ref: str) -> str:
    return one_line(short_name(ref), 60)
