"""The audit chain. Each link's hash covers the one before, so no link can change unseen."""

import hashlib
from enum import StrEnum
from typing import NamedTuple

import msgspec

ORIGIN = bytes(32)


class AuditAction(StrEnum):
    EVENT_CREATED = "event_created"
    EVENT_DELETED = "event_deleted"
    EVENT_REPLACED = "event_replaced"
    EVENT_ERASED = "event_erased"
    """Removed with its channel or repository, leaving no tombstone."""
    MEDIA_UPLOADED = "media_uploaded"
    MEDIA_ERASED = "media_erased"
    ROLE_SET = "role_set"
    MEMBER_REMOVED = "member_removed"
    INVITE_CREATED = "invite_created"
    INVITE_CLAIMED = "invite_claimed"
    INVITE_REVOKED = "invite_revoked"
    OWNER_RECORDED = "owner_recorded"
    BANNED = "banned"
    UNBANNED = "unbanned"
    TIMED_OUT = "timed_out"
    TIMEOUT_ENDED = "timeout_ended"
    ICON_SET = "icon_set"


class AuditLink(NamedTuple):
    seq: int
    at: int
    action: str
    actor: bytes
    subject: bytes
    """An event's id, a file's hash, a member's key or an invite's digest."""
    detail: str
    hash: bytes


def link(
    previous: AuditLink | None, at: int, action: str, actor: bytes, subject: bytes, detail: str
) -> AuditLink:
    seq = previous.seq + 1 if previous else 1
    fields = msgspec.json.encode((seq, at, action, actor.hex(), subject.hex(), detail))
    digest = hashlib.sha256((previous.hash if previous else ORIGIN) + fields).digest()
    return AuditLink(seq, at, action, actor, subject, detail, digest)


def follows(previous: AuditLink | None, current: AuditLink) -> bool:
    is_whole = isinstance(current.actor, bytes) and isinstance(current.subject, bytes)
    return is_whole and link(previous, *current[1:-1]) == current
