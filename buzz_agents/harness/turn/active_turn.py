"""A turn while it runs, and the prompt that it sends."""

import asyncio
import uuid
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from buzz_agents.harness import message_dates
from buzz_agents.harness.acp.pool import Slot
from buzz_agents.harness.acp.runtime import Block, Runtime
from buzz_agents.harness.acp.session import AcpSession
from buzz_agents.harness.acp.transcript import Transcript
from buzz_agents.harness.scheduling.commands import ScheduledTurn
from buzz_agents.harness.scheduling.request import AgentRequest, ConversationKey
from buzz_core.protocol import tags
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.chat.channels import Channel


@dataclass(frozen=True)
class PreparedPrompt:
    runtime: Runtime
    session: AcpSession
    blocks: list[Block]
    command: str | None = None
    """One of the runtime's own /commands, which is then the only block."""
    day: date = field(default_factory=date.today)
    """The day whose budget it counts toward."""


class SentPrompt(NamedTuple):
    prompt: PreparedPrompt
    transcript: Transcript


@dataclass(eq=False)
class ActiveTurn:
    """A scheduled turn, with what it holds while it runs."""

    scheduled: ScheduledTurn
    channel: Channel | None
    """A heartbeat has none."""
    slot: Slot
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    began: tags.Order = field(default_factory=tags.next_timestamp)
    session_id: str | None = None
    needs_closing_text: bool = False
    has_old_session: bool = False
    """Whether its session had worked before it, so that a new one might do better."""
    bookings: list[asyncio.Future[Spend]] = field(default_factory=list)
    work: asyncio.Task[bool] | None = None
    prompted: SentPrompt | None = None
    prompted_with: list[AgentRequest] = field(default_factory=list)
    task_sections: list[str] = field(default_factory=list)
    """What the model is to be told of its task's checkout."""
    is_over: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self.posts_from = message_dates.next_in(self.key.channel)
        """Its messages are dated after this."""

    @property
    def key(self) -> ConversationKey:
        return self.scheduled.key

    @property
    def requests(self) -> list[AgentRequest]:
        """Steering adds to these, and a deletion takes from them, at any await."""
        return self.scheduled.requests

    @property
    def asker(self) -> AgentRequest | None:
        """The request in whose name it asks the owner."""
        askers = [x for x in self.prompted_with if x in self.requests] or self.requests
        return askers[-1] if askers else None

    async def spend(self) -> Spend:
        """Wait until what it has used is booked, which may take a look at the prices."""
        return sum([await asyncio.shield(each) for each in self.bookings], Spend())

    def cancel(self) -> None:
        if self.work:
            self.work.cancel()
