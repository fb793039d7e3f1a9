"""Say what an event means to the agent.

A message is an owner's command, or else must pass the author gate and then a subscription rule.
"""

import logging
from collections import deque
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.config.rules import JOB, MENTION, Rule
from buzz_agents.harness.events.authors import AuthorGate
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.state.ledger import BACKDATING_SECONDS, Ledger
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.verification import verifier
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import InvalidInput, StorageError
from buzz_core.nostr import Event
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.agents.directory import (
    OwnerCommand,
    after_mentions,
    is_runtime_command,
    without_command,
)
from buzz_core.protocol.agents.jobs import JobRequest
from buzz_core.protocol.chat import huddles, reactions
from buzz_core.protocol.chat.messages import (
    Message,
    OwnerOf,
    authors_versions,
    may_change,
    may_delete,
)
from buzz_core.protocol.kinds import DELETE_KINDS, MESSAGE_KINDS, Kind
from buzz_core.protocol.people import mentions
from buzz_core.protocol.people.profiles import Profile
from buzz_core.protocol.workflows import WorkflowOrigin

log = logging.getLogger(__name__)

_DELETIONS_KEPT = 200
_UNTAGGED = (
    "This message does not mention me, and only the relay says that it was written to me. "
    "Mention me in a new one."
)


@dataclass(frozen=True)
class ReceivedCommand:
    command: OwnerCommand
    request: AgentRequest
    """The message that holds it."""


@dataclass(frozen=True)
class RefusedRequest:
    request: AgentRequest
    why: str


@dataclass(frozen=True)
class HumanMessage:
    """A person spoke, which resets the count of turns in a row that agents asked for."""

    channel: str


@dataclass(frozen=True)
class MessageEdit:
    """New text for a message that may be a waiting request."""

    message_id: str
    editor: str
    text: str
    owner_of: OwnerOf

    def edits(self, request: AgentRequest) -> bool:
        is_named = request.id == self.message_id
        return is_named and may_change(self.editor, request.author, self.owner_of)


@dataclass(frozen=True)
class MessageDeletion:
    event: Event
    owner_of: OwnerOf

    def deletes(self, request: AgentRequest) -> bool:
        is_named = request.id in tags.targets_of(self.event)
        return is_named and may_delete(self.event, request.author, self.owner_of)


@dataclass(frozen=True)
class JobEnding:
    event: Event


@dataclass(frozen=True)
class UnverifiedPost:
    """A relay's post that is allowed only because of the member it names, so it needs checking."""

    conversation: Conversation
    event: Event
    origin: WorkflowOrigin


@dataclass(frozen=True)
class EditedMention:
    """An edit that names or tags the agent in a message, which has to be fetched."""

    conversation: Conversation
    event: Event
    message_id: str


@dataclass(frozen=True)
class HuddleMessage:
    """A message in a huddle's room. Its tags say nothing: Buzz's desktop tags every agent."""

    room: str
    event: Event
    text: str


Classified = (
    AgentRequest
    | ReceivedCommand
    | RefusedRequest
    | HumanMessage
    | MessageEdit
    | MessageDeletion
    | JobEnding
    | UnverifiedPost
    | EditedMention
    | HuddleMessage
    | None
)


@dataclass(kw_only=True)
class EventClassifier:
    config: HarnessConfig
    client: LiveClient
    ledger: Ledger
    registry: TaskRegistry
    left_open: Container[Event] = ()
    """By a run on another disk. These are taken however old they are."""

    def __post_init__(self) -> None:
        self._authors = AuthorGate(self.config, self.client)
        self._deletions: deque[MessageDeletion] = deque(maxlen=_DELETIONS_KEPT)

    def classify(self, channel: str, event: Event) -> Classified:
        conversation = self.client.state.conversations.get(channel)
        if conversation is None or not self.client.state.is_member(conversation):
            return None
        if event.kind in DELETE_KINDS:
            if event.pubkey == self.client.me:
                return None
            self._deletions.append(MessageDeletion(event, self._authors.proven_owner))
            return self._deletions[-1]
        if event.id in self.ledger or self._is_replayed(channel, event):
            return None
        if event.kind in jobs.ENDINGS:
            return JobEnding(event)
        if event.kind == Kind.EDIT:
            return self._classify_edit(conversation, event)
        return self._classify_post(conversation, event, Message.parse(event))

    def classify_verified(self, conversation: Conversation, signed: Event) -> Classified:
        """Classify what the `Verifier` has made of an `UnverifiedPost`."""
        return self._classify_trusted(conversation, signed, Message.parse(signed))

    def classify_unproven(self, post: UnverifiedPost, why: object) -> RefusedRequest | None:
        if self.client.me not in tags.people_of(post.event):
            return None
        request = AgentRequest(
            event=post.event,
            channel=post.conversation.id,
            text="",
            tag=MENTION,
            is_addressed=True,
            is_from_person=False,
            is_inline=post.conversation.is_direct and Message.parse(post.event).thread is None,
        )
        return RefusedRequest(request, verifier.refusal(why))

    def classify_edited(self, edit: EditedMention, found: Sequence[Event]) -> Classified:
        """`found` is what the relay returned for the message and its edits.

        Only the author's edits count. Another's words would pass the gate in the author's name.
        """
        conversation, me = edit.conversation, self.client.me
        if (versions := authors_versions(edit.event, found)) is None:
            return None
        event, edits = versions
        newest = edits[-1]
        if event.id in self.ledger:
            return self._classify_edit(conversation, newest)
        is_tagged = me in tags.people_of(edit.event)
        earlier = [x for x in edits if tags.order_of(x) < tags.order_of(edit.event)]
        # The ledger forgets old requests, and mending a typo in one does not ask it again.
        if any(self._has_asked(conversation, each) for each in (event, *earlier)):
            return None
        if not is_tagged and self._names_me(event.content):
            return None
        message = Message.parse(event).after(newest)
        if is_tagged:
            message = replace(message, mentions=(*message.mentions, me))
        return self._classify_post(conversation, event, message)

    def classify_quote(self, conversation: Conversation, quote: Event, text: str) -> Classified:
        """For the agent's own message that quotes a speaker who has passed the gate."""
        request = AgentRequest(
            event=quote,
            channel=conversation.id,
            text=text,
            tag=MENTION,
            is_addressed=True,
            is_from_person=True,
            is_inline=conversation.is_direct,
        )
        return self._by_rules(conversation, request)

    def passes_gate(self, post: UnverifiedPost, key: str) -> bool:
        return not self._authors.why_key_refused_in(post.conversation, key, post.event)

    def why_key_refused(self, key: str, its_owner: str | None, *, is_in_dm: bool) -> str:
        """For a speaker in a huddle, whose words are no event."""
        return self._authors.why_key_refused(key, its_owner, is_in_dm=is_in_dm)

    def assign_conversation(self, request: AgentRequest, *, is_command: bool = False) -> None:
        """A direct message is always one conversation, and so is all that is answered inline."""
        conversation = self.client.state.conversations.get(request.channel)
        is_flat = request.is_inline or (conversation is not None and conversation.is_direct)
        request.is_by_thread = self.config.has_thread_sessions and not is_flat
        request.guests = request.guests or str(self._authors.guests_of(request))
        self.registry.assign(request, is_flat=is_flat, may_add=not is_command)

    def was_deleted(self, request: AgentRequest) -> bool:
        """A live deletion can overtake a message that is being fetched or verified."""
        return any(deletion.deletes(request) for deletion in self._deletions)

    def resets_agent_turns(self, channel: str, event: Event) -> bool:
        """Whether a person who passes the gate has spoken after turns that agents asked for."""
        conversation = self.client.state.conversations.get(channel)
        notes = self.ledger.channel(channel)
        return (
            conversation is not None
            and notes.agent_turns > 0
            and tags.order_of(event) > notes.last_turn_at
            and self._authors.is_person(conversation, event)
            and not self._authors.why_refused(conversation, event)
        )

    def _is_replayed(self, channel: str, event: Event) -> bool:
        """A relay can deliver what was signed for another channel, or handled and forgotten."""
        is_old = event.created_at < self.ledger.horizon - BACKDATING_SECONDS
        return (is_old and event not in self.left_open) or tags.channel_of(event) != channel

    def _classify_edit(self, conversation: Conversation, edit: Event) -> Classified:
        target = reactions.target_of(edit) or ""
        if target in self.ledger:
            # The relay's post has passed the gate in another's name, and its edit has not.
            may_edit = not self._authors.why_key_refused_in(conversation, edit.pubkey, edit)
            if may_edit and not self._command_in(conversation, edit.content):
                return MessageEdit(target, edit.pubkey, edit.content, self._authors.proven_owner)
        elif is_hex_id(target) and (
            self.client.me in tags.people_of(edit) or self._names_me(edit.content)
        ):
            return EditedMention(conversation, edit, target)
        return None

    def _has_asked(self, conversation: Conversation, version: Event) -> bool:
        is_person = self._authors.is_person(conversation, version)
        return self._is_named(conversation, Message.parse(version), is_person)

    def _classify_post(
        self, conversation: Conversation, event: Event, message: Message
    ) -> Classified:
        """`message` is the event as it now reads, which is after an edit that added a mention."""
        origin = self._authors.origin(event)
        if (
            origin
            and self._authors.why_key_refused_in(conversation, event.pubkey, event)
            and not self._authors.why_refused(conversation, event)
        ):
            is_wanted = self._is_worth_verifying(conversation, event)
            return UnverifiedPost(conversation, event, origin) if is_wanted else None
        return self._classify_trusted(conversation, event, message)

    def _classify_trusted(
        self, conversation: Conversation, event: Event, message: Message
    ) -> Classified:
        classified: Classified
        is_own_quote = event.pubkey == self.client.me and huddles.asked_in(event)
        if event.kind == Kind.JOB_REQUEST:
            classified = self._classify_job(conversation, event)
        elif huddles.is_transcript(event) or is_own_quote:
            classified = None
        elif conversation.is_huddle_room and not self._command_in(conversation, message.text):
            classified = (
                None if message.is_notice else HuddleMessage(conversation.id, event, message.text)
            )
        else:
            classified = self._classify_message(conversation, event, message)
        if classified is None and self.resets_agent_turns(conversation.id, event):
            return HumanMessage(conversation.id)
        return classified

    def _classify_message(
        self, conversation: Conversation, event: Event, message: Message
    ) -> Classified:
        text = message.text
        if message.is_notice:
            return None
        if event.pubkey == self.client.me:
            self.ledger.enter_thread(message.root, message.order)
            if not self.config.settings.no_ignore_self:
                return None
        is_person = self._authors.is_person(conversation, event)
        # A workflow's text may hold anyone's words, so only its tags say whom it is for.
        is_written_by_person = is_person and not self._authors.origin(event)
        is_named = self._is_named(conversation, message, is_written_by_person)
        request = AgentRequest(
            event=event,
            channel=conversation.id,
            text=text,
            tag=MENTION,
            is_addressed=is_named
            or (is_written_by_person and self._follows_up(conversation, message, text)),
            is_from_person=is_person,
            is_inline=conversation.is_direct and message.thread is None,
        )
        # Only the relay says that this is a DM of two, so ask for a mention and run nothing.
        is_message = event.kind in MESSAGE_KINDS
        is_pair = len(conversation.channel.participants) == 2 and event.pubkey != self.client.me
        untagged = None
        if is_pair and is_written_by_person and is_message:
            untagged = RefusedRequest(request, _UNTAGGED)
        if is_message and (command := self._command_in(conversation, text)):
            if event.pubkey == self.config.owner:
                named = mentions.find(without_command(text), self._siblings(conversation))
                request.is_addressed |= any(self._me in each.candidates for each in named)
                if untagged and not (request.is_addressed or command.approval_id):
                    return untagged
                return None if message.edited else ReceivedCommand(command, request)
            why = "Only my owner can give me that command."
        else:
            why = self._authors.why_refused(conversation, event)
        if why:
            return RefusedRequest(request, why) if (is_named or is_pair) and is_person else None
        return self._by_rules(conversation, request) or untagged

    def _classify_job(self, conversation: Conversation, event: Event) -> Classified:
        """A job passes the same gate as a mention by its requester."""
        job = JobRequest.parse(event)
        if job.assignee != self.client.me:
            return None
        request = AgentRequest(
            event=event,
            channel=conversation.id,
            text=job.task,
            tag=JOB,
            is_addressed=True,
            is_from_person=self._authors.is_person(conversation, event),
            is_inline=False,
        ).for_job(event, job.thread)
        if why := self._authors.why_refused(conversation, event):
            return RefusedRequest(request, why)
        rules = self._rules_in(conversation.id)
        if not any(rule.takes_job(event, conversation.channel) for rule in rules):
            return RefusedRequest(request, "I am not set to take jobs here.")
        return request

    def _is_worth_verifying(self, conversation: Conversation, post: Event) -> bool:
        if Message.parse(post).is_notice:
            return False
        if self.client.me in tags.people_of(post):
            return True
        return self._rule_for(conversation, post, is_addressed=False) is not None

    def _names_me(self, text: str) -> bool:
        return any(mentions.find(text, [self._me]))

    def _is_named(self, conversation: Conversation, message: Message, is_person: bool) -> bool:
        """By a tag, or by a name that a client left untagged."""
        me = self.client.me
        if me in message.mentions:
            return True
        if not is_person or message.created_at < self.ledger.channel(conversation.id).joined_at:
            return False
        found = mentions.find(message.text, self.client.state.members_of(conversation))
        return any([each.key for each in mention.candidates] == [me] for mention in found)

    def _follows_up(self, conversation: Conversation, message: Message, text: str) -> bool:
        """Whether this reply names nobody, and continues a thread that the agent is in."""
        since = self.ledger.in_thread_since(message.root) if message.thread else None
        if since is None or message.order < since:
            return False
        roster = self.client.state.members_of(conversation)
        named = {each.key for mention in mentions.find(text, roster) for each in mention.candidates}
        turns_away = any(self.client.state.people[key].owner for key in {*named, *message.mentions})
        if turns_away and message.author == self.config.owner:
            self.ledger.leave_thread(message.root)
        return not (named or turns_away)

    def _command_in(self, conversation: Conversation, text: str) -> OwnerCommand | None:
        ours = self._siblings(conversation)
        everyone = self.client.state.members_of(conversation)
        return OwnerCommand.parse(text, ours) or OwnerCommand.parse(text, everyone)

    @property
    def _me(self) -> Profile:
        return self.client.state.people[self.client.me]

    def _siblings(self, conversation: Conversation) -> set[Profile]:
        """This agent and its owner's others here. Nobody else can choose their names."""
        roster = self.client.state.members_of(conversation)
        return {self._me, *(each for each in roster if each.owner == self.config.owner)}

    def _rules_in(self, channel: str) -> Sequence[Rule]:
        return self.config.rules if channel in (self.config.channels or [channel]) else ()

    def _rule_for(
        self, conversation: Conversation, event: Event, is_addressed: bool
    ) -> Rule | None:
        try:
            rules = self._rules_in(conversation.id)
            return next(
                (x for x in rules if x.matches(event, conversation.channel, is_addressed)), None
            )
        except InvalidInput as error:  # Going on to the next rule could let more through.
            log.warning("%s", error)
            return None

    def _by_rules(
        self, conversation: Conversation, request: AgentRequest
    ) -> AgentRequest | RefusedRequest | None:
        config = self.config
        event = request.event
        channel = conversation.id
        if not request.is_addressed and event.created_at < self.ledger.channel(channel).joined_at:
            return None
        if (rule := self._rule_for(conversation, event, request.is_addressed)) is None:
            why = "I am not set to answer messages like this one here."
            return RefusedRequest(request, why) if request.needs_reply else None
        request.tag = rule.tag
        request.is_inline |= not (config.thread_replies or conversation.channel.is_forum)
        request.is_broadcast = config.broadcast_replies and not request.is_inline
        request.needs_own_turn = "on_message" in config.hooks  # That hook judges one message.
        is_owners = request.needs_reply and request.author == config.owner
        request.is_command = is_owners and is_runtime_command(
            after_mentions(request.text, [self._me])
        )
        if request.is_addressed:
            with suppress(StorageError):  # Keeping the request fails next, and then it is told why.
                self.ledger.enter_thread(request.root, tags.order_of(event))
        return request
