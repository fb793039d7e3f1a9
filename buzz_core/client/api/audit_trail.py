"""A member's audit trail: all that their key signed, as far as I may read it."""

from dataclasses import dataclass, replace

import msgspec

from buzz_core import json_text
from buzz_core.client.api.queries import Queries
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.transport.http import HttpClient
from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import (
    ADDRESSED_KINDS,
    CHANNEL_KINDS,
    DM_COMMAND_KINDS,
    MESSAGE_KINDS,
    RECORD_KINDS,
    Kind,
)
from buzz_core.protocol.people import members
from buzz_core.protocol.people.profiles import Profile
from buzz_core.protocol.tasks import activity, diffs, records, reviews
from buzz_core.text import one_line

PAGE = 50

# Naming one of the kinds left out gets a whole query refused, unless they are addressed to me.
_KINDS = (CHANNEL_KINDS | RECORD_KINDS | DM_COMMAND_KINDS) - ADDRESSED_KINDS - {Kind.MEMORY}
_TASK_LABELS = (activity.LABEL, records.LABEL, diffs.LABEL, reviews.LABEL)
_SETTINGS = ChannelChanges.__struct_fields__
_VERBS: dict[int, str] = {
    **dict.fromkeys(MESSAGE_KINDS, "wrote"),
    Kind.EDIT: "edited a message",
    Kind.DELETE: "took something back",
    Kind.MODERATE: "deleted a message",
    Kind.REACTION: "reacted",
    Kind.VOTE: "voted",
    Kind.CANVAS: "saved the canvas",
    Kind.CREATE_CHANNEL: "created a channel",
    Kind.EDIT_CHANNEL: "changed a channel",
    Kind.DELETE_CHANNEL: "deleted a channel",
    Kind.ADD_MEMBER: "added a member",
    Kind.REMOVE_MEMBER: "removed a member",
    Kind.JOIN: "joined",
    Kind.LEAVE: "left",
    Kind.OPEN_DM: "opened a direct message",
    Kind.PROFILE: "set their profile",
    Kind.STATUS: "set their status",
    Kind.MANAGED_AGENT: "listed an agent",
    Kind.APP_DATA: "stored private data",
}


@dataclass(frozen=True)
class AuditEntry:
    verb: str
    detail: str
    channel: str | None
    created_at: int
    signed_form: str
    message: Message | None


class AuditTrail:
    """Read a page at a time, newest first."""

    def __init__(self, key: str, state: RelayState, http: HttpClient) -> None:
        self.has_more = True
        self._state = state
        self._http = http
        self._wanted = Filter(kinds=_KINDS, authors=[key], limit=PAGE)

    async def next_page(self) -> list[AuditEntry]:
        found = await Queries(self._http).page_of_whole_seconds(self._wanted)
        self.has_more = bool(found and found[-1].created_at)  # A short page is not the end.
        if found:
            self._wanted = replace(self._wanted, until=found[-1].created_at - 1)
        return [self._entry(event) for event in found if not _is_about_a_task(event)]

    def _entry(self, event: Event) -> AuditEntry:
        return AuditEntry(
            verb=_VERBS.get(event.kind, f"published kind {event.kind}"),
            detail=one_line(self._detail(event), 400),
            channel=tags.channel_of(event),
            created_at=event.created_at,
            signed_form=signed_form(event),
            message=Message.parse(event) if event.kind in MESSAGE_KINDS else None,
        )

    def _detail(self, event: Event) -> str:
        if event.kind == Kind.PROFILE:
            return Profile.parse(event).name
        if event.kind in (Kind.CREATE_CHANNEL, Kind.EDIT_CHANNEL):
            named = (tag for tag in event.tags if len(tag) > 1 and tag[0] in _SETTINGS)
            return ", ".join(f"{tag[0]}: {tag[1]}" for tag in named)
        if event.kind in (Kind.ADD_MEMBER, Kind.REMOVE_MEMBER, *DM_COMMAND_KINDS):
            names = [self._state.people[key].name for key in tags.people_of(event)]
            return ", ".join([*names, *event.values(members.ROLE)])
        return "" if event.kind == Kind.APP_DATA else event.content


def _is_about_a_task(event: Event) -> bool:
    """An agent stores several of these in each turn, and its threads show them."""
    return event.kind == Kind.APP_DATA and event.value("t") in _TASK_LABELS


def signed_form(event: Event) -> str:
    """Return an event as JSON for people to read, one field or tag to a line."""
    fields = {name: json_text.encode(x) for name, x in msgspec.structs.asdict(event).items()}
    if event.tags:
        rows = ",\n".join(f"    {json_text.encode(tag)}" for tag in event.tags)
        fields["tags"] = f"[\n{rows}\n  ]"
    return "{\n" + ",\n".join(f'  "{name}": {value}' for name, value in fields.items()) + "\n}"
