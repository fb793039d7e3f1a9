"""Look up, once, all that policy and effects need to know about a submitted event."""

from dataclasses import dataclass

from buzz_core.nostr import Event
from buzz_core.nostr.event import replacement_slot
from buzz_core.protocol import members, messages, reactions, tags
from buzz_core.protocol.kinds import DELETE_KINDS, GLOBAL_KINDS, MESSAGE_KINDS, Kind
from buzz_core.protocol.members import AddPolicy, Role
from buzz_core.protocol.messages import Thread
from relay.state import GLOBAL, ChannelState, Filed
from relay.store import Transaction

_TARGETING_KINDS = DELETE_KINDS | {Kind.EDIT, Kind.REACTION, Kind.VOTE}
_MEMBERSHIP_KINDS = frozenset({Kind.ADD_MEMBER, Kind.REMOVE_MEMBER, Kind.JOIN, Kind.LEAVE})


@dataclass(slots=True)
class Facts:
    event: Event
    channel_id: str = GLOBAL
    channel: ChannelState | None = None
    thread: Thread | None = None
    target: Filed | None = None
    """The event that this one answers, edits, deletes or reacts to."""
    slot: str | None = None
    previous: Event | None = None
    """The event now in this one's slot; for a canvas, the newest revision."""
    subject: str = ""
    """The key whose membership is at stake."""
    subject_owner: str | None = None
    subject_policy: AddPolicy = AddPolicy.ANYONE

    @property
    def role(self) -> Role | None:
        return self.role_of(self.event.pubkey)

    def role_of(self, key: str) -> Role | None:
        return self.channel.members.get(key) if self.channel else None

    def filed(self) -> Filed:
        depth = self.target.depth + 1 if self.thread and self.target else 0
        return Filed(self.event, self.channel_id, self.slot, depth)


def gather(event: Event, store: Transaction) -> Facts:
    facts = Facts(event, slot=replacement_slot(event))
    if event.kind in MESSAGE_KINDS:
        facts.thread = Thread.of(event)
        facts.target = store.event(facts.thread.parent) if facts.thread else None
    elif event.kind in _TARGETING_KINDS:
        facts.target = _target(event, store)
    elif event.kind in _MEMBERSHIP_KINDS:
        _add_subject(facts, store)

    if event.kind in (Kind.REACTION, Kind.DELETE):
        facts.channel_id = facts.target.channel if facts.target else GLOBAL
    elif event.kind not in GLOBAL_KINDS:
        facts.channel_id = tags.channel_of(event) or GLOBAL
    if facts.channel_id:
        facts.channel = store.channel(facts.channel_id)

    if event.kind == Kind.REACTION:
        facts.slot = f"{reactions.target_of(event)}:{reactions.emoji_of(event)}"
    if facts.slot is not None:
        occupant = store.occupant(event.kind, event.pubkey, facts.slot)
        facts.previous = occupant.event if occupant else None
    elif event.kind == Kind.CANVAS:
        facts.previous = store.newest(facts.channel_id, Kind.CANVAS)
    return facts


def _target(event: Event, store: Transaction) -> Filed | None:
    if ids := tags.targets_of(event):
        return store.event(ids[-1])
    addresses = messages.addresses_deleted_by(event) if event.kind == Kind.DELETE else []
    parts = addresses[0].split(":", 2) if addresses else []
    if len(parts) == 3 and parts[0].isdecimal() and len(parts[0]) <= 5:
        return store.occupant(int(parts[0]), parts[1], parts[2])
    return None


def _add_subject(facts: Facts, store: Transaction) -> None:
    facts.subject = members.subject_of(facts.event)
    facts.subject_owner = store.owner_of(facts.subject)
    if record := store.occupant(Kind.ADD_POLICY, facts.subject, ""):
        facts.subject_policy = members.parse_add_policy(record.event)
