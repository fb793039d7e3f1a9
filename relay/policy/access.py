"""Rules for writing in a channel at all."""

from collections.abc import Callable

from buzz_core.protocol.members import Role
from relay.read.visibility import can_enter
from relay.refusal import Refusal, invalid, restricted
from relay.write.event_context import EventContext

Rule = Callable[[EventContext], Refusal | None]

NOT_AUTHORIZED = "actor not authorized"
NOT_A_MEMBER = "not a channel member"
NOT_FOUND = "repository not found"


def names_channel(facts: EventContext) -> Refusal | None:
    return None if facts.channel_id else invalid("channel-scoped events must include an h tag")


def can_reach(facts: EventContext) -> Refusal | None:
    if facts.rights:
        return None if facts.rights.can_read else invalid(NOT_FOUND)
    if facts.channel_id and not can_enter(facts.event.pubkey, facts.channel):
        return restricted(NOT_A_MEMBER)
    return None


def not_archived(facts: EventContext) -> Refusal | None:
    archived = facts.channel and facts.channel.info.archived
    return invalid("channel is archived") if archived else None


def not_guest(facts: EventContext) -> Refusal | None:
    """Someone who has not joined has no more rights than joining would give."""
    if facts.channel and (facts.role or facts.channel.info.join_role) is Role.GUEST:
        return restricted("only members can post in this channel")
    return None
