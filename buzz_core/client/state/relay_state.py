"""All that a client knows of a relay. Verified events go in, and notifications come out."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from buzz_core.client.identity import Identity
from buzz_core.client.state import notifications
from buzz_core.client.state.approvals import AgentApprovals
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.mark_table import Marks, MarkTable
from buzz_core.client.state.notifications import Notification
from buzz_core.client.state.pending import PendingDrafts, PendingReminders, PendingWorkflowApprovals
from buzz_core.client.state.people import People
from buzz_core.client.state.tasks import TaskList
from buzz_core.client.storage.outbox import LATE_SECONDS, OutboxEntry
from buzz_core.nostr import Event
from buzz_core.nostr.event import keep_newest
from buzz_core.protocol.agents import approvals, decisions, permits
from buzz_core.protocol.agents.approvals import Approval
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_core.protocol.chat import channels, dms, presence, read_state
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.chat.presence import PresenceStatus
from buzz_core.protocol.kinds import MESSAGE_KINDS, Kind
from buzz_core.protocol.people import members
from buzz_core.protocol.people.member_changes import MemberChange, applied
from buzz_core.protocol.people.profiles import Profile
from buzz_core.protocol.tasks import activity, records, reviews


class RelayState:
    def __init__(self, identity: Identity) -> None:
        self.me = identity.key
        self.people = People()
        self.marks = MarkTable()
        self.conversations: dict[str, Conversation] = {}
        self.lost: set[str] = set()
        """The channels that were deleted or closed to me since this was opened."""
        self.offline_reason: str | None = None
        self.outbox_entries: list[OutboxEntry] = []
        """What waits in the outbox, or was refused."""
        self.drafts = PendingDrafts(identity.keys)
        self.approvals = AgentApprovals(identity.keys)
        self.workflow_approvals = PendingWorkflowApprovals()
        self.reminders = PendingReminders(identity.keys)
        self.tasks = TaskList(identity.keys, self._trusts_tasks_of, self.notify)
        self._not_offline = asyncio.Event()
        self._not_offline.set()
        self._hidden_dms: Event | None = None
        self._records: dict[tuple[int, str], Event] = {}
        self._member_changes: dict[str, dict[str, MemberChange]] = {}
        self._in_order: list[Conversation] | None = None
        self._listeners: list[Callable[[Notification], object]] = []
        self._held_back: set[Notification] = set()
        self._holders = 0

    def listen(self, listener: Callable[[Notification], object]) -> Callable[[], None]:
        """Call `listener` with every notification. Return a function that unsubscribes it."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def notify(self, notification: Notification) -> None:
        if isinstance(notification, notifications.ChannelsChanged | notifications.PeopleChanged):
            self._in_order = None
            if self._holders:
                self._held_back.add(notification)
                return
            self.tasks.check_trust()
        for listener in list(self._listeners):
            listener(notification)

    @contextmanager
    def notifying_once(self) -> Iterator[None]:
        """Tell of changed channels and people at the end, since a listener may look at them all."""
        self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            while self._held_back and not self._holders:
                self.notify(self._held_back.pop())

    def records_of(self, channel_ids: Iterable[str]) -> list[Event]:
        keys = ((kind, id_) for id_ in channel_ids for kind in (Kind.CHANNEL, Kind.MEMBERS))
        return [*filter(None, map(self._records.get, keys))]

    def is_member(self, conversation: Conversation) -> bool:
        return self.me in conversation.members

    def is_in(self, channel: str) -> bool:
        conversation = self.conversations.get(channel)
        return conversation is not None and self.is_member(conversation)

    def is_archived(self, channel: str) -> bool:
        conversation = self.conversations.get(channel)
        return conversation is not None and conversation.channel.archived

    def profile_of(self, key: str) -> Profile:
        return self.people[key]

    def own_agents(self) -> list[str]:
        return [agent.key for agent in self.people.agents() if agent.owner == self.me]

    def members_of(self, conversation: Conversation) -> list[Profile]:
        return [self.people[key] for key in conversation.members]

    def active_conversations(self) -> list[Conversation]:
        """Return joined channels, other channels and then direct messages, each group by name."""
        hidden = dms.hidden_in(self._hidden_dms) if self._hidden_dms else set()
        if self._in_order is None:
            listed = self.conversations.values()
            active = (x for x in listed if not (x.channel.archived or x.is_huddle_room))
            self._in_order = sorted(active, key=self._rank)
        if not hidden:
            return list(self._in_order)
        return [each for each in self._in_order if each.id not in hidden or each.unread()]

    def joined(self) -> list[Conversation]:
        return [each for each in self.active_conversations() if self.me in each.members]

    def parent_of(self, room: str) -> Conversation | None:
        """Return where a huddle was started, if its events have been read."""
        return next((x for x in self.conversations.values() if x.huddles.get(room)), None)

    def title_of(self, conversation: Conversation) -> str:
        if conversation.is_huddle_room:
            return "Huddle"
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
        return [x for x in self.approvals.waiting() if not self.people.is_deleted(x.agent)]

    def waits_for_owner(self, conversation: Conversation, agent: str, root: str | None) -> bool:
        """Whether an agent waits for an approval in a thread or, with none, in a DM."""
        if self.people[agent].owner != self.me:
            return conversation.is_asking(agent, root)
        asked = (x for x in self.pending_approvals() if x.agent == agent)
        return any(x.channel == conversation.id and root in (None, x.thread_root) for x in asked)

    def drop_approvals(self, closed: Iterable[Approval]) -> None:
        self.approvals.drop(closed)
        self.notify(notifications.ApprovalsChanged())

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

    def update_statuses(self, statuses: Mapping[str, PresenceStatus]) -> None:
        if self.people.update_statuses(statuses):
            self.notify(notifications.PresenceChanged())

    def advance_marks(self, marks: Marks) -> Marks:
        """Move marks, only ever forwards. Return those that moved."""
        if not (moved := self.marks.advance(marks)):
            return moved
        subjects = set(map(read_state.subject_of, moved))
        posts = subjects - self.conversations.keys()
        has_threads = any(key.startswith(read_state.THREAD) for key in moved)
        for each in list(self.conversations.values()):
            if each.id in subjects or has_threads or any(map(each.has_seen, posts)):
                each.revision += 1
                self.notify(notifications.ConversationChanged(each.id))
        return moved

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
            self._member_changes.pop(channel, None)
            for kind in (Kind.CHANNEL, Kind.MEMBERS):
                self._records.pop((kind, channel), None)
            self.notify(notifications.ChannelsChanged())

    def reset(self) -> None:
        """Forget everything, because another relay now answers at this address."""
        self.tasks.clear()
        self.people = People()
        self.marks.clear()
        self._hidden_dms = None
        with self.notifying_once():
            for channel in list(self.conversations):
                self.forget(channel)

    def apply(self, event: Event) -> bool:
        """Apply an event that belongs to no timeline. Return whether it is a new record."""
        if event.kind in (Kind.CHANNEL, Kind.MEMBERS):
            return self._apply_record(event)
        if event.kind == Kind.MEMBER_CHANGE:
            self._apply_member_change(MemberChange.parse(event))
        if self.people.apply(event):
            self.notify(notifications.PeopleChanged())
            return True
        if event.kind == Kind.HIDDEN_DMS and event.supersedes(self._hidden_dms):
            self._hidden_dms = event
            self.notify(notifications.ChannelsChanged())
            return True
        if event.kind == Kind.PRIVATE_REMINDER:
            return self._apply_reminder(event)
        if event.kind == Kind.OBSERVER_FRAME:
            self.notify(notifications.FrameArrived(event))
        elif event.kind == Kind.WORKFLOW_GATE and self.workflow_approvals.apply(event):
            self.notify(notifications.ApprovalsChanged())
        elif event.kind == Kind.APP_DATA and not self._apply_task_data(event):
            self._apply_app_data(event)
        return False

    def _apply_reminder(self, event: Event) -> bool:
        if is_new := self.reminders.apply(event):
            self.notify(notifications.RemindersChanged())
            reminder = self.reminders.by_id.get(event.value("d") or "")
            if reminder and (wait := reminder.due - time.time()) > 0:
                self._notify_later(wait, notifications.RemindersChanged())
        return is_new

    def _apply_task_data(self, event: Event) -> bool:
        """Return whether it is any."""
        if records.is_record(event):
            self.tasks.apply_record(event)
        elif activity.is_page(event):
            self.tasks.apply_page(event)
        elif reviews.is_review(event):
            self.tasks.apply_review(event)
        else:
            return False
        return True

    def _trusts_tasks_of(self, agent: str, owner: str, channel: str) -> bool:
        """My own agents need no channel, since their work outlasts it."""
        conversation = self.conversations.get(channel)
        is_there = conversation is not None and agent in conversation.members
        return (is_there or owner == self.me) and self.people[agent].owner == owner

    def _apply_app_data(self, event: Event) -> None:
        if self.drafts.apply(event):
            self.notify(notifications.DraftsChanged())
        elif approvals.is_request(event):
            if self.people[event.pubkey].owner == self.me:
                self._on_approval(self.approvals.apply_request(event))
        elif event.pubkey == self.me and event.value("t") == decisions.LABEL:
            self._on_approval(self.approvals.apply_decision(event))
        elif event.pubkey == self.me and event.value("t") == permits.LABEL:
            self.notify(notifications.RulesChanged())
        elif event.pubkey == self.me:
            self.notify(notifications.AppDataArrived(event))
        elif decisions.is_decision_or_rule(event):
            self.notify(notifications.DecisionArrived(event))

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
        if event.kind in MESSAGE_KINDS or event.kind == Kind.HUDDLE_STARTED:
            self.notify(notifications.MessageArrived(conversation.placed(Message.parse(event))))
        elif event.kind == Kind.EDIT and (message := conversation.newly_mentioning_me(event)):
            self.notify(notifications.MessageArrived(message))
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
            if id_ not in self.conversations:
                self.conversations[id_] = Conversation(
                    channel, self.me, self.profile_of, self.marks
                )
            conversation = self.conversations[id_]
            conversation.channel = channel
            conversation.outbox_entries = self._outbox_entries_for(id_)
            if roster := self._records.get((Kind.MEMBERS, id_)):
                known = self._member_changes.get(id_, {}).values()
                later = (change for change in known if change.after >= roster.created_at)
                conversation.members = applied(members.parse(roster), later)
            self.notify(notifications.ChannelsChanged())
        return True

    def _apply_member_change(self, change: MemberChange) -> None:
        """It is kept, since a record that lacks it may still be on its way."""
        self._member_changes.setdefault(change.channel, {})[change.key] = change
        roster = self._records.get((Kind.MEMBERS, change.channel))
        conversation = self.conversations.get(change.channel)
        if conversation and roster and change.after >= roster.created_at:
            conversation.members = applied(conversation.members, [change])
            self.notify(notifications.ChannelsChanged())

    def _on_approval(self, approval: Approval | None) -> None:
        if approval is None:
            return
        if conversation := self.conversations.get(approval.channel):
            conversation.set_answer(approval, self.approvals.line_of(approval))
        self.notify(notifications.ApprovalsChanged())
        if approval.is_pending and approval.expires_at < approvals.NEVER:
            self._notify_later(approval.expires_at - time.time(), notifications.ApprovalsChanged())

    def _notify_later(self, seconds: float, notification: Notification) -> None:
        """Notify listeners just after something expires."""
        asyncio.get_running_loop().call_later(seconds + 0.05, self.notify, notification)
