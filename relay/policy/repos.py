"""Rules for repositories, and for the issues, patches and pull requests in them."""

from buzz_core.protocol import repos, tickets
from buzz_core.protocol.kinds import TICKET_KINDS, Kind
from buzz_core.protocol.members import Role
from buzz_core.protocol.repos import RepoName
from relay import limits
from relay.policy.access import NOT_A_MEMBER, NOT_FOUND
from relay.refusal import Refusal, conflict, invalid, restricted
from relay.state import is_repo
from relay.write.event_context import EventContext

_NO_LONGER_YOURS = f"{NOT_A_MEMBER}, so the repository is no longer yours to change"


def may_announce(facts: EventContext) -> Refusal | None:
    current, proposed = facts.rights, facts.proposed_rights
    assert proposed, "an announcement that cannot be parsed is refused before policy"
    if current and current.repo.info.name != proposed.repo.info.name:
        return conflict("a repository with that id exists already; choose another")
    if current and current.role not in repos.PUSH_ROLES:
        return restricted(_NO_LONGER_YOURS)
    if not current and facts.repos_owned >= limits.REPOS:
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


def may_withdraw(facts: EventContext) -> Refusal | None:
    if facts.rights and facts.target and facts.target.event.kind == Kind.REPO:
        return None if facts.rights.role in repos.PUSH_ROLES else restricted(_NO_LONGER_YOURS)
    return None


def may_take_part(facts: EventContext) -> Refusal | None:
    if not is_repo(facts.channel_id):
        return None if facts.event.kind in (Kind.NOTE, Kind.REACTION) else invalid(NOT_FOUND)
    rights = facts.rights
    if not (rights and rights.can_read):
        return invalid(NOT_FOUND)
    if RepoName.in_event(facts.event) not in (None, rights.repo.info.name):
        return invalid(NOT_FOUND)
    if rights.channel and rights.channel.info.archived:
        return invalid("channel is archived")
    if rights.channel and (rights.role or rights.channel.info.join_role) is Role.GUEST:
        return restricted("only members can post in this channel")
    return None


def pull_has_a_tip(facts: EventContext) -> Refusal | None:
    has_tip = tickets.Tip.parse(facts.event)
    return None if has_tip else invalid("a pull request names its whole commit id in a c tag")


def steers_the_ticket(facts: EventContext) -> Refusal | None:
    """Checked on writing, so that a status stays valid after its maintainer has left."""
    ticket, kinds = facts.target, TICKET_KINDS
    if facts.event.kind == Kind.PULL_UPDATE:
        kinds = frozenset({Kind.PULL})
    if not (ticket and ticket.event.kind in kinds and facts.rights):
        return invalid("issue, patch or pull request not found")
    if facts.event.pubkey == ticket.event.pubkey or facts.rights.is_maintainer:
        return None
    return restricted("only its author or a maintainer of the repository can change it")
