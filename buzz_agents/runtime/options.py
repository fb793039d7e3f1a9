"""A session's model and effort, as ACP's config options."""

from collections.abc import Sequence

from buzz_agents.runtime.llm.client import LlmClient
from buzz_agents.runtime.llm.facts import EFFORTS, nearest_effort
from buzz_agents.runtime.session import ChatSession
from buzz_core.errors import InvalidInput

_DEFAULT = "default"


def choose(session: ChatSession, option: str, value: str) -> None:
    """Any model can be named, since a provider's list may leave out aliases."""
    if option == "model" and value and value.isprintable():
        session.model = value
    elif option == "effort" and value in (_DEFAULT, *EFFORTS):
        session.effort = "" if value == _DEFAULT else value
    else:
        levels = ", ".join((_DEFAULT, *EFFORTS))
        raise InvalidInput(f"The options are `model`, a model's name, and `effort`: {levels}.")


def config_options(session: ChatSession, llm: LlmClient) -> list[dict[str, object]]:
    models = [*dict.fromkeys((session.model, *llm.catalog.names))]
    options = [_select("model", "model", session.model, models)]
    if levels := llm.catalog.facts(session.model).efforts:
        current = nearest_effort(session.effort, levels) or _DEFAULT
        options.append(_select("effort", "thought_level", current, (_DEFAULT, *levels)))
    return options


def _select(id_: str, category: str, current: str, values: Sequence[str]) -> dict[str, object]:
    return {
        "id": id_,
        "name": id_.title(),
        "category": category,
        "type": "select",
        "currentValue": current,
        "options": [{"value": each, "name": each} for each in values],
    }
