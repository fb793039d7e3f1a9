"""Daily limits on turns, tokens and cost."""

from buzz_core.protocol.usage import Spend
from buzz_core.text import counted


def why_exhausted(budget: Spend, spent: Spend) -> str | None:
    """Return which limit has been reached, in words for the thread."""
    limits = (
        (budget.turns, spent.turns, counted(budget.turns, "turn")),
        (budget.tokens, spent.tokens, f"{budget.tokens:,} tokens"),
        (budget.cost, spent.cost, f"${budget.cost:,.2f}"),
    )
    reached = next((words for limit, used, words in limits if 0 < limit <= used), None)
    return (
        reached and f"I have used today's budget of {reached}. Ask tomorrow, or once it is raised."
    )
