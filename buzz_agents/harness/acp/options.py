"""A session's model, effort and mode. ACP has config options for them, and two older ways."""

from dataclasses import dataclass, field

from buzz_agents.config.runtimes import RuntimeSpec
from buzz_core.protocol.agents import runtime_options
from buzz_core.protocol.agents.runtime_options import CATEGORIES, ConfigOption
from buzz_core.protocol.agents.sessions import OptionKind, SessionOption

Request = tuple[str, dict[str, str]]
"""A method and its parameters, without the session's id."""

_OLDER_METHODS = {
    OptionKind.MODEL: ("session/set_model", "modelId"),
    OptionKind.MODE: ("session/set_mode", "modeId"),
}


@dataclass
class SessionOptions:
    spec: RuntimeSpec
    _config: list[ConfigOption] = field(default_factory=list)
    _older: dict[OptionKind, SessionOption] = field(default_factory=dict)

    def take_answer(self, answer: object) -> None:
        """Read the answer to opening a session, or to setting an option."""
        fields = answer if isinstance(answer, dict) else {}
        self.take_config(fields.get("configOptions"))
        self._older |= runtime_options.older_options(fields)

    def take_config(self, options: object) -> None:
        self._config = runtime_options.config_options(options) or self._config

    def set_current(self, kind: OptionKind, value: str) -> None:
        if option := self._config_option(CATEGORIES[kind]):
            option.current_value = value
        elif kind in _OLDER_METHODS:
            older = self._older.get(kind)
            self._older[kind] = SessionOption(value, older.values if older else ())

    def get(self, kind: OptionKind) -> SessionOption | None:
        config = self._config_option(CATEGORIES[kind])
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
        if option := self._config_option(CATEGORIES[kind]):
            requests.append(_set(option, value))
        elif kind in _OLDER_METHODS:
            method, name = _OLDER_METHODS[kind]
            requests.append((method, {name: value}))
        return requests

    @property
    def _plan_option(self) -> ConfigOption | None:
        return self._config_option(self.spec.plan_option) if self.spec.plan_option else None

    def _config_option(self, category: str) -> ConfigOption | None:
        return runtime_options.find(self._config, category)


def _set(option: ConfigOption, value: str) -> Request:
    return "session/set_config_option", {"configId": option.id, "value": value}
