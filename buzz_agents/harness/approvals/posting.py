"""Approvals on the relay: the record that is encrypted to the owner, and the channel's notice."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from buzz_agents.harness.approvals import words
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.scheduling.request_approvals import Card
from buzz_agents.harness.state.ledger import BACKDATING_SECONDS
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import InvalidInput, Refused
from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol.agents import approvals
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind, ApprovalStatus, Scope
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Message, RequestStatus

_APPROVAL_TAG = "approval"
"""On the notice that says that an approval is waiting. It holds the approval's public id."""
_RECENT_SECONDS = 3600
"""A run that was killed may have closed an approval, and not yet retracted its notice."""
_NOTICES = {
    ApprovalKind.ACTION: "I need my owner's approval to {title}. They can read it",
    ApprovalKind.PLAN: "I have a plan for my owner to approve. They can read it",
    ApprovalKind.QUESTION: "I have a question for my owner. They can answer it",
}


class PostedEvents(NamedTuple):
    """As far as the relay took them."""

    record: Event | None = None
    notice: Event | None = None


@dataclass(kw_only=True)
class CardPoster:
    config: HarnessConfig
    client: LiveClient
    publisher: Publisher

    def why_not_shown(self, approval: Approval) -> str:
        """The owner gets all of a request or none of it."""
        if not approval.action:
            return "my runtime did not say what it would do"
        try:
            self._seal(replace(approval, outcome=ApprovalStatus.WITHDRAWN, scope=Scope.ALWAYS))
        except InvalidInput:
            return "the request is too long to show my owner"
        except UnicodeError:
            return "the request is not valid text, so it cannot be shown to my owner"
        return ""

    async def post(
        self, request: AgentRequest, card: Card, has: PostedEvents, is_open: Callable[[], bool]
    ) -> PostedEvents:
        """Post what the relay does not have yet."""
        approval, title = card.approval, words.public_title(card)
        record = has.record or await self.publisher.publish(partial(self._seal, approval))
        if record is None:
            why = "the relay refused my request, so my owner cannot see it"
            await self.publisher.notice(request, f"I may not {title}: {why}.")
        if record is None or has.notice or not is_open():
            return PostedEvents(record, has.notice)
        notice = await self.publisher.notice(
            request,
            _NOTICES[approval.kind].format(title=title)
            + f" in buzz-tui, or refuse it with `!deny {approval.public_id}`.",
            RequestStatus.ASKING,
            [(_APPROVAL_TAG, approval.public_id)],
        )
        return PostedEvents(record, notice)

    async def close(self, closed: Approval, posted: PostedEvents) -> None:
        if record := posted.record:
            await self.publisher.publish(lambda: self._seal(closed).replacing(record.created_at))
        if posted.notice:
            await self.publisher.publish(partial(messages.retract, posted.notice.id))

    async def left_behind(self) -> dict[str, tuple[Approval, PostedEvents]]:
        """Return, by id, what earlier runs have posted and may not have closed."""
        me, keys = self.client.me, self.config.identity.keys
        events = [
            *await self._all(approvals.waiting_for(self.config.owner or "", me)),
            *await self._all(approvals.made_by(me, int(time.time()) - _RECENT_SECONDS)),
        ]
        found = [(x, event) for event in events if (x := Approval.decrypt(event, keys))]
        notices = {}
        for channel in {approval.channel for approval, _ in found}:
            since = min(x.asked_at or e.created_at for x, e in found if x.channel == channel)
            for event in await self._all(
                messages.written_by(me, channel, since - BACKDATING_SECONDS)
            ):
                if Message.parse(event).status is RequestStatus.ASKING:
                    notices[event.value(_APPROVAL_TAG)] = event
        return {x.id: (x, PostedEvents(event, notices.get(x.public_id))) for x, event in found}

    async def _all(self, wanted: Filter) -> list[Event]:
        try:
            return await self.publisher.retry(partial(self.client.http.query_all, wanted))
        except Refused:  # As in a channel that it has left.
            return []

    def _seal(self, approval: Approval) -> Template:
        return approval.encrypt(self.config.identity.keys, self.config.owner or "")


def withdrawn(approval: Approval) -> Approval:
    """Its text is erased, since it may quote a message that has been deleted."""
    is_way_out = any(str(permit) == approval.title for permit in approval.permits)
    return replace(
        approval,
        outcome=ApprovalStatus.WITHDRAWN,
        title=words.in_public(approval.permits[0]) if is_way_out else approval.title,
        action="",
        arguments="",
        fields=(),
        changes=(),
        permits=(),
    )
