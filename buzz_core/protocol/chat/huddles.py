"""A huddle's events. Its room is a private channel of its own, and its parent shows them."""

from collections.abc import Sequence

from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind

ROOM_TTL_SECONDS = 3600

_ROOM = "ephemeral_channel_id"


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
