"""Count what one turn used, from runtimes that report a turn, a request or a whole session."""

from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from buzz_agents.config.runtimes import TokenReport
from buzz_agents.harness.state.ledger import SessionTotals
from buzz_core.protocol.agents.observer import SessionUpdate, convert_payload

N = TypeVar("N", int, float)

_IMPLAUSIBLE = 10**12
_MAX_COST_FACTOR = 20
"""A turn's price for a token is never this many times its session's so far."""


class Tokens(msgspec.Struct, frozen=True, rename="camel"):
    """As ACP's `Usage`."""

    total_tokens: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_read_tokens: int | None = None
    cached_write_tokens: int | None = None

    def counts(self) -> list[int]:
        return [each or 0 for each in msgspec.structs.astuple(self)]


@dataclass(frozen=True)
class MeasuredUsage:
    tokens: Tokens
    are_estimated: bool
    cost: float | None
    """In dollars, if the runtime's own figure can be used."""


@dataclass
class SessionMeter:
    """A session's running totals. It is told each update, and `measure` ends a turn."""

    report: TokenReport = TokenReport.TURN
    booked: SessionTotals = field(default_factory=SessionTotals)
    is_resumed: bool = False
    """Whether `booked` is from another process. A runtime may have kept its totals, or not."""
    is_known: bool = True
    """False if it was resumed with no record of what had been booked."""
    _input: int | None = None
    _output: int = 0
    _cost: float | None = None
    _since_start: Tokens = field(default_factory=Tokens)
    _last_size: int = 0
    _sizes: dict[int, int] = field(default_factory=dict)
    """The size of each of the turn's requests to the model, by its number."""

    @property
    def has_unbooked_totals(self) -> bool:
        tokens = self._input is not None and self._input != self.booked.input_tokens
        return tokens or (self._cost is not None and self._cost != self.booked.cost)

    def take(self, update: SessionUpdate, request_number: int | None) -> None:
        in_dollars = update.cost.amount if update.cost and update.cost.currency == "USD" else None
        cost = update.accumulated_cost if in_dollars is None else in_dollars
        if _is_plausible(cost):
            self._cost = cost
        if _is_plausible(update.accumulated_input_tokens):
            self._input = update.accumulated_input_tokens
            output = update.accumulated_output_tokens
            self._output = output if output and _is_plausible(output) else 0
        if request_number is not None and update.used and _is_plausible(update.used):
            self._sizes[request_number] = self._last_size = update.used

    def start_from_here(self) -> None:
        """Totals that come before the model is asked anything are those of earlier turns."""
        if self.is_resumed and (self._input is not None or self._cost is not None):
            self._book(0)

    def measure(self, usage: object, requests: int, *, is_cut: bool = False) -> MeasuredUsage:
        """`usage` is from the answer to the prompt, if there was one. A turn that `is_cut` short
        may report nothing, though the model has worked.
        """
        reported = convert_payload(usage, Tokens)
        if reported and not all(map(_is_plausible, reported.counts())):
            reported = None
        tokens, are_estimated = self._tokens(reported, requests, is_cut)
        cost = self._cost_of(tokens)
        self._book(tokens.total_tokens)
        return MeasuredUsage(tokens, are_estimated, cost)

    def _tokens(self, reported: Tokens | None, requests: int, is_cut: bool) -> tuple[Tokens, bool]:
        if self.report is TokenReport.SINCE_START:  # A turn without a report counts in the next.
            before, self._since_start = self._since_start, reported or self._since_start
            pairs = zip(self._since_start.counts(), before.counts(), strict=True)
            return Tokens(*(_increase(now, then) for now, then in pairs)), False
        if reported and self.report is TokenReport.TURN and (reported.total_tokens or not is_cut):
            return reported, False
        if self._input is not None and self.is_known:
            booked = self.booked
            has_restarted = self._input < booked.input_tokens
            read = self._input - (0 if has_restarted else booked.input_tokens)
            written = max(self._output - (0 if has_restarted else booked.output_tokens), 0)
            return Tokens(read + written, read, written), False
        if reported and reported.total_tokens:
            return Tokens(*(count * requests for count in reported.counts())), requests > 1
        last = self._last_size if self._sizes or is_cut else 0
        total = sum(self._sizes.get(number, last) for number in range(requests))
        return Tokens(total, total), total > 0

    def _cost_of(self, tokens: Tokens) -> float | None:
        total, booked = self._cost, self.booked
        if not total or not self.is_known:
            return None
        if not (self.is_resumed and booked.cost and booked.tokens):
            return _increase(total, booked.cost)
        # Claude Code keeps its total only after a clean exit, so see which reading fits better.
        expected = booked.cost / booked.tokens * tokens.total_tokens
        cost = min(_increase(total, booked.cost), total, key=lambda each: abs(each - expected))
        return expected if cost == total > expected * _MAX_COST_FACTOR else cost

    def _book(self, tokens: int) -> None:
        old = self.booked
        has_totals = self._input is not None
        has_restarted = self._cost is not None and self._cost <= old.cost and self.is_resumed
        self.booked = SessionTotals(
            input_tokens=self._input if self._input is not None else old.input_tokens,
            output_tokens=self._output if has_totals else old.output_tokens,
            cost=old.cost if self._cost is None else self._cost,
            tokens=tokens + (0 if has_restarted and tokens else old.tokens),
        )
        if has_totals or self._cost is not None:
            self.is_resumed, self.is_known = False, True
        self._sizes = {}


def _is_plausible(number: float | None) -> bool:
    return number is not None and 0 <= number < _IMPLAUSIBLE


def _increase(total: N, before: N) -> N:
    """A total that has fallen has started again from zero."""
    return total - before if total >= before else total
