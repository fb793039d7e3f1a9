"""Rules for repositories, and for the issues, patches and pull requests in them."""

from buzz_core.protocol.git import repos, tickets
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.kinds import TICKET_KINDS, Kind
from buzz_core.protocol.people.members import Role
from relay import limits
from relay.policy.access import NOT_A_MEMBER, NOT_FOUND
from relay.refusal import Refusal, conflict, invalid, restricted
from relay.state import is_repo
from relay.write.event_context import EventContext

_NO_LONGER_YOURS = f"{NOT_A_MEMBER}, so the repository is no longer yours to change"


def may_announce(context: EventContext) -> Refusal | None:
    current, proposed = context.permissions, context.proposed_permissions
    assert proposed, "an announcement that cannot be parsed is refused before policy"
    if current and current.repo.info.name != proposed.repo.info.name:
        return conflict("a repository with that id exists already; choose another")
    if current and current.role not in repos.PUSH_ROLES:
        return restricted(_NO_LONGER_YOURS)
    if not current and context.repos_owned >= limits.REPOS:
        return restricted(f"one key can own at most {limits.REPOS} repositories, deleted or not")
    rules = {rule for each in proposed.repo.info.protections for rule in each.rules}
    if proposed.is_agent and repos.AGENTS_MAY_FORCE in rules:
        return restricted(f"only a person can set {repos.AGENTS_MAY_FORCE}; leave that rule out")
    if current and current.repo.info.channel == proposed.repo.info.channel:
        return None
    if current and current.repo.deleted and (current.channel or not proposed.channel):
        # Its old code and tickets come back with it, and must not surprise a wider audience.
        where = f"in #{current.channel.info.name}" if current.channel else "in a channel"
        return conflict(f"a deleted repository has that id; restore it {where}, or choose another")
    if current and current.is_agent and current.channel and current.channel.info.is_private:
        return restricted("an agent cannot move a repository out of a private channel")
    is_private = (
        current
        and current.repo.info.channel
        and (not current.channel or current.channel.info.is_private)
    )
    if is_private and not proposed.repo.info.channel:
        # Some clients announce afresh to change a description, and leave the channel out.
        return restricted(
            "without its buzz-channel tag, everyone here could read this private repository; "
            "keep the tag, or bind it to an open channel first"
        )
    if proposed.repo.info.channel and not (proposed.channel and proposed.role in repos.PUSH_ROLES):
        remark = "; an agent's owner must be one" if proposed.is_agent else ""
        return restricted(NOT_A_MEMBER + remark)
    return None


def may_delete(context: EventContext) -> Refusal | None:
    is_repo_itself = context.target and context.target.event.kind == Kind.REPO
    if is_repo_itself and context.permissions and context.permissions.role not in repos.PUSH_ROLES:
        return restricted(_NO_LONGER_YOURS)
    return None


def may_contribute(context: EventContext) -> Refusal | None:
    if not is_repo(context.channel_id):
        return None if context.event.kind in (Kind.NOTE, Kind.REACTION) else invalid(NOT_FOUND)
    permissions = context.permissions
    if not (permissions and permissions.can_read):
        return invalid(NOT_FOUND)
    if RepoName.in_event(context.event) not in (None, permissions.repo.info.name):
        return invalid(NOT_FOUND)
    channel = permissions.channel
    if channel and channel.info.archived:
        return invalid("channel is archived")
    if channel and (permissions.role or channel.info.join_role) is Role.GUEST:
        return restricted("only members can post in this channel")
    return None


def pull_has_a_tip(context: EventContext) -> Refusal | None:
    has_tip = tickets.Tip.parse(context.event)
    return None if has_tip else invalid("a pull request names its whole commit id in a c tag")


def may_change_ticket(context: EventContext) -> Refusal | None:
    """Checked on writing, so that a status stays valid after its maintainer has left."""
    ticket, kinds = context.target, TICKET_KINDS
    if context.event.kind == Kind.PULL_UPDATE:
        kinds = frozenset({Kind.PULL})
    if not (ticket and ticket.event.kind in kinds and context.permissions):
        return invalid("issue, patch or pull request not found")
    if context.event.pubkey == ticket.event.pubkey or context.permissions.is_maintainer:
        return None
    return restricted("only its author or a maintainer of the repository can change it")
