"""Read the models, efforts and modes in an ACP runtime's answer to opening a session."""

from collections.abc import Iterable
from typing import Any

import msgspec

from buzz_core.protocol.agents.observer import convert_payload
from buzz_core.protocol.agents.sessions import OptionKind, OptionValue, SessionOption
from buzz_core.text import one_line

CATEGORIES = {
    OptionKind.MODEL: "model",
    OptionKind.EFFORT: "thought_level",
    OptionKind.MODE: "mode",
}
# The field of a session's answer, and the names of its list, its current value and an item's id.
_OLDER_WAYS = {
    OptionKind.MODEL: ("models", "availableModels", "currentModelId", "modelId"),
    OptionKind.MODE: ("modes", "availableModes", "currentModeId", "id"),
}


class ConfigOption(msgspec.Struct, rename="camel"):
    id: str
    category: str | None = None
    current_value: str = ""
    options: list[dict[str, Any]] = []

    def values(self) -> tuple[OptionValue, ...]:
        flat = (each for group in self.options for each in _items(group.get("options", [group])))
        return tuple(_value(each, "value") for each in flat)


def config_options(listed: object) -> list[ConfigOption]:
    """An option in a shape that we do not know is passed over."""
    return [*filter(None, (convert_payload(each, ConfigOption) for each in _items(listed)))]


def older_options(answer: dict[str, Any]) -> dict[OptionKind, SessionOption]:
    found = {}
    for kind, (name, listed, current, id_) in _OLDER_WAYS.items():
        if isinstance(group := answer.get(name), dict):
            values = tuple(_value(each, id_) for each in _items(group.get(listed)))
            found[kind] = SessionOption(str(group.get(current) or ""), values)
    return found


def find(options: Iterable[ConfigOption], category: str) -> ConfigOption | None:
    return next((x for x in options if category in (x.category, x.id)), None)


def models_in(answer: dict[str, Any]) -> SessionOption | None:
    if config := find(config_options(answer.get("configOptions")), CATEGORIES[OptionKind.MODEL]):
        return SessionOption(config.current_value, config.values())
    return older_options(answer).get(OptionKind.MODEL)


def _items(listed: object) -> list[dict[str, Any]]:
    return [x for x in listed if isinstance(x, dict)] if isinstance(listed, list) else []


def _value(item: dict[str, Any], id_: str) -> OptionValue:
    value = str(item.get(id_))
    name, note = str(item.get("name") or value), str(item.get("description") or "")
    return OptionValue(value, one_line(name, 60), one_line(note, 80))
