"""An agent's session in a channel, as its owner sees and steers it through observer frames."""

from enum import StrEnum

import msgspec

STATE = "session_state"
"""A telemetry kind whose payload is a `SessionState`, and the control that asks for one."""
SET_OPTION, COMPLETE_PATH = "set_option", "complete_path"
SWITCH_MODEL = "switch_model"
"""Buzz's control for what `SET_OPTION` does with a model."""
CONFLICT = "conflict"
"""The status of a control that failed because something else had changed, or was in the way."""
RESULT = "control_result"
"""A telemetry kind whose payload is a `ControlResult`."""


class OptionKind(StrEnum):
    MODEL = "model"
    EFFORT = "effort"
    MODE = "mode"


class OptionValue(msgspec.Struct, frozen=True, omit_defaults=True):
    value: str
    name: str
    note: str = ""


class SessionOption(msgspec.Struct, frozen=True):
    current: str
    values: tuple[OptionValue, ...]

    @property
    def current_name(self) -> str:
        return next((x.name for x in self.values if x.value == self.current), self.current)


class RuntimeCommand(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    """Without its slash."""
    description: str = ""


class SessionState(msgspec.Struct, frozen=True, omit_defaults=True):
    """Every text in it is the runtime's, and each field is empty where that says nothing."""

    options: dict[OptionKind, SessionOption] = {}
    plan_mode: str = ""
    """The value of the mode in which it plans, and changes nothing."""
    commands: tuple[RuntimeCommand, ...] = ()
    context_used: int = 0
    context_size: int = 0
    asks: bool | None = None
    """Whether the runtime now asks before it acts. `None` if we do not know that runtime."""


class ControlResult(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    type: str
    status: str
    request_id: str | None = None
    error: str = ""
    state: SessionState | None = None
    paths: tuple[str, ...] = ()
    text: str = ""
    """What was done, for the owner to read."""
    value: str = ""
    """For a program to read, as the `TaskControl` says."""
