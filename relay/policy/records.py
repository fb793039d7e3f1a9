"""Rules for records outside any channel. A parser's error becomes an `invalid:` refusal."""

import time

from buzz_core.protocol import tags
from buzz_core.protocol.agents import owner_events
from buzz_core.protocol.agents.owner_events import AgentOwnerPair
from buzz_core.protocol.chat import reminders
from buzz_core.protocol.git import projects
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import archived_identities, members
from buzz_core.protocol.people.members import ADMIN_ROLES
from relay.refusal import Refusal, conflict, invalid, restricted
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


def team_catalog_is_valid(context: EventContext) -> None:
    owner_events.check_team_catalog(context.event)


def project_is_valid(context: EventContext) -> Refusal | None:
    problem = projects.problem_with(context.event)
    return invalid(problem) if problem else None


def reminder_is_valid(context: EventContext) -> Refusal | None:
    problem = reminders.problem_with(context.event, time.time())
    return invalid(problem) if problem else None


def says_if_it_deletes_a_reminder(context: EventContext) -> Refusal | None:
    """Buzz's relay goes by that tag to keep the deletion private."""
    is_reminder = bool(context.target and context.target.event.kind == Kind.PRIVATE_REMINDER)
    if is_reminder == reminders.is_named_by(context.event):
        return None
    if is_reminder:
        return invalid("deleting a reminder requires a k tag of 30300")
    return invalid("k tag does not match the target's kind")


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
