"""Rules that need no stored state, and so run before an event waits for the writer."""

from buzz_core.nostr import Event, nip42, nip98
from buzz_core.nostr.event import is_ephemeral, replacement_slot
from buzz_core.protocol import tags
from buzz_core.protocol.agents import owner_events
from buzz_core.protocol.agents.owner_events import AgentOwnerPair
from buzz_core.protocol.chat import media
from buzz_core.protocol.kinds import (
    ARCHIVE_COMMAND_KINDS,
    MODERATION_COMMAND_KINDS,
    RELAY_ONLY_KINDS,
    ROSTER_COMMAND_KINDS,
    Kind,
)
from buzz_core.protocol.people import archived_identities, roster
from relay import limits, policy
from relay.policy import access
from relay.refusal import invalid, restricted
from relay.state import GLOBAL, Directory
from relay.write.event_context import EventContext

_LOGIN_KINDS = (nip42.KIND, nip98.KIND, Kind.MEDIA_LOGIN)
_ADMIN_COMMANDS = ROSTER_COMMAND_KINDS | MODERATION_COMMAND_KINDS | {Kind.WORKSPACE_ICON}
_UNSTORED = _ADMIN_COMMANDS | {Kind.REPORT}
_DRIFTS: dict[int, float] = {
    **dict.fromkeys(ARCHIVE_COMMAND_KINDS, archived_identities.MAX_DRIFT_SECONDS),
    **dict.fromkeys(_ADMIN_COMMANDS, roster.MAX_DRIFT_SECONDS),
    Kind.OBSERVER_FRAME: owner_events.FRAME_DRIFT_SECONDS,
}


def is_unstored_ephemeral(event: Event) -> bool:
    """Whether an event is passed on without touching the store."""
    return is_ephemeral(event.kind) and event.kind != Kind.ROSTER_LEAVE


def check(event: Event, sender: str, now: float) -> None:
    """The cheapest rules come first, and the signature last."""
    if event.pubkey != sender and event.kind != Kind.GIFT_WRAP:
        raise invalid("event pubkey does not match authenticated identity")
    if event.kind in RELAY_ONLY_KINDS:
        raise restricted("relay-only kind")
    if event.kind in _LOGIN_KINDS:  # Passed on, it would be a credential in others' hands.
        raise invalid("a login cannot be published")
    if not (is_ephemeral(event.kind) or event.kind in policy.RULES or event.kind in _UNSTORED):
        raise restricted("unknown event kind")
    if abs(event.created_at - now) > _allowed_drift(event):
        raise invalid("event timestamp too far from server time")
    _check_size(event)
    if not event.is_authentic():
        raise invalid("invalid schnorr signature")


def check_ephemeral(event: Event, directory: Directory) -> bool:
    """Return whether an ephemeral event is to be delivered, and not quietly dropped."""
    if event.kind == Kind.OBSERVER_FRAME:
        pair = AgentOwnerPair.of_frame(event)
        if pair and directory.owners.get(pair.agent) != pair.owner:
            raise restricted("observer frame is not authorized for this agent owner")
        return pair is not None
    channel = tags.channel_of(event) or GLOBAL
    context = EventContext(event, channel, directory.channels.get(channel))
    if refusal := access.can_reach(context) or access.not_guest(context):
        raise refusal
    return True


def _allowed_drift(event: Event) -> float:
    if event.kind in _DRIFTS:
        return _DRIFTS[event.kind]
    return float("inf") if is_ephemeral(event.kind) else limits.CLOCK_DRIFT_SECONDS


def _check_size(event: Event) -> None:
    if len(event.tags) > limits.TAGS:
        raise invalid(f"more than {limits.TAGS} tags")
    if len(event.content.encode()) > limits.CONTENT_BYTES:
        raise invalid(f"content exceeds {limits.CONTENT_BYTES} bytes")
    if len((replacement_slot(event) or "").encode()) > limits.SLOT_BYTES:
        raise invalid(f"d tag exceeds {limits.SLOT_BYTES} bytes")
    if "\0" in event.content or "\0" in "".join(map("".join, event.tags)):
        raise invalid("text must not contain NUL")
    if len(media.files_linked_by(event)) > limits.LINKED_FILES:
        raise invalid(f"links to more than {limits.LINKED_FILES} files")
