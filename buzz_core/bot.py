"""The public API for writing a bot. docs/bots.md has an example."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from buzz_core.client import joining
from buzz_core.client.identity import Identity
from buzz_core.client.joining import HasTerms
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.notifications import ConnectionChanged, Notification
from buzz_core.client.subscription import InMemorySubscriber, Subscription
from buzz_core.client.transport.http import HttpClient
from buzz_core.client.transport.relay_clock import OVERLAP_SECONDS
from buzz_core.errors import AccessRevoked, TermsNotAccepted
from buzz_core.local.files import home
from buzz_core.local.keyfile import ensure_keys
from buzz_core.nostr import Event, Filter
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.chat import channels, messages, reactions
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import MESSAGE_KINDS, Kind
from buzz_core.text import one_line

__all__ = ["Bot", "Mention"]

_KINDS = MESSAGE_KINDS | {Kind.EDIT}


@dataclass(frozen=True, kw_only=True)
class Mention:
    id: str
    channel: str
    author: str
    """A public key, in hex. Anyone can take a name, so only this says who it is."""
    author_name: str
    text: str


class Bot:
    def __init__(self, client: LiveClient, connected_at: int) -> None:
        """Use `connect`."""
        self._client = client
        self._connected_at = connected_at
        self._readable_at_start = set(client.state.conversations)
        self._mentions: asyncio.Queue[Message | Event | AccessRevoked] = asyncio.Queue()
        """An `Event` is an edit that tags it."""
        client.state.listen(self._on_notification)

    @classmethod
    @asynccontextmanager
    async def connect(
        cls,
        url: str,
        key_file: str | os.PathLike[str],
        *,
        name: str,
        accept_terms: str | None = None,
    ) -> AsyncIterator["Bot"]:
        """`url` is a relay's or an invite link. The key file is made if it is not there.

        `accept_terms` is the version of a workspace's terms that the bot's operator has accepted.
        """
        identity = Identity(ensure_keys(Path(key_file).expanduser()))
        try:
            relay = await joining.join(url, identity, home())
        except HasTerms as terms:
            if accept_terms != terms.policy.version:
                argument = f"accept_terms={one_line(terms.policy.version, 200)!r}"
                raise TermsNotAccepted(f"{terms} To do so, give Bot.connect {argument}.") from None
            relay = await terms.accept()
        async with HttpClient(relay, identity) as http:
            # Senders' clocks differ, so a date cannot tell an old message from a new one.
            connected_at = await http.now()
            since = connected_at - OVERLAP_SECONDS
            old = await http.query_all(Filter(kinds=_KINDS, since=since))
        async with LiveClient.connect(relay, identity, _KINDS, shows_presence=True) as client:
            bot = cls(client, connected_at)
            subscription = Subscription(client, InMemorySubscriber(bot._on_event, since, skip=old))
            listening = asyncio.create_task(subscription.run())
            try:
                if client.state.people[client.me].given_name != name:
                    await client.set_name(name)
                yield bot
            finally:
                listening.cancel()

    @property
    def key(self) -> str:
        return self._client.me

    async def join(self, channel: str) -> None:
        """Join an open channel, by name or id. To a private one, a member must add the bot."""
        found = self._client.state.conversations.get(channel) or self._client.state.named(channel)
        if found is None:
            raise channels.not_found(channel)
        await self._client.join(found)

    async def send(self, channel: str, text: str) -> str:
        """Post in a channel, by name or id, and return the message's id. `@Name` mentions."""
        return await self._post(channel, text, None)

    async def reply(self, mention: Mention, text: str) -> str:
        """Answer in the mention's thread, and return the answer's id."""
        return await self._post(mention.channel, text, mention.id)

    async def mentions(self) -> AsyncIterator[Mention]:
        """Yield each mention and direct message since the bot connected, once."""
        while True:
            taken = await self._mentions.get()
            if isinstance(taken, AccessRevoked):
                raise taken
            message = await self._first_tagged_by(taken) if isinstance(taken, Event) else taken
            if message is None:
                continue
            yield Mention(
                id=message.id,
                channel=message.channel,
                author=message.author,
                author_name=self._client.state.people[message.author].given_name,
                text=message.text,
            )

    async def _first_tagged_by(self, edit: Event) -> Message | None:
        """Return the message as it now reads, if this edit of its author's adds the mention."""
        if not is_hex_id(target := reactions.target_of(edit) or ""):
            return None
        wanted = (messages.by_id(target), messages.edits_of([target]))
        found = await self._client.retry(partial(self._client.http.query, *wanted))
        if (versions := messages.authors_versions(edit, found)) is None:
            return None
        event, edits = versions
        earlier = (x for x in edits if tags.order_of(x) < tags.order_of(edit))
        message = Message.parse(event).after(edits[-1])
        has_asked = any(self.key in tags.people_of(each) for each in (event, *earlier))
        return None if has_asked or message.is_notice else message

    async def _post(self, channel: str, text: str, reply_to: str | None) -> str:
        compose = partial(self._client.queries.compose, channel, text, reply_to=reply_to)
        message = await self._client.retry(compose)
        return (await self._client.publish_once(message.template)).id

    def _on_notification(self, notification: Notification) -> None:
        if isinstance(notification, ConnectionChanged) and self._client.sync.access_revoked:
            self._mentions.put_nowait(self._client.sync.access_revoked)

    def _on_event(self, channel: str, event: Event) -> None:
        message = Message.parse(event)
        conversation = self._client.state.conversations.get(channel)
        is_direct = conversation is not None and conversation.is_direct
        # A private channel that it is added to was hidden then, so only the date can tell.
        was_hidden = channel not in self._readable_at_start and not is_direct
        if was_hidden and message.created_at < self._connected_at:
            return
        is_edit = event.kind == Kind.EDIT
        is_for_me = not is_edit if is_direct else self.key in message.mentions
        if is_for_me and message.author != self.key and not message.is_notice:
            self._mentions.put_nowait(event if is_edit else message)
