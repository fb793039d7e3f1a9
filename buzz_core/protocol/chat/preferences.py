"""Stars, mutes and sections, as Buzz's apps share them, and what was dismissed from the inbox.

Each is NIP-78 application data, encrypted to its author, with its name in `d` and `t`.
"""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import msgspec

from buzz_core.errors import InvalidInput, NewerFormat
from buzz_core.nostr import Event, Filter, Keys, Template, nip44
from buzz_core.protocol.kinds import Kind
from buzz_core.text import one_line

SECTIONS = "channel-sections"
MAX_FLAGS = 500
"""About 80 bytes each, within NIP-44's 65,535."""

_MAX_NAME_CHARACTERS = 40


class Flag(NamedTuple):
    """The later one wins."""

    at: int
    is_set: bool


Flags = dict[str, Flag]


@dataclass(frozen=True)
class FlagList:
    name: str
    field: str
    table: str = "channels"

    def parse(self, event: Event, keys: Keys) -> Flags:
        entries = _content(event, keys).get(self.table)
        return {
            id_: Flag(int(entry["updatedAt"]), entry[self.field])
            for id_, entry in (entries.items() if isinstance(entries, dict) else ())
            if isinstance(entry, dict)
            and isinstance(entry.get(self.field), bool)
            and isinstance(entry.get("updatedAt"), int | float)
            and 0 <= entry["updatedAt"] < 2**53
        }

    def record(self, keys: Keys, flags: Flags) -> Template:
        entries = {id_: {self.field: x.is_set, "updatedAt": x.at} for id_, x in flags.items()}
        return _record(keys, self.name, {self.table: entries})


STARS = FlagList("channel-stars", "starred")
MUTES = FlagList("channel-mutes", "muted")
DISMISSED = FlagList("buzz-tui:dismissed", "dismissed", "items")
FLAG_LISTS = {each.name: each for each in (STARS, MUTES, DISMISSED)}


def merged(ours: Flags, theirs: Flags) -> Flags:
    """Keep the later flag for each id, and of those the newest, dropping cleared ones first."""
    both = ours | {id_: max(flag, ours.get(id_, flag)) for id_, flag in theirs.items()}
    ranked = sorted(both, key=lambda id_: (both[id_].is_set, both[id_].at, id_))
    return {id_: both[id_] for id_ in ranked[-MAX_FLAGS:]}


class Section(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    order: int | float
    icon: str | None = None


class Sections(msgspec.Struct, frozen=True):
    """Unlike flags, the newest record wins whole."""

    sections: tuple[Section, ...] = ()
    assignments: Mapping[str, str] = {}
    """The section of each channel that has one."""

    @classmethod
    def parse(cls, event: Event, keys: Keys) -> Self:
        try:
            found = msgspec.convert(_content(event, keys), cls)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"Your sections cannot be read: {error}.") from None
        return cls(tuple(sorted(found.sections, key=lambda x: x.order)), found.assignments)

    def record(self, keys: Keys) -> Template:
        return _record(keys, SECTIONS, msgspec.to_builtins(self))

    def of_channel(self, channel: str) -> Section | None:
        id_ = self.assignments.get(channel)
        return next((each for each in self.sections if each.id == id_), None) if id_ else None

    def with_channel_in(self, channel: str, name: str) -> Self:
        """A section is made when first named, and goes with its last channel. "" is none."""
        name, left = one_line(name, _MAX_NAME_CHARACTERS), self.of_channel(channel)
        sections = list(self.sections)
        assignments = {key: id_ for key, id_ in self.assignments.items() if key != channel}
        if name:
            section = next((x for x in sections if x.name.casefold() == name.casefold()), None)
            if section is None:
                order = max((x.order + 1 for x in sections), default=0)
                sections.append(section := Section(str(uuid.uuid4()), name, order))
            assignments[channel] = section.id
        if left and left.id not in assignments.values():
            sections.remove(left)
        return type(self)(tuple(sections), assignments)


def name_of(event: Event) -> str | None:
    name = event.value("d")
    return name if name == SECTIONS or name in FLAG_LISTS else None


def of(key: str, *names: str) -> Filter:
    wanted = names or (SECTIONS, *FLAG_LISTS)
    return Filter(kinds=[Kind.APP_DATA], authors=[key], tags={"d": list(wanted)})


def _record(keys: Keys, name: str, fields: dict[str, Any]) -> Template:
    content = nip44.encrypt_json({"version": 1, **fields}, keys, keys.public)
    return Template(Kind.APP_DATA, content, (("d", name), ("t", name)))


def _content(event: Event, keys: Keys) -> dict[str, Any]:
    content = nip44.decrypt_json(event, keys, dict[str, Any]) or {}
    if content.get("version", 1) != 1:
        raise NewerFormat("Another app keeps that setting in a newer format. Upgrade buzz-tui.")
    return content
