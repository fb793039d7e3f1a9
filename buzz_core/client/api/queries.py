"""One-shot relay queries over HTTP."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from buzz_core.batches import batched
from buzz_core.client.state.people import People
from buzz_core.client.transport.http import HttpClient, PublishReceipt
from buzz_core.errors import InvalidInput, InvalidKey, NotFound
from buzz_core.nostr import Event, Filter, nipoa, parse_public_key, to_npub
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.agents import directory
from buzz_core.protocol.chat import canvas, channels, media, messages, reactions
from buzz_core.protocol.chat.canvas import Canvas
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.media import File
from buzz_core.protocol.chat.messages import Message, Thread
from buzz_core.protocol.compose import OutgoingMessage, compose
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import archived_identities, members, profiles
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.people.profiles import Profile

_CHANNELS_PER_QUERY = 100


def checked_event_id(text: str, lister: str = "messages get") -> str:
    if not is_hex_id(event_id := text.strip().lower()):
        raise InvalidInput(f"An event id is 64 hex digits. Copy it from `buzz {lister}`.")
    return event_id


class Queries(msgspec.Struct, frozen=True):
    http: HttpClient

    @property
    def me(self) -> str:
        return self.http.identity.key

    async def event(self, event_id: str) -> Event:
        event_id = checked_event_id(event_id)
        for event in await self.http.query(messages.by_id(event_id)):
            if event.id == event_id:
                return event
        raise NotFound(f"There is no event {event_id} that you can see.")

    async def channel_id(self, name_or_id: str) -> str:
        if tags.is_channel_id(name_or_id.strip().lower()):
            return name_or_id.strip().lower()
        if not name_or_id.strip("#@ \t\r\n"):
            raise InvalidInput("No channel is named. Give a name or id from `buzz channels list`.")
        if len(name_or_id.strip().lstrip("#")) > channels.MAX_NAME_CHARACTERS:
            raise channels.not_found(name_or_id)
        records = await self.http.query_all(channels.records())
        if name_or_id.strip().startswith("@"):
            return await self._dm_id(name_or_id, map(Channel.parse, records))
        found = channels.named(name_or_id, map(Channel.parse, records))
        found = [channel for channel in found if not channel.archived] or found
        if not found:
            raise channels.not_found(name_or_id)
        if len(found) > 1:
            ids = " or ".join(channel.id for channel in found)
            raise InvalidInput(f"{len(found)} channels have that name. Use an id: {ids}")
        return found[0].id

    async def key_of(self, name_or_key: str, among: Collection[str] | None = None) -> str:
        """Return the key of a member, by key, by name or as `me`. A name in `among` comes first."""
        if name_or_key == "me":
            return self.me
        if not name_or_key.strip():
            raise InvalidInput("No member is named. Give a name, a key or `me`.")
        with suppress(InvalidKey):
            return parse_public_key(name_or_key)
        if among:
            with suppress(NotFound):
                return (await self.people(among)).find(name_or_key)
        people = await self.people()
        if len(people.keys_named(name_or_key)) > 1:
            for retired in await self.archived():
                people.records.pop(retired, None)
        return people.find(name_or_key)

    async def people(self, keys: Collection[str] | None = None) -> People:
        people = People()
        for wanted in (profiles.of(keys), directory.directory()):
            for record in await self.http.query_all(wanted):
                people.apply(record)
        return people

    async def archived(self) -> list[str]:
        relay_key = (await self.http.info()).key
        record = await self.current(archived_identities.record_of(relay_key)) if relay_key else None
        return tags.people_of(record) if record and record.pubkey == relay_key else []

    async def current(self, wanted: Filter) -> Event | None:
        """Return the newest version of a record."""
        return next(iter(await self.http.query(wanted)), None)

    async def members(self, channel: str) -> dict[str, Role]:
        records = await self.http.query(channels.records(channel, kinds=[Kind.MEMBERS]))
        if not records:
            raise channels.not_found(channel)
        return members.parse(records[0])

    async def profiles(self, keys: Collection[str] | None = None) -> list[Profile]:
        found = await self.http.query_all(profiles.of(keys), most=len(set(keys)) if keys else None)
        return [Profile.parse(event) for event in found]

    async def creation_times(self, records: Sequence[Event]) -> dict[str, int]:
        """By channel. Its record is signed anew at each change, so its first event says when."""
        times = {channels.id_of_record(each): each.created_at for each in records}
        dms = [x.id for x in map(Channel.parse, records) if x.participants]
        wanted = [channels.creations(*times if len(times) == 1 else ())] * (len(dms) < len(times))
        for ids in batched(dms, _CHANNELS_PER_QUERY):  # No stored command creates these.
            wanted.append(Filter(kinds=[Kind.SYSTEM], tags={tags.CHANNEL: ids}))
        for event in [x for each in wanted for x in await self.http.query_all(each)]:
            if (id_ := tags.channel_of(event)) in times:
                times[id_] = min(times[id_], event.created_at)
        return times

    async def canvas(self, channel: str) -> Canvas | None:
        revisions = await self.http.query(canvas.newest(channel))
        return Canvas.parse(revisions[0]) if revisions else None

    async def newest(self, wanted: Filter) -> list[Event]:
        """Return the last `limit` events in the order they were written."""
        return (await self.page_of_whole_seconds(wanted))[: wanted.limit][::-1]

    async def page(
        self, filters: Sequence[Filter], limit: int, before: tags.Order | None = None
    ) -> tuple[list[Event], bool]:
        """Return the newest events that come `before` a position, and whether there are more."""
        found: set[Event] = set()
        for wanted in filters:
            if before:
                second = replace(wanted, since=max(wanted.since or 0, before[0]), until=before[0])
                found |= {x for x in await self.http.query_all(second) if tags.order_of(x) < before}
            until = max(before[0] - 1, 0) if before else wanted.until
            found |= {
                *await self.page_of_whole_seconds(replace(wanted, until=until, limit=limit + 1))
            }
        return sorted(found, key=tags.order_of, reverse=True)[:limit], len(found) > limit

    async def page_of_whole_seconds(self, wanted: Filter) -> list[Event]:
        """Return about `limit` events, newest first. The next page ends a second before them.

        A relay cuts by id within a second, which would leave holes at the oldest end.
        """
        events = await self.http.query(wanted)
        if events:
            edge = events[-1].created_at
            events += await self.http.query_all(replace(wanted.older_than(events[-1]), since=edge))
        return sorted(set(events), key=tags.order_of, reverse=True)

    async def events_since(self, channel: str, kinds: Collection[int], since: int) -> list[Event]:
        """Return all the stored events of a channel from a date on, oldest first."""
        wanted = replace(tags.channel_filter(channel, kinds), since=max(since, 0))
        return sorted(await self.http.query_all(wanted), key=tags.order_of)

    async def thread(self, channel: str, root: str, limit: int) -> list[Event]:
        """Return a thread's root and its newest replies, oldest first."""
        replies = replace(messages.replies_to(channel, root), limit=limit)
        first = await self.http.query(messages.by_id(root))
        return first + messages.in_reading_order(await self.newest(replies))

    async def as_edited(self, events: Sequence[Event]) -> list[Message]:
        found = {event.id: Message.parse(event) for event in events}
        for edit in await self.edits_of(events):
            message = found[reactions.target_of(edit) or ""]
            found[message.id] = message.after(edit)
        return list(found.values())

    async def edits_of(self, events: Sequence[Event]) -> list[Event]:
        """Return the edits by each message's author or by its verified owner, oldest first."""
        authors = {event.id: event.pubkey for event in events}
        edits = await self.http.query(messages.edits_of(authors)) if authors else []
        pairs = [
            (x, author) for x in edits if (author := authors.get(reactions.target_of(x) or ""))
        ]
        others = {author for edit, author in pairs if edit.pubkey != author}
        owners = {x.key: x.owner for x in await self.profiles(others)} if others else {}
        for event in events:  # An agent may have no profile.
            if event.pubkey in others and not owners.get(event.pubkey):
                owners[event.pubkey] = nipoa.owner_of(event)
        counted = (x for x, author in pairs if messages.may_change(x.pubkey, author, owners.get))
        return sorted(counted, key=tags.order_of)

    async def thread_answering(self, parent: str | None) -> Thread | None:
        return Thread.answering(await self.event(parent)) if parent else None

    async def send(
        self, channel: str, text: str, **options: Any
    ) -> tuple[PublishReceipt, list[str]]:
        """Post what `compose` makes, and return the receipt and the keys that it mentions."""
        message = await self.compose(channel, text, **options)
        return await self.http.publish(message.template()), list(message.named)

    async def compose(
        self,
        channel: str,
        text: str,
        *,
        reply_to: str | None = None,
        mention: Sequence[str] = (),
        broadcast: bool = False,
        kind: int | None = None,
        files: Sequence[File] = (),
    ) -> OutgoingMessage:
        """Look up the channel, members and parent that a message needs, and compose it."""
        channel = await self.channel_id(channel)
        has_mentions = bool(mention or "@" in text)
        kinds = [Kind.CHANNEL, Kind.MEMBERS] if has_mentions else [Kind.CHANNEL]
        found = await self.http.query(channels.records(channel, kinds=kinds))
        records = {each.kind: each for each in reversed(found)}
        roster: list[Profile] = []
        if has_mentions:
            if Kind.MEMBERS not in records:
                raise channels.not_found(channel)
            keys = members.parse(records[Kind.MEMBERS])
            mention = [await self._member_key(each, keys) for each in mention]
            roster = await self.profiles(keys)
        parent = await self.event(reply_to) if reply_to else None
        return compose(
            _channel_in(records.get(Kind.CHANNEL), channel),
            self.me,
            media.with_links(text, files),
            thread=Thread.answering(parent) if parent else None,
            parent_kind=parent.kind if parent else None,
            members=roster,
            mention=mention,
            broadcast=broadcast,
            kind=kind,
            files=files,
        )

    async def channel(self, channel_id: str) -> Channel:
        return _channel_in(await self.current(channels.records(channel_id)), channel_id)

    async def _dm_id(self, name: str, known: Iterable[Channel]) -> str:
        pair = {self.me, await self.key_of(name)}
        for channel in known:
            if set(channel.participants) == pair:
                return channel.id
        raise NotFound("You have no direct message with them yet. `buzz dms open` starts one.")

    async def _member_key(self, name_or_key: str, roster: Collection[str]) -> str:
        key = await self.key_of(name_or_key, roster)
        if key not in roster:
            known = await self.profiles([key])
            name = known[0].name if known else to_npub(key)
            raise InvalidInput(f"{name} is not in this channel. Add them first.")
        return key


def _channel_in(record: Event | None, channel_id: str) -> Channel:
    """One that we cannot see comes back blank, so the relay's refusal can say why."""
    return Channel.parse(record) if record else Channel(channel_id, "")
