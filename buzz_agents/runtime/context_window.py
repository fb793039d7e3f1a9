"""How many tokens a session may use, from the user's settings and the provider's facts."""

from dataclasses import dataclass

from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.llm.facts import ModelFacts

CONTEXT_VARIABLE = "BUZZ_AGENT_MAX_CONTEXT_TOKENS"


@dataclass(frozen=True)
class ContextWindow:
    tokens: int
    output_tokens: int
    source: str

    @classmethod
    def of(cls, config: BuzzAgentConfig, facts: ModelFacts) -> "ContextWindow":
        limits, real = config.limits, facts.context_tokens
        is_chosen = "max_context_tokens" in config.chosen_limits
        tokens, output = limits.max_context_tokens, limits.max_output_tokens
        if real and not (is_chosen and tokens <= real):
            share = 2 if "max_output_tokens" in config.chosen_limits else 4
            tokens, output = real, min(output, max(real // share, 1))
            source = "the model's at this provider"
        elif is_chosen:
            source = f"set by {CONTEXT_VARIABLE}"
        else:
            source = f"assumed, since the provider gives none. {CONTEXT_VARIABLE} sets it"
        return cls(tokens, min(output, facts.output_tokens or output), source)

    @property
    def handoff_tokens(self) -> int:
        """How full it may get before it is compacted."""
        return min(self.tokens * 9 // 10, self.tokens - self.output_tokens)
