"""Who may start a huddle, end it, and take part in it."""

from buzz_core.protocol.chat import huddle_audio, huddles
from buzz_core.protocol.chat.channels import STREAM, ChannelChanges, Visibility
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.members import Role
from relay import limits
from relay.huddle_state import Huddle
from relay.policy.moderation import timeout_of
from relay.read.visibility import belongs_in_room, can_enter
from relay.refusal import Refusal, invalid, restricted
from relay.state import AccessLookup
from relay.write.event_context import EventContext


class AudioRefusal(Refusal):
    """A refusal in the form that the audio socket gives it."""

    def __init__(self, message: str, code: str | None = None, **versions: int) -> None:
        super().__init__("restricted", message)
        self.frame = huddle_audio.Error(message, code, **versions)


def not_a_member() -> AudioRefusal:
    return AudioRefusal("not a member")


def has_ended() -> AudioRefusal:
    return AudioRefusal("huddle has ended", "room_ended")


def names_a_room(context: EventContext) -> Refusal | None:
    huddles.room_of(context.event)
    return None if context.room else invalid("Huddle backing channel not found")


def start_is_valid(context: EventContext) -> Refusal | None:
    assert context.room, "an earlier rule refuses an unknown room"
    info, is_owner = context.room.info, context.room.members.get(context.event.pubkey) is Role.OWNER
    is_ephemeral = (info.type, info.ttl) == (STREAM, huddles.ROOM_TTL_SECONDS)
    is_other = info.id != context.channel_id and not context.is_in_room
    if not (is_owner and is_ephemeral and is_other and info.is_private and not info.archived):
        return invalid("Huddle start must reference the signer's active private ephemeral stream")
    is_used = context.huddle or context.room_is_a_parent
    return invalid("that room has had a huddle; create another") if is_used else None


def may_end(context: EventContext) -> Refusal | None:
    if context.huddle is None or context.huddle.parent != context.channel_id:
        return invalid("Huddle end does not match a creator-signed start in this channel")
    if context.huddle.creator != context.event.pubkey:
        return invalid("only the Huddle creator or relay may end it")
    return None


def room_stays_within_its_parent(context: EventContext) -> Refusal | None:
    if context.is_in_room and context.event.kind == Kind.ADD_MEMBER and not context.subject_belongs:
        return restricted("only those who can post in a huddle's channel can be added to it")
    is_edit = context.is_in_room and context.event.kind == Kind.EDIT_CHANNEL
    if is_edit and ChannelChanges.parse(context.event).visibility is Visibility.OPEN:
        return invalid("a huddle's room stays private")
    return None


def why_not_heard(key: str, huddle: Huddle, lookup: AccessLookup) -> Refusal | None:
    is_added = can_enter(key, lookup.channel(huddle.room))
    if not belongs_in_room(key, huddle.parent, lookup, is_added=is_added):
        return not_a_member()
    return has_ended() if is_over(huddle, lookup) else timeout_of(key, lookup)


def is_over(huddle: Huddle, lookup: AccessLookup) -> bool:
    channels = map(lookup.channel, (huddle.room, huddle.parent))
    return huddle.ended or any(x is None or x.deleted or x.info.archived for x in channels)


def check_place_for_one_more(huddle: Huddle, version: int) -> None:
    if len(huddle.peers) >= limits.HUDDLE_PEERS:
        raise AudioRefusal(f"a huddle holds {limits.HUDDLE_PEERS} peers", "room_full")
    if huddle.version not in (0, version):
        message = f"this huddle uses version {huddle.version} of the audio protocol"
        raise AudioRefusal(
            message, "upgrade_required", pinned_version=huddle.version, requested_version=version
        )
