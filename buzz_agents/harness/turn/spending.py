"""Book what a turn used: in the ledger for the budget, and in a usage record for the owner."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial

from buzz_agents.harness import prices
from buzz_agents.harness.acp.metering import MeasuredUsage, Tokens
from buzz_agents.harness.acp.session import AcpSession
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output.observer import iso_now
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.prices import Prices
from buzz_agents.harness.scheduling.request import AgentRequest, ConversationKey
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.model_question import ModelAnswer
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.agents.usage import Spend, TokenCounts, Usage
from buzz_core.text import one_line

_STOP_REASONS = ("end_turn", "max_tokens", "cancelled", "error")


@dataclass(frozen=True, kw_only=True)
class TurnUsage:
    key: ConversationKey | None
    session: AcpSession | None
    """A router's question to its model has none."""
    measured: MeasuredUsage
    channel: str | None
    turn_id: str
    stop_reason: str
    request: AgentRequest | None
    model: str | None = None
    """If it has no session to say so."""


@dataclass(kw_only=True)
class SpendRecorder:
    config: HarnessConfig
    ledger: Ledger
    publisher: Publisher
    background_tasks: BackgroundTasks
    on_booked: Callable[[ConversationKey, Spend], None]

    def __post_init__(self) -> None:
        self._unpriced: set[str | None] = set()

    def book(self, used: TurnUsage) -> asyncio.Task[Spend]:
        """The tokens count at once. An estimated cost follows, even if the turn is cancelled."""
        measured = used.measured
        self.ledger.spend(date.today(), Spend(0, measured.tokens.total_tokens, measured.cost or 0))
        return self.background_tasks.spawn(self._price_and_record(used))

    def book_answer(self, answer: ModelAnswer, request: AgentRequest) -> asyncio.Task[Spend]:
        read, written = answer.input_tokens, answer.output_tokens
        measured = MeasuredUsage(Tokens(read + written, read, written), False, answer.cost)
        used = TurnUsage(
            key=None,
            session=None,
            measured=measured,
            channel=request.channel,
            turn_id=request.id,
            stop_reason="end_turn",
            request=request,
            model=answer.model,
        )
        return self.book(used)

    async def _price_and_record(self, used: TurnUsage) -> Spend:
        tokens, cost = used.measured.tokens, used.measured.cost
        model = self._model_of(used.session) if used.session else used.model
        is_estimate = False
        if cost is None and tokens.total_tokens:
            if found := await prices.of_model(model) if model else None:
                cost, is_estimate = _cost_of(tokens, found), True
                self.ledger.spend(date.today(), Spend(cost=cost))
            elif not (used.session and used.session.meter.booked.cost):
                self._warn_of_no_price(model, used.request)
        counts = TokenCounts(cost_usd=cost)
        if tokens.total_tokens:
            written = tokens.output_tokens
            counts = TokenCounts(tokens.total_tokens - written, written, tokens.total_tokens, cost)
        usage = Usage(
            harness="buzz-acp",
            timestamp=iso_now(),
            model=model,
            channel_id=used.channel,
            session_id=used.session.id if used.session else None,
            turn_id=used.turn_id,
            turn=counts,
            delta_reliable=not used.measured.are_estimated,
            cost_is_estimate=is_estimate,
            stop_reason=used.stop_reason if used.stop_reason in _STOP_REASONS else "unknown",
        )
        if self.config.identity.attestation and self.config.owner:  # A relay checks the link.
            seal = partial(usage.encrypt, self.config.identity.keys, self.config.owner)
            self.background_tasks.spawn(self.publisher.publish(seal))
        spend = Spend(0, tokens.total_tokens, cost or 0)
        if used.key:
            self.on_booked(used.key, spend + Spend(turns=1))
        return spend

    def _model_of(self, session: AcpSession) -> str | None:
        variables = self.config.variables | dict(os.environ)
        chosen = session.options.current(OptionKind.MODEL) or self.config.model
        return chosen or variables.get(session.spec.model_variable)

    def _warn_of_no_price(self, model: str | None, request: AgentRequest | None) -> None:
        if self.config.budget.cost and request and model not in self._unpriced:
            self._unpriced.add(model)
            which = f"“{one_line(model, 80)}”" if model else "my model"
            text = (
                f"I know no price for {which}, so my budget in dollars does not count these "
                "turns. My owner can set one in tokens."
            )
            self.background_tasks.spawn(self.publisher.notify([request], text))


def _cost_of(tokens: Tokens, price: Prices) -> float:
    """Runtimes differ on whether the input includes the cache, and the output the reasoning."""
    total, given, written, cache_read, cache_written = tokens.counts()
    cached = cache_read + cache_written
    read = max(min(given, total - written - cached), 0)
    written = max(total - read - cached, 0)
    amounts = (read, written, cache_read, cache_written)
    return sum(amount * each for amount, each in zip(amounts, price, strict=True))
