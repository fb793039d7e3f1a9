"""One function for each row of `actions`. A module, with its screens, loads when first used.

Beside those modules, `message`, `sending`, `drafts` and `huddle_transcripts` act on one thing each.
"""

import importlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from inspect import isawaitable
from typing import Any

from textual.app import App

from buzz_agents.hosting.workspaces import JoinedWorkspace
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.workspace import Workspace
from buzz_core.errors import InvalidInput
from buzz_tui import actions, terminal
from buzz_tui.context import Context, Options
from buzz_tui.screens.room.panes import Panes
from buzz_tui.updates import Notifier


@dataclass(frozen=True)
class Room:
    """What a command is called with. A screen never gets it, only the parts that it uses."""

    app: App[Any]
    context: Context
    panes: Panes
    """What is open and selected, and the ways to go elsewhere."""
    notifier: Notifier
    leave: Callable[[Options | None], None]
    """Quit, or start afresh with other options."""
    switch: "Switch"
    apply_settings: Callable[[], None]

    @property
    def workspace(self) -> Workspace:
        return self.context.workspace

    @property
    def state(self) -> RelayState:
        return self.context.workspace.state

    def copy(self, text: str) -> None:
        self.notifier.run(terminal.copy(self.app, text))

    def prompt(
        self,
        title: str,
        label: str,
        verb: str,
        act: Callable[[str], Awaitable[str]],
        note: str = "",
    ) -> None:
        """Ask for one line, and show what `act` says of it."""
        from buzz_tui.screens.common.form import PromptForm  # Late: the first frame needs no form.

        form = PromptForm(title, label, "", verb, act, note)
        self.app.push_screen(form, lambda said: self.notifier.show(said) if said else None)

    def refuse_in_demo(self) -> None:
        if self.context.is_demo:
            raise InvalidInput(
                "The demo is thrown away when you quit. Run buzz-tui without --demo."
            )


Switch = Callable[[JoinedWorkspace, Callable[[Room], object] | None], None]
"""Shows a workspace, and then calls a function with its room."""
CommandFunction = Callable[[Room, str], Awaitable[str | None] | str | None]
"""Takes the room and what followed the slash command, and may return text for a toast."""


def function_for(name: str) -> CommandFunction:
    for module_name, group in actions.GROUPS.items():
        if any(action.name == name for action in group):
            module = importlib.import_module(f"{__name__}.{module_name}")
            function: CommandFunction = getattr(module, name)
            return function
    raise InvalidInput(f"There is no /{name}. To send it as text, put a space before it.")


async def run(room: Room, name: str, argument: str = "") -> str | None:
    result = function_for(name)(room, argument.strip())
    return await result if isawaitable(result) else result
