"""A huddle's events. Its room is a private channel of its own, and its parent shows them."""

from collections.abc import Sequence

from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.chat.channels import STREAM, Channel, Visibility
from buzz_core.protocol.kinds import Kind

ROOM_TTL_SECONDS = 3600
TRANSCRIPT = ("t", "transcript")
"""On a message that records what was said. It asks nothing of any agent."""
GUIDELINES = (
    "Your answer is read aloud. Begin with one or two short, plain sentences, with no Markdown. "
    "Put code, lists and detail after a blank line, where they are shown and not spoken."
)

_ROOM = "ephemeral_channel_id"
_ASKED_IN = "huddle"
_TRANSCRIBING_TEXTS = {
    True: "I am transcribing this huddle on my machine.",
    False: "I stopped transcribing.",
}
_TRANSCRIBING = {True: ("t", "transcribing"), False: ("t", "not-transcribing")}


def new_room() -> Channel:
    id_ = channels.new_id()
    return Channel(id_, f"huddle-{id_[:8]}", visibility=Visibility.PRIVATE, ttl=ROOM_TTL_SECONDS)


def is_room(channel: Channel) -> bool:
    """Nothing in its record says so. Buzz's clients name it after its id, or after its parent."""
    if not (channel.ttl and channel.is_private and channel.type == STREAM):
        return False
    has_parents_name = channel.ttl == ROOM_TTL_SECONDS and channel.name.split()[-1:] == ["huddle"]
    return has_parents_name or channel.name == f"huddle-{channel.id[:8]}"


def guidelines(room: str, parent: str) -> Template:
    """For agents under Buzz's harness, whose answers in the room Buzz's desktop reads aloud."""
    text = (
        "This channel is a voice huddle. Stay silent unless you are addressed. Answer here in "
        f"short, plain sentences, and post code and detail in channel {parent}."
    )
    return tags.in_channel(Kind.HUDDLE_GUIDELINES, room, text)


def transcribing(room: str, *, is_on: bool) -> Template:
    notice = messages.as_notice(messages.post(room, _TRANSCRIBING_TEXTS[is_on]))
    return notice.with_tags(_TRANSCRIBING[is_on])


def reads_as_transcribing(message: messages.Message) -> bool | None:
    """For showing it. `says_transcribing` decides who counts as transcribing."""
    said = (is_on for is_on, text in _TRANSCRIBING_TEXTS.items() if text == message.text)
    return next(said, None) if message.is_notice else None


def says_transcribing(event: Event) -> bool | None:
    return next((is_on for is_on, tag in _TRANSCRIBING.items() if tag in event.tags), None)


def is_transcript(event: Event) -> bool:
    return TRANSCRIPT in event.tags


def asked_aloud(request: Template, room: str) -> Template:
    """Mark a message outside the room whose answer is to be spoken there."""
    return request.with_tags((_ASKED_IN, room))


def asked_in(request: Event) -> str | None:
    return request.value(_ASKED_IN)


def lifecycle(
    kind: Kind, parent: str, room: str, peer: str | None = None, **details: object
) -> Template:
    """Say in the parent that a huddle started or ended, or that a peer joined or left."""
    people = [(tags.PERSON, peer)] if peer else []
    return tags.in_channel(kind, parent, json_text.encode({_ROOM: room, **details}), *people)


def room_of(event: Event) -> str:
    content = json_text.decode_or_none(event.content, dict[str, object])
    if content is None:
        raise InvalidInput("Huddle event content must be a JSON object")
    if not isinstance(room := content.get(_ROOM), str):
        raise InvalidInput(f"Huddle event must name an {_ROOM}")
    if not tags.is_channel_id(room):
        raise InvalidInput(f"Huddle {_ROOM} must be a UUID")
    return room


def asks_for_liveness(filters: Sequence[Filter]) -> bool:
    return all(set(wanted.kinds or ()) == {Kind.HUDDLE_LIVE} for wanted in filters)


def liveness(parent: str, room: str, generation: str) -> Template:
    return lifecycle(Kind.HUDDLE_LIVE, parent, room, generation=generation).with_tags(("d", room))
