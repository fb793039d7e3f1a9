"""A session's model, effort and mode. ACP has config options for them, and two older ways."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from buzz_agents.config.runtimes import RuntimeSpec
from buzz_core.protocol.agents.observer import convert_payload
from buzz_core.protocol.agents.sessions import OptionKind, OptionValue, SessionOption
from buzz_core.text import one_line

Request = tuple[str, dict[str, str]]
"""A method and its parameters, without the session's id."""

_CATEGORIES = {
    OptionKind.MODEL: "model",
    OptionKind.EFFORT: "thought_level",
    OptionKind.MODE: "mode",
}
# The field of a session's answer, and the names of its list, its current value and an item's id.
_OLDER_WAYS = {
    OptionKind.MODEL: ("models", "availableModels", "currentModelId", "modelId"),
    OptionKind.MODE: ("modes", "availableModes", "currentModeId", "id"),
}
_OLDER_METHODS = {
    OptionKind.MODEL: ("session/set_model", "modelId"),
    OptionKind.MODE: ("session/set_mode", "modeId"),
}


class _ConfigOption(msgspec.Struct, rename="camel"):
    id: str
    category: str | None = None
    current_value: str = ""
    options: list[dict[str, Any]] = []

    def values(self) -> tuple[OptionValue, ...]:
        flat = (each for group in self.options for each in _items(group.get("options", [group])))
        return tuple(_value(each, "value") for each in flat)


@dataclass
class SessionOptions:
    spec: RuntimeSpec
    _config: list[_ConfigOption] = field(default_factory=list)
    _older: dict[OptionKind, SessionOption] = field(default_factory=dict)

    def take_answer(self, answer: object) -> None:
        """Read the answer to opening a session, or to setting an option."""
        fields = answer if isinstance(answer, dict) else {}
        self.take_config(fields.get("configOptions"))
        for kind, (name, listed, current, id_) in _OLDER_WAYS.items():
            if isinstance(group := fields.get(name), dict):
                values = tuple(_value(each, id_) for each in _items(group.get(listed)))
                self._older[kind] = SessionOption(str(group.get(current) or ""), values)

    def take_config(self, options: object) -> None:
        """An option in a shape that we do not know is passed over."""
        known = (convert_payload(each, _ConfigOption) for each in _items(options))
        self._config = [*filter(None, known)] or self._config

    def set_current(self, kind: OptionKind, value: str) -> None:
        if option := self._config_option(_CATEGORIES[kind]):
            option.current_value = value
        elif kind in _OLDER_WAYS:
            older = self._older.get(kind)
            self._older[kind] = SessionOption(value, older.values if older else ())

    def get(self, kind: OptionKind) -> SessionOption | None:
        config = self._config_option(_CATEGORIES[kind])
        option = (
            SessionOption(config.current_value, config.values())
            if config
            else self._older.get(kind)
        )
        plan = self._plan_option if kind is OptionKind.MODE else None
        if option and plan:  # To its owner it is one more mode.
            is_on = plan.current_value == self.spec.plan_mode
            planning = (x for x in plan.values() if x.value == self.spec.plan_mode)
            current = self.spec.plan_mode if is_on else option.current
            return SessionOption(current, (*option.values, *planning))
        return option

    def current(self, kind: OptionKind) -> str:
        option = self.get(kind)
        return option.current if option else ""

    def offers(self, kind: OptionKind, value: str) -> bool:
        option = self.get(kind)
        return option is not None and any(each.value == value for each in option.values)

    def requests_for(self, kind: OptionKind, value: str) -> list[Request]:
        """Return what to send so that an option has this value."""
        requests = []
        if kind is OptionKind.MODE and (plan := self._plan_option):
            if value == self.spec.plan_mode:
                asking = self.requests_for(kind, self.spec.asking_mode)
                return [*asking, _set(plan, value)]
            if plan.current_value == self.spec.plan_mode:
                others = (x.value for x in plan.values() if x.value != self.spec.plan_mode)
                requests.append(_set(plan, next(others, "default")))
        if option := self._config_option(_CATEGORIES[kind]):
            requests.append(_set(option, value))
        elif kind in _OLDER_METHODS:
            method, name = _OLDER_METHODS[kind]
            requests.append((method, {name: value}))
        return requests

    @property
    def _plan_option(self) -> _ConfigOption | None:
        return self._config_option(self.spec.plan_option) if self.spec.plan_option else None

    def _config_option(self, category: str) -> _ConfigOption | None:
        return next((x for x in self._config if category in (x.category, x.id)), None)


def _set(option: _ConfigOption, value: str) -> Request:
    return "session/set_config_option", {"configId": option.id, "value": value}


def _items(listed: object) -> list[dict[str, Any]]:
    return [x for x in listed if isinstance(x, dict)] if isinstance(listed, list) else []


def _value(item: dict[str, Any], id_: str) -> OptionValue:
    value = str(item.get(id_))
    name, note = str(item.get("name") or value), str(item.get("description") or "")
    return OptionValue(value, one_line(name, 60), one_line(note, 80))
