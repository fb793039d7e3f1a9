"""Channel commands. As in Buzz, each emits a system line, then records, then personal notices."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from buzz_core.protocol.chat.channels import Channel, ChannelChanges
from buzz_core.protocol.chat.system import SystemEventType, SystemReport
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from relay.state import ChannelState
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext


def create(context: EventContext, write: WriteContext) -> None:
    state = ChannelState(Channel.created_by(context.event), {write.actor: Role.OWNER})
    create_with_members(state, SystemReport(SystemEventType.CHANNEL_CREATED, write.actor), write)


def create_with_members(state: ChannelState, report: SystemReport, write: WriteContext) -> None:
    _report(state, report, write)
    _save(state, write)
    for member in state.members:
        write.emit(members.notice(state.info.id, member, write.actor, added=True))


def edit(context: EventContext, write: WriteContext) -> None:
    state = channel_of(context)
    after = ChannelChanges.parse(context.event).applied_to(state.info)
    for report in _differences(state.info, after, write.actor):
        _report(state, report, write)
    _save(replace(state, info=after), write)


def delete(context: EventContext, write: WriteContext) -> None:
    state = channel_of(context)
    _report(state, SystemReport(SystemEventType.CHANNEL_DELETED, write.actor), write)
    write.put_state(replace(state, deleted=True))


def add_member(context: EventContext, write: WriteContext) -> None:
    state, subject = channel_of(context), context.subject
    held = context.role_of(subject)
    default = state.info.join_role if context.event.kind == Kind.JOIN else Role.MEMBER
    role = members.role_asked_by(context.event) or held or default
    if held is None:
        joined = SystemReport(SystemEventType.MEMBER_JOINED, write.actor, target=subject)
        _report(state, joined, write)
    if role is not held:
        _save(replace(state, members=state.members | {subject: role}), write)
    if held is None:
        write.emit(members.notice(state.info.id, subject, write.actor, added=True))


def remove_member(context: EventContext, write: WriteContext) -> None:
    state, subject = channel_of(context), context.subject
    event_type = (
        SystemEventType.MEMBER_LEFT if subject == write.actor else SystemEventType.MEMBER_REMOVED
    )
    named = None if context.event.kind == Kind.LEAVE else subject
    _report(state, SystemReport(event_type, write.actor, target=named), write)
    remaining = {key: role for key, role in state.members.items() if key != subject}
    _save(replace(state, members=remaining), write)
    write.emit(members.notice(state.info.id, subject, write.actor, added=False))
    write.outcome.departed = subject


def report_deletion(context: EventContext, write: WriteContext) -> None:
    target = context.target.event.id if context.target else None
    report = SystemReport(SystemEventType.MESSAGE_DELETED, write.actor, target_event_id=target)
    _report(channel_of(context), report, write)


def record_activity(context: EventContext, write: WriteContext) -> None:
    if context.channel and context.channel.info.ttl and write.outcome.channel is None:
        write.put_state(replace(context.channel, last_active=time.time()))


def archive_if_idle(channel_id: str, write: WriteContext) -> None:
    state = write.store.channel(channel_id)
    if state and state.deadline and state.deadline <= time.time():
        _report(state, SystemReport(SystemEventType.CHANNEL_AUTO_ARCHIVED), write)
        _save(replace(state, info=replace(state.info, archived=True)), write)


def channel_of(context: EventContext) -> ChannelState:
    assert context.channel, "policy refuses a command for an unknown channel"
    return context.channel


def _save(state: ChannelState, write: WriteContext) -> None:
    state = replace(state, last_active=time.time())
    write.put_state(state)
    id_ = state.info.id
    for record in (state.info.record(state.deadline), *members.records(id_, state.members)):
        write.emit(record, id_)


def _report(state: ChannelState, report: SystemReport, write: WriteContext) -> None:
    write.emit(report.post(state.info.id), state.info.id)


def _differences(before: Channel, after: Channel, actor: str) -> Iterator[SystemReport]:
    if after.topic != before.topic:
        yield SystemReport(SystemEventType.TOPIC_CHANGED, actor, topic=after.topic)
    if after.purpose != before.purpose:
        yield SystemReport(SystemEventType.PURPOSE_CHANGED, actor, purpose=after.purpose)
    if after.visibility != before.visibility:
        yield SystemReport(SystemEventType.VISIBILITY_CHANGED, actor, visibility=after.visibility)
    if after.ttl != before.ttl:
        yield SystemReport(SystemEventType.TTL_CHANGED, actor, ttl_seconds=after.ttl or None)
    if after.archived and not before.archived:
        yield SystemReport(SystemEventType.CHANNEL_ARCHIVED, actor)
    if before.archived and not after.archived:
        yield SystemReport(SystemEventType.CHANNEL_UNARCHIVED, actor)
