"""Banning a key: by an admin's command, or because its owner has deleted the agent."""

from buzz_core.nostr import Event
from buzz_core.protocol.agents import directory
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from relay.audit import AuditAction
from relay.effects import roster
from relay.policy.roster import check_ban
from relay.write.write_context import WriteContext


def handle_command(command: Event, write: WriteContext) -> None:
    key = members.subject_of(command)
    held = Role.OWNER if key == write.relay_key else write.store.roster().get(key)
    owns_it = write.store.owner_of(key) == write.actor
    check_ban(command, roster.actor_role(write), held, is_own_agent=owns_it)
    _set_banned(key, command.kind == Kind.BAN, write)


def ban_if_deleted(record: Event, write: WriteContext) -> None:
    """Ban a deleted agent. Its attestation never expires, so a copy of its key would still work."""
    agent = directory.subject_of(record)
    if (
        directory.is_deleted(record)
        and write.store.owner_of(agent) == record.pubkey
        and write.store.roster().get(agent) is not Role.OWNER
    ):
        _set_banned(agent, True, write)


def _set_banned(key: str, is_banned: bool, write: WriteContext) -> None:
    bans = write.store.bans()
    if (key in bans) == is_banned:
        return
    write.outcome.bans = bans ^ {key}
    write.store.put_bans(write.outcome.bans)
    write.audit(AuditAction.BANNED if is_banned else AuditAction.UNBANNED, key)
    if is_banned:
        roster.revoke_invites_of(key, write)
