"""A request to the agent, its states, and the conversation that it belongs to."""

from enum import Enum, auto
from typing import NamedTuple, Self

import msgspec

from buzz_agents.harness.guests import Guests
from buzz_agents.harness.scheduling.request_approvals import RequestApprovals
from buzz_core.nostr import Event
from buzz_core.protocol.chat.messages import Message, Thread
from buzz_core.protocol.kinds import JOB_KINDS
from buzz_core.protocol.tags import Order
from buzz_core.protocol.tasks.controls import FollowUp


class RequestState(Enum):
    """Only the `Scheduler` changes a request's state. The last two are final, but see `reopen`."""

    QUEUED = auto()
    """Waiting for its first turn."""
    REQUEUED = auto()
    """Waiting for another turn, after one that failed, was interrupted or passed it over."""
    PAUSED = auto()
    """Waiting for a person, after too many turns that only agents asked for."""
    ASKING = auto()
    """Waiting for its owner to answer an approval, with no turn."""
    STEERING = auto()
    """Offered to a running turn, whose runtime has yet to accept or decline it."""
    RUNNING = auto()
    ENDED = auto()
    """Answered, refused, failed or cancelled."""
    WITHDRAWN = auto()
    """Its message was deleted, so nothing more is posted about it."""


class AgentRequest(msgspec.Struct, eq=False):
    """A message or a job that needs a turn. The ledger stores it under these field names."""

    event: Event
    channel: str
    text: str
    """As last edited."""
    tag: str
    """Which rule it matched."""
    is_addressed: bool
    """Whether it was meant for this agent, and not only overheard."""
    is_from_person: bool
    is_inline: bool
    """Whether the answer is not put in a thread, as at the top level of a DM."""
    state: RequestState = RequestState.QUEUED
    prompted_at: Order | None = None
    """When the model first saw it. What the agent posted there afterwards is its answer."""
    was_interrupted: bool = False
    """Whether a newer message, and not a failure, ended its last turn."""
    needs_own_turn: bool = msgspec.field(default=False, name="is_alone")
    """Whether it must not share a turn with other threads."""
    is_broadcast: bool = False
    """Whether its answer is also to show outside the thread."""
    is_command: bool = False
    """Whether it is the owner's, and has the form of one of the runtime's /commands."""
    crashes: int = 0
    delays: int = 0
    """How often a provider's limit has put it off."""
    not_before: float = 0
    job: Event | None = None
    """The request of the job that its turn works on. `event` is that, or the end of a child."""
    job_thread: str | None = msgspec.field(default=None, name="place")
    """The root of the thread that its jobs are shown in."""
    is_by_thread: bool = False
    """Whether its thread is a conversation apart from the channel's others."""
    task: str | None = None
    """The id of the task in whose checkout it is worked on."""
    guests: str = ""
    """`Guests` as text. Empty if it is the owner's."""
    approvals: RequestApprovals = msgspec.field(default_factory=RequestApprovals, name="asking")

    def for_job(self, job: Event | None, thread: str | None) -> Self:
        self.job = job
        self.job_thread = thread
        self.is_inline = thread is None
        return self

    @property
    def is_delegated(self) -> bool:
        """Whether it is a job, or the results of some."""
        return self.event.kind in JOB_KINDS

    @property
    def goes_alone(self) -> bool:
        return self.is_delegated or self.is_command or FollowUp.of(self.event) is not None

    @property
    def id(self) -> str:
        return self.event.id

    @property
    def author(self) -> str:
        return self.event.pubkey

    @property
    def root(self) -> str:
        thread = Thread.of(self.event)
        return self.job_thread or (thread.root if thread else self.id)

    @property
    def delegates_within(self) -> str:
        """The job or the message under which its turn's jobs belong."""
        return self.job.id if self.job else self.root

    @property
    def is_top_level(self) -> bool:
        return self.root == self.id

    @property
    def answer_thread(self) -> Thread | None:
        return None if self.is_inline else Thread.under(self.root)

    @property
    def needs_reply(self) -> bool:
        """Whether a person wrote it to the agent, and so must get an answer or a reason."""
        return self.is_addressed and self.is_from_person and not self.is_delegated

    def is_answered_by(self, message: Message) -> bool:
        """A job is answered only by its result."""
        return self.job is None and self.has_reply(message)

    def has_reply(self, message: Message) -> bool:
        return self.shares_thread_with(message) and self.was_prompted_before(message)

    def shares_thread_with(self, message: Message) -> bool:
        is_inline = self.is_inline and message.thread is None and message.channel == self.channel
        return message.root == self.root or is_inline

    def was_prompted_before(self, message: Message) -> bool:
        if self.prompted_at is None or self.approvals.is_put_aside:
            return False
        return message.order >= self.prompted_at


class ConversationKey(NamedTuple):
    """A conversation has one session. Guests have their own, since a session remembers."""

    channel: str
    thread: str | None = None
    guests: Guests = Guests()
    task: str | None = None
    """In a direct message, each task has a session of its own and no thread."""

    @property
    def place(self) -> "ConversationKey":
        """The conversations of one place have one turn at a time."""
        return ConversationKey(self.channel, self.thread)

    def includes(self, other: "ConversationKey") -> bool:
        """A whole channel includes its threads, and either includes its guests' conversations."""
        is_there = self.channel == other.channel and self.thread in (None, other.thread)
        return is_there and self.task in (None, other.task)


HEARTBEAT = ConversationKey("heartbeat")
"""Heartbeats are in no channel, and have a session of their own."""


def conversation_of(request: AgentRequest) -> ConversationKey:
    return ConversationKey(
        request.channel,
        (request.task or request.root) if request.is_by_thread else None,
        Guests.parse(request.guests),
        request.task,
    )
