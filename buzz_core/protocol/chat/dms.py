"""Direct messages: private channels, one for each set of participants."""

import uuid
from collections.abc import Collection, Iterable

from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat.channels import Channel, Visibility
from buzz_core.protocol.kinds import Kind

MAX_PARTICIPANTS = 9


def open_with(others: Iterable[str]) -> Template:
    return tags.stamped(Kind.OPEN_DM, "", *((tags.PERSON, key) for key in others))


def extend(channel: str, others: Iterable[str]) -> Template:
    """Open the DM of the larger set. The first one's history stays where it is."""
    return tags.in_channel(Kind.EXTEND_DM, channel, "", *((tags.PERSON, key) for key in others))


def hide(channel: str) -> Template:
    return tags.in_channel(Kind.HIDE_DM, channel)


def hide_commands_by(viewer: str) -> Filter:
    return Filter(kinds=[Kind.HIDE_DM], authors=[viewer])


def invited_by(command: Event) -> set[str]:
    keys = tags.people_of(command)
    if len(keys) != len(command.tags_named(tags.PERSON)):
        raise InvalidInput("every p tag must be a hex pubkey")
    return set(keys)


def channel_for(command: Event, participants: Collection[str]) -> Channel:
    name = "DM" if len(participants) == 2 else f"Group DM ({len(participants)})"
    id_ = str(uuid.UUID(command.id[:32], version=4))
    return Channel(id_, name, "dm", Visibility.PRIVATE, participants=tuple(sorted(participants)))


def response(**result: object) -> str:
    """A command's result, as it travels in the relay's OK."""
    return "response:" + json_text.encode(result)


def channel_in(response: str) -> str | None:
    result = json_text.decode_or_none(response.removeprefix("response:"), dict[str, object]) or {}
    channel = result.get("channel_id")
    return channel if isinstance(channel, str) else None


def hidden_record(viewer: str, channels: Iterable[str]) -> Template:
    hidden = ((tags.CHANNEL, channel) for channel in sorted(channels))
    return Template(Kind.HIDDEN_DMS, tags=(("d", viewer), (tags.PERSON, viewer), *hidden))


def hidden_by(viewer: str) -> Filter:
    return Filter(kinds=[Kind.HIDDEN_DMS], tags={tags.PERSON: [viewer]})


def hidden_in(record: Event) -> set[str]:
    return set(record.values(tags.CHANNEL))
