"""A live view of a relay, and all that a member can do there."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress

from buzz_core.client.bridge import Bridge
from buzz_core.client.conversation import Conversation
from buzz_core.client.identity import Identity
from buzz_core.client.lookup import Lookup
from buzz_core.client.model import Model
from buzz_core.client.sync import Sync
from buzz_core.errors import BuzzError, Conflict, InvalidInput, Refused
from buzz_core.nostr import Event, Template
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol import canvas, channels, members, mentions, messages, presence, profiles
from buzz_core.protocol.agents import OwnerCommand, Verb
from buzz_core.protocol.approvals import Approval
from buzz_core.protocol.channels import Changes, Channel, Visibility
from buzz_core.protocol.members import Role
from buzz_core.protocol.messages import Message, Thread


class Workspace(Model):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__(bridge.identity)
        self.relay = bridge.relay
        self.identity = bridge.identity
        self.lookup = Lookup(bridge)
        self._sync = Sync(self, bridge)

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        relay: RelayAddress,
        identity: Identity,
        revive: Callable[[], Awaitable[None]] | None = None,
    ) -> AsyncIterator["Workspace"]:
        """Connect, and stay connected. `revive` is awaited before each attempt to reconnect."""
        async with Bridge(relay, identity) as bridge:
            workspace, ready = cls(bridge), asyncio.Event()
            syncing = asyncio.create_task(workspace._sync.run(ready, revive))
            syncing.add_done_callback(lambda _: ready.set())
            try:
                await ready.wait()
                if syncing.done():
                    syncing.result()
                yield workspace
            finally:
                with suppress(BuzzError, TimeoutError):
                    async with asyncio.timeout(1):
                        await workspace.publish(presence.announce(presence.Status.OFFLINE))
                syncing.cancel()
                await asyncio.wait([syncing])

    async def publish(self, template: Template) -> Event:
        """Sign and send an event, and return it once the relay has accepted it."""
        event = self.identity.sign(template)
        await self._sync.connection.publish(event)
        return event

    async def load(self, conversation: Conversation) -> None:
        if not conversation.loaded:
            await self._sync.load_older(conversation)

    async def load_older(self, conversation: Conversation) -> None:
        await self._sync.load_older(conversation)

    async def set_name(self, name: str) -> None:
        previous = self.people.records.get(self.me)
        self.take(await self.publish(profiles.describe(name, previous=previous)))

    async def create_channel(self, name: str, about: str = "", *, private: bool) -> Conversation:
        if self.named(name):
            raise channels.name_taken(name)
        visibility = Visibility.PRIVATE if private else Visibility.OPEN
        channel = Channel(channels.new_id(), name, visibility=visibility, about=about.strip())
        return await self._command(channel.id, channel.create())

    async def create_or_join(self, name: str) -> Conversation:
        """Enter the open channel of this name, making it if nobody has yet."""
        conversation = self.named(name)
        if conversation is None:
            relay_key = self._sync.info.key or self.relay.websocket
            id_ = channels.well_known_id(relay_key, channels.clean_name(name))
            with suppress(Refused):  # Someone was quicker, or the id is of a channel long gone.
                await self.publish(Channel(id_, name).create())
            await self._sync.refresh_channels()
            conversation = self.named(name) or await self.create_channel(name, private=False)
        await self.join(conversation)
        return conversation

    async def join(self, conversation: Conversation) -> None:
        if not self.is_member(conversation):
            await self._command(conversation.id, members.join(conversation.id))

    async def leave(self, conversation: Conversation) -> None:
        await self.publish(members.leave(conversation.id))
        await self._sync.refresh_channels()

    async def add_member(self, conversation: Conversation, key: str, role: Role) -> None:
        await self._command(conversation.id, members.add(conversation.id, key, role))

    async def set_topic(self, conversation: Conversation, topic: str) -> None:
        await self._command(conversation.id, Changes(topic=topic).command(conversation.id))

    async def send(
        self,
        conversation: Conversation,
        text: str,
        thread_root: str | None = None,
        chosen: Iterable[str] = (),
    ) -> Message:
        """Post a message, joining the channel first. `chosen` settles names that members share."""
        roster = self.members_of(conversation)
        mentioned = mentions.resolve(text, roster, chosen)
        if command := OwnerCommand.parse(text, [member for member in roster if member.owner]):
            text, mentioned = str(command), mentioned or self._commanded(conversation, command)
        thread = Thread.under(thread_root) if thread_root else None
        await self.join(conversation)
        message = messages.post(conversation.id, text, thread=thread, mentions=mentioned)
        event = await self.publish(message)
        self.take_live(conversation, event)
        return Message.parse(event)

    async def decide(self, approval: Approval, *, allow: bool) -> None:
        command = OwnerCommand(Verb.ALLOW if allow else Verb.DENY, approval.id)
        thread = Thread.under(approval.thread_root)
        await self.publish(
            messages.post(approval.channel, str(command), thread=thread, mentions=[approval.agent])
        )

    async def save_canvas(self, conversation: Conversation, text: str, base: str | None) -> None:
        """Save the revision that follows `base`, or raise `Conflict` if someone else has."""
        await self._sync.refresh_canvas(conversation)  # Not every relay checks the base itself.
        head = conversation.canvas
        if (head.revision if head else None) != base:
            raise Conflict("Someone else saved the canvas while you were editing.")
        self.take_live(conversation, await self.publish(canvas.save(conversation.id, text, head)))

    async def _command(self, channel: str, command: Template) -> Conversation:
        """An OK does not prove a command's effect, so read the channel back."""
        await self.publish(command)
        await self._sync.refresh_channels()
        if channel not in self.conversations:
            raise Refused("The relay accepted the change but does not list the channel. Try again.")
        return self.conversations[channel]

    def _commanded(self, conversation: Conversation, command: OwnerCommand) -> list[str]:
        """Find the agent that a command with no mention can only be meant for."""
        if command.approval_id:
            keys = [
                each.agent for each in self.pending_approvals() if each.id == command.approval_id
            ]
            if not keys:
                raise InvalidInput(f"No request {command.approval_id} is waiting for you.")
            return keys
        mine = [agent for agent in self.members_of(conversation) if agent.owner == self.me]
        if len(mine) > 1:
            raise InvalidInput(f"Say which agent, as in “@{mine[0].name} {command}”.")
        return [agent.key for agent in mine]
