"""A program of your own as a member of a workspace. docs/bots.md has an example."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from buzz_core.client.identity import Identity
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.client.transport.failures import retry_until_online
from buzz_core.client.transport.http import join_relay
from buzz_core.errors import NotFound, Refused, Stale
from buzz_core.local.files import home
from buzz_core.local.keyfile import ensure_keys
from buzz_core.nostr import Event
from buzz_core.protocol import channels, messages, tags
from buzz_core.protocol.kinds import MESSAGE_KINDS

__all__ = ["Bot", "Mention"]


@dataclass(frozen=True, kw_only=True)
class Mention:
    id: str
    channel: str
    author: str
    """A public key, in hex. Anyone can take a name, so only this says who it is."""
    author_name: str
    text: str


class Bot:
    def __init__(self, member: LiveClient) -> None:
        """Use `connect`."""
        self._member = member
        self._started = tags.next_timestamp()
        self._given: set[str] = set()
        self._heard: asyncio.Queue[Event | str] = asyncio.Queue()
        """Messages, and the channels in which some may have been missed."""
        member.state.listen(self._hear)

    @classmethod
    @asynccontextmanager
    async def connect(
        cls, url: str, key_file: str | os.PathLike[str], *, name: str
    ) -> AsyncIterator["Bot"]:
        """`url` is a relay's or an invite link. The key file is made if it is not there."""
        identity = Identity(ensure_keys(Path(key_file).expanduser()))
        relay = await join_relay(url, identity, home())
        async with LiveClient.connect(
            relay, identity, MESSAGE_KINDS, shows_presence=True
        ) as member:
            bot = cls(member)
            if member.state.people[member.me].given_name != name:
                await member.set_name(name)
            yield bot

    @property
    def key(self) -> str:
        return self._member.me

    async def join(self, channel: str) -> None:
        """Join an open channel, by name or id. To a private one, a member must add the bot."""
        found = self._member.state.conversations.get(channel) or self._member.state.named(channel)
        if found is None:
            raise channels.not_found(channel)
        await self._member.join(found)

    async def send(self, channel: str, text: str) -> str:
        """Post in a channel, by name or id, and return the message's id. `@Name` mentions."""
        return await self._post(channel, text, None)

    async def reply(self, mention: Mention, text: str) -> str:
        """Answer in the mention's thread, and return the answer's id."""
        return await self._post(mention.channel, text, mention.id)

    async def mentions(self) -> AsyncIterator[Mention]:
        """Yield each message that has mentioned the bot since it connected, once."""
        while True:
            heard = await self._heard.get()
            for event in await self._missed(heard) if isinstance(heard, str) else [heard]:
                message = messages.Message.parse(event)
                is_new = message.order > self._started and message.id not in self._given
                if is_new and message.author != self.key and not message.is_notice:
                    self._given.add(message.id)
                    yield Mention(
                        id=message.id,
                        channel=message.channel,
                        author=message.author,
                        author_name=self._member.state.people[message.author].given_name,
                        text=message.text,
                    )

    async def _post(self, channel: str, text: str, reply_to: str | None) -> str:
        """Wait out an outage. Every try is the same event, so a lost answer doubles nothing."""
        queries = self._member.queries
        message, _ = await retry_until_online(
            partial(queries.compose, channel, text, reply_to=reply_to)
        )
        event = self._member.identity.sign(message)
        try:
            await retry_until_online(partial(queries.http.publish, event))
        except Stale:
            if not await retry_until_online(partial(queries.http.query, messages.by_id(event.id))):
                fresh, _ = await queries.compose(channel, text, reply_to=reply_to)
                return (await queries.http.publish(fresh)).event_id
        return event.id

    def _hear(self, notice: notifications.Notification) -> None:
        if isinstance(notice, notifications.ChannelFollowed):
            self._heard.put_nowait(notice.channel)
        elif isinstance(notice, notifications.EventReceived) and self.key in tags.people_of(
            notice.event
        ):
            self._heard.put_nowait(notice.event)

    async def _missed(self, channel: str) -> list[Event]:
        wanted = messages.mentioning(self.key, channel, since=self._started[0])
        with suppress(NotFound, Refused):
            found = await retry_until_online(partial(self._member.http.query_all, wanted))
            return sorted(found, key=tags.order_of)
        return []
