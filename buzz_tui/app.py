"""The application: a theme, and the first screen."""

from textual.app import App

from buzz_core.errors import BuzzError
from buzz_tui import theme
from buzz_tui.context import Context
from buzz_tui.screens.room.screen import RoomScreen
from buzz_tui.screens.welcome import WelcomeScreen

_SAVE_SECONDS = 1


class BuzzApp(App[None]):
    TITLE = "buzz-tui"
    ENABLE_COMMAND_PALETTE = False  # The room has a picker of its own.

    def __init__(self, context: Context) -> None:
        super().__init__(css_path=list(theme.stylesheets()))
        self.context = context
        self.register_theme(theme.HONEY)
        self.theme = theme.HONEY.name
        self._save_failed = False

    def on_mount(self) -> None:
        self.set_interval(_SAVE_SECONDS, self._save)
        if self.context.needs_name:
            self.push_screen(WelcomeScreen(self.context), lambda _: self._enter())
        else:
            self._enter()

    def on_unmount(self) -> None:
        self._save()

    def _enter(self) -> None:
        self.push_screen(RoomScreen(self.context))

    def _save(self) -> None:
        try:
            self.context.memory.save()
            self._save_failed = False
        except BuzzError as error:
            if not self._save_failed:
                self.notify(f"Drafts are not being saved. {error}", severity="error", markup=False)
            self._save_failed = True
