"""Opening, extending and hiding direct messages."""

from collections.abc import Collection

from buzz_core.protocol import dms
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.members import Role
from buzz_core.protocol.system import SystemEventType, SystemReport
from relay.effects import channels
from relay.effects.write_context import WriteContext
from relay.refusal import duplicate
from relay.state import ChannelState
from relay.write.event_context import EventContext


def open_(facts: EventContext, change: WriteContext) -> None:
    channel_id, created = _ensure(facts, {change.actor, *dms.invited_by(facts.event)}, change)
    change.outcome.message = dms.response(channel_id=channel_id, created=created)


def extend(facts: EventContext, change: WriteContext) -> None:
    everyone = {*channels.channel_of(facts).members, *dms.invited_by(facts.event)}
    change.outcome.message = dms.response(channel_id=_ensure(facts, everyone, change)[0])


def hide(facts: EventContext, change: WriteContext) -> None:
    hidden = _hidden(change) | {channels.channel_of(facts).info.id}
    change.emit(dms.hidden_record(change.actor, hidden))
    change.outcome.message = "{}"


def _ensure(
    facts: EventContext, participants: Collection[str], change: WriteContext
) -> tuple[str, bool]:
    if existing := change.store.dm_between(participants):
        change.emit(dms.hidden_record(change.actor, _hidden(change) - {existing}))
        return existing, False
    info = dms.channel_for(facts.event, participants)
    if change.store.channel(info.id):
        raise duplicate("channel already exists")
    state = ChannelState(info, dict.fromkeys(info.participants, Role.MEMBER))
    report = SystemReport(SystemEventType.DM_CREATED, change.actor, participants=info.participants)
    channels.create_with_members(state, report, change)
    return info.id, True


def _hidden(change: WriteContext) -> set[str]:
    record = change.own_record(Kind.HIDDEN_DMS, change.actor)
    return dms.hidden_in(record) if record else set()
