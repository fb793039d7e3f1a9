"""Channel commands. As in Buzz, each emits a system line, then records, then personal notices."""

import time
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from buzz_core.protocol.chat.channels import Channel, ChannelChanges
from buzz_core.protocol.chat.system import SystemEventType, SystemReport
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members
from buzz_core.protocol.people.member_changes import LONG_LIST, MemberChange, applied
from buzz_core.protocol.people.members import Role
from relay.effects import member_lists
from relay.state import ChannelState
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext


def create(context: EventContext, write: WriteContext) -> None:
    state = ChannelState(Channel.created_by(context.event), {write.actor: Role.OWNER})
    create_with_members(state, SystemEventType.CHANNEL_CREATED, write.actor, write)


def create_with_members(
    state: ChannelState, line: SystemEventType, creator: str, write: WriteContext
) -> None:
    participants = state.info.participants or None
    _report(state, SystemReport(line, creator, participants=participants), write)
    _save(state, write)
    _tell_members(state, creator, write)


def edit(context: EventContext, write: WriteContext) -> None:
    state = channel_of(context)
    after = ChannelChanges.parse(context.event).applied_to(state.info)
    for report in _differences(state.info, after, write.actor):
        _report(state, report, write)
    is_restated = len(state.members) > LONG_LIST and after.visibility == state.info.visibility
    _save(replace(state, info=after), write, is_restated=is_restated)
    if state.info.archived and not after.archived:  # Buzz's harness subscribes again on this.
        _tell_members(state, write.actor, write)


def delete(context: EventContext, write: WriteContext) -> None:
    mark_deleted(channel_of(context), write)


def mark_deleted(state: ChannelState, write: WriteContext) -> None:
    _report(state, SystemReport(SystemEventType.CHANNEL_DELETED, write.actor), write)
    write.put_state(replace(state, deleted=True))


def add_member(context: EventContext, write: WriteContext) -> None:
    state, subject = channel_of(context), context.subject
    held = context.role_of(subject)
    default = state.info.join_role if context.event.kind == Kind.JOIN else Role.MEMBER
    role = members.role_asked_by(context.event) or held or default
    if held is None:
        admit(state, subject, role, write)
    elif role is not held:
        _set_role(state, subject, role, write)


def admit(state: ChannelState, key: str, role: Role, write: WriteContext) -> None:
    _report(state, SystemReport(SystemEventType.MEMBER_JOINED, write.actor, target=key), write)
    _set_role(state, key, role, write)
    write.emit(members.notice(state.info.id, key, write.actor, added=True))


def remove_member(context: EventContext, write: WriteContext) -> None:
    state, subject = channel_of(context), context.subject
    event_type = (
        SystemEventType.MEMBER_LEFT if subject == write.actor else SystemEventType.MEMBER_REMOVED
    )
    named = None if context.event.kind == Kind.LEAVE else subject
    _report(state, SystemReport(event_type, write.actor, target=named), write)
    _set_role(state, subject, None, write)
    write.emit(members.notice(state.info.id, subject, write.actor, added=False))
    write.outcome.departed = subject


def drop_members(state: ChannelState, keys: Collection[str], write: WriteContext) -> None:
    remaining = {key: role for key, role in state.members.items() if key not in keys}
    _save(replace(state, members=remaining), write)
    for key in keys:
        write.emit(members.notice(state.info.id, key, write.actor, added=False))


def report_deletion(context: EventContext, write: WriteContext) -> None:
    target = context.target.event.id if context.target else None
    report = SystemReport(
        SystemEventType.MESSAGE_DELETED,
        write.actor,
        target_event_id=target,
        action_id=context.event.value("action_id"),
        reason_code=context.event.value("reason_code"),
        public_reason=context.event.value("public_reason"),
    )
    _report(channel_of(context), report, write)


def record_activity(context: EventContext, write: WriteContext) -> None:
    if context.channel and context.channel.info.ttl and write.outcome.channel is None:
        write.put_state(replace(context.channel, last_active=time.time()))


def archive_if_idle(channel_id: str, write: WriteContext) -> None:
    state = write.store.channel(channel_id)
    if state and state.deadline and state.deadline <= time.time():
        archive(state, write)


def archive(state: ChannelState, write: WriteContext) -> None:
    _report(state, SystemReport(SystemEventType.CHANNEL_AUTO_ARCHIVED), write)
    _save(replace(state, info=replace(state.info, archived=True)), write)


def renew(state: ChannelState, write: WriteContext) -> None:
    """Start its time to live again, if half of that is gone."""
    if state.deadline and state.deadline - time.time() < state.info.ttl / 2:
        _save(state, write)


def channel_of(context: EventContext) -> ChannelState:
    assert context.channel, "policy refuses a command for an unknown channel"
    return context.channel


def _set_role(state: ChannelState, key: str, role: Role | None, write: WriteContext) -> None:
    id_ = state.info.id
    if len(state.members) > LONG_LIST and not state.info.ttl:  # Else its deadline moves too.
        member_lists.record_change(id_, key, role, write)
    else:
        _save(replace(state, members=applied(state.members, [MemberChange(id_, key, role)])), write)


def _save(state: ChannelState, write: WriteContext, *, is_restated: bool = False) -> None:
    state = replace(state, last_active=time.time())
    write.put_state(state)
    write.emit(state.info.record(state.deadline), state.info.id)
    member_lists.record_members(state, write, is_restated=is_restated)


def _tell_members(state: ChannelState, actor: str, write: WriteContext) -> None:
    for member in state.members:
        write.emit(members.notice(state.info.id, member, actor, added=True))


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
