"""Rules for records outside any channel. A parser's error becomes an `invalid:` refusal."""

from buzz_core.protocol import agent_records, archived_identities, members, memory
from buzz_core.protocol.agent_records import AgentOwnerPair
from buzz_core.protocol.members import ADMIN_ROLES
from relay.refusal import Refusal, conflict, restricted
from relay.write.event_context import EventContext


def add_policy_is_sound(facts: EventContext) -> None:
    members.parse_add_policy(facts.event)


def memory_is_sound(facts: EventContext) -> Refusal | None:
    AgentOwnerPair.of_memory(facts.event)
    if memory.is_stale(facts.event, facts.previous):
        return conflict("memory changed since it was read")
    return None


def persona_is_sound(facts: EventContext) -> None:
    agent_records.check_persona(facts.event)


def sharing_is_sound(facts: EventContext) -> None:
    agent_records.check_sharing(facts.event)


def may_archive(facts: EventContext) -> Refusal | None:
    archived_identities.ArchiveRequest.parse(facts.event)
    if consent_to_archive(facts) is None:
        return restricted("only a key itself, its owner or a relay admin can archive it")
    return None


def consent_to_archive(facts: EventContext) -> str | None:
    """Return the ground on which the author may archive the subject, if there is one."""
    actor = facts.event.pubkey
    if actor == facts.subject:
        return "self"
    if actor == facts.subject_owner:
        return "owner"
    return "admin" if facts.relay_role in ADMIN_ROLES else None


def usage_goes_to_owner(facts: EventContext) -> Refusal | None:
    if AgentOwnerPair.of_usage(facts.event).owner != facts.subject_owner:
        return restricted("agent-turn-metric p tag must be the registered owner of this agent")
    return None
