"""The relay's lines in a channel's timeline: who joined, what changed."""

from enum import StrEnum
from typing import Self

import msgspec

from buzz_core import json_text
from buzz_core.nostr import Event, Template
from buzz_core.nostr.event import HexId
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind


class SystemEventType(StrEnum):
    CHANNEL_CREATED = "channel_created"
    CHANNEL_DELETED = "channel_deleted"
    CHANNEL_ARCHIVED = "channel_archived"
    CHANNEL_UNARCHIVED = "channel_unarchived"
    CHANNEL_AUTO_ARCHIVED = "channel_auto_archived"
    DM_CREATED = "dm_created"
    TTL_CHANGED = "ttl_changed"
    MEMBER_JOINED = "member_joined"
    MEMBER_REMOVED = "member_removed"
    MEMBER_LEFT = "member_left"
    TOPIC_CHANGED = "topic_changed"
    PURPOSE_CHANGED = "purpose_changed"
    VISIBILITY_CHANGED = "visibility_changed"
    MESSAGE_DELETED = "message_deleted"
    REPO_PUSHED = "repo_pushed"
    REPO_FORCE_PUSHED = "repo_force_pushed"
    REPO_REFS_DELETED = "repo_refs_deleted"
    REPO_REFS_RESTORED = "repo_refs_restored"
    APPROVAL_ASKED = "approval_asked"
    APPROVAL_GRANTED = "approval_granted"
    APPROVAL_DENIED = "approval_denied"


class SystemReport(msgspec.Struct, frozen=True, omit_defaults=True):
    type: SystemEventType
    actor: HexId | None = None
    target: HexId | None = None
    topic: str | None = None
    purpose: str | None = None
    visibility: str | None = None
    target_event_id: str | None = None
    ttl_seconds: int | msgspec.UnsetType | None = msgspec.UNSET
    participants: tuple[str, ...] | None = None
    repo: str | None = None
    refs: str | None = None
    workflow: str | None = None
    action_id: str | None = None
    reason_code: str | None = None
    public_reason: str | None = None

    def post(self, channel: str) -> Template:
        return tags.in_channel(Kind.SYSTEM, channel, json_text.encode(self))


class SystemLine(msgspec.Struct, frozen=True):
    id: str
    order: tags.Order
    report: SystemReport

    @classmethod
    def parse(cls, event: Event) -> Self | None:
        """Return `None` for a type that this version does not know."""
        report = json_text.decode_or_none(event.content, SystemReport)
        return cls(event.id, tags.order_of(event), report) if report else None

    @property
    def created_at(self) -> int:
        return self.order[0]
