"""What needs me in one workspace, each thing once."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from operator import attrgetter, itemgetter

from buzz_core.client.state import notifications, task_progress
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.inbox import Inbox
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.state.tasks import Task
from buzz_core.client.storage.cache import END_OF_TIME
from buzz_core.client.storage.outbox import OutboxEntry
from buzz_core.protocol.agents.approval_words import wish_of
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_core.protocol.chat.messages import Message, RequestStatus
from buzz_core.protocol.chat.preferences import DISMISSED, MUTES, FlagList
from buzz_core.protocol.chat.reminders import Reminder
from buzz_core.protocol.tasks.records import TaskState
from buzz_core.protocol.workflows import WorkflowApproval
from buzz_core.text import counted, one_line

Subject = Approval | WorkflowApproval | AgentDraft | Task | OutboxEntry | Message | Reminder

SNOOZED_TASK = "A task that needed you"
"""The note by which a reminder stands for its task, and not for the task's first message."""

_HALTED = (RequestStatus.FAILED, RequestStatus.SPENT, RequestStatus.PAUSED, RequestStatus.REFUSED)


class NeedKind(StrEnum):
    """In the order in which they are listed. The first two hold up someone's work."""

    APPROVAL = "approval"
    QUESTION = "question"
    FAILURE = "failure"
    REVIEW = "review"
    REMINDER = "reminder"
    MENTION = "mention"


_RANKS = {kind: rank for rank, kind in enumerate(NeedKind)}


@dataclass(frozen=True)
class Need:
    id: str
    """The same on each of my machines. It changes when there is something new to see."""
    kind: NeedKind
    who: str
    what: str
    """It follows `who`, and holds none of `text`."""
    text: str
    """Someone else's words, uncut and unchecked."""
    channel: str
    at: int
    subject: Subject = field(compare=False)
    is_silent: bool = False
    """Its channel is muted, or I marked it unread myself."""
    may_pass: bool = False
    """It often ends by itself, as when an agent restarts."""
    parts: tuple[str, ...] = ()
    """The ids of what it stands for: each message of a thread, or the task that was snoozed."""
    reminder: Reminder | None = None
    """What brought it back. Dismissing it closes that."""

    @property
    def can_be_dismissed(self) -> bool:
        """The others wait for an answer, or hold text that would be lost."""
        return isinstance(self.subject, Task | Message | Reminder)

    @cached_property
    def order(self) -> tuple[int, int]:
        """Who has waited longest for an answer comes first, and of the rest the newest."""
        waits = self.kind in (NeedKind.APPROVAL, NeedKind.QUESTION)
        return (_RANKS[self.kind], self.at if waits else -self.at)


class NeedList:
    def __init__(
        self, state: RelayState, inbox: Inbox, has_flag: Callable[[FlagList, str], bool]
    ) -> None:
        self._state, self._inbox, self._has_flag = state, inbox, has_flag
        self._of_channels: dict[Conversation, tuple[int, list[Need]]] = {}
        """Kept by each one's revision, since there may be thousands."""
        self._covered: object = None
        state.listen(self._on_notification)

    def all(self) -> list[Need]:
        tasks = list(filter(None, map(self._of_task, self._state.tasks.all())))
        reminded = list(self._reminded(tasks))
        back = {id_ for need in reminded for id_ in need.parts}
        kept = (x for x in tasks if not (x.id in back or self._has_flag(DISMISSED, x.id)))
        found = [*self._requests(), *kept, *reminded, *self._messages([*tasks, *reminded])]
        return sorted(found, key=attrgetter("order"))

    def places_of_closed_tasks(self) -> set[str]:
        """Return where a closed task would end a need. Only the open ones are fetched unasked."""
        places = {x.target.event_id for x in self._state.reminders.by_id.values() if x.target}
        for conversation in self._state.joined():
            unread = self._inbox.unread_counts(conversation).for_me
            by_agents = (x for x in unread if self._state.people[x.author].owner)
            places |= {_thread_of(conversation, x) or conversation.id for x in by_agents}
        return places

    def _reminded(self, tasks: list[Need]) -> Iterator[Need]:
        by_task = {x.subject.id: x for x in tasks if isinstance(x.subject, Task)}
        for reminder in self._state.reminders.due(time.time()):
            need, target = self.of_reminder(reminder), reminder.target
            if not (
                target
                and reminder.note == SNOOZED_TASK
                and self._state.tasks.named(target.event_id)
            ):
                yield need
            elif task := by_task.pop(target.event_id, None):
                yield replace(task, id=need.id, parts=(task.id,), reminder=reminder)

    def of_reminder(self, reminder: Reminder) -> Need:
        target = reminder.target
        what = f"of {self._name(target.author_pubkey)}'s message" if target else ""
        text = " · ".join(filter(None, (reminder.note, target.preview if target else "")))
        channel, id_ = target.channel_id if target else "", _id(reminder.id, reminder.due)
        return Need(
            id_,
            NeedKind.REMINDER,
            "Reminder",
            what,
            text,
            channel,
            reminder.due,
            reminder,
            reminder=reminder,
        )

    def _requests(self) -> Iterator[Need]:
        state, asks = self._state, NeedKind.APPROVAL
        for x in state.pending_approvals():
            kind = NeedKind.QUESTION if x.kind is ApprovalKind.QUESTION else asks
            id_, who = _id(x.agent, x.id), self._name(x.agent)
            yield Need(id_, kind, who, wish_of(x), x.action, x.channel, x.asked_at, x)
        for run in state.workflow_approvals.waiting():
            who, what = one_line(run.workflow_name, 40), "needs your approval"
            yield Need(_id(run.token), asks, who, what, run.message, run.channel, 0, run)
        for draft in state.pending_drafts():
            id_, who, channel = _id(draft.key), self._name(draft.author), draft.proposal.channel_id
            yield Need(
                id_, asks, who, draft.headline, draft.summary, channel, draft.created_at, draft
            )
        for entry in state.outbox_entries:
            if why := entry.refusal:
                id_, at = _id(entry.number, entry.text), entry.written_at
                yield Need(
                    id_, NeedKind.FAILURE, "Not sent", why, entry.text, entry.channel, at, entry
                )

    def _of_task(self, task: Task) -> Need | None:
        state, record = self._state, task.current
        if not task.is_open or task.latest.is_job:
            return None

        # A stopped agent's record stays as it was, so the reason is part of the id.
        def need(kind: NeedKind, who: str, what: str, may_pass: bool = False) -> Need:
            id_ = _id(*task.key, task.latest.request, task.changes.tree, task.state, may_pass)
            text = " · ".join(filter(None, (task.title, "" if may_pass else record.reason)))
            at = task.updated_at
            return Need(
                id_, kind, self._name(who), what, text, task.channel, at, task, False, may_pass
            )

        if task.owner != state.me:
            is_asked = task.state is TaskState.READY and state.me in task.latest.shared_with
            if is_asked and not self._has_my_verdict(task):
                return need(NeedKind.REVIEW, task.owner, "shared a task for your review")
        elif task.state is TaskState.READY and task.changes.file_count:
            checks = ", and its checks failed" if task.checks and task.checks.failed else ""
            files = counted(task.changes.file_count, "file")
            return need(NeedKind.REVIEW, record.agent, f"has {files} to review{checks}")
        elif task.state is TaskState.FAILED:
            return need(NeedKind.FAILURE, record.agent, "failed at a task")
        elif task.state is TaskState.NEEDS_YOU and record.reason:  # Or else it has an approval.
            return need(NeedKind.FAILURE, record.agent, "has paused a task")
        elif self._is_left_undone(task):
            return need(NeedKind.FAILURE, record.agent, "is stopped, with work to do", True)
        return None

    def _has_my_verdict(self, task: Task) -> bool:
        discussion = task_progress.discussion_of(self._state, task)
        return self._state.me in (*discussion.approvers, *discussion.objectors)

    def _is_left_undone(self, task: Task) -> bool:
        is_under_way = task.state in task_progress.UNDER_WAY
        is_stopped = is_under_way and task_progress.is_stopped(self._state, task)
        return is_stopped and not task_progress.approval_of(self._state, task)

    def _messages(self, others: list[Need]) -> list[Need]:
        """One for each thread. A task stands for what its agents say, and a reminder likewise."""
        subjects, tasks = [need.subject for need in others], self._state.tasks.all()
        ends = [(x, x.updated_at) for x in tasks if not x.is_open]
        ends += [(x, END_OF_TIME) for x in subjects if isinstance(x, Task)]
        covered_until = {
            (*task.place, record.agent): end
            for task, end in sorted(ends, key=itemgetter(1))
            for record in task.records
        }
        recalled = {x.target.event_id for x in subjects if isinstance(x, Reminder) and x.target}
        known = self._of_channels if self._covered == (covered_until, recalled) else {}
        self._covered, self._of_channels = (covered_until, recalled), {}
        found: list[Need] = []
        for conversation in self._state.joined():
            made = known.get(conversation)
            if made is None or made[0] != conversation.revision:
                needs = self._of_channel(conversation, covered_until, recalled)
                made = (conversation.revision, needs)
            self._of_channels[conversation] = made
            found += made[1]
        return found

    def _of_channel(
        self,
        conversation: Conversation,
        covered_until: Mapping[tuple[str, str | None, str], int],
        recalled: set[str],
    ) -> list[Need]:
        is_muted = self._has_flag(MUTES, conversation.id)
        threads: dict[str | None, list[Message]] = {}
        for message in self._inbox.unread_counts(conversation).for_me:
            root = _thread_of(conversation, message)
            until = covered_until.get((conversation.id, root, message.author), -1)
            is_covered = message.created_at <= until or message.id in recalled
            is_wanted = not is_muted or self._state.me in message.mentions
            if is_wanted and not (is_covered or self._has_flag(DISMISSED, id_of(message))):
                threads.setdefault(root, []).append(message)
        return [self._of_thread(conversation, said, is_muted) for said in threads.values()]

    def _on_notification(self, notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.PeopleChanged | notifications.PreferencesChanged):
            self._of_channels = {}

    def _of_thread(self, conversation: Conversation, said: list[Message], is_muted: bool) -> Need:
        post = conversation.post(said[-1].id)
        last = post.message if post else said[-1]
        kind, what = NeedKind.MENTION, "replied"
        if last.status in _HALTED and self._state.people[last.author].owner:
            kind, what = NeedKind.FAILURE, "could not answer"
        elif conversation.is_direct:
            what = "wrote to you"
        elif self._state.me in last.mentions:
            what = "mentioned you"
        what += f", as edited by {self._name(last.corrected_by)}" if last.corrected_by else ""
        what += f", with {len(said) - 1} more" if said[1:] else ""
        who, at = self._name(last.author), last.created_at
        parts, is_silent = tuple(map(id_of, said)), is_muted or conversation.marks.has_read(last)
        return Need(
            parts[-1], kind, who, what, last.text, last.channel, at, last, is_silent, parts=parts
        )

    def _name(self, key: str) -> str:
        return self._state.people[key].name


def id_of(message: Message) -> str:
    return message.id[:12]


def _thread_of(conversation: Conversation, message: Message) -> str | None:
    """A direct message is one conversation, as its task is."""
    return None if conversation.is_direct and not message.thread else message.root


def _id(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:12]
