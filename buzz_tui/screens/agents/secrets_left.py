"""Say what a remote agent's deletion or move left on the other machine."""

from typing import Any

from textual.app import App

from buzz_tui.screens.common.viewer import Viewer


def show(app: App[Any], warning: str) -> None:
    """On a screen, since it holds a command to copy. It opens once the form has closed."""
    if warning:
        app.call_later(lambda: app.push_screen(Viewer.of_text("Secrets may be left", warning)))
