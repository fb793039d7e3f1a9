"""Bans and timeouts: by an admin's command, or because an owner has deleted their agent."""

from msgspec.structs import replace

from buzz_core.nostr import Event
from buzz_core.protocol.agents import directory
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members, moderation
from buzz_core.protocol.people.members import ADMIN_ROLES, Role
from buzz_core.protocol.people.moderation import Restriction
from relay.audit import AuditAction
from relay.effects import moderation_log, roster
from relay.policy.moderation import check_reasons, check_restriction
from relay.refusal import invalid
from relay.write.write_context import WriteContext

_LOGGED_AS: dict[int, str] = {
    Kind.BAN: "ban",
    Kind.UNBAN: "unban",
    Kind.TIMEOUT: "timeout",
    Kind.END_TIMEOUT: "untimeout",
}


def handle_command(command: Event, write: WriteContext) -> None:
    if moderation_log.is_repeated(command, write):
        return
    key, role = members.subject_of(command), roster.actor_role(write)
    held = Role.OWNER if key == write.relay_key else write.store.roster().get(key)
    owner = write.store.owner_of(key)
    check_restriction(command, role, held, is_own_agent=owner == write.actor)
    check_reasons(command)
    if role not in ADMIN_ROLES:
        ban_for_good(key, moderation.reason_of(command), write)
        return
    _save(_after(command, _restriction_of(key, write)), write)
    entry = moderation_log.record(command, _LOGGED_AS[command.kind], write, key=key)
    if command.kind in (Kind.BAN, Kind.TIMEOUT) and not owner:
        moderation_log.notify(key, _notice(command), command, entry.id, write)


def ban_if_deleted(record: Event, write: WriteContext) -> None:
    """Ban a deleted agent. Its attestation never expires, so a copy of its key would still work."""
    agent = directory.subject_of(record)
    if (
        directory.is_deleted(record)
        and write.store.owner_of(agent) == record.pubkey
        and write.store.roster().get(agent) is not Role.OWNER
    ):
        ban_for_good(agent, "Its owner deleted the agent", write)


def lift_ban_if_over(key: str, write: WriteContext) -> None:
    restriction = write.store.restriction(key)
    if restriction and restriction.banned and not restriction.is_banned:
        _save(_without_ban(restriction), write)


def ban_for_good(key: str, reason: str | None, write: WriteContext) -> None:
    """It is no moderator's action, so it is not logged, and what a moderator wrote stays."""
    before = _restriction_of(key, write)
    if not before.banned or before.ban_expires_at:
        reason = before.ban_reason or reason
        _save(replace(before, banned=True, ban_expires_at=None, ban_reason=reason), write)


def _restriction_of(key: str, write: WriteContext) -> Restriction:
    """Return a key's present terms, as this write's actor is about to change them."""
    now, is_banned = moderation.now(), key in write.store.bans()
    if stored := write.store.restriction(key):
        return replace(stored, actor_pubkey=write.actor, updated_at=now)
    return Restriction(pubkey=key, banned=is_banned, actor_pubkey=write.actor, updated_at=now)


def _after(command: Event, before: Restriction) -> Restriction:
    end, reason = moderation.end_of(command), moderation.reason_of(command)
    match command.kind:
        case Kind.BAN:
            return replace(before, banned=True, ban_expires_at=end, ban_reason=reason)
        case Kind.TIMEOUT:
            return replace(before, muted_until=end, mute_reason=reason)
        case Kind.UNBAN if before.banned:
            return _without_ban(before)
        case Kind.END_TIMEOUT if before.is_timed_out:
            return replace(before, muted_until=None, mute_reason=None)
    raise invalid(f"member is not {'banned' if command.kind == Kind.UNBAN else 'timed out'}")


def _without_ban(restriction: Restriction) -> Restriction:
    return replace(restriction, banned=False, ban_expires_at=None, ban_reason=None)


def _save(restriction: Restriction, write: WriteContext) -> None:
    key, bans = restriction.pubkey, write.store.bans()
    before = write.store.restriction(key)
    write.store.put_restriction(restriction)
    write.outcome.restriction = restriction
    if (end := restriction.muted_until) != (before and before.muted_until):
        write.audit(AuditAction.TIMED_OUT if end else AuditAction.TIMEOUT_ENDED, key)
    if (key in bans) != restriction.banned:
        write.outcome.bans = bans ^ {key}
        write.store.put_bans(write.outcome.bans)
        write.audit(AuditAction.BANNED if restriction.banned else AuditAction.UNBANNED, key)
        if restriction.banned:
            roster.revoke_invites_of(key, write)


def _notice(command: Event) -> str:
    end, reason = moderation.end_of(command), moderation.reason_of(command)
    until = f" until {end:%Y-%m-%d %H:%M} UTC" if end else ""
    if command.kind == Kind.BAN:
        text = f"A moderator banned you from this workspace{until}."
    else:
        text = f"A moderator timed you out{until}. You can read, but not write."
    return f"{text}\n\nReason: {reason}" if reason else text
