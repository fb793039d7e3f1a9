"""Changes to a relay's roster and icon: by command, by invite, and by the operator's `--owner`."""

import hashlib
import time

from msgspec.structs import replace

from buzz_core.nostr import Event
from buzz_core.protocol import workspace_icon
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import roster
from buzz_core.protocol.people.member_changes import LONG_LIST, MemberChange, applied
from buzz_core.protocol.people.members import ADMIN_ROLES, Role
from relay.audit import AuditAction
from relay.effects import member_lists
from relay.policy.roster import role_after
from relay.refusal import forbidden, invalid
from relay.state import GLOBAL, Invite
from relay.write.write_context import WriteContext

JOINED, ALREADY_MEMBER = "joined", "already_member"
ADMINS_ONLY = "only the relay's owner or an admin can manage invites"


def actor_role(write: WriteContext) -> Role | None:
    """Return the actor's role. The relay's own key is the operator's, and counts as the owner."""
    return Role.OWNER if write.actor == write.relay_key else write.store.roster().get(write.actor)


def handle_command(command: Event, write: WriteContext) -> None:
    subject = roster.subject_of(command)
    role = role_after(command, actor_role(write), write.store.roster().get(subject))
    _set_role(subject, role, write)
    if command.kind == Kind.ROSTER_REMOVE:
        revoke_invites_of(subject, write)


def set_owner(owner: str, write: WriteContext) -> None:
    """Make this key the one owner. A previous owner stays as an admin."""
    for key, role in write.store.roster().items():
        if role is Role.OWNER and key != owner:
            _set_role(key, Role.ADMIN, write)
    _set_role(owner, Role.OWNER, write)


def set_icon(command: Event, write: WriteContext) -> None:
    """As in Buzz, anyone may set it on a relay that has no roster, and so no admin."""
    if write.store.roster() and actor_role(write) not in ADMIN_ROLES:
        raise invalid("actor not authorized: must be admin or owner")
    write.outcome.icon = workspace_icon.asked_by(command)
    write.store.put_icon(write.outcome.icon)
    write.audit(AuditAction.ICON_SET, command.id)


def record_agent(owner: str, write: WriteContext) -> None:
    if write.store.owner_of(write.actor) is None:
        write.store.put_owner(write.actor, owner)
        write.outcome.owners = {write.actor: owner}
        write.audit(AuditAction.OWNER_RECORDED, owner)


def digest_of(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()


def create_invite(invite: Invite, write: WriteContext) -> None:
    _check_admin(write)
    write.store.put_invite(invite)
    write.audit(AuditAction.INVITE_CREATED, invite.digest)


def revoke_invite(id_: str, write: WriteContext) -> None:
    _check_admin(write)
    invite = next((each for each in write.store.invites() if each.id == id_), None)
    if invite is None:
        raise forbidden("invite_invalid")
    _revoke(invite, write)


def revoke_invites_of(key: str, write: WriteContext) -> None:
    """Revoke the links that a key made or joined by: any key could come back by those."""
    used = write.store.invite_used_by(key)
    for invite in write.store.invites():
        if invite == used or invite.creator == key:
            _revoke(invite, write)


def claim_invite(code: str, write: WriteContext) -> None:
    invite = write.store.invite(digest_of(code))
    if invite is None:
        raise forbidden("invite_invalid")
    if write.actor in write.store.roster():
        write.outcome.message = ALREADY_MEMBER
        return
    if invite.expires_at <= time.time():
        raise forbidden("invite_expired")
    if invite.uses == invite.max_uses:
        raise forbidden("invite_exhausted")
    write.store.put_invite(replace(invite, uses=invite.uses + 1))
    write.store.put_claim(write.actor, invite.digest)
    write.audit(AuditAction.INVITE_CLAIMED, invite.digest)
    _set_role(write.actor, Role.MEMBER, write)
    write.outcome.message = JOINED


def _check_admin(write: WriteContext) -> None:
    if actor_role(write) not in ADMIN_ROLES:
        raise forbidden(ADMINS_ONLY)


def _revoke(invite: Invite, write: WriteContext) -> None:
    write.store.drop_invite(invite.digest)
    write.audit(AuditAction.INVITE_REVOKED, invite.digest)


def _set_role(key: str, role: Role | None, write: WriteContext) -> None:
    listed = write.store.roster()
    if (held := listed.get(key)) is role:
        return
    write.audit(AuditAction.ROLE_SET if role else AuditAction.MEMBER_REMOVED, key, role or "")
    if None in (held, role):
        write.emit(roster.notice(key, joined=held is None))
    if len(listed) > LONG_LIST:
        member_lists.record_change(GLOBAL, key, role, write)
    else:
        member_lists.record_roster(applied(listed, [MemberChange(GLOBAL, key, role)]), write)
    if held in ADMIN_ROLES and role not in ADMIN_ROLES:
        # Otherwise a removed admin could come back by their own invite.
        for invite in write.store.invites():
            if invite.creator == key:
                _revoke(invite, write)
