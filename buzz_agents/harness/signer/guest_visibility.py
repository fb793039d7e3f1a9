"""What a turn's guests could read themselves. This mirrors relay/read/visibility.py."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from buzz_agents.harness.guests import Guests
from buzz_core.batches import batched
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import InvalidInput, Refused
from buzz_core.nostr import Event
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.agents import owner_events
from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.git import repos, tickets
from buzz_core.protocol.git.repos import Repo, RepoName
from buzz_core.protocol.kinds import (
    CHANNEL_KINDS,
    CHANNEL_STATE_KINDS,
    GIT_KINDS,
    TICKET_KINDS,
    WORKFLOW_COMMAND_KINDS,
    Kind,
)
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.workflows import Workflow
from buzz_core.workflows import privacy

LIST_KINDS = frozenset(
    {
        *(Kind.CONTACTS, Kind.MUTES, Kind.PINS, Kind.RELAYS, Kind.BOOKMARKS),
        *(Kind.FOLLOW_SET, Kind.BOOKMARK_SET),
    }
)
PUBLIC_KINDS = LIST_KINDS | frozenset(
    {
        *(Kind.PROFILE, Kind.STATUS, Kind.PRESENCE, Kind.PRESENCE_SNAPSHOT, Kind.ADD_POLICY),
        *(Kind.PROJECT, Kind.ARTICLE, Kind.EMOJI_LIST, Kind.EMOJI_SET),
        *(Kind.MANAGED_AGENT, Kind.TEAM, Kind.ROSTER, Kind.JOINED_RELAY, Kind.LEFT_RELAY),
        *(Kind.ARCHIVED_IDENTITIES, Kind.IDENTITY_ARCHIVED, Kind.IDENTITY_UNARCHIVED),
    }
)
_FOLLOW_TARGET = frozenset({Kind.REACTION, Kind.DELETE})
"""Stored wherever their target is, whatever their own tags say."""
_DEFINITIONS = frozenset({Kind.PERSONA, Kind.TEAM_CATALOG})
_OVERLAYS = frozenset({Kind.THREAD_SUMMARY, Kind.WINDOW_BOUNDS, Kind.THREAD_BOUNDS})
PLAIN_CHANNEL_KINDS = (CHANNEL_KINDS | _OVERLAYS | {Kind.TYPING}) - (
    CHANNEL_STATE_KINDS | WORKFLOW_COMMAND_KINDS | _FOLLOW_TARGET | {Kind.WORKFLOW_EVIDENCE}
)
"""Readable by all who can read the channel that they name."""
READABLE_KINDS = (
    PUBLIC_KINDS
    | PLAIN_CHANNEL_KINDS
    | CHANNEL_STATE_KINDS
    | GIT_KINDS
    | _FOLLOW_TARGET
    | _DEFINITIONS
    | {Kind.WORKFLOW}
)
"""No other kind is ever shown to guests."""

_RECORDS = (Kind.CHANNEL, Kind.MEMBERS)
_IDS_PER_QUERY = 500
_MAX_DEPTH = 4


def out_of_reach(what: str) -> Refused:
    """The words are the same whether or not it exists."""
    return Refused(
        f"Whoever asked for this turn cannot read that {what}, or there is none, so it is closed "
        "to you in this turn. Tell them so."
    )


def no_memory() -> Refused:
    return Refused(
        "Whoever asked for this turn cannot read your memory, so you can neither read nor change "
        "it now. Go on without it."
    )


class GuestVisibility:
    """It remembers what it looks up, so make one for each request: members come and go."""

    def __init__(self, http: HttpClient, guests: Guests) -> None:
        self._http = http
        self._guests = guests
        self._channels: dict[str, bool] = {}
        self._rosters: dict[str, Event] = {}
        self._knows_all_channels = False
        self._repos: dict[str, list[Event]] = {}
        self._events: dict[str, Event | None] = {}

    async def channels(self, among: Collection[str] | None = None) -> list[str]:
        """Return the channels that are readable: of these, or of all."""
        unknown = [x for x in among or () if x not in self._channels and tags.is_channel_id(x)]
        if (among is None or unknown) and not self._knows_all_channels:
            found = await self._http.query_all(channels.records(*unknown, kinds=_RECORDS))
            self._knows_all_channels = among is None
            self._channels |= dict.fromkeys(unknown, False) | self._judge(found)
        return [x for x in (self._channels if among is None else among) if self._channels.get(x)]

    async def roles_in(self, channel: str) -> dict[str, Role]:
        await self.channels([channel])
        return members.parse(self._rosters[channel]) if channel in self._rosters else {}

    async def has_repo(self, id_: str, owner: str | None = None) -> bool:
        """With no `owner`, every repository of that id must be readable."""
        found = [x for x in await self.announcements(id_) if owner in (None, x.pubkey)]
        return bool(found) and all([await self.has(each) for each in found])

    async def announcements(self, id_: str) -> list[Event]:
        if id_ and id_ not in self._repos:
            self._repos[id_] = await self._http.query_all(repos.announcements(id_))
        return self._repos.get(id_, [])

    async def has_targets(self, event: Event) -> bool:
        """Whether all that it answers, edits or updates is readable, as far as that exists."""
        ids = tags.targets_of(event)
        await self._fetch(ids)
        targets = list(filter(None, map(self._events.get, ids)))
        return await self.among(targets) == targets

    async def among(self, events: Sequence[Event]) -> list[Event]:
        """Return those that are readable. What they refer to is looked up in bulk."""
        self._events |= {event.id: event for event in events}
        await self._fetch([id_ for id_ in map(_target_of, events) if id_])
        await self.channels({id_ for event in events for id_ in _channels_of(event)})
        return [event for event in events if await self.has(event)]

    async def has(self, event: Event, depth: int = 0) -> bool:
        if event.kind not in READABLE_KINDS or depth > _MAX_DEPTH:
            return False
        named = _channels_of(event)
        if len(await self.channels(named)) < len(named):
            return False
        target = await self.event(_target_of(event))
        if target and not await self.has(target, depth + 1):
            return False
        with suppress(InvalidInput):
            return await self._passes_own_rule(event, bool(named), target is not None)
        return False

    async def _passes_own_rule(self, event: Event, has_channel: bool, has_target: bool) -> bool:
        if event.kind == Kind.REPO:
            bound = Repo.parse(event).channel
            return bound is None or bool(await self.channels([bound]))
        if event.kind == Kind.REPO_REFS:
            return await self.has_repo(repos.id_of(event))
        if event.kind in GIT_KINDS:
            if name := RepoName.in_event(event):
                return await self.has_repo(name.id, name.owner)
            return has_target or (event.kind == Kind.NOTE and _target_of(event) is None)
        if event.kind == Kind.WORKFLOW:
            workflow = Workflow.parse(event)
            return has_channel and not privacy.may_hold_tokens(workflow.text, workflow.channel)
        if event.kind in _DEFINITIONS:
            return owner_events.is_shared(event)
        return event.kind in PUBLIC_KINDS or has_channel or has_target

    def _judge(self, records: Sequence[Event]) -> dict[str, bool]:
        newest_last = sorted(records, key=lambda record: record.created_at)
        rosters = {channels.id_of_record(x): x for x in newest_last if x.kind == Kind.MEMBERS}
        self._rosters |= rosters

        def is_readable(channel: Channel) -> bool:
            if not (channel.is_private or channel.participants):
                return True
            if self._guests.channel not in (None, channel.id) or channel.id not in rosters:
                return False
            return members.parse(rosters[channel.id]).keys() >= set(self._guests.keys)

        known = (Channel.parse(x) for x in newest_last if x.kind == Kind.CHANNEL)
        return {channel.id: is_readable(channel) for channel in known}

    async def event(self, id_: str | None) -> Event | None:
        await self._fetch([id_] if id_ else [])
        return self._events.get(id_ or "")

    async def _fetch(self, ids: Sequence[str]) -> None:
        unknown = list({id_ for id_ in ids if id_ not in self._events and is_hex_id(id_)})
        for batch in batched(unknown, _IDS_PER_QUERY):
            found = await self._http.query_all(messages.by_id(*batch))
            self._events |= dict.fromkeys(batch) | {event.id: event for event in found}


def _channels_of(event: Event) -> set[str]:
    if event.kind in CHANNEL_STATE_KINDS:
        return {channels.id_of_record(event)}
    return set(event.values(tags.CHANNEL))


def _target_of(event: Event) -> str | None:
    """Return the event that decides where this one is stored."""
    if event.kind in _FOLLOW_TARGET:
        return next(reversed(tags.targets_of(event)), None)
    if event.kind in GIT_KINDS - TICKET_KINDS - {Kind.REPO, Kind.REPO_REFS}:
        return tickets.ticket_of(event)
    return None
