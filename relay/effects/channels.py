"""Channel commands. As in Buzz, each emits a system line, then records, then personal notices."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from buzz_core.protocol import members
from buzz_core.protocol.channels import Channel, ChannelChanges
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.members import Role
from buzz_core.protocol.system import SystemEventType, SystemReport
from relay.effects.write_context import WriteContext
from relay.state import ChannelState
from relay.write.event_context import EventContext


def create(facts: EventContext, change: WriteContext) -> None:
    state = ChannelState(Channel.created_by(facts.event), {change.actor: Role.OWNER})
    create_with_members(state, SystemReport(SystemEventType.CHANNEL_CREATED, change.actor), change)


def create_with_members(state: ChannelState, report: SystemReport, change: WriteContext) -> None:
    _report(state, report, change)
    _save(state, change)
    for member in state.members:
        change.emit(members.notice(state.info.id, member, change.actor, added=True))


def edit(facts: EventContext, change: WriteContext) -> None:
    state = channel_of(facts)
    after = ChannelChanges.parse(facts.event).applied_to(state.info)
    for report in _differences(state.info, after, change.actor):
        _report(state, report, change)
    _save(replace(state, info=after), change)


def delete(facts: EventContext, change: WriteContext) -> None:
    state = channel_of(facts)
    _report(state, SystemReport(SystemEventType.CHANNEL_DELETED, change.actor), change)
    _put(replace(state, deleted=True), change)


def add_member(facts: EventContext, change: WriteContext) -> None:
    state, subject = channel_of(facts), facts.subject
    held = facts.role_of(subject)
    default = state.info.join_role if facts.event.kind == Kind.JOIN else Role.MEMBER
    role = members.role_asked_by(facts.event) or held or default
    if held is None:
        _report(
            state, SystemReport(SystemEventType.MEMBER_JOINED, change.actor, target=subject), change
        )
    if role is not held:
        _save(replace(state, members=state.members | {subject: role}), change)
    if held is None:
        change.emit(members.notice(state.info.id, subject, change.actor, added=True))


def remove_member(facts: EventContext, change: WriteContext) -> None:
    state, subject = channel_of(facts), facts.subject
    event_type = (
        SystemEventType.MEMBER_LEFT if subject == change.actor else SystemEventType.MEMBER_REMOVED
    )
    named = None if facts.event.kind == Kind.LEAVE else subject
    _report(state, SystemReport(event_type, change.actor, target=named), change)
    remaining = {key: role for key, role in state.members.items() if key != subject}
    _save(replace(state, members=remaining), change)
    change.emit(members.notice(state.info.id, subject, change.actor, added=False))
    change.outcome.departed = subject


def report_deletion(facts: EventContext, change: WriteContext) -> None:
    target = facts.target.event.id if facts.target else None
    report = SystemReport(SystemEventType.MESSAGE_DELETED, change.actor, target_event_id=target)
    _report(channel_of(facts), report, change)


def note_activity(facts: EventContext, change: WriteContext) -> None:
    if facts.channel and facts.channel.info.ttl and change.outcome.channel is None:
        _put(replace(facts.channel, last_active=time.time()), change)


def archive_if_idle(channel_id: str, change: WriteContext) -> None:
    state = change.store.channel(channel_id)
    if state and state.deadline and state.deadline <= time.time():
        _report(state, SystemReport(SystemEventType.CHANNEL_AUTO_ARCHIVED), change)
        _save(replace(state, info=replace(state.info, archived=True)), change)


def channel_of(facts: EventContext) -> ChannelState:
    assert facts.channel, "policy refuses a command for an unknown channel"
    return facts.channel


def _put(state: ChannelState, change: WriteContext) -> None:
    change.store.put_channel(state)
    change.outcome.channel = state


def _save(state: ChannelState, change: WriteContext) -> None:
    state = replace(state, last_active=time.time())
    _put(state, change)
    id_ = state.info.id
    for record in (state.info.record(state.deadline), *members.records(id_, state.members)):
        change.emit(record, id_)


def _report(state: ChannelState, report: SystemReport, change: WriteContext) -> None:
    change.emit(report.post(state.info.id), state.info.id)


def _differences(before: Channel, after: Channel, actor: str) -> Iterator[SystemReport]:
    if after.topic != before.topic:
        yield SystemReport(SystemEventType.TOPIC_CHANGED, actor, topic=after.topic)
    if after.purpose != before.purpose:
        yield SystemReport(SystemEventType.PURPOSE_CHANGED, actor, purpose=after.purpose)
    if after.visibility != before.visibility:
        yield SystemReport(SystemEventType.VISIBILITY_CHANGED, actor, visibility=after.visibility)
    if after.ttl != before.ttl:
        yield SystemReport(SystemEventType.TTL_CHANGED, actor, ttl_seconds=after.ttl or None)
    if after.archived != before.archived:
        archived = (
            SystemEventType.CHANNEL_ARCHIVED
            if after.archived
            else SystemEventType.CHANNEL_UNARCHIVED
        )
        yield SystemReport(archived, actor)
