"""Rules for changing who is admitted to a closed relay."""

from buzz_core.nostr import Event
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import roster
from buzz_core.protocol.people.members import ADMIN_ROLES, Role
from relay.refusal import invalid


def role_after(command: Event, actor: Role | None, held: Role | None) -> Role | None:
    """Return the role that a command leaves its subject with. `None` is off the roster."""
    if command.kind == Kind.ROSTER_LEAVE:
        if held is None or held is Role.OWNER:
            raise invalid("relay owner cannot leave" if held else "you are not a relay member")
        return None
    if actor not in ADMIN_ROLES:
        raise invalid("actor not authorized: must be admin or owner")
    if command.kind == Kind.ROSTER_REMOVE:
        _check_removal(command, actor, held)
        return None
    asked = roster.role_asked_by(command)
    if command.kind == Kind.ROSTER_ADD:
        if asked is Role.ADMIN and actor is not Role.OWNER:
            raise invalid("actor not authorized: only owner can grant admin role")
        return held or asked
    if actor is not Role.OWNER:
        raise invalid("actor not authorized: must be owner")
    if held is None or held is Role.OWNER:
        raise invalid("cannot change the relay owner's role" if held else "member not found")
    return asked


def _check_removal(command: Event, actor: Role | None, held: Role | None) -> None:
    if roster.subject_of(command) == command.pubkey:
        raise invalid("cannot remove yourself")
    if held is None or held is Role.OWNER:
        raise invalid("cannot remove the relay owner" if held else "member not found")
    if held is Role.ADMIN and actor is not Role.OWNER:
        raise invalid("actor not authorized: admins can only remove members")
