"""A reconnecting WebSocket client. It knows the channels and people, but keeps no history."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Iterable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from typing import Any, TypeVar

from buzz_core.client.api.queries import Queries
from buzz_core.client.identity import Identity
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.state_sync import StateSync
from buzz_core.client.storage.cache import Cache
from buzz_core.client.transport import failures
from buzz_core.client.transport.http import HttpClient
from buzz_core.client.transport.publishing import publish_once
from buzz_core.errors import BuzzError, InvalidInput, Refused, Unsupported
from buzz_core.nostr import Event, Template
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_core.protocol.chat import channels, dms, presence
from buzz_core.protocol.chat.channels import FORUM, STREAM, Channel, ChannelChanges, Visibility
from buzz_core.protocol.people import members, profiles
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.relay_info import RelayInfo

CLOSE_SECONDS = 1
_LISTING_PAUSES = (0, 0.25, 0.75, 1.5)
"""Buzz's relay holds a new channel's id for a moment before it lists the channel."""

T = TypeVar("T")
Guard = Callable[[], Awaitable[object]]
"""Awaited before each attempt. It holds the attempt back by waiting, or ends it by raising."""


class LiveClient:
    def __init__(
        self, http: HttpClient, cache: Cache, live_kinds: Collection[int], *, shows_presence: bool
    ) -> None:
        """A `Subscription` receives the channels' events of `live_kinds`."""
        self.me = http.identity.key
        self.relay = http.relay
        self.identity = http.identity
        self.http = http
        self.queries = Queries(http)
        self.state = RelayState(http.identity)
        self.sync = StateSync(self.state, http, cache, live_kinds, shows_presence)
        self.on_joined: Callable[[Conversation], Awaitable[None]] | None = None

    @classmethod
    @asynccontextmanager
    async def connect(
        cls,
        relay: RelayAddress,
        identity: Identity,
        live_kinds: Collection[int] = (),
        *,
        shows_presence: bool = False,
    ) -> AsyncIterator["LiveClient"]:
        """Connect, and stay connected."""
        with closing(Cache(None, identity.key)) as cache:
            async with HttpClient(relay, identity) as http:
                client = cls(http, cache, live_kinds, shows_presence=shows_presence)
                async with client.running(None):
                    yield client

    @property
    def relay_info(self) -> RelayInfo:
        """Empty until the relay has been reached."""
        return self.sync.info

    @property
    def relay_key(self) -> str | None:
        return self.sync.info.key

    async def wait_for_first_sync(self) -> None:
        """Wait until the first attempt to connect and list the channels is over, either way."""
        await self.sync.first_sync_done.wait()

    async def publish(self, template: Template) -> Event:
        """Sign and send an event, and return it once the relay has accepted it."""
        await self.sync.connection()
        event = self.identity.sign(template)
        await failures.retry_while_busy(partial(self.sync.send, event))
        return event

    async def publish_once(
        self, build: Callable[[], Template], guard: Guard | None = None
    ) -> Event:
        """Publish exactly once, waiting out any outage. `build` is called again to redate it."""

        def sign() -> Event:
            return self.identity.sign(build())

        async def retry(attempt: Callable[[], Awaitable[T]]) -> T:
            return await self.retry(attempt, guard)

        return await publish_once(
            sign(), self.sync.send, self.http.query, retry=retry, sign_again=sign
        )

    async def retry(self, attempt: Callable[[], Awaitable[T]], guard: Guard | None = None) -> T:
        """Try for as long as the relay is down or busy."""

        async def guarded() -> T:
            if guard:
                await guard()
            return await attempt()

        return await failures.retry_until_online(guarded, self.sync.online_or_shut_out)

    async def send_ephemeral(self, template: Template) -> None:
        """Send an ephemeral event, such as typing, with no retry and no error."""
        with suppress(BuzzError):
            await self.sync.send(self.identity.sign(template))

    async def follow(self, conversation: Conversation) -> None:
        """Subscribe to a channel, even an open one that we are not in."""
        conversation.loaded = True
        await self.sync.follow(conversation.id)

    async def dismiss_draft(self, draft: AgentDraft) -> None:
        """Remove a draft from my inbox, on every machine."""
        self.sync.apply(await self.publish(draft.dismissal()))

    async def set_name(self, name: str, about: str | None = None) -> None:
        previous = self.state.people.records.get(self.me)
        self.sync.apply(await self.publish(profiles.describe(name, about, previous)))

    async def set_status(self, text: str) -> None:
        previous = self.state.people.status_records.get(self.me)
        self.sync.apply(await self.publish(profiles.set_status(text, previous)))

    async def create_channel(
        self, name: str, about: str = "", *, private: bool, forum: bool = False
    ) -> Conversation:
        if self.state.named(name):
            raise channels.name_taken(name)
        visibility = Visibility.PRIVATE if private else Visibility.OPEN
        channel = Channel(
            channels.new_id(), name, FORUM if forum else STREAM, visibility, about.strip()
        )
        return await self._command(channel.id, channel.create())

    async def create_or_join(self, name: str) -> Conversation:
        """Join the open channel of this name, creating it if nobody has yet."""
        conversation = self.state.named(name)
        if conversation is None:
            relay_key = self.sync.info.key or self.relay.websocket
            id_ = channels.well_known_id(relay_key, channels.clean_name(name))
            with suppress(Refused):  # Someone was quicker, or the id is of a channel long gone.
                await self.publish(Channel(id_, name).create())
            for pause in _LISTING_PAUSES:
                await asyncio.sleep(pause)
                await self.sync.read_channels()
                if self.state.named(name):
                    break
            conversation = self.state.named(name) or await self.create_channel(name, private=False)
        await self.join(conversation)
        return conversation

    async def open_dm(self, others: Iterable[str]) -> Conversation:
        participants = {self.me, *others}
        if participants == {self.me}:
            raise InvalidInput("A direct message needs someone besides you. Name them.")
        await self.publish(dms.open_with(participants - {self.me}))
        await self.sync.read_channels()
        if conversation := self.state.dm_with(participants):
            return conversation
        raise Refused("The relay opened the conversation but does not list it. Try again.")

    async def join(self, conversation: Conversation) -> None:
        if not self.state.is_member(conversation):
            await self._command(conversation.id, members.join(conversation.id))
            if self.on_joined:
                await self.on_joined(conversation)

    async def leave(self, conversation: Conversation) -> None:
        """A direct message cannot be left. It is hidden until there is something new in it."""
        if conversation.is_direct:
            await self.publish(dms.hide(conversation.id))
        else:
            await self.publish(members.leave(conversation.id))
        await self.sync.read_channels(conversation.id)

    async def add_member(self, conversation: Conversation, key: str, role: Role) -> None:
        await self._command(conversation.id, members.add(conversation.id, key, role))

    async def remove_member(self, conversation: Conversation, key: str) -> None:
        await self._command(conversation.id, members.remove(conversation.id, key))

    async def update_channel(self, conversation: Conversation, changes: ChannelChanges) -> None:
        if changes.name and self.state.named(changes.name) not in (None, conversation):
            raise channels.name_taken(changes.name)
        if changes.join_role is Role.GUEST and self.relay_key and not self.relay_info.is_ours:
            raise Unsupported(  # It would take the other changes, and pass over this one.
                "This relay lets everyone who joins write. Make the channel private instead, "
                "and add readers as guests."
            )
        await self._command(conversation.id, changes.command(conversation.id))

    async def delete_channel(self, conversation: Conversation) -> None:
        await self.publish(channels.delete(conversation.id))
        await self.sync.read_channels(conversation.id)

    @asynccontextmanager
    async def running(
        self, prepare: Callable[[], Awaitable[None]] | None, *jobs: Coroutine[Any, Any, None]
    ) -> AsyncIterator[None]:
        """Stay connected, and run these jobs. `prepare` is awaited before each connection."""
        tasks = [asyncio.create_task(job) for job in (self.sync.run(prepare), *jobs)]
        for task in tasks:
            task.add_done_callback(self._report_crash)
        try:
            if not self.state.conversations:
                await self.wait_for_first_sync()
                if self.sync.first_error:
                    raise self.sync.first_error
            yield
        finally:
            with suppress(BuzzError, TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    if self.sync.shows_presence:
                        await self.publish(presence.announce(presence.PresenceStatus.OFFLINE))
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _report_crash(self, job: "asyncio.Task[None]") -> None:
        """A window that has stopped syncing must not go on looking live."""
        if not job.cancelled() and (failure := job.exception()):
            logging.getLogger(__name__).error("Syncing stopped", exc_info=failure)
            self.state.set_offline(
                f"Syncing stopped ({type(failure).__name__}). Quit and start again."
            )

    async def _command(self, channel: str, command: Template) -> Conversation:
        """An OK does not prove a command's effect, so read the channel back."""
        await self.publish(command)
        await self.sync.read_channels(channel)
        if channel not in self.state.conversations:
            raise Refused("The relay accepted the change but does not list the channel. Try again.")
        await self.sync.follow(channel)
        return self.state.conversations[channel]
