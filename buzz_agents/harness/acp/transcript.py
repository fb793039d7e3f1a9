"""What a runtime has said and used in one turn."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_core.protocol.agents.observer import SessionUpdate, convert_payload
from buzz_core.protocol.agents.usage import TokenCounts

_MAX_CLOSING_CHARACTERS = 1_000_000
_IMPLAUSIBLE = 10**12
_FROM_THE_MODEL = ("agent_message_chunk", "agent_thought_chunk", "plan")


@dataclass
class SessionTotals:
    """Runtimes count these for a whole session, so a turn's share is a difference."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0


@dataclass
class Transcript:
    totals: SessionTotals
    counts: TokenCounts = field(default_factory=TokenCounts)
    context_tokens: int = 0
    """The size of the last request to the model, which is the least that the turn has used."""
    stop_reason: str = "error"
    goose_run: str | None = None
    _text: str = ""
    _has_spoken: bool = False
    _tool_calls: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def closing_text(self) -> str:
        return self._text.strip()

    @property
    def has_done_anything(self) -> bool:
        return bool(self._tool_calls or self.context_tokens or self.counts != TokenCounts())

    @property
    def has_begun(self) -> bool:
        """Whether the model has been heard from. A runtime sends other updates of its own."""
        return self._has_spoken or bool(self._tool_calls)

    def take(self, update: SessionUpdate) -> None:
        self._has_spoken |= update.session_update in _FROM_THE_MODEL
        if update.session_update == "agent_message_chunk":
            self._text += update.text[: _MAX_CLOSING_CHARACTERS - len(self._text)]
        elif update.session_update == "usage_update":
            self._count(update)
        elif update.tool_call_id:
            self.tool_call(update)
        if update.session_update == "tool_call":
            self._text = ""  # What came before a tool call was narration, not the answer.
        match update.meta:
            case {"goose": {"activeRunId": run}}:
                self.goose_run = run
            case {"voidsMessage": True}:  # buzz-agent's stream broke, and it starts over.
                self._text = ""

    def tool_call(self, update: SessionUpdate) -> ToolCall:
        """Merge an update into what is known of its call, since each may be partial."""
        known = self._tool_calls.setdefault(update.tool_call_id, {})
        reported = {"title": update.title, "kind": update.kind, "arguments": update.raw_input}
        reported |= {
            "locations": _about_files(update.locations),
            "diffs": _about_files(update.content),
        }
        known |= {name: value for name, value in reported.items() if value is not None}
        return ToolCall(**known)

    def finish(self, response: object) -> None:
        fields = response if isinstance(response, dict) else {}
        self.stop_reason = str(fields.get("stopReason"))
        reported = convert_payload(fields.get("usage"), TokenCounts)
        if (
            reported
            and reported.total_tokens is not None
            and 0 <= reported.total_tokens < _IMPLAUSIBLE
        ):
            self.counts = msgspec.structs.replace(reported, cost_usd=self.counts.cost_usd)

    def _count(self, update: SessionUpdate) -> None:
        self.context_tokens = min(max(update.used or self.context_tokens, 0), _IMPLAUSIBLE)
        in_dollars = update.cost.amount if update.cost and update.cost.currency == "USD" else None
        now = msgspec.structs.asdict(self.counts)
        for name, field_name, total in (
            ("input_tokens", "input_tokens", update.accumulated_input_tokens),
            ("output_tokens", "output_tokens", update.accumulated_output_tokens),
            ("cost", "cost_usd", update.accumulated_cost if in_dollars is None else in_dollars),
        ):
            if total is not None and 0 <= total < _IMPLAUSIBLE:
                now[field_name] = (now[field_name] or 0) + max(
                    total - getattr(self.totals, name), 0
                )
                setattr(self.totals, name, total)
        if now["input_tokens"] is not None:
            now["total_tokens"] = now["input_tokens"] + (now["output_tokens"] or 0)
        self.counts = TokenCounts(**now)


def _about_files(items: object) -> list[dict[str, Any]] | None:
    listed = convert_payload(items, list[dict[str, Any]]) or ()
    return [each for each in listed if isinstance(each.get("path"), str)] or None
