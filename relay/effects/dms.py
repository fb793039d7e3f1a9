"""Opening, extending and hiding direct messages."""

from collections.abc import Collection

from buzz_core.nostr import Event
from buzz_core.protocol.chat import dms
from buzz_core.protocol.chat.system import SystemEventType
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.members import Role
from relay.effects import channels
from relay.refusal import duplicate
from relay.state import ChannelState
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext


def open_(context: EventContext, write: WriteContext) -> None:
    everyone = {write.actor, *dms.invited_by(context.event)}
    channel_id, created = _ensure(context.event, everyone, write.actor, write.actor, write)
    write.outcome.message = dms.response(channel_id=channel_id, created=created)


def extend(context: EventContext, write: WriteContext) -> None:
    everyone = {*channels.channel_of(context).members, *dms.invited_by(context.event)}
    channel_id, _ = _ensure(context.event, everyone, write.actor, write.actor, write)
    write.outcome.message = dms.response(channel_id=channel_id)


def hide(context: EventContext, write: WriteContext) -> None:
    hidden = _hidden(write.actor, write) | {channels.channel_of(context).info.id}
    write.emit(dms.hidden_record(write.actor, hidden))
    write.outcome.message = "{}"


def with_relay(key: str, cause: Event, write: WriteContext) -> str:
    """Return the id of a key's DM with the relay. It does not show who caused it to be opened."""
    return _ensure(cause, {key, write.relay_key}, write.relay_key, key, write)[0]


def _ensure(
    command: Event, participants: Collection[str], opener: str, viewer: str, write: WriteContext
) -> tuple[str, bool]:
    """Return a DM's id, and whether it is new. If `viewer` has hidden it, it shows again."""
    if existing := write.store.dm_between(participants):
        write.emit(dms.hidden_record(viewer, _hidden(viewer, write) - {existing}))
        return existing, False
    info = dms.channel_for(command, participants)
    if write.store.channel(info.id):
        raise duplicate("channel already exists")
    state = ChannelState(info, dict.fromkeys(info.participants, Role.MEMBER))
    channels.create_with_members(state, SystemEventType.DM_CREATED, opener, write)
    return info.id, True


def _hidden(viewer: str, write: WriteContext) -> set[str]:
    record = write.relay_record(Kind.HIDDEN_DMS, viewer)
    return dms.hidden_in(record) if record else set()
