"""All that a client knows of a relay. Verified events go in, and notices come out."""

import asyncio
import time
from collections.abc import Callable

from buzz_core.client import notices
from buzz_core.client.conversation import Conversation
from buzz_core.client.identity import Identity
from buzz_core.client.notices import Notice
from buzz_core.client.people import People
from buzz_core.nostr import Event
from buzz_core.protocol import channels, members, presence
from buzz_core.protocol.approvals import Approval, Outcome
from buzz_core.protocol.channels import Channel
from buzz_core.protocol.kinds import MESSAGE_KINDS, Kind
from buzz_core.protocol.messages import Message
from buzz_core.protocol.presence import Status
from buzz_core.protocol.profiles import Profile


class Model:
    def __init__(self, identity: Identity) -> None:
        self.me = identity.key
        self.people = People()
        self.conversations: dict[str, Conversation] = {}
        self.offline_reason: str | None = None
        self._identity = identity
        self._records: dict[tuple[int, str], Event] = {}
        self._approvals: dict[tuple[str, str], tuple[Event, Approval]] = {}
        self._listeners: list[Callable[[Notice], object]] = []

    def listen(self, listener: Callable[[Notice], object]) -> Callable[[], None]:
        """Call `listener` with every notice. Return the function that ends this."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def tell(self, notice: Notice) -> None:
        for listener in list(self._listeners):
            listener(notice)

    def is_member(self, conversation: Conversation) -> bool:
        return self.me in conversation.members

    def members_of(self, conversation: Conversation) -> list[Profile]:
        return [self.people[key] for key in conversation.members]

    def active_conversations(self) -> list[Conversation]:
        """Return the channels that are not archived: joined ones first, each group by name."""
        return sorted(
            (each for each in self.conversations.values() if not each.channel.archived),
            key=lambda each: (not self.is_member(each), each.channel.label.casefold(), each.id),
        )

    def named(self, name: str) -> Conversation | None:
        found = channels.named(name, (each.channel for each in self.active_conversations()))
        return self.conversations[found[0].id] if found else None

    def pending_approvals(self) -> list[Approval]:
        """Return what my own agents are waiting for me to decide, oldest first."""
        waiting = (
            approval
            for _, approval in self._approvals.values()
            if approval.outcome is Outcome.PENDING
            and approval.expires_at > time.time()
            and self.people[approval.agent].owner == self.me
        )
        return sorted(waiting, key=lambda approval: approval.expires_at)

    def set_offline(self, reason: str | None) -> None:
        if reason != self.offline_reason:
            self.offline_reason = reason
            self.tell(notices.LinkChanged())

    def set_statuses(self, statuses: dict[str, Status]) -> None:
        if statuses != self.people.statuses:
            self.people.statuses = statuses
            self.tell(notices.PeopleChanged())

    def mark_read(self, conversation: Conversation) -> None:
        if conversation.unread:
            conversation.unread = conversation.unread_mentions = 0
            self.tell(notices.ChannelsChanged())

    def forget(self, channel: str) -> None:
        if self.conversations.pop(channel, None):
            self._records = {key: e for key, e in self._records.items() if key[1] != channel}
            self.tell(notices.ChannelsChanged())

    def take(self, event: Event) -> None:
        """Take in an event that belongs to no timeline."""
        if event.kind in (Kind.CHANNEL, Kind.MEMBERS):
            self._take_record(event)
        elif event.kind == Kind.PROFILE and self.people.learn(event):
            self.tell(notices.PeopleChanged())
        elif event.kind == Kind.PRESENCE:
            self.set_statuses(self.people.statuses | {event.pubkey: presence.status_of(event)})
        elif event.kind == Kind.MANAGED_AGENT:
            self.people.learn_agent(event)
        elif event.kind == Kind.APP_DATA:
            self._take_approval(event)

    def take_live(self, conversation: Conversation, event: Event) -> None:
        changed = notices.ConversationChanged(conversation.id)
        if event.kind in (Kind.CHANNEL, Kind.MEMBERS):
            self._take_record(event)
        elif event.kind == Kind.TYPING:
            conversation.note_typing(event)
            self.tell(changed)
            self._tell_later(presence.TYPING_LIFETIME_SECONDS, changed)
        elif conversation.fold(event):
            if event.kind in MESSAGE_KINDS:
                self._announce(conversation, Message.parse(event))
            self.tell(changed)

    def _announce(self, conversation: Conversation, message: Message) -> None:
        if message.author != self.me:
            conversation.unread += 1
            conversation.unread_mentions += self.me in message.mentions
        self.tell(notices.MessageArrived(message))

    def _take_record(self, record: Event) -> None:
        id_ = channels.id_of_record(record)
        if not record.supersedes(self._records.get((record.kind, id_))):
            return
        self._records[record.kind, id_] = record
        if metadata := self._records.get((Kind.CHANNEL, id_)):
            channel = Channel.parse(metadata)
            conversation = self.conversations.setdefault(id_, Conversation(channel))
            conversation.channel = channel
            if roster := self._records.get((Kind.MEMBERS, id_)):
                conversation.members = members.parse(roster)
            self.tell(notices.ChannelsChanged())

    def _take_approval(self, event: Event) -> None:
        if approval := Approval.open(event, self._identity.keys):
            key = (approval.agent, approval.id)
            if key not in self._approvals or event.supersedes(self._approvals[key][0]):
                self._approvals[key] = (event, approval)
                self.tell(notices.ApprovalsChanged())
                lifetime = min(approval.expires_at, event.created_at + 86400) - time.time()
                self._tell_later(lifetime, notices.ApprovalsChanged())

    def _tell_later(self, seconds: float, notice: Notice) -> None:
        """Have listeners look again just after something lapses."""
        asyncio.get_running_loop().call_later(seconds + 0.05, self.tell, notice)
