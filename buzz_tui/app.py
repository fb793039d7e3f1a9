"""The Textual app: themes, key map, the first screen, and saving drafts."""

import sys
from contextlib import suppress
from typing import Any, ClassVar

from textual.binding import BindingType
from textual.screen import Screen

from buzz_core.errors import BuzzError
from buzz_core.text import printable
from buzz_tui import settings, theme
from buzz_tui.context import Context, Options
from buzz_tui.key_order import OrderedKeysApp
from buzz_tui.room_screen import RoomScreen, binding_for

_SAVE_SECONDS = 1


class BuzzApp(OrderedKeysApp[Options]):
    """It exits with the options of another workspace when the user switches to one."""

    TITLE = "buzz-tui"
    ENABLE_COMMAND_PALETTE = False  # The room has a picker of its own.
    BINDINGS: ClassVar[list[BindingType]] = [binding_for("quit", "quit")]

    def __init__(self, context: Context, startup_error: str = "") -> None:
        super().__init__(css_path=list(theme.stylesheets(at_start=True)))
        self.context = context
        self._startup_error = startup_error
        self._save_error = ""
        self._is_asking_to_leave = False
        settings.ACTIVE.set(context.settings)
        for each in theme.THEMES.values():
            self.register_theme(each)
        self.theme = self._styled_as = context.settings.values.theme
        self.stylesheet.set_variables(self.get_css_variables())

    def get_default_screen(self) -> Screen[None]:
        return Screen() if self.context.needs_name else self._room_screen()

    def refresh_css(self, animate: bool = True) -> None:
        """Textual asks for this at the start too, when parsing each sheet again gains nothing."""
        if self.theme != self._styled_as:
            self._styled_as = self.theme
            super().refresh_css(animate)

    def on_mount(self) -> None:
        self.apply_settings()
        self.set_interval(_SAVE_SECONDS, self._save)
        if not isinstance(self.screen, RoomScreen):
            # Late: only a first run needs it.
            from buzz_tui.screens.window.welcome import WelcomeScreen

            welcome = WelcomeScreen(self.context)
            self.push_screen(welcome, lambda _: self.push_screen(self._room_screen()))

    def on_unmount(self) -> None:
        self._save()

    async def run_async(self, **options: Any) -> Options | None:
        try:
            return await super().run_async(**options)
        finally:
            self._print_unsaved()

    async def action_quit(self) -> None:
        self.leave()

    def leave(self, following: Options | None = None) -> None:
        """Quit or switch workspace, asking first if that would lose a draft."""
        self._save()
        if self._is_asking_to_leave or not self.context.window_state.unsaved():
            self.exit(following)
            return
        from buzz_tui.screens.common.form import Confirm  # Late: the first frame needs no form.

        async def exit_anyway() -> None:
            self.exit(following)

        def stayed(_: None) -> None:
            self._is_asking_to_leave = False

        words = (
            f"{self._save_error}\n\nStay and make room, and it is saved by itself. "
            "If you leave, it is printed in the terminal for you to copy."
        )
        self._is_asking_to_leave = True
        title = "Your draft is not saved"
        self.push_screen(Confirm(title, words, "Leave", exit_anyway, cancel_label="stay"), stayed)

    def apply_settings(self) -> None:
        values = self.context.settings.values
        self.theme = values.theme
        self.set_keymap({name: key or f"no-key-{name}" for name, key in values.keys.items()})

    def _room_screen(self) -> RoomScreen:
        return RoomScreen(self.context, self.leave, self.apply_settings, self._startup_error)

    def _save(self) -> None:
        try:
            self.context.window_state.save()
            self._save_error = ""
        except BuzzError as error:
            if not self._save_error:
                self.notify(f"Drafts are not being saved. {error}", severity="error", markup=False)
            self._save_error = str(error)

    def _print_unsaved(self) -> None:
        """A signal gives no chance to ask, so this is done however the app ends."""
        for text in self.context.window_state.unsaved():
            with suppress(OSError):  # The terminal may have gone.
                print(f"This draft was not saved. {self._save_error}\n", file=sys.stderr)
                print(f"{printable(text)}\n", file=sys.stderr, flush=True)
