"""Who may ban or time out whom, and what a timeout stops."""

from buzz_core.nostr import Event
from buzz_core.nostr.event import is_ephemeral
from buzz_core.protocol.kinds import MODERATION_COMMAND_KINDS, ROSTER_COMMAND_KINDS, Kind
from buzz_core.protocol.people import moderation
from buzz_core.protocol.people.members import ADMIN_ROLES, Role
from relay.refusal import Refusal, invalid, restricted
from relay.state import AccessLookup, owners_of

MODERATORS_ONLY = "moderator access required"

_DURING_A_TIMEOUT = {
    *MODERATION_COMMAND_KINDS,
    *ROSTER_COMMAND_KINDS,
    *(Kind.WORKSPACE_ICON, Kind.REPORT, Kind.APP_DATA, Kind.PRIVATE_REMINDER),
}
"""An admin keeps their powers. Anyone can report, and keep their read state and reminders."""


def check_moderator(role: Role | None) -> None:
    if role not in ADMIN_ROLES:
        raise restricted(MODERATORS_ONLY)


def check_restriction(
    command: Event, actor: Role | None, held: Role | None, *, is_own_agent: bool
) -> None:
    """An agent's owner may ban it, but with no end: that would lift an admin's ban."""
    end = moderation.end_of(command)
    bans_own_agent = is_own_agent and command.kind == Kind.BAN and end is None
    if not bans_own_agent:
        check_moderator(actor)
    if held is Role.OWNER:
        raise invalid("cannot ban or time out the relay owner")
    if held is Role.ADMIN and actor is not Role.OWNER and not bans_own_agent:
        raise restricted("only the owner can ban or time out an admin, or lift that")
    if command.kind == Kind.TIMEOUT and end is None:
        raise invalid("timeout requires an expiration tag")
    if end and end <= moderation.now():
        raise invalid("the expiration is in the past")


def check_text(text: str | None, noun: str) -> None:
    if len(text or "") > moderation.MAX_TEXT_CHARACTERS:
        raise invalid(f"the {noun} is at most {moderation.MAX_TEXT_CHARACTERS} characters")


def check_reasons(command: Event) -> None:
    """These go into the log, and into lines that the relay signs."""
    for name in ("reason", "public_reason", "reason_code", "action_id"):
        check_text(command.value(name), name)


def is_stopped_by_a_timeout(event: Event) -> bool:
    return event.kind not in _DURING_A_TIMEOUT and not is_ephemeral(event.kind)


def timeout_of(key: str, lookup: AccessLookup) -> Refusal | None:
    """A timeout on an owner covers their agents."""
    restrictions = filter(None, map(lookup.restriction, (key, *owners_of(key, lookup))))
    ends = [each.muted_until for each in restrictions if each.muted_until and each.is_timed_out]
    return restricted(f"{moderation.TIMED_OUT}{int(max(ends).timestamp())}") if ends else None
