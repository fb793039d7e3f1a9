"""The parts of the main screen that commands work with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from textual.app import App

from buzz_core.client.workspace import Workspace
from buzz_tui.context import Context, Options
from buzz_tui.screens.room.panes import Panes
from buzz_tui.screens.studio.context import StudioContext
from buzz_tui.updates import Notifier


@dataclass(frozen=True)
class Room:
    app: App[Any]
    context: Context
    panes: Panes
    """What is open and selected, and the ways to go elsewhere."""
    notifier: Notifier
    leave: Callable[[Options | None], None]
    """Quit, or switch to another workspace."""
    apply_settings: Callable[[], None]

    @property
    def workspace(self) -> Workspace:
        return self.context.workspace

    def studio_context(self) -> StudioContext:
        return StudioContext(
            app=self.app,
            workspace=self.workspace,
            agents=self.context.agents,
            window_state=self.context.window_state,
            notifier=self.notifier,
            channel_id=self.panes.conversation.id if self.panes.conversation else None,
            open_dm=self.panes.open_dm,
        )
