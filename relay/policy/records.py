"""Rules for records outside any channel. A parser's error becomes an `invalid:` refusal."""

from buzz_core.protocol import tags
from buzz_core.protocol.agents import owner_events
from buzz_core.protocol.agents.owner_events import AgentOwnerPair
from buzz_core.protocol.people import archived_identities, members
from buzz_core.protocol.people.members import ADMIN_ROLES
from relay.refusal import Refusal, conflict, restricted
from relay.write.event_context import EventContext


def add_policy_is_valid(context: EventContext) -> None:
    members.parse_add_policy(context.event)


def memory_is_valid(context: EventContext) -> Refusal | None:
    AgentOwnerPair.of_memory(context.event)
    if tags.is_stale_revision(context.event, context.previous):
        return conflict("memory changed since it was read")
    return None


def persona_is_valid(context: EventContext) -> None:
    owner_events.check_persona(context.event)


def sharing_is_valid(context: EventContext) -> None:
    owner_events.check_sharing(context.event)


def may_archive(context: EventContext) -> Refusal | None:
    archived_identities.ArchiveRequest.parse(context.event)
    if consent_to_archive(context) is None:
        return restricted("only a key itself, its owner or a relay admin can archive it")
    return None


def consent_to_archive(context: EventContext) -> str | None:
    """Return the ground on which the author may archive the subject, if there is one."""
    actor = context.event.pubkey
    if actor == context.subject:
        return "self"
    if actor == context.subject_owner:
        return "owner"
    return "admin" if context.relay_role in ADMIN_ROLES else None


def usage_goes_to_owner(context: EventContext) -> Refusal | None:
    if AgentOwnerPair.of_usage(context.event).owner != context.subject_owner:
        return restricted("agent-turn-metric p tag must be the registered owner of this agent")
    return None
