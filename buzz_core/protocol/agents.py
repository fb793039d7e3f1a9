"""What an owner says about and to an agent: its directory record, and commands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import msgspec

from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import mentions
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.profiles import Profile

OWNER_ONLY = "owner-only"


class _Record(msgspec.Struct):
    name: str = ""
    respond_to: str | None = None


class Verb(StrEnum):
    CANCEL = "cancel"
    ROTATE = "rotate"
    SHUTDOWN = "shutdown"
    ALLOW = "allow"
    DENY = "deny"


_COMMAND = re.compile(r"!(cancel|rotate|shutdown)|!(allow|deny) +([a-z0-9]{1,16})")


@dataclass(frozen=True, slots=True)
class OwnerCommand:
    verb: Verb
    approval_id: str = ""

    @classmethod
    def parse(cls, text: str, addressees: Iterable[Profile] = ()) -> Self | None:
        """Read a text that is only a command, after any leading mentions of the addressees."""
        start = 0
        for mention in mentions.find(text, addressees):
            if text[start : mention.start].strip(" \n,"):
                return None
            start = mention.end
        match = _COMMAND.fullmatch(text[start:].lstrip(" \n,:").strip().lower())
        return cls(Verb(match[1] or match[2]), match[3] or "") if match else None

    def __str__(self) -> str:
        """The bare form, which is the only one that upstream's harness obeys."""
        return f"!{self.verb} {self.approval_id}".strip()


def record(agent: str, name: str) -> Template:
    """The owner's entry for an agent, by which others look it up."""
    content = msgspec.json.encode(_Record(name, OWNER_ONLY)).decode()
    return Template(Kind.MANAGED_AGENT, content, (("d", agent),))


def subject_of(record: Event) -> str:
    return record.value("d") or ""


def gate_of(record: Event) -> str | None:
    """Return whom the agent answers, if its owner's record says."""
    try:
        return msgspec.json.decode(record.content, type=_Record).respond_to
    except (msgspec.DecodeError, RecursionError):
        return None


def directory() -> Filter:
    return Filter(kinds=[Kind.MANAGED_AGENT])
