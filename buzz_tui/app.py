"""The Textual app: themes, key map, which workspace is on show, and saving drafts."""

import itertools
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from textual import events
from textual.binding import BindingType
from textual.screen import ModalScreen, Screen

from buzz_agents.hosting.workspaces import JoinedWorkspace
from buzz_core.errors import BuzzError
from buzz_core.text import printable
from buzz_tui import actions, settings, theme
from buzz_tui.commands import Room
from buzz_tui.context import Context, Options
from buzz_tui.key_order import OrderedKeysApp
from buzz_tui.room_screen import RoomScreen, binding_for
from buzz_tui.widgets.common.bars import KeyBar
from buzz_tui.widgets.room.huddle_bar import HuddleBar

_SAVE_SECONDS = 1


class BuzzApp(OrderedKeysApp[Options]):
    """It exits with options if it is to start afresh, as under another key."""

    TITLE = "buzz-tui"
    DEFAULT_MODE = "room"  # Each switch of workspace makes a mode, and removes the last.
    ENABLE_COMMAND_PALETTE = False  # The room has a picker of its own.
    BINDINGS: ClassVar[list[BindingType]] = [
        binding_for(name, "quit" if name == "quit" else f"perform({name!r})")
        for name in actions.ON_ANY_SCREEN
    ]

    def __init__(self, context: Context, startup_error: str = "") -> None:
        super().__init__(css_path=list(theme.stylesheets(at_start=True)))
        self.context = context
        self._startup_error = startup_error
        self._save_error = ""
        self._switches = itertools.count()
        self._leave_question: Screen[None] | None = None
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
        # Only so that it can be removed. Added earlier, it is drawn before the app has its colours.
        self.add_mode(self.DEFAULT_MODE, Screen)
        self.apply_settings()
        self.set_interval(_SAVE_SECONDS, self._save)
        self.screen_change_signal.subscribe(self, self._add_huddle_bar)
        self.app_suspend_signal.subscribe(self, self._mute, immediate=True)
        self.context.use.note_input()
        self.run_worker(self._open_other_workspaces())
        if not isinstance(self.screen, RoomScreen):
            # Late: only a first run needs it.
            from buzz_tui.screens.window.welcome import WelcomeScreen

            welcome = WelcomeScreen(self.context)
            self.push_screen(welcome, lambda _: self.push_screen(self._room_screen()))

    def on_unmount(self) -> None:
        self._save()
        self.context.use.note_leaving()

    def on_app_blur(self) -> None:
        self.context.use.note_leaving()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste | events.MouseEvent | events.AppFocus):
            is_return = not self.context.use.is_recent
            if self.app_focus or not isinstance(event, events.MouseMove):
                self.context.use.note_input()
            for screen in self.screen_stack if is_return else ():
                if isinstance(screen, RoomScreen):
                    screen.panes.redraw_soon()  # What is on show now counts as read.
        await super().on_event(event)

    def switch(self, joined: JoinedWorkspace, then: Callable[[Room], object] | None) -> None:
        """The workspace that is left stays connected."""
        self._save()
        try:
            self.context, left = self.context.switched_to(joined), self.current_mode
        except BuzzError as error:
            self.notify(str(error), severity="error", markup=False)
            return
        joined.workspace.client.sync.reconnect_now()
        self._startup_error = ""
        self.add_mode(mode := f"room {next(self._switches)}", partial(self._room_screen, then))
        self.switch_mode(mode)
        self.remove_mode(left)

    async def run_async(self, **options: Any) -> Options | None:
        try:
            return await super().run_async(**options)
        finally:
            self._print_unsaved()

    async def action_perform(self, name: str) -> None:
        for screen in self.screen_stack:
            if isinstance(screen, RoomScreen):
                await screen.action_perform(name)

    async def action_quit(self) -> None:
        self.leave()

    def leave(self, following: Options | None = None) -> None:
        """Quit or start afresh, asking first if that would lose a draft or captions."""
        self._save()
        has_draft = bool(self.context.window_state.unsaved())
        would_lose = has_draft or self.context.huddle.has_unoffered_captions
        if self._leave_question in self.screen_stack or not would_lose:
            self.exit(following)
            return
        from buzz_tui.screens.common.form import Confirm  # Late: the first frame needs no form.

        async def exit_anyway() -> None:
            self.exit(following)

        words = (
            f"{self._save_error}\n\nStay and make room, and it is saved by itself. "
            "If you leave, it is printed in the terminal for you to copy."
        )
        title = "Your draft is not saved"
        if not has_draft:
            title = "The huddle's captions are not kept"
            words = "They are only in this window. Stay, and /transcript keeps them in its thread."
        self._leave_question = Confirm(title, words, "Leave", exit_anyway, cancel_label="stay")
        self.push_screen(self._leave_question)

    def apply_settings(self) -> None:
        values = self.context.settings.values
        self.theme = values.theme
        self.set_keymap({name: key or f"no-key-{name}" for name, key in values.keys.items()})

    def _room_screen(self, then: Callable[[Room], object] | None = None) -> RoomScreen:
        controls = (self.leave, self.switch, self.apply_settings)
        return RoomScreen(self.context, *controls, self._startup_error, then)

    def _add_huddle_bar(self, screen: Screen[Any]) -> None:
        if (
            self.context.huddle.call
            and isinstance(screen, ModalScreen)
            and not screen.query(HuddleBar)
        ):
            bar = HuddleBar(self.context.huddle, is_over_dialog=screen.styles.background.a < 1)
            screen.mount(bar, before=next(iter(screen.query_children(KeyBar)), None))

    def _mute(self, _: object) -> None:
        """While an editor or a shell has the terminal, nothing shows that I am heard."""
        if call := self.context.huddle.call:
            call.set_muted(True)

    async def _open_other_workspaces(self) -> None:
        """Each takes a moment to read its cache, so the one on show goes first."""
        await self.context.caught_up_on_show.wait()
        await self.context.workspaces.keep_open(
            lambda joined: joined in (self.context.joined, self.context.huddle.joined)
        )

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
