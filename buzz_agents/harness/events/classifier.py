"""What an event means to the agent: owner command? → author gate → subscription rules."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from buzz_agents.harness.config.rules import JOB, MENTION, Rule
from buzz_agents.harness.config.settings import HarnessConfig
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.verification import verifier
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import InvalidInput, StorageError
from buzz_core.nostr import Event, nipoa
from buzz_core.protocol import mentions, tags
from buzz_core.protocol.agents import OwnerCommand, without_command
from buzz_core.protocol.gates import RespondTo
from buzz_core.protocol.jobs import JobRequest
from buzz_core.protocol.kinds import JOB_KINDS, MESSAGE_KINDS
from buzz_core.protocol.members import Role
from buzz_core.protocol.messages import Message
from buzz_core.protocol.profiles import Profile
from buzz_core.protocol.workflows import WorkflowOrigin, is_workflow_post

log = logging.getLogger(__name__)

_UNTAGGED = (
    "This message does not mention me, and only the relay says that it was written to me. "
    "Mention me in it."
)


@dataclass(frozen=True)
class Command:
    command: OwnerCommand
    request: AgentRequest


@dataclass(frozen=True)
class Refusal:
    why: str
    request: AgentRequest


@dataclass(frozen=True)
class EventClassifier:
    settings: HarnessConfig
    member: LiveClient
    ledger: Ledger

    def read(
        self, conversation: Conversation, event: Event, text: str
    ) -> AgentRequest | Command | Refusal | None:
        """`text` is the event's, or that of an edit which has put the agent's name in it.

        If the event has a `claim_to_verify`, pass only what `Verifier` has made of it.
        """
        message = Message.parse(event)
        if message.is_notice:
            return None
        if event.pubkey == self.member.me:
            self.ledger.enter_thread(message.root, message.order)
            if not self.settings.no_ignore_self:
                return None
        is_person = self.is_person(conversation, event)
        # A workflow's text may hold anyone's words, so only its tags say whom it is for.
        is_typed = is_person and not self._origin(event)
        is_named = self._is_named(conversation, message, text, is_typed)
        is_addressed = is_named or (is_typed and self._follows_up(conversation, message, text))
        is_inline = conversation.is_direct and message.thread is None
        request = AgentRequest(
            event, conversation.id, text, MENTION, is_addressed, is_person, is_inline
        )
        # The channel's record is the relay's, so it is reason enough to reply but not to act.
        is_message = event.kind in MESSAGE_KINDS
        is_pair = len(conversation.channel.participants) == 2 and event.pubkey != self.member.me
        untagged = Refusal(_UNTAGGED, request) if is_pair and is_typed and is_message else None
        if is_message and (command := self.command_in(conversation, text)):
            if event.pubkey == self.settings.owner:
                named = mentions.find(without_command(text), self._siblings(conversation))
                request.is_addressed |= any(self._me in each.candidates for each in named)
                if untagged and not (request.is_addressed or command.approval_id):
                    return untagged
                return Command(command, request) if text == event.content else None
            why = "Only my owner can give me that command."
        else:
            why = self.why_refused(conversation, event)
        if why:
            return Refusal(why, request) if (is_named or is_pair) and is_person else None
        return self._by_rules(conversation, request) or untagged

    def claim_to_verify(self, conversation: Conversation, event: Event) -> WorkflowOrigin | None:
        """Return whom the relay speaks for, if it would pass the gate only in their name."""
        origin = self._origin(event)
        if origin is None or self.admits_signer(conversation, event):
            return None
        return None if self.why_refused(conversation, event) else origin

    def admits_signer(self, conversation: Conversation, event: Event) -> bool:
        return not self._why_refused(conversation, event.pubkey, event)

    def is_wanted(self, conversation: Conversation, post: Event) -> bool:
        """Whether a relay's post is worth verifying."""
        if Message.parse(post).is_notice:
            return False
        if self.member.me in tags.people_of(post):
            return True
        return self._rule_for(conversation, post, is_addressed=False) is not None

    def unproven(self, conversation: Conversation, post: Event, why: object) -> Refusal:
        is_named = self.member.me in tags.people_of(post)
        is_inline = conversation.is_direct and Message.parse(post).thread is None
        request = AgentRequest(post, conversation.id, "", MENTION, is_named, False, is_inline)
        return Refusal(verifier.refusal(why), request)

    def read_job(self, conversation: Conversation, event: Event) -> AgentRequest | Refusal | None:
        """A job passes the same gate as a mention by its requester."""
        brief = JobRequest.parse(event)
        if brief.assignee != self.member.me:
            return None
        is_person = self.is_person(conversation, event)
        request = AgentRequest(event, conversation.id, brief.task, JOB, True, is_person, False)
        request.for_job(event, brief.thread)
        why = self.why_refused(conversation, event)
        if not (
            why
            or any(
                x.takes_job(event, conversation.channel) for x in self._rules_in(conversation.id)
            )
        ):
            why = "I am not set to take jobs here."
        return Refusal(why, request) if why else request

    def is_person(self, conversation: Conversation, event: Event) -> bool:
        origin = self._origin(event)
        key = origin.set_off_by if origin else event.pubkey
        if key == self.settings.owner:
            return True
        return not (self._owner_of(key, event) or conversation.members.get(key) is Role.BOT)

    def why_refused(self, conversation: Conversation, event: Event) -> str:
        """Return nothing if the gate lets this author through.

        A workflow's author chose its words, and someone else may have set it off. Both must pass.
        """
        origin = self._origin(event)
        keys = (origin.set_off_by, origin.author) if origin else (event.pubkey,)
        why = next(filter(None, (self._why_refused(conversation, x, event) for x in keys)), "")
        is_anonymous = not origin and is_workflow_post(event, self.member.relay_key)
        return verifier.refusal(verifier.NO_SOURCE) if why and is_anonymous else why

    def _why_refused(self, conversation: Conversation, key: str, event: Event) -> str:
        owner, people, gate = self.settings.owner, self.member.state.people, self.settings.gate
        if owner is None:
            return "I have no owner, so I answer nothing. Whoever runs me can set one."
        is_closed_here = conversation.channel.type == "dm" or conversation.is_direct
        gate = gate.in_a_dm() if is_closed_here else gate
        if key == self.member.me:
            is_admitted = gate.admits_sibling(self.settings.gate)
        elif self._owner_of(key, event) == owner:
            is_admitted = gate.admits_sibling(people.gate_of(key, owner))
        else:
            is_admitted = gate.admits(key, owner)
        if is_admitted:
            return ""
        if gate.mode is RespondTo.NOBODY:
            return "I am set to answer nobody."
        others = " and those they have chosen" * (gate.mode is RespondTo.ALLOWLIST)
        where = "In a direct message " * (gate != self.settings.gate)
        return f"{where}I answer only my owner, {people[owner].name}{',' * bool(others)}{others}."

    def _origin(self, event: Event) -> WorkflowOrigin | None:
        """A relay gives no jobs for anyone."""
        return None if event.kind in JOB_KINDS else WorkflowOrigin.of(event, self.member.relay_key)

    def _owner_of(self, key: str, event: Event) -> str | None:
        return self.member.state.people[key].owner or nipoa.owner_of(event)

    def _is_named(
        self, conversation: Conversation, message: Message, text: str, is_person: bool
    ) -> bool:
        """By a tag, or by a name that a client left untagged."""
        me = self.member.me
        if me in message.mentions:
            return True
        if not is_person or message.created_at < self.ledger.notes(conversation.id).joined_at:
            return False
        found = mentions.find(text, self.member.state.members_of(conversation))
        return any([each.key for each in mention.candidates] == [me] for mention in found)

    def _follows_up(self, conversation: Conversation, message: Message, text: str) -> bool:
        """A thread is a conversation, until a person turns to another agent in it."""
        since = self.ledger.in_thread_since(message.root) if message.thread else None
        if since is None or message.order < since:
            return False
        roster = self.member.state.members_of(conversation)
        named = {each.key for mention in mentions.find(text, roster) for each in mention.candidates}
        turns_away = any(self.member.state.people[key].owner for key in {*named, *message.mentions})
        if turns_away and message.author == self.settings.owner:
            self.ledger.leave_thread(message.root)
        return not (named or turns_away)

    def command_in(self, conversation: Conversation, text: str) -> OwnerCommand | None:
        ours, everyone = self._siblings(conversation), self.member.state.members_of(conversation)
        return OwnerCommand.parse(text, ours) or OwnerCommand.parse(text, everyone)

    @property
    def _me(self) -> Profile:
        return self.member.state.people[self.member.me]

    def _siblings(self, conversation: Conversation) -> set[Profile]:
        """Only the owner chooses these names, so nobody else can shadow one."""
        roster = self.member.state.members_of(conversation)
        return {self._me, *(each for each in roster if each.owner == self.settings.owner)}

    def _rules_in(self, channel: str) -> Sequence[Rule]:
        return self.settings.rules if channel in (self.settings.channels or [channel]) else ()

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
    ) -> AgentRequest | Refusal | None:
        settings, event, channel = self.settings, request.event, conversation.id
        if not request.is_addressed and event.created_at < self.ledger.notes(channel).joined_at:
            return None
        if (rule := self._rule_for(conversation, event, request.is_addressed)) is None:
            why = "I am not set to answer messages like this one here."
            return Refusal(why, request) if request.is_owed_words else None
        request.tag = rule.tag
        request.is_inline |= not (settings.thread_replies or conversation.channel.is_forum)
        request.is_broadcast = settings.broadcast_replies and not request.is_inline
        request.is_alone = "on_message" in settings.hooks  # Its verdict is on one message.
        if request.is_addressed:
            with suppress(StorageError):  # Keeping the request fails next, and then it is told why.
                self.ledger.enter_thread(request.root, tags.order_of(event))
        return request
