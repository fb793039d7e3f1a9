"""Opening, extending and hiding direct messages."""

from collections.abc import Collection

from buzz_core.protocol.chat import dms
from buzz_core.protocol.chat.system import SystemEventType, SystemReport
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.members import Role
from relay.effects import channels
from relay.refusal import duplicate
from relay.state import ChannelState
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext


def open_(context: EventContext, write: WriteContext) -> None:
    channel_id, created = _ensure(context, {write.actor, *dms.invited_by(context.event)}, write)
    write.outcome.message = dms.response(channel_id=channel_id, created=created)


def extend(context: EventContext, write: WriteContext) -> None:
    everyone = {*channels.channel_of(context).members, *dms.invited_by(context.event)}
    write.outcome.message = dms.response(channel_id=_ensure(context, everyone, write)[0])


def hide(context: EventContext, write: WriteContext) -> None:
    hidden = _hidden(write) | {channels.channel_of(context).info.id}
    write.emit(dms.hidden_record(write.actor, hidden))
    write.outcome.message = "{}"


def _ensure(
    context: EventContext, participants: Collection[str], write: WriteContext
) -> tuple[str, bool]:
    if existing := write.store.dm_between(participants):
        write.emit(dms.hidden_record(write.actor, _hidden(write) - {existing}))
        return existing, False
    info = dms.channel_for(context.event, participants)
    if write.store.channel(info.id):
        raise duplicate("channel already exists")
    state = ChannelState(info, dict.fromkeys(info.participants, Role.MEMBER))
    report = SystemReport(SystemEventType.DM_CREATED, write.actor, participants=info.participants)
    channels.create_with_members(state, report, write)
    return info.id, True


def _hidden(write: WriteContext) -> set[str]:
    record = write.relay_record(Kind.HIDDEN_DMS, write.actor)
    return dms.hidden_in(record) if record else set()
