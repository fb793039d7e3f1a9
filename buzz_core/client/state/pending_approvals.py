"""The workflow runs that wait for my approval."""

import time

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event
from buzz_core.protocol.workflows import WorkflowApproval


class PendingWorkflowApprovals:
    def __init__(self) -> None:
        self._known: dict[str, WorkflowApproval] = {}

    def take(self, record: Event) -> bool:
        """Say whether it was news. What is settled stays so, in whatever order records come."""
        try:
            gate = WorkflowApproval.parse(record)
        except InvalidInput:
            return False
        known = self._known.get(gate.token)
        if is_news := known is None or (known.is_open and not gate.is_open):
            self._known[gate.token] = gate
        return is_news

    def waiting(self) -> list[WorkflowApproval]:
        gates = (x for x in self._known.values() if x.is_open and x.expires_at > time.time())
        return sorted(gates, key=lambda gate: gate.expires_at)
