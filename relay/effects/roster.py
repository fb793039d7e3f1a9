"""Changes to a closed relay's roster: by command, by invite, and by the operator's `--owner`."""

import hashlib
import time

from msgspec.structs import replace

from buzz_core.nostr import Event
from buzz_core.protocol import roster
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.members import ADMIN_ROLES, Role
from relay.audit import AuditAction
from relay.effects.write_context import WriteContext
from relay.policy.roster import role_after
from relay.refusal import forbidden
from relay.state import Invite

JOINED, ALREADY_MEMBER = "joined", "already_member"
ADMINS_ONLY = "only the relay's owner or an admin can manage invites"


def actor_role(change: WriteContext) -> Role | None:
    """Return the actor's role. The relay's own key is the operator's, and counts as the owner."""
    return (
        Role.OWNER if change.actor == change.relay_key else change.store.roster().get(change.actor)
    )


def obey(command: Event, change: WriteContext) -> None:
    subject = roster.subject_of(command)
    role = role_after(command, actor_role(change), change.store.roster().get(subject))
    _set_role(subject, role, change)
    if command.kind == Kind.ROSTER_REMOVE:
        revoke_invites_of(subject, change)


def crown(owner: str, change: WriteContext) -> None:
    """Make this key the one owner. A previous owner stays as an admin."""
    for key, role in change.store.roster().items():
        if role is Role.OWNER and key != owner:
            _set_role(key, Role.ADMIN, change)
    _set_role(owner, Role.OWNER, change)


def record_agent(owner: str, change: WriteContext) -> None:
    if change.store.owner_of(change.actor) is None:
        change.store.put_owner(change.actor, owner)
        change.outcome.owners = {change.actor: owner}
        change.audit(AuditAction.OWNER_RECORDED, owner)


def digest_of(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()


def create_invite(invite: Invite, change: WriteContext) -> None:
    _check_admin(change)
    change.store.put_invite(invite)
    change.audit(AuditAction.INVITE_CREATED, invite.digest)


def revoke_invite(id_: str, change: WriteContext) -> None:
    _check_admin(change)
    invite = next((each for each in change.store.invites() if each.id == id_), None)
    if invite is None:
        raise forbidden("invite_invalid")
    _revoke(invite, change)


def revoke_invites_of(key: str, change: WriteContext) -> None:
    """Revoke the links that a key made or joined by: any key could come back by those."""
    used = change.store.invite_used_by(key)
    for invite in change.store.invites():
        if invite == used or invite.creator == key:
            _revoke(invite, change)


def claim_invite(code: str, change: WriteContext) -> None:
    invite = change.store.invite(digest_of(code))
    if invite is None:
        raise forbidden("invite_invalid")
    if change.actor in change.store.roster():
        change.outcome.message = ALREADY_MEMBER
        return
    if invite.expires_at <= time.time():
        raise forbidden("invite_expired")
    if invite.uses == invite.max_uses:
        raise forbidden("invite_exhausted")
    change.store.put_invite(replace(invite, uses=invite.uses + 1))
    change.store.put_claim(change.actor, invite.digest)
    change.audit(AuditAction.INVITE_CLAIMED, invite.digest)
    _set_role(change.actor, Role.MEMBER, change)
    change.outcome.message = JOINED


def _check_admin(change: WriteContext) -> None:
    if actor_role(change) not in ADMIN_ROLES:
        raise forbidden(ADMINS_ONLY)


def _revoke(invite: Invite, change: WriteContext) -> None:
    change.store.drop_invite(invite.digest)
    change.audit(AuditAction.INVITE_REVOKED, invite.digest)


def _set_role(key: str, role: Role | None, change: WriteContext) -> None:
    members = dict(change.store.roster())
    held = members.pop(key, None)
    if held is role:
        return
    if role:
        members[key] = role
    change.store.put_roster(members)
    change.outcome.roster = members
    change.audit(AuditAction.ROLE_SET if role else AuditAction.MEMBER_REMOVED, key, role or "")
    if None in (held, role):
        change.emit(roster.notice(key, joined=held is None))
    change.emit(roster.record(members))
    if held in ADMIN_ROLES and role not in ADMIN_ROLES:
        # Otherwise a removed admin could come back by their own invite.
        for invite in change.store.invites():
            if invite.creator == key:
                _revoke(invite, change)
