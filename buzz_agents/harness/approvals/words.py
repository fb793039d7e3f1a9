"""What the model and the channel are told about approvals."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from buzz_agents.harness.acp.session import Answers
from buzz_agents.harness.scheduling.request_approvals import Card
from buzz_core.protocol.agents.approvals import ApprovalKind, ApprovalStatus, Scope
from buzz_core.protocol.agents.permits import Permit, PermitKind

DECIDED = "[Your owner's decision]"
_WAITING = "[Waiting for your owner]"
_WAS_PAUSED = (
    "Your turn was paused for this. If a tool's result says that the call was refused or "
    "cancelled, go by this section instead. Go on from where you were."
)
_MAX_QUOTED_CHARACTERS = 8000
_IN_PUBLIC = {
    PermitKind.HOST: "reach a host",
    PermitKind.READ: "read outside my folder",
    PermitKind.WRITE: "change files outside my folder",
    PermitKind.VARIABLE: "read a variable",
    PermitKind.PUSH: "push to a repository",
}


@dataclass(frozen=True)
class ApprovalResult:
    status: ApprovalStatus
    """It is still pending for a caller that has waited long enough."""
    scope: Scope = Scope.ONCE
    reason: str = ""
    answers: Answers = field(default_factory=dict)
    is_by_hand: bool = True

    @property
    def allows(self) -> bool:
        return self.status is ApprovalStatus.ALLOWED


def in_public(permit: Permit) -> str:
    """Others in the channel must not learn the host, the path or the variable."""
    return _IN_PUBLIC.get(permit.kind, "leave my sandbox")


def public_title(card: Card) -> str:
    return in_public(card.way_out) if card.way_out else card.approval.title


def for_model(card: Card, verdict: ApprovalResult) -> str:
    asked = _asked(card)
    match verdict.status:
        case ApprovalStatus.ALLOWED if card.way_out:
            return now_allowed(card.way_out)
        case ApprovalStatus.ALLOWED if card.approval.kind is ApprovalKind.QUESTION:
            return f"{asked} Your owner answered: {_quoted(verdict.answers or 'yes')}"
        case ApprovalStatus.ALLOWED:
            return (
                f"{asked} Your owner allowed it. It has not happened yet: make exactly the same "
                "call again, and it will pass."
            )
        case ApprovalStatus.DENIED:
            why = f" Their reason: {_quoted(verdict.reason)}" if verdict.reason else ""
            return f"{asked} Your owner said no.{why}"
        case ApprovalStatus.EXPIRED:
            return f"{asked} Nobody answered in time. That is no refusal, but go on without it."
        case ApprovalStatus.PENDING:
            return (
                f"{asked} It is blocked, and your owner has been asked. Do what you can without "
                "it, and end your turn. If they allow it, you get a new turn."
            )
    return f"{asked} That was withdrawn before your owner had answered."


def now_allowed(permit: Permit) -> str:
    return f"Your owner now allows you to {_quoted(str(permit))}. Try what was blocked again."


def steering(words: str, *, is_decided: bool = True) -> str:
    return f"{DECIDED if is_decided else _WAITING}\n{words}"


def sections(notes: Sequence[str], waiting: Sequence[Card], *, was_paused: bool) -> list[str]:
    found = []
    if notes:
        found.append("\n".join([DECIDED, *notes, *([_WAS_PAUSED] if was_paused else [])]))
    if waiting:
        lines = (f"{_asked(x)} Your owner has not answered yet." for x in waiting)
        found.append("\n".join([_WAITING, *lines]))
    return found


def _asked(card: Card) -> str:
    approval = card.approval
    if card.way_out:
        return f"You needed to {_quoted(str(card.way_out))}, outside your sandbox."
    if approval.kind is ApprovalKind.QUESTION:
        return f"You asked your owner: {_quoted(approval.action)}."
    if approval.is_command:  # Its other arguments would look like more lines of it.
        return f"You asked to {approval.title}: {_quoted(approval.action)}."
    # Not an edit's hunks, which hold lines of a file that the model may not be allowed to read.
    exactly = "\n".join(filter(None, (approval.action, approval.arguments)))
    return f"You asked to {approval.title}: {_quoted(exactly)}."


def _quoted(value: object) -> str:
    """On one line, so that it cannot pose as a section of the prompt."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_QUOTED_CHARACTERS else f"{text[:_MAX_QUOTED_CHARACTERS]}…"
