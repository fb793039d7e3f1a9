"""All that a client knows of a relay. Verified events go in, and notifications come out."""

import asyncio
import time
from collections.abc import Callable, Iterable

from buzz_core.client.identity import Identity
from buzz_core.client.state import notifications
from buzz_core.client.state.conversation import UNREAD, Conversation
from buzz_core.client.state.notifications import Notification
from buzz_core.client.state.pending import PendingDrafts, PendingWorkflowApprovals
from buzz_core.client.state.people import People
from buzz_core.client.storage.outbox import LATE_SECONDS, OutboxEntry
from buzz_core.nostr import Event
from buzz_core.nostr.event import keep_newest
from buzz_core.protocol.agents import approvals
from buzz_core.protocol.agents.approvals import Approval
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_core.protocol.chat import channels, dms, presence
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.chat.presence import PresenceStatus
from buzz_core.protocol.kinds import MESSAGE_KINDS, Kind
from buzz_core.protocol.people import members
from buzz_core.protocol.people.profiles import Profile
from buzz_core.protocol.tags import Order


class RelayState:
    def __init__(self, identity: Identity) -> None:
        self.me = identity.key
        self.people = People()
        self.conversations: dict[str, Conversation] = {}
        self.lost: set[str] = set()
        """The channels that were deleted or closed to me since this was opened."""
        self.offline_reason: str | None = None
        self.outbox_entries: list[OutboxEntry] = []
        """What waits in the outbox, or was refused."""
        self.drafts = PendingDrafts(identity.keys)
        self.workflow_approvals = PendingWorkflowApprovals()
        self._identity = identity
        self._not_offline = asyncio.Event()
        self._not_offline.set()
        self._hidden_dms: Event | None = None
        self._read_marks: dict[str, Order] = {}
        self._records: dict[tuple[int, str], Event] = {}
        self._approvals: dict[tuple[str, str], tuple[Event, Approval]] = {}
        self._in_order: list[Conversation] | None = None
        self._listeners: list[Callable[[Notification], object]] = []

    def listen(self, listener: Callable[[Notification], object]) -> Callable[[], None]:
        """Call `listener` with every notification. Return a function that unsubscribes it."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def notify(self, notification: Notification) -> None:
        if isinstance(notification, notifications.ChannelsChanged | notifications.PeopleChanged):
            self._in_order = None
        for listener in list(self._listeners):
            listener(notification)

    def is_member(self, conversation: Conversation) -> bool:
        return self.me in conversation.members

    def members_of(self, conversation: Conversation) -> list[Profile]:
        return [self.people[key] for key in conversation.members]

    def active_conversations(self) -> list[Conversation]:
        """Return joined channels, other channels and then direct messages, each group by name."""
        hidden = dms.hidden_in(self._hidden_dms) if self._hidden_dms else set()
        if self._in_order is None:
            self._in_order = sorted(self.conversations.values(), key=self._rank)
        return [
            each
            for each in self._in_order
            if not each.channel.archived and (each.id not in hidden or each.unread())
        ]

    def joined(self) -> list[Conversation]:
        return list(filter(self.is_member, self.active_conversations()))

    def title_of(self, conversation: Conversation) -> str:
        others = (key for key in conversation.channel.participants if key != self.me)
        return (
            ", ".join(sorted(self.people[key].name for key in others)) or conversation.channel.label
        )

    def named(self, name: str) -> Conversation | None:
        listed = (each.channel for each in self.active_conversations() if not each.is_direct)
        found = channels.named(name, listed)
        return self.conversations[found[0].id] if found else None

    def dm_with(self, others: Iterable[str]) -> Conversation | None:
        wanted = {self.me, *others}
        known = self.conversations.values()
        return next((each for each in known if set(each.channel.participants) == wanted), None)

    def pending_approvals(self) -> list[Approval]:
        """Return what my own agents are waiting for me to decide, oldest first."""
        waiting = (
            approval
            for _, approval in self._approvals.values()
            if approval.is_pending and self.people[approval.agent].owner == self.me
        )
        return sorted(waiting, key=lambda approval: approval.expires_at)

    def pending_drafts(self) -> list[AgentDraft]:
        """Return what my own agents have proposed in channels that we share, oldest first."""

        def is_trusted(draft: AgentDraft) -> bool:
            place = self.conversations.get(draft.proposal.channel_id)
            is_shared = place is not None and {self.me, draft.author} <= place.members.keys()
            return is_shared and self.people[draft.author].owner == self.me

        waiting = filter(is_trusted, self.drafts.waiting.values())
        return sorted(waiting, key=lambda draft: (draft.created_at, draft.id))

    async def online(self) -> None:
        await self._not_offline.wait()

    def set_offline(self, reason: str | None) -> None:
        if reason != self.offline_reason:
            self.offline_reason = reason
            if reason:
                self._not_offline.clear()
            else:
                self._not_offline.set()
            self.notify(notifications.ConnectionChanged())

    def set_statuses(self, statuses: dict[str, PresenceStatus]) -> None:
        if statuses != self.people.statuses:
            self.people.statuses = statuses
            self.notify(notifications.PresenceChanged())

    def set_read_mark(self, channel: str, mark: Order) -> bool:
        """Move a channel's mark, only ever forwards. Return whether it moved."""
        if mark <= self._read_marks.get(channel, UNREAD):
            return False
        self._read_marks[channel] = mark
        if conversation := self.conversations.get(channel):
            conversation.read_up_to = mark
            self.notify(notifications.ConversationChanged(channel))
        return True

    def set_outbox_entries(self, outbox_entries: list[OutboxEntry]) -> None:
        changed = set(self.outbox_entries) ^ set(outbox_entries)
        self.outbox_entries = outbox_entries
        for channel in {entry.channel for entry in changed}:
            if conversation := self.conversations.get(channel):
                conversation.outbox_entries = self._outbox_entries_for(channel)
            self.notify(notifications.ConversationChanged(channel))
            self._notify_later(LATE_SECONDS, notifications.ConversationChanged(channel))

    def orphaned_outbox_entries(self) -> list[OutboxEntry]:
        """Return the refused messages whose channel or thread is no longer there to show them."""

        def has_a_place(entry: OutboxEntry) -> bool:
            conversation = self.conversations.get(entry.channel)
            if conversation is None or conversation.channel.archived:
                return False
            return entry.thread_root is None or bool(conversation.thread(entry.thread_root))

        return [entry for entry in self.outbox_entries if entry.refusal and not has_a_place(entry)]

    def forget(self, channel: str) -> None:
        if self.conversations.pop(channel, None):
            self.lost.add(channel)
            self._records = {key: e for key, e in self._records.items() if key[1] != channel}
            self.notify(notifications.ChannelsChanged())

    def reset(self) -> None:
        """Forget everything, because another relay now answers at this address."""
        self.people = People()
        self._read_marks.clear()
        self._hidden_dms = None
        for channel in list(self.conversations):
            self.forget(channel)

    def apply(self, event: Event) -> bool:
        """Apply an event that belongs to no timeline. Return whether it is a new record."""
        if event.kind in (Kind.CHANNEL, Kind.MEMBERS):
            return self._apply_record(event)
        if self.people.apply(event):
            self.notify(notifications.PeopleChanged())
            return True
        if event.kind == Kind.HIDDEN_DMS and event.supersedes(self._hidden_dms):
            self._hidden_dms = event
            self.notify(notifications.ChannelsChanged())
            return True
        if event.kind == Kind.PRESENCE:
            self.set_statuses(self.people.statuses | {event.pubkey: presence.status_of(event)})
        elif event.kind == Kind.OBSERVER_FRAME:
            self.notify(notifications.FrameArrived(event))
        elif event.kind == Kind.WORKFLOW_GATE and self.workflow_approvals.apply(event):
            self.notify(notifications.ApprovalsChanged())
        elif event.kind == Kind.APP_DATA and self.drafts.apply(event):
            self.notify(notifications.DraftsChanged())
        elif event.kind == Kind.APP_DATA and approvals.is_request(event):
            self._apply_approval(event)
        elif event.kind == Kind.APP_DATA and event.pubkey == self.me:
            self.notify(notifications.AppDataArrived(event))
        return False

    def apply_live(self, conversation: Conversation, event: Event) -> bool:
        """Apply a live channel event. Return whether it is new, and of a kind that is stored."""
        changed = notifications.ConversationChanged(conversation.id)
        if event.kind == Kind.TYPING:
            conversation.note_typing(event)
            self.notify(changed)
            self._notify_later(presence.TYPING_LIFETIME_SECONDS, changed)
            return False
        if not conversation.apply(event):
            return False
        if event.kind in MESSAGE_KINDS:
            self.notify(notifications.MessageArrived(Message.parse(event)))
        self.notify(changed)
        return True

    def _rank(self, each: Conversation) -> tuple[bool, bool, str, str]:
        return (each.is_direct, not self.is_member(each), self.title_of(each).casefold(), each.id)

    def _outbox_entries_for(self, channel: str) -> list[OutboxEntry]:
        return [entry for entry in self.outbox_entries if entry.channel == channel]

    def _apply_record(self, record: Event) -> bool:
        id_ = channels.id_of_record(record)
        if not keep_newest(self._records, (record.kind, id_), record):
            return False
        if metadata := self._records.get((Kind.CHANNEL, id_)):
            channel = Channel.parse(metadata)
            conversation = self.conversations.setdefault(id_, Conversation(channel, self.me))
            conversation.channel = channel
            conversation.read_up_to = self._read_marks.get(id_, UNREAD)
            conversation.outbox_entries = self._outbox_entries_for(id_)
            if roster := self._records.get((Kind.MEMBERS, id_)):
                conversation.members = members.parse(roster)
            self.notify(notifications.ChannelsChanged())
        return True

    def _apply_approval(self, event: Event) -> None:
        if approval := Approval.decrypt(event, self._identity.keys):
            key = (approval.agent, approval.id)
            if key not in self._approvals or event.supersedes(self._approvals[key][0]):
                self._approvals[key] = (event, approval)
                self.notify(notifications.ApprovalsChanged())
                lifetime = min(approval.expires_at, event.created_at + 86400) - time.time()
                self._notify_later(lifetime, notifications.ApprovalsChanged())

    def _notify_later(self, seconds: float, notification: Notification) -> None:
        """Notify listeners just after something expires."""
        asyncio.get_running_loop().call_later(seconds + 0.05, self.notify, notification)
