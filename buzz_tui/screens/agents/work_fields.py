"""The part of an agent's form that says whether it works in checkouts, or in its folder itself."""

from pathlib import Path

from msgspec.structs import replace
from textual import on
from textual.app import ComposeResult
from textual.containers import VerticalGroup

from buzz_agents.config.settings import MAX_PROCESSES, AgentLimits, WorkIn
from buzz_agents.hosting.agent_config import is_in_git
from buzz_core.errors import InvalidInput
from buzz_tui.screens.common.form import field, focus_on_error, text_input
from buzz_tui.widgets.common.choice import Choice

_NAMES = {WorkIn.TASKS: "A checkout for each thread", WorkIn.PLACE: "Work in place"}
_IN_TASKS = "In a task's sandbox, commands and edits need no approval. Your folder is not touched."
_IN_PLACE = "It has a sandbox, asks before it changes files, and does one turn at a time."
_UNKNOWN = "In its sandbox, this runtime may act without asking."
_NO_GIT = "Without git, it works in place."


class WorkFields(VerticalGroup):
    """It is shown only for a folder in a git repository."""

    def __init__(self, limits: AgentLimits) -> None:
        super().__init__()
        self._limits = limits
        self._choice = Choice(_NAMES, limits.work_in or WorkIn.PLACE, in_a_row=True)
        self._at_once = text_input("", str(limits.agents or AgentLimits().agents))
        self._at_once_row = field("Tasks at once", self._at_once, "at-once", "More wait in a queue")
        self._folder: Path | None = None
        self.display = False

    @property
    def has_tasks(self) -> bool:
        return self.display and self._choice.value is WorkIn.TASKS

    def compose(self) -> ComposeResult:
        yield field("Works in", self._choice).add_class("tight")
        yield self._at_once_row.add_class("tight")

    def follow(self, folder: Path | None) -> None:
        if folder != self._folder:
            self._folder = folder
            self.display = bool(folder and is_in_git(folder))
        self._show_choice()

    def note(self, *, asks: bool) -> str:
        """What holds for an agent with a sandbox. `asks` is whether its runtime can be made to."""
        if self.has_tasks:
            return _IN_TASKS
        words = _IN_PLACE if asks else _UNKNOWN
        return words if self.display else f"{words} {_NO_GIT}"

    def read(self) -> AgentLimits:
        if not self.display:
            return self._limits
        limits = replace(self._limits, work_in=self._choice.value)
        if not self.has_tasks:
            return limits
        with focus_on_error(self._at_once):
            if (typed := self._at_once.value.strip()) not in map(str, range(1, MAX_PROCESSES + 1)):
                raise InvalidInput(f"Tasks at once is a number from 1 to {MAX_PROCESSES}.")
        return replace(limits, agents=int(typed))

    @on(Choice.Changed)
    def _show_choice(self) -> None:
        self._at_once_row.visible = self.has_tasks
