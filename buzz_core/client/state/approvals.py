"""My agents' requests for approval, and how I answered them."""

from collections.abc import Iterable

from buzz_core.client.state.entries import AnswerLine
from buzz_core.nostr import Event, Keys
from buzz_core.protocol.agents import questions
from buzz_core.protocol.agents.approvals import Approval, ApprovalStatus
from buzz_core.protocol.agents.decisions import Decision

_Key = tuple[str, str]
"""An agent, and the id that it gave a request."""


class AgentApprovals:
    """The caller checks who wrote each event."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._records: dict[_Key, tuple[Event, Approval]] = {}
        self._open: dict[_Key, Approval] = {}
        self._decisions: dict[_Key, tuple[Event, Decision]] = {}

    def open(self) -> list[Approval]:
        """Return those that their agents have not closed, answered or not, oldest first."""
        found = (each for each in self._open.values() if each.is_pending)
        return sorted(found, key=lambda each: each.asked_at)

    def waiting(self) -> list[Approval]:
        return [each for each in self.open() if (each.agent, each.id) not in self._decisions]

    def apply_request(self, event: Event) -> Approval | None:
        """Return the request if the event changed it."""
        approval = Approval.decrypt(event, self._keys)
        if approval is None:
            return None
        key = (approval.agent, approval.id)
        if key in self._records and not event.supersedes(self._records[key][0]):
            return None
        self._records[key] = (event, approval)
        if approval.outcome is ApprovalStatus.PENDING:
            self._open[key] = approval
        else:
            self._open.pop(key, None)
        return approval

    def apply_decision(self, event: Event) -> Approval | None:
        """Return the request that it answers, if that is known and the event is new."""
        decision = Decision.decrypt(event, self._keys)
        if decision is None:
            return None
        key = (decision.agent, decision.approval_id)
        if key in self._decisions and not event.supersedes(self._decisions[key][0]):
            return None
        self._decisions[key] = (event, decision)
        return self._records[key][1] if key in self._records else None

    def drop(self, closed: Iterable[Approval]) -> None:
        """Forget open requests that the relay no longer lists as waiting."""
        for key in ((each.agent, each.id) for each in closed):
            if self._open.pop(key, None):
                del self._records[key]

    def line_of(self, approval: Approval) -> AnswerLine | None:
        """Return what its thread says of it. The agent's record beats my decision."""
        key = (approval.agent, approval.id)
        record, outcome, scope = self._records[key][0], approval.outcome, approval.scope
        decided, decision = self._decisions.get(key, (record, None))
        if outcome is ApprovalStatus.PENDING and decision:
            outcome = ApprovalStatus.ALLOWED if decision.allows else ApprovalStatus.DENIED
            record, scope = decided, decision.scope
        if outcome in (ApprovalStatus.PENDING, ApprovalStatus.WITHDRAWN):
            return None
        # First in its second, since what the agent says in that second follows from it.
        order = (record.created_at, 0, f"{approval.asked_at:012}{approval.id}")
        answers = questions.in_words(approval.fields, decision.answers or {}) if decision else ""
        reason = answers or (decision.reason if decision else "")
        return AnswerLine(approval, outcome, scope, reason, order)
