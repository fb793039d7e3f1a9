"""The requests that wait for a turn. It does no I/O, and is told the time."""

from collections import Counter
from collections.abc import Callable, Container, Iterable

from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_core.protocol import tags
from buzz_core.protocol.messages import RequestStatus

MAX_BATCH = 50
MAX_PER_CHANNEL = 500


class Queue:
    def __init__(self) -> None:
        self.waiting: list[AgentRequest] = []

    def add(self, requests: Iterable[AgentRequest]) -> None:
        self.waiting += requests
        self.waiting.sort(key=lambda request: tags.order_of(request.event))

    def lengths(self) -> Counter[str]:
        return Counter(request.channel for request in self.waiting)

    def next_batch(self, busy: Container[str], now: float) -> list[AgentRequest]:
        """Take the oldest request that can run, with those of its thread or of the top level."""
        ready = [x for x in self.waiting if x.channel not in busy and _is_due(x, now)]
        if not ready:
            return []
        if ready[0].is_delegated:
            return self.take(lambda x: x is ready[0])
        places = {(x.channel, x.answer_thread) for x in ready if _go_together(ready[0], x)}
        # One that is delayed comes along, or its thread's answer would later pass for its own.
        messages = (x for x in self.waiting if not x.is_delegated)
        batch = [x for x in messages if (x.channel, x.answer_thread) in places][:MAX_BATCH]
        return self.take(batch.__contains__)

    def next_due(self, now: float) -> float | None:
        return min((x.not_before for x in self.waiting if x.not_before > now), default=None)

    def take(self, wanted: Callable[[AgentRequest], bool]) -> list[AgentRequest]:
        taken = [request for request in self.waiting if wanted(request)]
        self.waiting = [request for request in self.waiting if not wanted(request)]
        return taken


def _is_due(request: AgentRequest, now: float) -> bool:
    return request.not_before <= now and request.standing is not RequestStatus.PAUSED


def _go_together(first: AgentRequest, other: AgentRequest) -> bool:
    if first.channel != other.channel:
        return False
    if first.answer_thread == other.answer_thread:
        return True
    return all(each.is_top_level and not each.is_alone for each in (first, other))
