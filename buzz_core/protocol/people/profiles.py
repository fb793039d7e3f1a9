"""Profiles: a key's name and, for an agent, its verified owner."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template, nipoa, to_npub
from buzz_core.protocol import revisions, tags
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import names
from buzz_core.text import one_line

MAX_NAME_CHARACTERS = 64
MAX_STATUS_CHARACTERS = 100

_GENERAL = "general"  # NIP-38 has other slots, such as one for music.


@dataclass(frozen=True, slots=True)
class Profile:
    key: str
    name: str
    """Safe to print. `People` adds the start of the key to one that could be mistaken."""
    about: str = ""
    owner: str | None = None

    @property
    def given_name(self) -> str:
        """The name alone, as it is typed."""
        return names.without_badge(self.name)

    @property
    def is_marked(self) -> bool:
        return self.name != self.given_name

    @classmethod
    def parse(cls, event: Event) -> Self:
        texts = {name: value for name, value in fields_of(event).items() if isinstance(value, str)}
        name = one_line(texts.get("display_name") or texts.get("name", ""), MAX_NAME_CHARACTERS)
        return cls(
            key=event.pubkey,
            name=names.displayable(name) or cls.unknown(event.pubkey).name,
            about=texts.get("about", ""),
            owner=nipoa.owner_of(event),
        )

    @classmethod
    def unknown(cls, key: str) -> Self:
        return cls(key, to_npub(key)[:12])


def describe(
    name: str | None,
    about: str | None = None,
    previous: Event | None = None,
    *,
    picture: str | None = None,
    handle: str | None = None,
) -> Template:
    """Build a profile, keeping whatever else the previous one held."""
    fields = fields_of(previous) if previous else {}
    if name is not None:
        fields["display_name"] = clean_name(name)
        fields.setdefault("name", fields["display_name"])
    given = {"about": about, "picture": picture, "nip05": handle}
    fields |= {field: text for field, text in given.items() if text is not None}
    return revisions.revised(previous, Template(Kind.PROFILE, json_text.encode(fields)))


def set_status(text: str, previous: Event | None, emoji: str | None = None) -> Template:
    """An empty text clears it."""
    if len(text) > MAX_STATUS_CHARACTERS:
        raise InvalidInput(f"A status is at most {MAX_STATUS_CHARACTERS} characters. Shorten it.")
    template = Template(Kind.STATUS, text.strip(), tuple(tags.optional(d=_GENERAL, emoji=emoji)))
    return template.replacing(previous.created_at if previous else None)


def is_status(record: Event) -> bool:
    return record.kind == Kind.STATUS and record.value("d") == _GENERAL


def status_in(record: Event) -> str:
    """Return a status, safe to print."""
    emoji = (record.value("emoji") or "") if record.content else ""
    return one_line(f"{emoji} {record.content}", MAX_STATUS_CHARACTERS)


def statuses(keys: Collection[str] | None = None) -> Filter:
    return Filter(kinds=[Kind.STATUS], authors=keys, tags={"d": [_GENERAL]})


def searchable_text(profile: Event) -> str:
    fields = fields_of(profile)
    return " ".join(
        str(fields.get(name) or "") for name in ("display_name", "name", "about", "nip05")
    )


def handle_of(profile: Event) -> str:
    """Return the NIP-05 `name@host` that a profile claims, in lower case."""
    return str(fields_of(profile).get("nip05") or "").lower()


def clean_name(name: str) -> str:
    cleaned = one_line(name.strip().lstrip("@"), MAX_NAME_CHARACTERS + 1)
    if not 0 < len(cleaned) <= MAX_NAME_CHARACTERS:
        raise InvalidInput(f"Give a name of 1 to {MAX_NAME_CHARACTERS} characters.")
    return cleaned


def of(keys: Collection[str] | None = None) -> Filter:
    """Ask for the profiles of these keys, or for everyone's."""
    return Filter(kinds=[Kind.PROFILE], authors=keys)


def fields_of(event: Event) -> dict[str, Any]:
    return json_text.decode_or_none(event.content, dict[str, Any]) or {}
