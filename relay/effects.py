"""What an accepted event changes. All of it is written in the event's own transaction."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from buzz_core.nostr import Keys, Template
from buzz_core.nostr.event import replacement_slot
from buzz_core.protocol import members, tags
from buzz_core.protocol.channels import Changes, Channel
from buzz_core.protocol.kinds import MESSAGE_KINDS, Kind
from buzz_core.protocol.members import Role
from buzz_core.protocol.system import Happening, Report
from relay.facts import Facts
from relay.state import GLOBAL, ChannelState, Filed, Outcome
from relay.store import Transaction


class Effects:
    def __init__(self, facts: Facts, store: Transaction, relay_keys: Keys) -> None:
        self._facts = facts
        self._actor = facts.event.pubkey
        self._store = store
        self._relay_keys = relay_keys
        self._outcome = Outcome()

    def apply(self) -> Outcome:
        facts = self._facts
        if facts.slot is not None and facts.previous:
            if not facts.event.supersedes(facts.previous):
                return Outcome("duplicate:")
            self._store.discard(facts.previous.id)
        filed = facts.filed()
        self._store.insert(filed)
        if effect := _EFFECTS.get(facts.event.kind):
            effect(self)
        self._outcome.deliveries.append(filed)
        return self._outcome

    def index_message(self) -> None:
        self._store.index_text(self._facts.event.id, self._facts.event.content)

    def edit_message(self) -> None:
        self._reindex(self._target.event.id)

    def hide_target(self) -> None:
        target = self._target.event
        self._store.hide(target.id)
        if target.kind == Kind.EDIT:
            self._reindex(tags.targets_of(target)[0])

    def moderate(self) -> None:
        self.hide_target()
        target_id = self._target.event.id
        self._report(Report(Happening.MESSAGE_DELETED, self._actor, target_event_id=target_id))

    def create_channel(self) -> None:
        state = ChannelState(Channel.created_by(self._facts.event), {self._actor: Role.OWNER})
        self._report(Report(Happening.CHANNEL_CREATED, self._actor))
        self._save(state)
        self._notify(self._actor, added=True)

    def edit_channel(self) -> None:
        before = self._channel.info
        after = Changes.parse(self._facts.event).applied_to(before)
        for report in _differences(before, after, self._actor):
            self._report(report)
        self._save(replace(self._channel, info=after))

    def delete_channel(self) -> None:
        self._report(Report(Happening.CHANNEL_DELETED, self._actor))
        self._outcome.channel = replace(self._channel, deleted=True)
        self._store.put_channel(self._outcome.channel)

    def add_member(self) -> None:
        subject = self._facts.subject
        held = self._facts.role_of(subject)
        role = members.role_asked_by(self._facts.event) or held or Role.MEMBER
        if held is None:
            self._report(Report(Happening.MEMBER_JOINED, self._actor, target=subject))
        if role is not held:
            self._save(replace(self._channel, members=self._channel.members | {subject: role}))
        if held is None:
            self._notify(subject, added=True)

    def remove_member(self) -> None:
        subject = self._facts.subject
        happening = Happening.MEMBER_LEFT if subject == self._actor else Happening.MEMBER_REMOVED
        named = None if self._facts.event.kind == Kind.LEAVE else subject
        self._report(Report(happening, self._actor, target=named))
        remaining = {key: role for key, role in self._channel.members.items() if key != subject}
        self._save(replace(self._channel, members=remaining))
        self._notify(subject, added=False)
        self._outcome.departed = subject

    @property
    def _channel(self) -> ChannelState:
        assert self._facts.channel, "policy refuses a command for an unknown channel"
        return self._facts.channel

    @property
    def _target(self) -> Filed:
        assert self._facts.target, "policy refuses a command for an unknown event"
        return self._facts.target

    def _reindex(self, message_id: str) -> None:
        message = self._store.event(message_id)
        if message and message.event.kind in MESSAGE_KINDS:
            edits = self._store.referring_to(message_id, Kind.EDIT)
            current = max(edits, key=tags.order_of, default=message.event)
            self._store.index_text(message_id, current.content)

    def _save(self, state: ChannelState) -> None:
        self._store.put_channel(state)
        self._outcome.channel = state
        for record in (state.info.record(), *members.records(state.info.id, state.members)):
            previous = self._store.occupant(record.kind, self._relay_keys.public, state.info.id)
            if previous:
                self._store.discard(previous.event.id)
            self._emit(record.replacing(previous.event.created_at if previous else None))

    def _report(self, report: Report) -> None:
        self._emit(report.post(self._facts.channel_id))

    def _notify(self, subject: str, *, added: bool) -> None:
        notice = members.notice(self._facts.channel_id, subject, self._actor, added=added)
        self._emit(notice, channel=GLOBAL)

    def _emit(self, template: Template, channel: str | None = None) -> None:
        event = template.sign(self._relay_keys)
        channel = self._facts.channel_id if channel is None else channel
        filed = Filed(event, channel, replacement_slot(event))
        self._store.insert(filed)
        self._outcome.deliveries.append(filed)


def _differences(before: Channel, after: Channel, actor: str) -> Iterator[Report]:
    if after.topic != before.topic:
        yield Report(Happening.TOPIC_CHANGED, actor, topic=after.topic)
    if after.purpose != before.purpose:
        yield Report(Happening.PURPOSE_CHANGED, actor, purpose=after.purpose)
    if after.visibility != before.visibility:
        yield Report(Happening.VISIBILITY_CHANGED, actor, visibility=after.visibility)
    if after.archived != before.archived:
        archived = Happening.CHANNEL_ARCHIVED if after.archived else Happening.CHANNEL_UNARCHIVED
        yield Report(archived, actor)


_EFFECTS: dict[int, Callable[[Effects], None]] = {
    **dict.fromkeys(MESSAGE_KINDS, Effects.index_message),
    Kind.EDIT: Effects.edit_message,
    Kind.DELETE: Effects.hide_target,
    Kind.MODERATE: Effects.moderate,
    Kind.CREATE_CHANNEL: Effects.create_channel,
    Kind.EDIT_CHANNEL: Effects.edit_channel,
    Kind.DELETE_CHANNEL: Effects.delete_channel,
    Kind.JOIN: Effects.add_member,
    Kind.ADD_MEMBER: Effects.add_member,
    Kind.LEAVE: Effects.remove_member,
    Kind.REMOVE_MEMBER: Effects.remove_member,
}
