"""What a provider says of a model: its sizes, and the levels of effort that it takes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
USUAL_EFFORTS = ("low", "medium", "high")
LOOKUP_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class ModelFacts:
    context_tokens: int | None = None
    output_tokens: int | None = None
    efforts: tuple[str, ...] = EFFORTS
    """All of them, if the provider does not say."""
    remedy: str = "Give the model a larger context."
    is_local: bool = False
    """Whether its user sets the size, which may then differ at the next turn."""
    cuts_prompts: bool = False
    """Whether the server is known to cut a prompt that is too long, with no error."""


def token_count(value: object) -> int | None:
    return value if type(value) is int and 0 < value < 10**10 else None


def nearest_effort(wanted: str, offered: Sequence[str]) -> str:
    """Return the level to send, or "" for none. Reasoning is turned off only if that is wanted."""
    levels = [each for each in offered if each != "none" or wanted == "none"]
    if not wanted or not levels:
        return ""
    return min(levels, key=lambda each: abs(EFFORTS.index(each) - EFFORTS.index(wanted)))


def efforts_after_refusal(offered: Sequence[str], refused: str, message: str) -> tuple[str, ...]:
    """A refusal often lists the levels that the model takes."""
    others = [each for each in offered if each != refused]
    if named := tuple(each for each in others if re.search(rf"\b{each}\b", message)):
        return named
    return () if refused in USUAL_EFFORTS else tuple(x for x in others if x in USUAL_EFFORTS)
