"""An owner's persona and team records (NIP-AP). They are plain text, so they hold no secret."""

import re
import unicodedata
from typing import Self

import msgspec

from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import revisions
from buzz_core.protocol.agents import owner_events
from buzz_core.protocol.kinds import Kind

_MAX_CONTENT_BYTES = 65_535
_MAX_NAME_CHARACTERS = 128
# An emoji may be joined to the next, given a style, or spell out a flag.
_EMOJI = re.compile(
    "[\u00a9\u00ae\u203c-\u3299\U0001f000-\U0001faff](?:\ufe0f?\u200d(?=[\u2190-\u2bff\U0001f000-\U0001faff])|[\ufe0e\ufe0f])"
    "|[0-9#*]\ufe0f\u20e3|\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f"
)
_BLANK_LETTERS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0000-\U000e0fff]"
)


class ToolLimits(msgspec.Struct, omit_defaults=True):
    """Tools by their names in a spec. With none `allowed`, it has all but the `denied`."""

    allowed: list[str] = []
    denied: list[str] = []


class PersonaRecord(msgspec.Struct, omit_defaults=True):
    display_name: str
    system_prompt: str | None = None
    avatar_url: str | None = None
    runtime: str | None = None
    model: str | None = None
    provider: str | None = None
    name_pool: list[str] = []
    tool_limits: ToolLimits | None = None
    """Our own key. Other clients pass over it."""

    @classmethod
    def parse(cls, event: Event) -> Self | None:
        return json_text.decode_or_none(event.content, cls)

    def save(self, slug: str, previous: Event | None, *, shared: bool) -> Template:
        if len(self.display_name) > _MAX_NAME_CHARACTERS:
            raise InvalidInput(f"Its name is over {_MAX_NAME_CHARACTERS} characters. Shorten it.")
        _check_visible("name", self.display_name, "")
        _check_visible("prompt", self.system_prompt or "", "\n\t")
        if previous and shared and not owner_events.is_shared(previous):
            # What its owner has not seen here must not be shown to everyone.
            previous = msgspec.structs.replace(previous, content="", tags=())
        record = _record(Kind.PERSONA, slug, self, previous)
        return record.with_tags(("shared", "true")) if shared else record


class TeamRecord(msgspec.Struct):
    """Every key is written, since to a reader one that is absent means no change."""

    name: str
    description: str | None
    instructions: str | None
    persona_ids: list[str]

    def save(self, id_: str, previous: Event | None) -> Template:
        _check_visible("instructions", self.instructions or "", "\n\t")
        return _record(Kind.TEAM, id_, self, previous)


def slug_of(record: Event) -> str:
    return record.value("d") or ""


def personas_by(author: str | None, slug: str | None = None) -> Filter:
    return Filter(
        kinds=[Kind.PERSONA],
        authors=[author] if author else None,
        tags={"d": [slug]} if slug else {},
    )


def team_by(author: str, id_: str) -> Filter:
    return Filter(kinds=[Kind.TEAM], authors=[author], tags={"d": [id_]})


def _record(kind: Kind, slug: str, fields: msgspec.Struct, previous: Event | None) -> Template:
    content = revisions.merged_json(previous, fields).encode()
    if len(content) > _MAX_CONTENT_BYTES:
        raise InvalidInput(
            f"It is {len(content):,} bytes, and the limit is {_MAX_CONTENT_BYTES:,}. Shorten it."
        )
    template = Template(kind, content.decode(), (("d", slug),))
    return revisions.revised(previous, template, managed=["shared"])


def _check_visible(label: str, text: str, allowed: str) -> None:
    for character in _EMOJI.sub("", text):
        is_control = unicodedata.category(character) in ("Cc", "Cf")
        if (is_control or _BLANK_LETTERS.match(character)) and character not in allowed:
            raise InvalidInput(
                f"Its {label} holds the invisible character U+{ord(character):04X}. Take that out."
            )
