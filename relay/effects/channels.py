"""Channel commands. In Buzz's order: the system line, the new records, the personal notice."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from buzz_core.protocol import members
from buzz_core.protocol.channels import Changes, Channel
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.members import Role
from buzz_core.protocol.system import Happening, Report
from relay.effects.change import Change
from relay.facts import Facts
from relay.state import ChannelState


def create(facts: Facts, change: Change) -> None:
    state = ChannelState(Channel.created_by(facts.event), {change.actor: Role.OWNER})
    found(state, Report(Happening.CHANNEL_CREATED, change.actor), change)


def found(state: ChannelState, report: Report, change: Change) -> None:
    """Bring a channel into being, with its first members."""
    _report(state, report, change)
    _save(state, change)
    for member in state.members:
        change.emit(members.notice(state.info.id, member, change.actor, added=True))


def edit(facts: Facts, change: Change) -> None:
    state = channel_of(facts)
    after = Changes.parse(facts.event).applied_to(state.info)
    for report in _differences(state.info, after, change.actor):
        _report(state, report, change)
    _save(replace(state, info=after), change)


def delete(facts: Facts, change: Change) -> None:
    state = channel_of(facts)
    _report(state, Report(Happening.CHANNEL_DELETED, change.actor), change)
    _put(replace(state, deleted=True), change)


def add_member(facts: Facts, change: Change) -> None:
    state, subject, held = channel_of(facts), facts.subject, facts.role_of(facts.subject)
    default = state.info.join_role if facts.event.kind == Kind.JOIN else Role.MEMBER
    role = members.role_asked_by(facts.event) or held or default
    if held is None:
        _report(state, Report(Happening.MEMBER_JOINED, change.actor, target=subject), change)
    if role is not held:
        _save(replace(state, members=state.members | {subject: role}), change)
    if held is None:
        change.emit(members.notice(state.info.id, subject, change.actor, added=True))


def remove_member(facts: Facts, change: Change) -> None:
    state, subject = channel_of(facts), facts.subject
    happening = Happening.MEMBER_LEFT if subject == change.actor else Happening.MEMBER_REMOVED
    named = None if facts.event.kind == Kind.LEAVE else subject
    _report(state, Report(happening, change.actor, target=named), change)
    remaining = {key: role for key, role in state.members.items() if key != subject}
    _save(replace(state, members=remaining), change)
    change.emit(members.notice(state.info.id, subject, change.actor, added=False))
    change.outcome.departed = subject


def report_deletion(facts: Facts, change: Change) -> None:
    target = facts.target.event.id if facts.target else None
    report = Report(Happening.MESSAGE_DELETED, change.actor, target_event_id=target)
    _report(channel_of(facts), report, change)


def note_activity(facts: Facts, change: Change) -> None:
    if facts.channel and facts.channel.info.ttl and change.outcome.channel is None:
        _put(replace(facts.channel, last_active=time.time()), change)


def archive_if_idle(channel_id: str, change: Change) -> None:
    state = change.store.channel(channel_id)
    if state and state.deadline and state.deadline <= time.time():
        _report(state, Report(Happening.CHANNEL_AUTO_ARCHIVED), change)
        _save(replace(state, info=replace(state.info, archived=True)), change)


def channel_of(facts: Facts) -> ChannelState:
    assert facts.channel, "policy refuses a command for an unknown channel"
    return facts.channel


def _put(state: ChannelState, change: Change) -> None:
    change.store.put_channel(state)
    change.outcome.channel = state


def _save(state: ChannelState, change: Change) -> None:
    state = replace(state, last_active=time.time())
    _put(state, change)
    id_ = state.info.id
    for record in (state.info.record(state.deadline), *members.records(id_, state.members)):
        change.emit(record, id_)


def _report(state: ChannelState, report: Report, change: Change) -> None:
    change.emit(report.post(state.info.id), state.info.id)


def _differences(before: Channel, after: Channel, actor: str) -> Iterator[Report]:
    if after.topic != before.topic:
        yield Report(Happening.TOPIC_CHANGED, actor, topic=after.topic)
    if after.purpose != before.purpose:
        yield Report(Happening.PURPOSE_CHANGED, actor, purpose=after.purpose)
    if after.visibility != before.visibility:
        yield Report(Happening.VISIBILITY_CHANGED, actor, visibility=after.visibility)
    if after.ttl != before.ttl:
        yield Report(Happening.TTL_CHANGED, actor, ttl_seconds=after.ttl or None)
    if after.archived != before.archived:
        archived = Happening.CHANNEL_ARCHIVED if after.archived else Happening.CHANNEL_UNARCHIVED
        yield Report(archived, actor)
