"""What waits for me: workflow approvals, my agents' drafts, and reminders."""

import time

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Keys
from buzz_core.nostr.event import keep_newest
from buzz_core.protocol.agents import drafts
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_core.protocol.chat.reminders import Reminder
from buzz_core.protocol.workflows import WorkflowApproval


class PendingWorkflowApprovals:
    def __init__(self) -> None:
        self._known: dict[str, WorkflowApproval] = {}

    def apply(self, record: Event) -> bool:
        """Return whether it changed anything. A closed approval never reopens."""
        try:
            approval = WorkflowApproval.parse(record)
        except InvalidInput:
            return False
        known = self._known.get(approval.token)
        is_new = known is None or (known.is_open and not approval.is_open)
        if is_new:
            self._known[approval.token] = approval
        return is_new

    def waiting(self) -> list[WorkflowApproval]:
        approvals = (x for x in self._known.values() if x.is_open and x.expires_at > time.time())
        return sorted(approvals, key=lambda approval: approval.expires_at)


class PendingDrafts:
    def __init__(self, keys: Keys) -> None:
        self.waiting: dict[str, AgentDraft] = {}
        self._keys = keys
        self._dismissed: set[str] = set()

    def apply(self, event: Event) -> bool:
        """Apply a stored draft, or my own dismissal of one. Return whether it is new."""
        if event.pubkey == self._keys.public and (key := drafts.key_dismissed_by(event)):
            self._dismissed.add(key)
            return self.waiting.pop(key, None) is not None
        key = drafts.key_of_record(event)
        return (
            key is not None
            and self._is_new(key)
            and self.add(AgentDraft.decrypt(event, self._keys))
        )

    def add(self, draft: AgentDraft | None) -> bool:
        """The first text under an id wins, so that a draft cannot change while it is read."""
        if draft is None or not self._is_new(draft.key):
            return False
        self.waiting[draft.key] = draft
        return True

    def _is_new(self, key: str) -> bool:
        return key not in self._dismissed and key not in self.waiting


class PendingReminders:
    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._records: dict[str, Event] = {}
        self.by_id: dict[str, Reminder] = {}

    def apply(self, event: Event) -> bool:
        """Return whether it is a new record of mine."""
        id_ = event.value("d") or ""
        if event.pubkey != self._keys.public or not keep_newest(self._records, id_, event):
            return False
        self.by_id.pop(id_, None)
        if reminder := Reminder.decrypt(event, self._keys):
            self.by_id[id_] = reminder
        return True

    def due(self, now: float) -> list[Reminder]:
        return [each for each in self.by_id.values() if each.due <= now]

    def to_come(self, now: float) -> list[Reminder]:
        return sorted((x for x in self.by_id.values() if x.due > now), key=lambda x: x.due)
