"""A live client with message history, a cache and an outbox. The TUI is built on it."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from buzz_core.client.api.approvals import ApprovalApi
from buzz_core.client.identity import Identity
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Post
from buzz_core.client.state.inbox import Inbox
from buzz_core.client.state.needs import NeedList
from buzz_core.client.storage.cache import END_OF_TIME, Cache
from buzz_core.client.storage.outbox import Outbox, OutboxEntry
from buzz_core.client.sync.agent_activity import AgentActivityFeed
from buzz_core.client.sync.answer_lines import AnswerLineLoader
from buzz_core.client.sync.history import HistoryLoader
from buzz_core.client.sync.inbox_actions import InboxActions
from buzz_core.client.sync.outbox_sender import OutboxSender
from buzz_core.client.sync.preferences import Preferences
from buzz_core.client.sync.read_marks import ReadMarks
from buzz_core.client.sync.task_feed import TaskFeed
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import (
    BuzzError,
    Conflict,
    InvalidInput,
    ParentMissing,
    StorageError,
    Unreachable,
)
from buzz_core.nostr import Event, Template
from buzz_core.nostr.address import RelayAddress
from buzz_core.nostr.event import Tag
from buzz_core.protocol.agents.approvals import Approval, Scope
from buzz_core.protocol.agents.directory import CommandVerb, OwnerCommand, without_command
from buzz_core.protocol.agents.jobs import Job
from buzz_core.protocol.agents.questions import AnswerValue
from buzz_core.protocol.chat import (
    canvas,
    huddles,
    messages,
    preferences,
    presence,
    reactions,
    reminders,
)
from buzz_core.protocol.chat.media import File
from buzz_core.protocol.chat.messages import Message, Thread
from buzz_core.protocol.compose import compose, compose_command
from buzz_core.protocol.kinds import TIMELINE_KINDS, Kind
from buzz_core.protocol.people import mentions
from buzz_core.protocol.tags import PERSON

_LIVE_KINDS = TIMELINE_KINDS | {Kind.CANVAS, Kind.TYPING}
_ENTRIES_PER_LOAD = 50
_CHANNELS_BEFORE_OPENING = 64
_HELD_AFTER_LEAVING = 1000
_ERASE_DELAY_SECONDS = 0.5


class Workspace:
    def __init__(
        self, http: HttpClient, cache: Cache, outbox: Outbox, shows_presence: bool
    ) -> None:
        self.me = http.identity.key
        self.relay = http.relay
        self.identity = http.identity
        self.client = LiveClient(http, cache, _LIVE_KINDS, shows_presence=shows_presence)
        self.client.sync.also_wanted += (preferences.of(self.me), reminders.of(self.me))
        self.client.on_joined = self._on_joined
        self.state = self.client.state
        self.inbox = Inbox(self.state, cache)
        self.preferences = Preferences(self.client, cache)
        self.needs = NeedList(self.state, self.inbox, self.preferences.has)
        self.inbox_actions = InboxActions(self.client, self.preferences)
        self.agent_activity = AgentActivityFeed(self.client)
        self.tasks = TaskFeed(self.client, self.agent_activity.sessions)
        self._cache = cache
        self._typed_at = 0.0
        self._history = HistoryLoader(self.client, cache)
        self._subscription = self._history.subscription
        self._read_marks = ReadMarks(self.client, cache, self._history.load_cached_unread)
        self._outbox_sender = OutboxSender(self.client, outbox, self._history.on_event)
        self._answer_lines = AnswerLineLoader(self.client)
        self._outbox = outbox
        self._has_erased = asyncio.Event()
        cache.on_erased = self._has_erased.set
        # Deferred, because damage can be found in the middle of any read.
        cache.on_rebuilt = partial(asyncio.get_running_loop().call_soon, self._refill_cache)
        with self.state.notifying_once():
            for record in cache.records():
                self.state.apply(record)

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        relay: RelayAddress,
        identity: Identity,
        prepare: Callable[[], Awaitable[None]] | None = None,
        folder: Path | None = None,
        *,
        shows_presence: bool = True,
        catch_up_after: asyncio.Event | None = None,
    ) -> AsyncIterator["Workspace"]:
        """Connect, and stay connected. `prepare` is awaited before each attempt to connect.

        `folder` holds the cache and the outbox. With channels in it, this opens without waiting for
        the relay. Otherwise a failure of the first attempt is raised.
        Until `catch_up_after` is set, only the channels that are loaded are fetched.
        """
        async with AsyncExitStack() as stack:
            cache = Cache(folder / "cache.db" if folder else None, identity.key)
            stack.callback(cache.close)
            outbox = Outbox(folder / "outbox.db" if folder else None)
            stack.callback(outbox.close)
            http = await stack.enter_async_context(HttpClient(relay, identity))
            workspace = cls(http, cache, outbox, shows_presence)
            has_channels = bool(workspace.state.conversations)
            jobs = (
                workspace._subscription.run(catch_up_after),
                workspace._outbox_sender.run(),
                workspace._read_marks.run(),
                workspace.preferences.run(),
                workspace.preferences.follow_cache(),
                workspace._truncate_logs(),
            )
            await stack.enter_async_context(workspace.client.running(prepare, *jobs))
            stack.push_async_callback(workspace._read_marks.share_before_closing)
            stack.push_async_callback(workspace.preferences.share_before_closing)
            if not (has_channels or catch_up_after):
                await workspace._subscription.fill_gaps(_CHANNELS_BEFORE_OPENING)
            yield workspace

    async def wait_for_first_sync(self) -> None:
        """Wait until the first attempt to connect and catch up is over, either way."""
        await self.client.wait_for_first_sync()
        with suppress(BuzzError):
            await self._subscription.fill_gaps()
            await self.tasks.load_records(self.needs.places_of_closed_tasks())

    def load_cached(self, conversation: Conversation) -> None:
        """Show at once what the cache has of a channel."""
        if not conversation.loaded:
            self._history.load_cached(conversation, _ENTRIES_PER_LOAD)

    async def count_unread(self) -> None:
        """Count from the cache, without waiting for the relay. Yields so the screen can draw."""
        for conversation in self.state.joined():
            if not (conversation.loaded or conversation.is_current):
                await self._history.load_unread_gradually(conversation)
                if conversation.unread():
                    self.state.notify(notifications.ConversationChanged(conversation.id))

    def unload(self, conversation: Conversation) -> None:
        """Free the memory of a channel that has been left, if it has grown large."""
        if conversation.events_held > _HELD_AFTER_LEAVING:
            conversation.unload()
            self._history.load_cached_unread(conversation)

    async def load(self, conversation: Conversation) -> None:
        self.load_cached(conversation)
        await self._subscription.catch_up(conversation.id)
        await self._history.fetch_canvas(conversation)
        if len(conversation.timeline()) < _ENTRIES_PER_LOAD or not conversation.loaded:
            await self.load_older(conversation)
        await self._answer_lines.load(conversation)
        await self.tasks.load(conversation.id, None)
        await self.tasks.load_records(conversation.roots_with_agents())

    async def load_thread(self, conversation: Conversation, root: str) -> None:
        """Its messages come with its channel's. This adds its task, and my answers to approvals."""
        await self._answer_lines.load(conversation, root)
        await self.tasks.load(conversation.id, root)

    async def load_older(self, conversation: Conversation) -> None:
        while not self._history.load_cached(conversation, _ENTRIES_PER_LOAD):
            await self._history.fetch_older(conversation)
        await self._answer_lines.load(conversation)
        await self.tasks.load_records(conversation.roots_with_agents())

    async def load_back_to(self, conversation: Conversation, message_id: str) -> None:
        """Load as far back as a message. If the cache has it, this needs no relay."""
        with suppress(Unreachable):
            await self.load(conversation)
        while not (conversation.complete or conversation.post(message_id)):
            await self.load_older(conversation)
            await asyncio.sleep(0)  # The cache alone would never let the screen be drawn.

    def mark_read(self, conversation: Conversation) -> None:
        self._read_marks.mark_read(conversation)

    def mark_unread(self, conversation: Conversation, message: Message) -> None:
        """Have a message and all after it count as unread, until the next `mark_read`."""
        if not self.state.is_member(conversation):
            raise InvalidInput("Only a channel that you have joined has unread messages.")
        if not conversation.has_others_from(message):
            raise InvalidInput("Nobody else has written since. Mark a message of someone else's.")
        self._read_marks.mark_unread(conversation, conversation.placed(message).order)

    def signed_events(self, conversation: Conversation, message: Message) -> list[Event]:
        """Return a message as it was signed, and then its edits."""
        original = self._cache.event(conversation.id, message.id)
        edits = conversation.edits_of(message)
        return [original, *edits] if original else edits

    async def send_typing(self, conversation: Conversation, thread_root: str | None) -> None:
        """Send a typing signal, unless one was sent a moment ago."""
        is_due = time.monotonic() - self._typed_at >= presence.TYPING_INTERVAL_SECONDS
        if is_due and conversation.is_current and self.state.is_member(conversation):
            self._typed_at = time.monotonic()
            thread = Thread.under(thread_root) if thread_root else None
            await self.client.send_ephemeral(presence.typing(conversation.id, thread))

    def post(
        self,
        conversation: Conversation,
        text: str,
        thread_root: str | None = None,
        chosen: Iterable[str] = (),
        files: Iterable[File] = (),
        tags: Iterable[Tag] = (),
    ) -> OutboxEntry:
        """Put a message in the outbox. `chosen` picks among members who share a name.

        Only the `files` whose links are in the text are attached.
        """
        self.identity.refuse_own_secret(text)
        roster = self.state.members_of(conversation)
        thread = Thread.under(thread_root) if thread_root else None
        mine = [member for member in roster if member.owner == self.me]
        if command := OwnerCommand.parse(text, mine):
            agents = mentions.resolve(without_command(text), mine, chosen)
            if self.state.offline_reason:  # Delivered hours later, it would stop the wrong thing.
                raise Unreachable("You are offline, and a command cannot wait. Try it again later.")
            agents = agents or self._implied_agents(conversation, thread_root, command)
            message = compose_command(conversation.id, command, agents, thread)
        else:
            message = compose(
                conversation.channel,
                self.me,
                text,
                thread=thread,
                members=roster,
                chosen=chosen,
                mention=self._needing_a_tag(conversation, thread_root, text),
                files=list({file.url: file for file in files if file.url in text}.values()),
            )
        if huddles.TRANSCRIPT in (tags := [*tags]):  # Buzz's harness would answer a mention in it.
            message = replace(message, mentions=(), named=())
        self._typed_at = 0
        message.template()  # Refuses text that no relay would take.
        entry = OutboxEntry.of(message, tags)
        return replace(entry, number=self._outbox_sender.post(entry))

    async def send(
        self, conversation: Conversation, text: str, thread_root: str | None = None
    ) -> Message:
        """Post a message, and wait until the relay has it."""
        entry = self.post(conversation, text, thread_root)
        return Message.parse(await self._outbox_sender.wait_until_sent(entry.number))

    def save_as_refused(
        self, channel: str, root: str | None, text: str, files: tuple[File, ...]
    ) -> None:
        """Store a draft whose channel or thread is gone as a refused message."""
        why = "The channel or thread of this draft is gone."
        self._outbox_sender.post(
            OutboxEntry(channel, root, text, (), int(time.time()), files, refusal=why)
        )

    def reread_outbox(self) -> None:
        """Another process may have added to it, or taken from it."""
        self._outbox_sender.read_entries()

    def withdraw(self, entry: OutboxEntry) -> None:
        self._outbox_sender.withdraw(entry)

    async def edit(self, conversation: Conversation, message: Message, text: str) -> None:
        kept = [f for f in message.files if f.url in text or f.url not in message.text]
        earlier = conversation.edits_of(message)
        template = messages.edit(conversation.id, message.id, text, kept, earlier)
        roster = self.state.members_of(conversation)
        before, now = (
            mentions.resolve(x, roster, skip_ambiguous=True) for x in (message.text, text)
        )
        added = [key for key in now if key not in (*before, *message.mentions)]
        people = ((PERSON, key) for key in added[: messages.MAX_MENTIONS])
        await self._publish(conversation, template.with_tags(*people))

    async def delete(self, conversation: Conversation, message: Message) -> None:
        """Deleting someone else's message leaves a system line that says who removed it."""
        if message.author == self.me:
            deletion = messages.retract(message.id)
        else:
            deletion = messages.moderate(conversation.id, message.id)
        await self._publish(conversation, deletion)

    async def toggle_reaction(
        self, conversation: Conversation, message: Message, emoji: str
    ) -> None:
        mine = [messages.retract(x.id) for x in conversation.own_reactions(message.id, emoji)]
        for template in mine or [reactions.react(message.id, emoji)]:
            await self._publish(conversation, template)

    async def toggle_vote(self, conversation: Conversation, post: Post, *, up: bool) -> None:
        """Vote or, if that is how I voted already, take it back."""
        if post.my_vote == (1 if up else -1):
            for vote in conversation.own_votes(post.id):
                await self._publish(conversation, messages.retract(vote.id))
        else:
            await self._publish(conversation, reactions.vote(conversation.id, post.id, up=up))

    async def command(
        self, channel: str, agent: str, verb: CommandVerb, thread_root: str | None = None
    ) -> None:
        await self._send_command(channel, agent, OwnerCommand(verb), thread_root)

    async def decide(
        self,
        approval: Approval,
        *,
        allow: bool,
        scope: Scope = Scope.ONCE,
        reason: str = "",
        answers: Mapping[str, AnswerValue] | None = None,
    ) -> None:
        decision = await ApprovalApi(self.client.http).decide(
            approval, allow=allow, scope=scope, reason=reason, answers=answers
        )
        self.client.sync.apply(decision)

    async def cancel_job(self, conversation: Conversation, job: Job) -> None:
        why = f"Cancelled by {self.state.people[self.me].name}."
        await self._publish(conversation, job.update(Kind.JOB_CANCEL, why))

    async def save_canvas(self, conversation: Conversation, text: str, base: str | None) -> None:
        """Save the revision that follows `base`, or raise `Conflict` if someone else has."""
        await self._history.fetch_canvas(conversation)  # Not every relay checks the base itself.
        head = conversation.canvas
        if (head.revision if head else None) != base:
            raise Conflict("Someone else saved the canvas while you were editing.")
        await self._publish(conversation, canvas.save(conversation.id, text, head))

    async def _truncate_logs(self) -> None:
        """Remove deleted text from the write-ahead logs. A reader elsewhere can delay that."""
        while await self._has_erased.wait():
            await asyncio.sleep(_ERASE_DELAY_SECONDS)
            with suppress(StorageError):
                if self._cache.truncate_log() and self._outbox.truncate_log():
                    self._has_erased.clear()

    def _refill_cache(self) -> None:
        for conversation in self.state.conversations.values():
            conversation.loaded_from = END_OF_TIME
            conversation.complete = False
        self.client.sync.refill_cache()
        self._subscription.add_gaps_everywhere()

    async def _on_joined(self, conversation: Conversation) -> None:
        await self._subscription.catch_up(conversation.id)
        self.mark_read(conversation)  # Messages from before we joined are not unread.

    async def _send_command(
        self, channel: str, agent: str, command: OwnerCommand, thread_root: str | None
    ) -> None:
        """In a DM an agent does not use threads, so a command does not either."""
        conversation = self.state.conversations.get(channel)
        is_direct = conversation is not None and conversation.is_direct
        thread = Thread.under(thread_root) if thread_root and not is_direct else None
        try:
            await self.client.publish(compose_command(channel, command, [agent], thread).template())
        except ParentMissing:  # Its thread has been deleted, but the agent must still get it.
            await self.client.publish(compose_command(channel, command, [agent]).template())

    async def _publish(self, conversation: Conversation, template: Template) -> None:
        """Apply the event at once, without waiting for the relay to send it back."""
        self._history.on_event(conversation.id, await self.client.publish(template))

    def _needing_a_tag(
        self, conversation: Conversation, thread_root: str | None, text: str
    ) -> list[str]:
        """Buzz's harness hears a follow-up that names nobody only if it is tagged."""
        roster = self.state.members_of(conversation)
        mine = {each.key for each in roster if each.owner == self.me}
        under_buzz = self.agent_activity.sessions.under_buzz
        if not (thread_root and any(key in under_buzz for key in mine)):
            return []
        if any(mentions.find(text, roster)):
            return []
        posts = [x.message for x in conversation.thread(thread_root) if isinstance(x, Post)]
        asked = (
            [x for x in each.mentions if x in mine] for each in posts if each.author == self.me
        )
        last_asked = [[], *filter(None, asked)][-1]
        return [key for key in last_asked if key in under_buzz]

    def _implied_agents(
        self, conversation: Conversation, thread_root: str | None, command: OwnerCommand
    ) -> list[str]:
        """Find the agent that a command with no mention can only be meant for."""
        if command.approval_id:
            keys = [
                each.agent
                for each in self.state.pending_approvals()
                if command.approval_id in (each.id, each.public_id)
            ]
            if not keys:
                raise InvalidInput(f"No request {command.approval_id} is waiting for you.")
            return keys
        mine = [agent for agent in self.state.members_of(conversation) if agent.owner == self.me]
        posts = [x.message for x in conversation.thread(thread_root or "") if isinstance(x, Post)]
        in_thread = {key for message in posts for key in (message.author, *message.mentions)}
        mine = [agent for agent in mine if agent.key in in_thread] or mine
        if len(mine) > 1:
            raise InvalidInput(f"Say which agent, as in “@{mine[0].name} {command}”.")
        return [agent.key for agent in mine]
