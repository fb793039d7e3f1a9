"""Name in each of the agent's messages the requests that it can be about.

After a kill, a harness on another disk reads these to tell what was answered. Dates cannot tell
that, since clocks differ.
"""

import time
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple, Self

from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.state.ledger import Ledger
from buzz_core.nostr import Template
from buzz_core.protocol import tags
from buzz_core.protocol.agents import checkpoints
from buzz_core.protocol.kinds import MESSAGE_KINDS

_RECENT_SECONDS = 60
_MAX_RECENT = 500


class _Place(NamedTuple):
    """Of a request. Its text is not kept, since its message may be deleted."""

    id: str
    channel: str
    root: str | None

    @classmethod
    def of(cls, request: AgentRequest) -> Self:
        return cls(request.id, request.channel, None if request.is_inline else request.root)


class RequestTagger:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._recent: deque[tuple[float, _Place]] = deque(maxlen=_MAX_RECENT)

    def note_closed(self, requests: Iterable[AgentRequest]) -> None:
        """For commands, refusals and requests that end. A notice about them may follow."""
        self._recent += ((time.monotonic(), _Place.of(each)) for each in requests)

    def add_to(self, post: Template) -> Template:
        if post.kind not in MESSAGE_KINDS:
            return post
        given = {tag[:2] for tag in post.tags}
        recent = (x for at, x in self._recent if time.monotonic() - at < _RECENT_SECONDS)
        there = {
            each.id
            for each in (*map(_Place.of, self._ledger.open_requests()), *recent)
            if (tags.CHANNEL, each.channel) in given
            and (each.root is None or (tags.TARGET, each.root) in given)
        }
        return checkpoints.with_requests(post, sorted(there))
