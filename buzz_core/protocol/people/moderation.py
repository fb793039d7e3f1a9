"""Reports, bans and timeouts: the commands, and what the relay's `/moderation` routes answer."""

import uuid
from datetime import UTC, datetime
from enum import StrEnum
from typing import Literal, NamedTuple, Self

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Template
from buzz_core.nostr.event import HexId
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind

REPORTS_PATH = "/moderation/reports"
AUDIT_PATH = "/moderation/audit"
RESTRICTED_PATH = "/moderation/restricted"
MAX_ROWS = 500
MAX_TEXT_CHARACTERS = 2000
"""Of a report's note, and of a moderator's reason."""
TIMED_OUT = "you are timed out until "
"""A refusal's reason, followed by the time in seconds."""

_FILE = "x"
_LAST_TIME = 253_402_300_799  # The end of the year 9999.

TargetKind = Literal["event", "blob", "pubkey"]


class ReportType(StrEnum):
    SPAM = "spam"
    PROFANITY = "profanity"
    IMPERSONATION = "impersonation"
    MALWARE = "malware"
    NUDITY = "nudity"
    ILLEGAL = "illegal"
    OTHER = "other"


class Resolution(StrEnum):
    """What a moderator decided. It is only recorded: the client also sends the command for it."""

    DELETE = "delete"
    KICK = "kick"
    BAN = "ban"
    TIMEOUT = "timeout"
    DISMISS = "dismiss"
    ESCALATE = "escalate"

    @property
    def status(self) -> str:
        return "dismissed" if self is Resolution.DISMISS else "resolved"

    @property
    def logged_as(self) -> str:
        plain = {Resolution.DISMISS: "dismiss_report", Resolution.ESCALATE: "escalate"}
        return plain.get(self, f"resolve:{self}")


class Report(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    report_event_id: HexId
    reporter_pubkey: HexId
    target_kind: TargetKind
    target: HexId
    channel_id: str | None = None
    report_type: str
    note: str | None = None
    status: str = "open"
    resolved_by: HexId | None = None
    resolved_at: datetime | None = None
    action_id: str | None = None
    created_at: datetime


class LogEntry(msgspec.Struct, frozen=True, kw_only=True):
    """One action of a moderator."""

    id: str
    actor_pubkey: HexId
    action: str
    target_pubkey: HexId | None = None
    target_event_id: HexId | None = None
    channel_id: str | None = None
    reason_code: str | None = None
    public_reason: str | None = None
    private_reason: str | None = None
    matched_principal: str | None = None
    created_at: datetime


class Restriction(msgspec.Struct, frozen=True, kw_only=True):
    """A key's ban, its timeout, or both."""

    pubkey: HexId
    banned: bool = False
    ban_expires_at: datetime | None = None
    ban_reason: str | None = None
    muted_until: datetime | None = None
    mute_reason: str | None = None
    actor_pubkey: HexId
    updated_at: datetime

    @property
    def is_banned(self) -> bool:
        return self.banned and (self.ban_expires_at is None or self.ban_expires_at > now())

    @property
    def is_timed_out(self) -> bool:
        return self.muted_until is not None and self.muted_until > now()


class ReportRequest(NamedTuple):
    target_kind: TargetKind
    target: str
    type: ReportType

    @classmethod
    def parse(cls, event: Event) -> Self:
        people = event.tags_named(tags.PERSON)
        things = [*event.tags_named(tags.TARGET), *event.tags_named(_FILE)]
        if len(people) != 1 or len(things) > 1:
            raise InvalidInput("report must include exactly one p tag, and at most one e or x tag")
        if not all(len(tag) > 1 and is_hex_id(tag[1]) for tag in (*people, *things)):
            raise InvalidInput("a report's p, e or x tag is malformed")
        name, target, *rest = (*things, *people)[0]
        if not rest or rest[0] not in set(ReportType):
            raise InvalidInput(f"a report's type is one of {', '.join(ReportType)}")
        kinds: dict[str, TargetKind] = {tags.TARGET: "event", _FILE: "blob", tags.PERSON: "pubkey"}
        return cls(kinds[name], target, ReportType(rest[0]))


def report(author: str, message: str | None, type_: ReportType, note: str = "") -> Template:
    """Report a message, or with `None` its author, to the relay's admins (NIP-56)."""
    if message is None:
        return tags.stamped(Kind.REPORT, note, (tags.PERSON, author, type_.value))
    return tags.stamped(
        Kind.REPORT, note, (tags.PERSON, author), (tags.TARGET, message, type_.value)
    )


def ban(key: str, until: int | None = None, reason: str | None = None) -> Template:
    """A relay refuses a banned key on every route, whatever else would admit it."""
    return _restrict(Kind.BAN, key, until, reason)


def unban(key: str) -> Template:
    return _restrict(Kind.UNBAN, key)


def timeout(key: str, until: int, reason: str | None = None) -> Template:
    """A key that is timed out can still read."""
    return _restrict(Kind.TIMEOUT, key, until, reason)


def end_timeout(key: str) -> Template:
    return _restrict(Kind.END_TIMEOUT, key)


def resolve(report_event: str, resolution: Resolution, reason: str | None = None) -> Template:
    """The reporter is told the reason."""
    fields = tags.optional(
        report=report_event, status=resolution.status, action=resolution.value, reason=reason
    )
    return tags.stamped(Kind.RESOLVE_REPORT, "", *fields)


def resolution_of(command: Event) -> tuple[str, Resolution]:
    """Return the id of the report's event, and what was decided."""
    report_event, action = command.value("report") or "", command.value("action") or ""
    if not is_hex_id(report_event):
        raise InvalidInput("missing or invalid report tag (expect 64-hex event id)")
    if action not in set(Resolution):
        raise InvalidInput(f"action must be one of {', '.join(Resolution)}")
    if command.value("status") != (status := Resolution(action).status):
        raise InvalidInput(f"action {action} pairs only with status {status}")
    return report_event, Resolution(action)


def end_of(command: Event) -> datetime | None:
    """Return when a ban or timeout ends."""
    if not command.tags_named("expiration"):
        return None
    text = command.value("expiration") or ""
    if not (text.isascii() and text.isdigit() and len(text) <= 12 and int(text) <= _LAST_TIME):
        raise InvalidInput("invalid expiration tag: give the time in Unix seconds")
    return datetime.fromtimestamp(int(text), UTC)


def reason_of(command: Event) -> str | None:
    return command.value("reason") or None


def row_id(event: Event) -> str:
    """Return the id of the report or log entry that an event makes."""
    return str(uuid.UUID(event.id[:32], version=4))


def now() -> datetime:
    return datetime.now(UTC)


def _restrict(
    kind: Kind, key: str, until: int | None = None, reason: str | None = None
) -> Template:
    terms = tags.optional(expiration=None if until is None else str(until), reason=reason)
    return tags.stamped(kind, "", (tags.PERSON, key), *terms)
