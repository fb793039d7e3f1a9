"""Rules for writing in a channel at all."""

from collections.abc import Callable

from buzz_core.protocol.people.members import Role
from relay.read.visibility import can_enter
from relay.refusal import Refusal, invalid, restricted
from relay.write.event_context import EventContext

Rule = Callable[[EventContext], Refusal | None]

NOT_AUTHORIZED = "actor not authorized"
NOT_A_MEMBER = "not a channel member"
NOT_FOUND = "repository not found"


def names_channel(context: EventContext) -> Refusal | None:
    return None if context.channel_id else invalid("channel-scoped events must include an h tag")


def can_reach(context: EventContext) -> Refusal | None:
    if context.permissions:
        return None if context.permissions.can_read else invalid(NOT_FOUND)
    if context.channel_id and not can_enter(context.event.pubkey, context.channel):
        # An owner reaches what is their agent's for as long as the agent does.
        through_agent = context.own_agent and can_enter(context.own_agent, context.channel)
        return None if through_agent else restricted(NOT_A_MEMBER)
    return None


def not_archived(context: EventContext) -> Refusal | None:
    archived = context.channel and context.channel.info.archived
    return invalid("channel is archived") if archived else None


def not_guest(context: EventContext) -> Refusal | None:
    """Someone who has not joined has no more rights than joining would give."""
    if context.channel and (context.role or context.channel.info.join_role) is Role.GUEST:
        through_agent = context.role_of(context.own_agent or "") not in (None, Role.GUEST)
        return None if through_agent else restricted("only members can post in this channel")
    return None
