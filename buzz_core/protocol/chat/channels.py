"""Channels: the commands that shape them, and the relay's record of each."""

import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Self

import msgspec

from buzz_core.errors import InvalidInput, NotFound
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.event import Tag
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.members import Role
from buzz_core.text import one_line

MAX_NAME_CHARACTERS = 80
STREAM, FORUM = "stream", "forum"
_TYPES = (STREAM, FORUM, "dm", "workflow")


class Visibility(StrEnum):
    OPEN = "open"
    PRIVATE = "private"


class Channel(msgspec.Struct, frozen=True):
    id: str
    name: str
    type: str = "stream"
    visibility: Visibility = Visibility.OPEN
    about: str = ""
    topic: str = ""
    purpose: str = ""
    archived: bool = False
    ttl: int = 0
    """Seconds of idleness after which it is archived, or 0."""
    join_role: Role = Role.MEMBER
    """`guest` makes an announcement channel."""
    participants: tuple[str, ...] = ()
    """For a direct message, its fixed set of keys."""

    @classmethod
    def parse(cls, record: Event) -> Self:
        participants = tags.people_of(record)
        if len(participants) == 1:  # Block's relay leaves itself out of its DMs of notices.
            participants.append(record.pubkey)
        return cls(
            id=id_of_record(record),
            name=record.value("name") or "",
            type=record.value("t") or "stream",
            visibility=Visibility.PRIVATE if record.tags_named("private") else Visibility.OPEN,
            about=record.value("about") or "",
            topic=record.value("topic") or "",
            purpose=record.value("purpose") or "",
            archived=record.value("archived") == "true",
            ttl=_seconds(record.value("ttl") or "") or 0,
            join_role=Role.GUEST if record.value("join_role") == Role.GUEST else Role.MEMBER,
            participants=tuple(participants),
        )

    @classmethod
    def created_by(cls, command: Event) -> Self:
        channel_type = command.value("channel_type") or "stream"
        if channel_type not in _TYPES:
            raise InvalidInput("unknown channel_type")
        changes = ChannelChanges.parse(command)
        if changes.name is None:
            raise InvalidInput("channel name is required")
        return cls(
            id=tags.channel_of(command) or "",
            name=changes.name,
            type=channel_type,
            visibility=changes.visibility or Visibility.OPEN,
            about=changes.about or "",
            ttl=changes.ttl or 0,
        )

    @property
    def is_private(self) -> bool:
        return self.visibility is Visibility.PRIVATE

    @property
    def is_forum(self) -> bool:
        return self.type == FORUM

    @property
    def label(self) -> str:
        """The name, safe to print."""
        return one_line(self.name, MAX_NAME_CHARACTERS)

    def create(self) -> Template:
        fields = tags.optional(
            name=clean_name(self.name),
            visibility=self.visibility.value,
            channel_type=self.type,
            about=self.about or None,
            ttl=str(self.ttl) if self.ttl else None,
        )
        return tags.in_channel(Kind.CREATE_CHANNEL, self.id, "", *fields)

    def record(self, deadline: float | None = None) -> Template:
        fields = tags.optional(
            d=self.id,
            name=self.name,
            about=self.about or None,
            t=self.type,
            topic=self.topic or None,
            purpose=self.purpose or None,
            archived="true" if self.archived else None,
            ttl=str(self.ttl) if self.ttl else None,
            ttl_deadline=datetime.fromtimestamp(deadline, UTC).isoformat() if deadline else None,
            join_role=Role.GUEST.value if self.join_role is Role.GUEST else None,
        )
        flags: list[Tag] = [("private" if self.is_private else "public",), ("closed",)]
        if self.participants:
            flags += [("hidden",), *((tags.PERSON, key) for key in self.participants)]
        return Template(Kind.CHANNEL, tags=(*fields, *flags))


class ChannelChanges(msgspec.Struct, frozen=True, omit_defaults=True):
    """A partial update of a channel. `None` leaves a field as it is."""

    name: str | None = None
    about: str | None = None
    topic: str | None = None
    purpose: str | None = None
    visibility: Visibility | None = None
    archived: bool | None = None
    ttl: int | None = None
    join_role: Role | None = None

    @classmethod
    def parse(cls, command: Event) -> Self:
        fields = {name: command.value(name) for name in cls.__struct_fields__}
        if (name := fields["name"]) is not None and not name.strip():
            raise InvalidInput("channel name is required")
        if fields["archived"] not in (None, "true", "false"):
            raise InvalidInput("archived must be true or false")
        if fields["visibility"] not in (None, *Visibility):
            raise InvalidInput("visibility must be open or private")
        if fields["join_role"] not in (None, Role.MEMBER, Role.GUEST):
            raise InvalidInput("join_role must be member or guest")
        ttl = None
        if fields["ttl"] == "":
            ttl = 0
        elif fields["ttl"] is not None:
            ttl = _seconds(fields["ttl"])
            if not ttl:
                raise InvalidInput("ttl must be a positive number of seconds")
        archived = None if fields["archived"] is None else fields["archived"] == "true"
        return msgspec.convert(fields | {"archived": archived, "ttl": ttl}, cls)

    @property
    def needs_admin(self) -> bool:
        return msgspec.structs.replace(self, topic=None, purpose=None) != ChannelChanges()

    def applied_to(self, channel: Channel) -> Channel:
        fields = msgspec.structs.asdict(self).items()
        return msgspec.structs.replace(channel, **{k: v for k, v in fields if v is not None})

    def command(self, channel: str) -> Template:
        fields = tags.optional(
            name=None if self.name is None else clean_name(self.name),
            about=self.about,
            topic=self.topic,
            purpose=self.purpose,
            visibility=self.visibility.value if self.visibility else None,
            archived=None if self.archived is None else str(self.archived).lower(),
            ttl=None if self.ttl is None else str(self.ttl or ""),
            join_role=self.join_role.value if self.join_role else None,
        )
        return tags.in_channel(Kind.EDIT_CHANNEL, channel, "", *fields)


def _seconds(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 9 else None


def new_id() -> str:
    return str(uuid.uuid4())


def well_known_id(relay_key: str, name: str) -> str:
    """An id that two newcomers agree on, so that both creating #general makes one channel."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"buzz:{relay_key}:{name.casefold()}"))


def clean_name(name: str) -> str:
    cleaned = one_line(name.strip().lstrip("#"), MAX_NAME_CHARACTERS + 1)
    if not 0 < len(cleaned) <= MAX_NAME_CHARACTERS:
        raise InvalidInput(f"Give the channel a name of 1 to {MAX_NAME_CHARACTERS} characters.")
    return cleaned


def named(name: str, channels: Iterable[Channel]) -> list[Channel]:
    wanted = clean_name(name).casefold()
    return [channel for channel in channels if channel.label.casefold() == wanted]


def name_taken(name: str) -> InvalidInput:
    return InvalidInput(f"#{clean_name(name)} exists already. Choose another name.")


def not_found(name: str) -> NotFound:
    return NotFound(f"There is no channel “{one_line(name, 80)}” that you can see.")


def delete(channel: str) -> Template:
    return tags.in_channel(Kind.DELETE_CHANNEL, channel)


def creations(*channels: str) -> Filter:
    """Ask for the commands that created these channels, or all that we may see."""
    return Filter(kinds=[Kind.CREATE_CHANNEL], tags={tags.CHANNEL: channels} if channels else {})


def id_of_record(record: Event) -> str:
    return record.value("d") or ""


def records(*channels: str, kinds: Iterable[int] = (Kind.CHANNEL,)) -> Filter:
    """Ask for the relay's records of these channels, or of all that we may see."""
    return Filter(kinds=list(kinds), tags={"d": channels} if channels else {})
