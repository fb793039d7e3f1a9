"""An app that sends its own frames. Textual would send all of each widget that has changed."""

import asyncio
from functools import cached_property
from typing import Any, TypeVar

from rich.color import ColorSystem
from rich.console import COLOR_SYSTEMS, RenderableType
from textual import events
from textual._compositor import ChopsUpdate, LayoutUpdate
from textual.app import App
from textual.driver import Driver
from textual.geometry import Offset
from textual.screen import Screen

from buzz_tui.drawing.backlog import PATIENCE_SECONDS
from buzz_tui.drawing.changes import move_to
from buzz_tui.drawing.screen_buffer import ScreenBuffer
from buzz_tui.terminal_driver import TerminalDriver

Result = TypeVar("Result")


class DrawingApp(App[Result]):
    _drawn_screen: Screen[Any] | None = None
    _sent_cursor: Offset | None = None
    _giving_up: asyncio.TimerHandle | None = None

    def get_driver_class(self) -> type[Driver]:
        return TerminalDriver

    @cached_property
    def _buffer(self) -> ScreenBuffer:
        return ScreenBuffer(
            COLOR_SYSTEMS.get(self.console.color_system or "", ColorSystem.TRUECOLOR)
        )

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Resize):  # One also comes when the terminal is handed back.
            self._buffer.forget_shown()
            if event.size == self._buffer.size:
                self._send_frame()
        await super().on_event(event)

    def on_terminal_caught_up(self) -> None:
        self._stop_waiting()
        if self._buffer.has_unsent:
            self._send_frame()

    def _display(self, screen: Screen[Any], renderable: RenderableType | None) -> None:
        is_frame = isinstance(renderable, LayoutUpdate | ChopsUpdate)
        if not (is_frame and isinstance(self._driver, TerminalDriver)):
            super()._display(screen, renderable)
        elif not self._batch_count:
            assert isinstance(renderable, LayoutUpdate | ChopsUpdate)
            self._buffer.apply(renderable, screen._compositor.size)
            if screen is not self._drawn_screen:  # This also clears what another program wrote.
                self._drawn_screen = screen
                self._buffer.forget_shown()
            self._send_frame()

    def _send_frame(self) -> None:
        """While the terminal is behind, only the line that is being typed is sent."""
        driver = self._driver
        if not (isinstance(driver, TerminalDriver) and driver.has_terminal and self._running):
            return
        cursor = self._buffer.size.clamp_offset(self.cursor_position)
        frame = self._buffer.take(cursor.y if driver.backlog.is_full else None)
        if frame or cursor != self._sent_cursor:
            self._sent_cursor = cursor
            self._begin_update()
            driver.write(driver.backlog.with_question(frame + move_to(*cursor)))
            self._end_update()
        if self._buffer.has_unsent and not self._giving_up:
            loop = asyncio.get_running_loop()
            self._giving_up = loop.call_later(PATIENCE_SECONDS, self._give_up, driver)

    def _give_up(self, driver: TerminalDriver) -> None:
        driver.backlog.clear()
        self.on_terminal_caught_up()

    def _stop_waiting(self) -> None:
        if self._giving_up:
            self._giving_up.cancel()
        self._giving_up = None
