"""Validate the events that pass between an agent and its owner, and find who may read each."""

import re
from dataclasses import dataclass
from typing import Self

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, nip44
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags

FRAME_DRIFT_SECONDS = 300

_SLUG = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_SHARED = ("shared", "true")


@dataclass(frozen=True)
class AgentOwnerPair:
    """The agent and the owner that an event claims to be between."""

    agent: str
    owner: str

    @classmethod
    def of_frame(cls, frame: Event) -> Self | None:
        """Return `None` for an unknown type of observer frame, which is to be dropped."""
        _check_encrypted(frame, "observer")
        recipient, agent = _key(frame, tags.PERSON, "observer"), _key(frame, "agent", "observer")
        if (frame.pubkey == agent) == (recipient == agent):
            raise InvalidInput(
                "observer frame must be agent-to-owner telemetry or owner-to-agent control"
            )
        if frame.pubkey == agent:
            frame_type, owner = "telemetry", recipient
        else:
            frame_type, owner = "control", frame.pubkey
        return cls(agent, owner) if tags.sole_value(frame, "frame") == frame_type else None

    @classmethod
    def of_usage(cls, usage: Event) -> Self:
        _check_encrypted(usage, "agent-turn-metric")
        if _key(usage, "agent", "agent-turn-metric") != usage.pubkey or tags.channel_of(usage):
            raise InvalidInput("agent-turn-metric must name its author as agent, and have no h tag")
        return cls(usage.pubkey, _key(usage, tags.PERSON, "agent-turn-metric"))

    @classmethod
    def of_memory(cls, memory: Event) -> Self:
        _check_encrypted(memory, "agent-engram")
        _key(memory, "d", "agent-engram")
        return cls(memory.pubkey, _key(memory, tags.PERSON, "agent-engram"))


def check_persona(persona: Event) -> None:
    if not _SLUG.fullmatch(tags.sole_value(persona, "d") or ""):
        raise InvalidInput(
            "persona must have exactly one d tag, a lowercase slug of up to 64 characters"
        )
    _check_sharing(persona)


def check_team_catalog(catalog: Event) -> None:
    if len(catalog.tags_named("d")) != 1 or not catalog.value("d"):
        raise InvalidInput("team catalog must have exactly one `d` tag, which is not empty")
    _check_sharing(catalog)


def _check_sharing(record: Event) -> None:
    if record.tags_named("shared") not in ([], [_SHARED]):
        raise InvalidInput('at most one shared tag is allowed, and it must be ["shared","true"]')


def is_shared(record: Event) -> bool:
    return _SHARED in record.tags


def _key(event: Event, name: str, noun: str) -> str:
    value = tags.sole_value(event, name) or ""
    if not is_hex_id(value):
        raise InvalidInput(f"{noun} event must have exactly one {name} tag, of 64 hex digits")
    return value


def _check_encrypted(event: Event, noun: str) -> None:
    if not nip44.looks_encrypted(event.content):
        raise InvalidInput(f"{noun} content must be NIP-44 encrypted")
