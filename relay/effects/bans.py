"""Banning a key: by an admin's command, or because its owner has deleted the agent."""

from buzz_core.nostr import Event
from buzz_core.protocol import agents, members
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.members import Role
from relay.audit import AuditAction
from relay.effects import roster
from relay.effects.write_context import WriteContext
from relay.policy.roster import check_ban


def obey(command: Event, change: WriteContext) -> None:
    key = members.subject_of(command)
    held = Role.OWNER if key == change.relay_key else change.store.roster().get(key)
    owns_it = change.store.owner_of(key) == change.actor
    check_ban(command, roster.actor_role(change), held, is_own_agent=owns_it)
    _set_banned(key, command.kind == Kind.BAN, change)


def ban_if_deleted(record: Event, change: WriteContext) -> None:
    """Ban a deleted agent. Its attestation never expires, so a copy of its key would still work."""
    agent = agents.subject_of(record)
    if (
        agents.is_deleted(record)
        and change.store.owner_of(agent) == record.pubkey
        and change.store.roster().get(agent) is not Role.OWNER
    ):
        _set_banned(agent, True, change)


def _set_banned(key: str, is_banned: bool, change: WriteContext) -> None:
    bans = change.store.bans()
    if (key in bans) == is_banned:
        return
    change.outcome.bans = bans ^ {key}
    change.store.put_bans(change.outcome.bans)
    change.audit(AuditAction.BANNED if is_banned else AuditAction.UNBANNED, key)
    if is_banned:
        roster.revoke_invites_of(key, change)
