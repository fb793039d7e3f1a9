"""An event that the agent owes a turn."""

from typing import Self

import msgspec

from buzz_core.nostr import Event
from buzz_core.protocol.kinds import JOB_KINDS
from buzz_core.protocol.messages import Message, RequestStatus, Thread
from buzz_core.protocol.tags import Order


class AgentRequest(msgspec.Struct, eq=False):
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
    prompted_at: Order | None = None
    """When the model first saw it. What the agent posted there afterwards is its answer."""
    was_interrupted: bool = False
    """Whether a newer message, and not a failure, ended its last turn."""
    is_alone: bool = False
    """Whether it must have a prompt to itself, having been passed over in a shared one."""
    is_broadcast: bool = False
    """Whether its answer is also to show outside the thread."""
    crashes: int = 0
    delays: int = 0
    standing: RequestStatus | None = None
    not_before: float = 0
    job: Event | None = None
    """The request of the job that its turn works on. `event` is that, or the end of a child."""
    place: str | None = None
    """The root of the thread that its jobs are shown in."""

    def for_job(self, job: Event | None, place: str | None) -> Self:
        self.job, self.place, self.is_inline = job, place, place is None
        return self

    @property
    def is_delegated(self) -> bool:
        """Whether it is a job, or the results of some. Each has a turn to itself."""
        return self.event.kind in JOB_KINDS

    @property
    def id(self) -> str:
        return self.event.id

    @property
    def author(self) -> str:
        return self.event.pubkey

    @property
    def root(self) -> str:
        thread = Thread.of(self.event)
        return self.place or (thread.root if thread else self.id)

    @property
    def is_top_level(self) -> bool:
        return self.root == self.id

    @property
    def answer_thread(self) -> Thread | None:
        return None if self.is_inline else Thread.under(self.root)

    @property
    def is_owed_words(self) -> bool:
        return self.is_addressed and self.is_from_person and not self.is_delegated

    def is_answered_by(self, message: Message) -> bool:
        """A job is answered only by its result."""
        return self.job is None and self.is_met_by(message)

    def is_met_by(self, message: Message) -> bool:
        return self.is_place_of(message) and self.precedes(message)

    def is_place_of(self, message: Message) -> bool:
        is_inline = self.is_inline and message.thread is None and message.channel == self.channel
        return message.root == self.root or is_inline

    def precedes(self, message: Message) -> bool:
        return self.prompted_at is not None and message.order >= self.prompted_at
