"""What the scheduler tells its caller to do."""

from dataclasses import dataclass, field
from enum import Enum, auto

from buzz_agents.harness.scheduling.request import AgentRequest, ConversationKey
from buzz_core.protocol.chat.messages import RequestStatus


class TurnState(Enum):
    STARTING = auto()
    """Its prompt is not sent yet, and it has one of the day's turns reserved."""
    PROMPTING = auto()
    PUBLISHING = auto()
    CANCELLED = auto()
    """It has lost its requests, but keeps its conversation and its runtime until it has ended."""


@dataclass(eq=False)
class ScheduledTurn:
    key: ConversationKey
    requests: list[AgentRequest]
    """Those that it still has to answer. A heartbeat has none."""
    state: TurnState = TurnState.STARTING
    offered: list[AgentRequest] = field(default_factory=list)
    spans_threads: bool = False
    """Whether its prompt held requests from several threads."""
    is_put_aside: bool = False
    """Whether it was cancelled to wait for the owner, so that its work will go on."""


@dataclass(frozen=True)
class Notice:
    text: str
    status: RequestStatus | None = None


@dataclass(frozen=True)
class SaveRequests:
    requests: list[AgentRequest]


@dataclass(frozen=True)
class SaveChain:
    channel: str
    length: int


@dataclass(frozen=True)
class SetReaction:
    requests: list[AgentRequest]
    emoji: str


@dataclass(frozen=True)
class PostNotice:
    requests: list[AgentRequest]
    notice: Notice


@dataclass(frozen=True)
class StartTurn:
    turn: ScheduledTurn


@dataclass(frozen=True)
class SteerTurn:
    """Offer a request to a running turn, and report the answer to `steering_answered`."""

    turn: ScheduledTurn
    request: AgentRequest


@dataclass(frozen=True)
class CancelTurn:
    turn: ScheduledTurn


@dataclass(frozen=True)
class EndRequests:
    """Post the notice, if there is one, and forget the requests."""

    requests: list[AgentRequest]
    notice: Notice | None = None


@dataclass(frozen=True)
class WithdrawRequest:
    """Forget a request whose message was deleted, and erase the copies of its text."""

    request: AgentRequest


SchedulerCommand = (
    SaveRequests
    | SaveChain
    | SetReaction
    | PostNotice
    | StartTurn
    | SteerTurn
    | CancelTurn
    | EndRequests
    | WithdrawRequest
)
