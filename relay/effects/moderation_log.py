"""Recording what a moderator did, and telling the person whom it concerns."""

from buzz_core.nostr import Event
from buzz_core.protocol.chat import messages
from buzz_core.protocol.people import moderation
from buzz_core.protocol.people.moderation import LogEntry
from relay.effects import content, dms
from relay.write.write_context import WriteContext


def is_repeated(command: Event, write: WriteContext) -> bool:
    """A command that is sent again after a lost answer must not undo a later one."""
    if is_logged := write.store.log_entry(moderation.row_id(command)) is not None:
        write.outcome.message = "duplicate:"
    return is_logged


def record(
    command: Event,
    action: str,
    write: WriteContext,
    *,
    key: str | None = None,
    event: str | None = None,
    channel: str | None = None,
) -> LogEntry:
    entry = LogEntry(
        id=moderation.row_id(command),
        actor_pubkey=command.pubkey,
        action=action,
        target_pubkey=key,
        target_event_id=event,
        channel_id=channel,
        reason_code=command.value("reason_code"),
        public_reason=moderation.reason_of(command) or command.value("public_reason"),
        created_at=moderation.now(),
    )
    write.store.put_log_entry(entry)
    return entry


def notify(key: str, text: str, command: Event, source: str, write: WriteContext) -> None:
    """Send a direct message from the relay. `source` is the report or log entry behind it."""
    if key != write.relay_key:
        write.ensure_relay_profile()
        notice = messages.post(dms.with_relay(key, command, write), text)
        content.store_as_relay(notice.with_tags(("moderation_source", source)), write)
