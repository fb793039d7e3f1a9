"""A live view of a relay, and all that a member can do there."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from buzz_core.client import failures, notices
from buzz_core.client.bridge import Bridge
from buzz_core.client.cache import Cache
from buzz_core.client.conversation import Conversation
from buzz_core.client.courier import Courier
from buzz_core.client.entries import Post
from buzz_core.client.history import History
from buzz_core.client.identity import Identity
from buzz_core.client.inbox import Inbox
from buzz_core.client.lookup import Lookup
from buzz_core.client.model import Model
from buzz_core.client.outbox import Letter, Outbox
from buzz_core.client.read_marks import ReadMarks
from buzz_core.client.sync import Sync
from buzz_core.errors import BuzzError, Conflict, InvalidInput, Refused, Unreachable
from buzz_core.nostr import Event, Template
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol import (
    canvas,
    channels,
    dms,
    members,
    mentions,
    messages,
    presence,
    profiles,
    reactions,
)
from buzz_core.protocol.agents import OwnerCommand, Verb
from buzz_core.protocol.approvals import Approval
from buzz_core.protocol.channels import FORUM, STREAM, Changes, Channel, Visibility
from buzz_core.protocol.media import File
from buzz_core.protocol.members import Role
from buzz_core.protocol.messages import Message, Thread

_ENTRIES_PER_LOAD = 50
_HELD_AFTER_LEAVING = 1000
_GOODBYE_SECONDS = 1


class Workspace(Model):
    def __init__(self, bridge: Bridge, cache: Cache, outbox: Outbox) -> None:
        super().__init__(bridge.identity)
        self.relay = bridge.relay
        self.identity = bridge.identity
        self.lookup = Lookup(bridge)
        self.inbox = Inbox(self, cache)
        self._cache = cache
        self._typed_at = 0.0
        self._history = History(self, bridge, cache)
        self._marks = ReadMarks(self, cache, self.identity, self.publish)
        self._courier = Courier(self, outbox, bridge, self._prepare, self._deliver)
        self._sync = Sync(self, bridge, cache, self._history, self._marks.take)
        for record in cache.records():
            self.take(record)

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        relay: RelayAddress,
        identity: Identity,
        prepare: Callable[[], Awaitable[None]] | None = None,
        folder: Path | None = None,
    ) -> AsyncIterator["Workspace"]:
        """Connect, and stay connected. `prepare` is awaited before each attempt to connect.

        `folder` holds the cache and the outbox. With channels in it, this opens without waiting for
        the relay. Otherwise a failure of the first attempt is raised.
        """
        async with AsyncExitStack() as stack:
            paths = (folder / "cache.db", folder / "outbox.db") if folder else (None, None)
            cache = stack.enter_context(closing(Cache(paths[0], identity.key)))
            outbox = stack.enter_context(closing(Outbox(paths[1])))
            workspace = cls(await stack.enter_async_context(Bridge(relay, identity)), cache, outbox)
            jobs = (workspace._sync.run(prepare), workspace._courier.run(), workspace._marks.run())
            tasks = [asyncio.create_task(job) for job in jobs]
            for task in tasks:
                task.add_done_callback(workspace._report_crash)
            stack.push_async_callback(workspace._close, tasks)
            if not workspace.conversations:
                await workspace.settled()
                if workspace._sync.first_error:
                    raise workspace._sync.first_error
            yield workspace

    async def settled(self) -> None:
        """Wait until the first attempt to connect and catch up is over, either way."""
        await self._sync.settled.wait()

    async def publish(self, template: Template) -> Event:
        """Sign and send an event, and return it once the relay has accepted it."""
        await self._sync.connection()
        event = self.identity.sign(template)
        await failures.patiently(partial(self._sync.send, event))
        return event

    def recall(self, conversation: Conversation) -> None:
        """Show at once what the cache has of a channel."""
        if not conversation.loaded:
            self._history.recall(conversation, _ENTRIES_PER_LOAD)

    async def count_unread(self) -> None:
        """Count from the cache, without waiting for the relay, and let the screen be drawn too."""
        for conversation in self.joined():
            if not (conversation.loaded or conversation.is_current):
                self._history.recall_unread(conversation)
                if conversation.unread():
                    self.tell(notices.ConversationChanged(conversation.id))
                await asyncio.sleep(0)

    def unload(self, conversation: Conversation) -> None:
        """Free the memory of a channel that has been left, if it has grown large."""
        if conversation.events_held > _HELD_AFTER_LEAVING:
            conversation.unload()
            self._history.recall_unread(conversation)

    async def load(self, conversation: Conversation) -> None:
        self.recall(conversation)
        await self._sync.follow(conversation)
        await self._history.fetch_canvas(conversation)
        if len(conversation.timeline()) < _ENTRIES_PER_LOAD or not conversation.loaded:
            await self.load_older(conversation)

    async def load_older(self, conversation: Conversation) -> None:
        while not self._history.recall(conversation, _ENTRIES_PER_LOAD):
            await self._history.fetch_older(conversation)

    async def load_back_to(self, conversation: Conversation, message_id: str) -> None:
        """Load as far back as a message. If the cache has it, this needs no relay."""
        with suppress(Unreachable):
            await self.load(conversation)
        while not (conversation.complete or conversation.post(message_id)):
            await self.load_older(conversation)
            await asyncio.sleep(0)  # The cache alone would never let the screen be drawn.

    def mark_read(self, conversation: Conversation) -> None:
        self._marks.advance(conversation.id, conversation.mark_after_all())

    def signed_events(self, conversation: Conversation, message: Message) -> list[Event]:
        """Return a message as it was signed, and then its edits."""
        return [*filter(None, [self._cache.event(message)]), *conversation.edits_of(message)]

    async def set_name(self, name: str, about: str | None = None) -> None:
        previous = self.people.records.get(self.me)
        self._sync.take(await self.publish(profiles.describe(name, about, previous)))

    async def set_status(self, text: str) -> None:
        previous = self.people.status_records.get(self.me)
        self._sync.take(await self.publish(profiles.set_status(text, previous)))

    async def create_channel(
        self, name: str, about: str = "", *, private: bool, forum: bool = False
    ) -> Conversation:
        if self.named(name):
            raise channels.name_taken(name)
        visibility = Visibility.PRIVATE if private else Visibility.OPEN
        channel = Channel(
            channels.new_id(), name, FORUM if forum else STREAM, visibility, about.strip()
        )
        return await self._command(channel.id, channel.create())

    async def create_or_join(self, name: str) -> Conversation:
        """Enter the open channel of this name, making it if nobody has yet."""
        conversation = self.named(name)
        if conversation is None:
            relay_key = self._sync.info.key or self.relay.websocket
            id_ = channels.well_known_id(relay_key, channels.clean_name(name))
            with suppress(Refused):  # Someone was quicker, or the id is of a channel long gone.
                await self.publish(Channel(id_, name).create())
            await self._sync.read_channels()
            conversation = self.named(name) or await self.create_channel(name, private=False)
        await self.join(conversation)
        return conversation

    async def open_dm(self, others: Iterable[str]) -> Conversation:
        everyone = {self.me, *others}
        if everyone == {self.me}:
            raise InvalidInput("A direct message needs someone besides you. Name them.")
        await self.publish(dms.open_with(everyone - {self.me}))
        await self._sync.read_channels()
        if conversation := self.dm_with(everyone):
            return conversation
        raise Refused("The relay opened the conversation but does not list it. Try again.")

    async def join(self, conversation: Conversation) -> None:
        if not self.is_member(conversation):
            await self._command(conversation.id, members.join(conversation.id))
            self.mark_read(conversation)  # What was said before is history, not news.

    async def leave(self, conversation: Conversation) -> None:
        """A direct message cannot be left. It is hidden until there is something new in it."""
        await self.publish((dms.hide if conversation.is_direct else members.leave)(conversation.id))
        await self._sync.read_channels()

    async def add_member(self, conversation: Conversation, key: str, role: Role) -> None:
        await self._command(conversation.id, members.add(conversation.id, key, role))

    async def remove_member(self, conversation: Conversation, key: str) -> None:
        await self._command(conversation.id, members.remove(conversation.id, key))

    async def change(self, conversation: Conversation, changes: Changes) -> None:
        if changes.name and self.named(changes.name) not in (None, conversation):
            raise channels.name_taken(changes.name)
        await self._command(conversation.id, changes.command(conversation.id))

    async def delete_channel(self, conversation: Conversation) -> None:
        await self.publish(channels.delete(conversation.id))
        await self._sync.read_channels()

    async def note_typing(self, conversation: Conversation, thread_root: str | None) -> None:
        """Tell the others, unless that was done a moment ago."""
        is_due = time.monotonic() - self._typed_at >= presence.TYPING_INTERVAL_SECONDS
        if is_due and conversation.is_current and self.is_member(conversation):
            self._typed_at = time.monotonic()
            signal = presence.typing(
                conversation.id, Thread.under(thread_root) if thread_root else None
            )
            with suppress(BuzzError):  # It is not worth a retry, or a word.
                await self._sync.send(self.identity.sign(signal))

    def post(
        self,
        conversation: Conversation,
        text: str,
        thread_root: str | None = None,
        chosen: Iterable[str] = (),
        files: Iterable[File] = (),
    ) -> Letter:
        """Put a message in the outbox. `chosen` settles names that members share.

        Of `files`, it carries those whose links are in the text.
        """
        self.identity.refuse_own_secret(text)
        roster = self.members_of(conversation)
        mentioned = mentions.resolve(text, roster, chosen)
        if command := OwnerCommand.parse(text, [member for member in roster if member.owner]):
            if self.offline_reason:  # Delivered hours later, it would stop the wrong thing.
                raise Unreachable("You are offline, and a command cannot wait. Try it again later.")
            text, mentioned = str(command), mentioned or self._commanded(conversation, command)
        elif conversation.is_direct:  # All of it is for them, and only a mention wakes an agent.
            mentioned = [key for key in conversation.channel.participants if key != self.me]
        letter = Letter(
            conversation.id,
            thread_root,
            text,
            tuple(mentioned),
            int(time.time()),
            tuple({file.url: file for file in files if file.url in text}.values()),
            in_forum=conversation.channel.is_forum and not command,
        )
        self._typed_at = 0
        letter.template()  # Refuses text that no relay would take.
        return replace(letter, number=self._courier.post(letter))

    async def send(
        self, conversation: Conversation, text: str, thread_root: str | None = None
    ) -> Message:
        """Post a message, and wait until the relay has it."""
        letter = self.post(conversation, text, thread_root)
        return Message.parse(await self._courier.receipt(letter.number))

    def set_aside(self, channel: str, root: str | None, text: str, files: tuple[File, ...]) -> None:
        """Keep text that has nowhere to go among the refused messages."""
        why = "The channel or thread of this draft is gone."
        self._courier.post(Letter(channel, root, text, (), int(time.time()), files, refusal=why))

    def withdraw(self, letter: Letter) -> None:
        self._courier.withdraw(letter)

    async def edit(self, conversation: Conversation, message: Message, text: str) -> None:
        kept = [f for f in message.files if f.url in text or f.url not in message.text]
        await self._amend(conversation, messages.edit(conversation.id, message.id, text, kept))

    async def delete(self, conversation: Conversation, message: Message) -> None:
        """One's own message goes quietly. Someone else's leaves a line that says who removed it."""
        if message.author == self.me:
            await self._amend(conversation, messages.retract(message.id))
        else:
            await self._amend(conversation, messages.moderate(conversation.id, message.id))

    async def toggle_reaction(
        self, conversation: Conversation, message: Message, emoji: str
    ) -> None:
        mine = conversation.own_reaction(message.id, emoji)
        change = messages.retract(mine.id) if mine else reactions.react(message.id, emoji)
        await self._amend(conversation, change)

    async def toggle_vote(self, conversation: Conversation, post: Post, *, up: bool) -> None:
        """Vote or, if that is how I voted already, take it back."""
        if post.my_vote == (1 if up else -1):
            for vote in conversation.own_votes(post.id):
                await self._amend(conversation, messages.retract(vote.id))
        else:
            await self._amend(conversation, reactions.vote(conversation.id, post.id, up=up))

    async def decide(self, approval: Approval, *, allow: bool) -> None:
        command = OwnerCommand(Verb.ALLOW if allow else Verb.DENY, approval.id)
        thread = Thread.under(approval.thread_root)
        await self.publish(
            messages.post(approval.channel, str(command), thread=thread, mentions=[approval.agent])
        )

    async def save_canvas(self, conversation: Conversation, text: str, base: str | None) -> None:
        """Save the revision that follows `base`, or raise `Conflict` if someone else has."""
        await self._history.fetch_canvas(conversation)  # Not every relay checks the base itself.
        head = conversation.canvas
        if (head.revision if head else None) != base:
            raise Conflict("Someone else saved the canvas while you were editing.")
        await self._amend(conversation, canvas.save(conversation.id, text, head))

    async def _amend(self, conversation: Conversation, change: Template) -> None:
        self._sync.take_live(conversation, await self.publish(change))

    async def _prepare(self, letter: Letter) -> None:
        """Writing in a channel joins it."""
        await self._sync.connection()
        if conversation := self.conversations.get(letter.channel):
            with suppress(Refused):  # The message's own refusal will say why.
                await self.join(conversation)

    async def _deliver(self, letter: Letter, event: Event) -> None:
        await self._sync.send(event)
        if conversation := self.conversations.get(letter.channel):
            self._sync.take_live(conversation, event)

    def _report_crash(self, job: "asyncio.Task[None]") -> None:
        """A window that has stopped syncing must not go on looking live."""
        if not job.cancelled() and (failure := job.exception()):
            logging.getLogger(__name__).error("Syncing stopped", exc_info=failure)
            self.set_offline(f"Syncing stopped ({type(failure).__name__}). Quit and start again.")

    async def _close(self, jobs: list["asyncio.Task[None]"]) -> None:
        with suppress(BuzzError, TimeoutError):
            async with asyncio.timeout(_GOODBYE_SECONDS):
                await self._marks.share()
                await self.publish(presence.announce(presence.Status.OFFLINE))
        for job in jobs:
            job.cancel()
        await asyncio.wait(jobs)

    async def _command(self, channel: str, command: Template) -> Conversation:
        """An OK does not prove a command's effect, so read the channel back."""
        await self.publish(command)
        await self._sync.read_channels()
        if channel not in self.conversations:
            raise Refused("The relay accepted the change but does not list the channel. Try again.")
        await self._sync.follow(self.conversations[channel])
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
