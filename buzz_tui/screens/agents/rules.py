"""Set an agent's limits, and choose who may talk to it."""

import msgspec
from msgspec.structs import replace
from textual import on
from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.widgets import Static

from buzz_agents.config.settings import MAX_PROCESSES, AgentLimits, Permissions, SandboxMode
from buzz_agents.hosting import agent_config
from buzz_agents.hosting.agent_config import AgentConfig
from buzz_agents.hosting.agents import AgentHost
from buzz_core.client.state.people import People
from buzz_core.errors import InvalidInput
from buzz_core.nostr import to_npub
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.agents.gates import Gate, RespondTo
from buzz_tui.screens.agents.summary import GATE_NAMES, UNKNOWN_RUNTIME, is_known_runtime
from buzz_tui.screens.common.form import Form, field, focus_on_error, text_input
from buzz_tui.widgets.common.choice import Choice

_GATE_NOTES = ("and my agents that hear only me", "whom I name below", "in its channels; not by DM")
_GATES = {mode: (GATE_NAMES[mode], x) for mode, x in zip(GATE_NAMES, _GATE_NOTES, strict=True)}
_PERMISSIONS = {
    "default": ("Yes", "before commands and edits"),
    "accept-edits": ("Not for edits", "to files in its folder"),
    "dont-ask": ("Refuse", "what it would have asked"),
    "bypass-permissions": ("Never", "except to leave its sandbox"),
}
_SANDBOXES = {SandboxMode.ON: ("On", ""), SandboxMode.OFF: ("Off", "")}
_NUMBERS = {
    "daily_turns": ("Turns", "a day; no limit if empty"),
    "daily_tokens": ("Tokens", "a day; no limit if empty"),
    "daily_cost": ("Dollars", "a day; no limit if empty"),
    "max_agent_turns": ("Chain", "turns with no person, then it pauses"),
    "agents": ("Tasks", f"at once, 1 to {MAX_PROCESSES}; in place, only one"),
}
_VALID = {"max_agent_turns": "1 or more", "agents": f"from 1 to {MAX_PROCESSES}"}


def save_label(agent: AgentConfig) -> str:
    return "save for its next launch" if agent.place else "save and restart it"


def _save_keys(agent: AgentConfig) -> str:
    return f"enter {save_label(agent)}  tab next  esc cancel"


class GateFields(VerticalGroup):
    def __init__(self, people: People, gate: Gate, *, in_a_row: bool = False) -> None:
        super().__init__()
        self._known = people
        self._row_class = "tight" if in_a_row else "field"
        self._mode = Choice(_GATES, gate.mode, in_a_row=in_a_row)
        # Anyone can take a name later, so one that is shown here stands for the key it stood for.
        keys = set(filter(is_hex_id, gate.allowlist))
        self._listed = {people[key].name: key for key in sorted(keys)}
        self._listed |= {to_npub(key): key for key in keys - {*self._listed.values()}}
        self._people = text_input("Names, with commas between", ", ".join(self._listed))
        self._warning = Static(agent_config.SHARED_WARNING, classes="warning")

    def compose(self) -> ComposeResult:
        yield field("Hears", self._mode).add_class(self._row_class)
        yield field("People", self._people, "people").add_class(self._row_class)
        yield self._warning

    def on_mount(self) -> None:
        self._show_mode()

    def read(self) -> Gate:
        if self._mode.value is not RespondTo.ALLOWLIST:
            return Gate(self._mode.value)
        with focus_on_error(self._people):
            names = list(filter(None, map(str.strip, self._people.value.split(","))))
            if not names:
                raise InvalidInput("Name at least one person who may talk to it.")
            keys = frozenset(self._listed.get(x) or self._known.find(x) for x in names)
            return Gate(RespondTo.ALLOWLIST, keys)

    @on(Choice.Changed)
    def _show_mode(self) -> None:
        self.query_one("#people").display = self._mode.value is RespondTo.ALLOWLIST
        self._warning.display = Gate(self._mode.value).is_shared


class GateForm(Form[None]):
    AUTO_FOCUS = "Choice"

    def __init__(self, host: AgentHost, agent: AgentConfig) -> None:
        super().__init__(f"Who may talk to {agent.name}?", "Save", _save_keys(agent))
        self._host, self._agent = host, agent
        self._gate = GateFields(host.client.state.people, agent.gate)

    def fields(self) -> ComposeResult:
        yield self._gate

    async def submit(self) -> None:
        await self._host.update(replace(self._agent, gate=self._gate.read()))


class LimitsForm(Form[bool]):
    AUTO_FOCUS = "Choice"

    def __init__(self, host: AgentHost, agent: AgentConfig) -> None:
        super().__init__(f"Limits of {agent.name}", "Save", _save_keys(agent))
        self._host, self._agent, limits = host, agent, agent.limits
        modes = dict(_PERMISSIONS)
        if agent.has_tasks():
            modes["default"] = ("Yes", "but not for work in a task's sandbox")
        if limits.permission_mode == "plan":
            modes["plan"] = ("Plan", "it only plans")
        self._asks = Choice(modes, limits.permission_mode)
        sandboxes = dict(_SANDBOXES)
        if limits.sandbox is SandboxMode.CONTAINER:
            sandboxes[limits.sandbox] = ("Its container", "")
        self._sandbox = Choice(sandboxes, limits.sandbox, in_a_row=True)
        self._numbers = {
            name: text_input("", f"{getattr(limits, name):.12g}" if getattr(limits, name) else "")
            for name in _NUMBERS
        }
        self._warning = Static(classes="warning")

    def fields(self) -> ComposeResult:
        yield field("Asks me", self._asks)
        for name, (label, note) in _NUMBERS.items():
            yield field(label, self._numbers[name], note=note)
        yield field("Sandbox", self._sandbox)
        yield self._warning
        if not is_known_runtime(self._agent.command[0]):
            yield Static(UNKNOWN_RUNTIME, classes="warning")

    def on_mount(self) -> None:
        self._show_warning()

    async def submit(self) -> bool:
        fields: dict[str, object] = {
            "permission_mode": self._asks.value,
            "sandbox": self._sandbox.value,
            "work_in": self._agent.limits.work_in,
            "idle_timeout": self._agent.limits.idle_timeout,
            "max_turn_duration": self._agent.limits.max_turn_duration,
        }
        for name, box in self._numbers.items():
            if text := box.value.strip().lstrip("$"):
                with focus_on_error(box):
                    fields[name] = _number(name, text)
        await self._host.update(replace(self._agent, limits=msgspec.convert(fields, AgentLimits)))
        return True

    @on(Choice.Changed)
    def _show_warning(self) -> None:
        limits = AgentLimits(Permissions(self._asks.value), self._sandbox.value)
        self._warning.update(warning := agent_config.warning_for(limits))
        self._warning.display = bool(warning)


def _number(name: str, text: str) -> object:
    try:
        return getattr(msgspec.convert({name: text}, AgentLimits, strict=False), name)
    except msgspec.ValidationError:
        hint = _VALID.get(name, "such as 50, or nothing for no limit")
        raise InvalidInput(f"{_NUMBERS[name][0]} takes a number, {hint}.") from None
