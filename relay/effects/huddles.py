"""A huddle's life: its start, its peers' coming and going, and its end."""

import time
from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from buzz_core.protocol.chat import huddles
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.members import Role
from relay import limits
from relay.effects import channels
from relay.huddle_state import Huddle, HuddlePeer
from relay.policy import huddles as policy
from relay.read.visibility import belongs_in_room
from relay.state import ChannelState
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext


class HeldSockets(NamedTuple):
    """A relay process, as it tells which of a room's sockets it holds."""

    process: str
    is_alone: bool
    admissions: Collection[str]
    healthy_since: float
    """Before this its own checks failed, so other processes' may have too."""


def start(context: EventContext, write: WriteContext) -> None:
    event, ends_at = context.event, time.time() + limits.HUDDLE_START_SECONDS
    ids = (huddles.room_of(event), context.channel_id, event.pubkey, event.id[:16])
    _save(Huddle(*ids, ends_at=ends_at), write)
    assert context.room, "policy refuses an unknown room"
    _drop_outsiders(context.room, context.channel_id, write)


def follow_parent(before: ChannelState, write: WriteContext) -> None:
    """In the same write, take a channel's rooms from those who lose it, or delete them with it."""
    parent = write.outcome.channel
    if parent is None or parent.info.id != before.info.id:
        return
    rooms = write.store.rooms_of(parent.info.id)
    if not (rooms and _narrows(before, parent)):
        return
    for room in filter(None, map(write.store.channel, rooms)):
        if parent.deleted and not room.deleted:
            channels.mark_deleted(room, write)
        elif not room.deleted:
            _drop_outsiders(room, parent.info.id, write)
        if write.outcome.channel and write.outcome.channel is not parent:
            write.outcome.rooms.append(write.outcome.channel)
            write.outcome.channel = parent


def end_by_creator(context: EventContext, write: WriteContext) -> None:
    if context.huddle and not context.huddle.ended:
        _close(context.huddle, write)


def join(room: str, admission: str, version: int, process: str, write: WriteContext) -> None:
    key, huddle, channel = write.actor, write.store.huddle(room), write.store.channel(room)
    if not (huddle and channel):
        raise policy.not_a_member()
    if refusal := policy.why_not_heard(key, huddle, write.store):
        raise refusal
    policy.check_place_for_one_more(huddle, version)
    if key not in channel.members:
        channels.admit(channel, key, Role.BOT if write.store.owner_of(key) else Role.MEMBER, write)
    entry, turn = huddle.next_entry(key)
    peers = huddle.peers | {admission: HuddlePeer(entry, process, time.time())}
    huddle = replace(
        huddle, peers=peers, turn=turn, version=version, revision=huddle.revision + 1, ends_at=0
    )
    _announce_peer(Kind.HUDDLE_JOINED, huddle, admission, key, write)
    _save(huddle, write)


def leave(room: str, admission: str, write: WriteContext, *, is_deliberate: bool) -> None:
    """The last to leave ends it. A lost connection leaves time to come back."""
    huddle = write.store.huddle(room)
    if huddle and admission in huddle.peers:
        huddle = _without([admission], huddle, write)
        if is_deliberate and not huddle.peers:
            _end(huddle, write.actor, write)
        else:
            _save(huddle, write)


def check(room: str, held_here: HeldSockets, write: WriteContext) -> None:
    """Bring a huddle in line with its sockets, its channels and the time. Any process may."""
    huddle, channel, now = write.store.huddle(room), write.store.channel(room), time.time()
    if not (huddle and channel) or huddle.ended:
        return
    if policy.is_over(huddle, write.store) or 0 < huddle.ends_at <= now:
        _end(huddle, None, write)
        return
    if huddle.peers:
        channels.renew(channel, write)
    gone = [id_ for id_, peer in huddle.peers.items() if _is_gone(id_, peer, held_here)]
    huddle = _without(gone, huddle, write)
    held = {
        x: replace(huddle.peers[x], seen=now) for x in held_here.admissions if x in huddle.peers
    }
    if gone or held:
        _save(replace(huddle, peers=huddle.peers | held), write)


def _narrows(before: ChannelState, after: ChannelState) -> bool:
    """Whether anyone may have lost the right to post there."""
    rules = {(x.deleted, x.info.visibility, x.info.join_role) for x in (before, after)}
    has_new_guest = any(
        role is Role.GUEST and before.members.get(key) is not role
        for key, role in after.members.items()
    )
    return len(rules) > 1 or has_new_guest or not before.members.keys() <= after.members.keys()


def _drop_outsiders(room: ChannelState, parent: str, write: WriteContext) -> None:
    staying = [x for x in room.members if belongs_in_room(x, parent, write.store, is_added=True)]
    if outsiders := room.members.keys() - staying:
        people = [key for key in staying if room.members[key] is not Role.BOT]
        if people and Role.OWNER not in map(room.members.get, people):  # Or nobody could delete it.
            room = replace(room, members=room.members | {people[0]: Role.OWNER})
        channels.drop_members(room, sorted(outsiders), write)


def _is_gone(admission: str, peer: HuddlePeer, held_here: HeldSockets) -> bool:
    if peer.process == held_here.process:
        return admission not in held_here.admissions
    silence = time.time() - max(peer.seen, held_here.healthy_since)
    return held_here.is_alone or silence > limits.HUDDLE_GRACE_SECONDS


def _without(admissions: Collection[str], huddle: Huddle, write: WriteContext) -> Huddle:
    for admission in admissions:
        peers = dict(huddle.peers)
        key = peers.pop(admission).entry.pubkey
        ends_at = 0 if peers else time.time() + limits.HUDDLE_GRACE_SECONDS
        huddle = replace(huddle, peers=peers, revision=huddle.revision + 1, ends_at=ends_at)
        _announce_peer(Kind.HUDDLE_LEFT, huddle, admission, key, write)
    return huddle


def _end(huddle: Huddle, last_peer: str | None, write: WriteContext) -> None:
    _close(huddle, write)
    _announce(Kind.HUDDLE_ENDED, huddle, last_peer, write)


def _close(huddle: Huddle, write: WriteContext) -> None:
    _save(replace(_without(huddle.peers, huddle, write), ended=True), write)
    channel = write.store.channel(huddle.room)
    if channel and not (channel.deleted or channel.info.archived):
        channels.archive(channel, write)


def _announce_peer(
    kind: Kind, huddle: Huddle, admission: str, key: str, write: WriteContext
) -> None:
    _announce(kind, huddle, key, write, roster_revision=huddle.revision, admission_id=admission)


def _announce(
    kind: Kind, huddle: Huddle, key: str | None, write: WriteContext, **details: object
) -> None:
    parent = write.store.channel(huddle.parent)
    if parent and not parent.deleted:
        details["generation"] = huddle.generation
        write.emit(
            huddles.lifecycle(kind, huddle.parent, huddle.room, key, **details), huddle.parent
        )


def _save(huddle: Huddle, write: WriteContext) -> None:
    write.store.put_huddle(huddle)
    write.outcome.huddle = huddle
