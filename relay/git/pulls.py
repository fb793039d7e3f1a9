"""A pull request as it now stands, worked out from its events as a client does."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.git import reviews, tickets
from buzz_core.protocol.git.tickets import Ticket, TicketStatus, Tip
from buzz_core.protocol.kinds import STATUS_KINDS, Kind
from buzz_core.protocol.reviews import PostedRemark
from buzz_core.review.discussion import Discussion


@dataclass(frozen=True)
class PullState:
    ticket: Ticket
    status: TicketStatus
    commit: str
    proposers: frozenset[str]
    """Its author, and whoever has updated it to that commit."""
    remarks: list[PostedRemark]
    """Those on its current commit."""

    @classmethod
    def of(cls, ticket: Ticket, history: Iterable[Event]) -> Self:
        # An event may name several tickets. It was checked for one, and counts only there.
        own = sorted((x for x in history if tickets.ticket_of(x) == ticket.id), key=tags.order_of)
        statuses = [TicketStatus.of(x) for x in own if x.kind in STATUS_KINDS]
        proposals = [ticket.event, *(x for x in own if x.kind == Kind.PULL_UPDATE)]
        tip = Tip.parse(proposals[-1])
        assert tip, "one with no commit is refused when it is written"
        remarks = (reviews.remark_in(x) for x in own if x.kind == Kind.NOTE)
        current = [each for each in remarks if each.remark.version == tip.commit]
        status = statuses[-1] if statuses else TicketStatus.OPEN
        return cls(ticket, status, tip.commit, tickets.proposers_of(tip.commit, proposals), current)

    def discussion(self, may_judge: Callable[[str], bool]) -> Discussion:
        """Nobody judges what they have proposed."""
        authors = self.proposers
        return Discussion.of(self.remarks, self.commit, lambda x: x not in authors and may_judge(x))
