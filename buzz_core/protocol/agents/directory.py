"""An agent's directory record, and its owner's commands."""

import re
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, Self

import msgspec

from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import revisions
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import mentions
from buzz_core.protocol.people.profiles import Profile

QUEUED, WORKING = "👀", "💬"
"""The reactions with which a harness shows how far a request has got."""


class _Record(msgspec.Struct, omit_defaults=True):
    name: str = ""
    respond_to: RespondTo | None = None
    respond_to_allowlist: frozenset[str] = frozenset()
    deleted: bool = False
    parallelism: Any = None
    persona_id: Any = None
    """Other clients write these two, and a wrong type there must not hide the rest."""


class CommandVerb(StrEnum):
    CANCEL = "cancel"
    ROTATE = "rotate"
    SHUTDOWN = "shutdown"
    RESUME = "resume"
    ALLOW = "allow"
    DENY = "deny"


_AROUND_NAMES = " \n,:*[]()"
_RUNTIME_COMMAND = re.compile(r"/\$?\w[\w:.-]*(?:\s|\Z)")
_LEADING_KEYS = re.compile(r"\A(?:\s*nostr:npub1[0-9a-z]{58}[,:]?)+")
_COMMAND = re.compile(
    r"(?<![^\s,:*`])`?!(?:(cancel|rotate|shutdown|resume)|(allow|deny) +([a-z0-9]{1,16}))\b`?\.?",
    re.IGNORECASE | re.ASCII,
)


class OwnerCommand(msgspec.Struct, frozen=True):
    verb: CommandVerb
    approval_id: str = ""

    @classmethod
    def parse(cls, text: str, addressees: Iterable[Profile] = ()) -> Self | None:
        """Read a text that is only a command, with any mentions of the addressees around it."""
        match = _COMMAND.search(text) if "!" in text else None
        if match is None or after_mentions(without_command(text), addressees).strip(_AROUND_NAMES):
            return None
        return cls(CommandVerb((match[1] or match[2]).lower()), (match[3] or "").lower())

    def __str__(self) -> str:
        """The bare form, which is the only one that upstream's harness obeys."""
        return f"!{self.verb} {self.approval_id}".strip()


def without_command(text: str) -> str:
    """Names are looked for only in this, or one such as “Scout !cancel” could swallow a command."""
    return _COMMAND.sub(" ", text, count=1)


def after_mentions(text: str, addressees: Iterable[Profile]) -> str:
    """Return a text without the mentions that it starts with."""
    text = _LEADING_KEYS.sub("", text)
    start = 0
    for mention in mentions.find(text, addressees):
        if text[start : mention.start].strip(_AROUND_NAMES):
            break
        start = mention.end
    return (text[start:].lstrip(_AROUND_NAMES) if start else text).strip()


def is_runtime_command(text: str) -> bool:
    """Whether a text, without its mentions, has the form of one of a runtime's /commands."""
    return _RUNTIME_COMMAND.match(text) is not None


def record(
    agent: str,
    name: str,
    gate: Gate,
    previous: Event | None = None,
    *,
    deleted: bool = False,
    parallelism: int = 1,
    persona: str = "",
) -> Template:
    """The owner's entry for an agent, by which others look it up and learn whom it answers."""
    fields = _Record(name, gate.mode, gate.allowlist, deleted, parallelism, persona or None)
    content = revisions.merged_json(None if deleted else previous, fields)
    return revisions.revised(previous, Template(Kind.MANAGED_AGENT, content, (("d", agent),)))


def subject_of(record: Event) -> str:
    return record.value("d") or ""


def gate_of(record: Event) -> Gate | None:
    fields = _fields(record)
    return Gate(fields.respond_to, fields.respond_to_allowlist) if fields.respond_to else None


def persona_of(record: Event) -> str | None:
    slug = _fields(record).persona_id
    return slug if isinstance(slug, str) else None


def is_deleted(record: Event) -> bool:
    return _fields(record).deleted


def _fields(record: Event) -> _Record:
    try:
        return msgspec.json.decode(record.content, type=_Record)
    except (msgspec.DecodeError, RecursionError):
        return _Record()


def record_of(agent: str, owner: str) -> Filter:
    return Filter(kinds=[Kind.MANAGED_AGENT], authors=[owner], tags={"d": [agent]})


def directory() -> Filter:
    return Filter(kinds=[Kind.MANAGED_AGENT])
