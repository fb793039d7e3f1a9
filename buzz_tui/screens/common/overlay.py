"""The base class of every screen that is opened on top of the main one."""

from collections.abc import Callable
from contextvars import copy_context
from typing import ParamSpec, TypeVar

from textual.screen import ModalScreen

from buzz_tui import terminal, theme
from buzz_tui.updates import Source, listen

P = ParamSpec("P")
Result = TypeVar("Result")


class Overlay(ModalScreen[Result | None]):
    def __init__(self) -> None:
        super().__init__()
        self.css_path = theme.stylesheets(at_start=False)
        self._is_leaving = False
        self._opener = copy_context()
        self._unsubscribes: list[Callable[[], None]] = []

    def listen_to(self, source: Source[P], handler: Callable[P, object]) -> None:
        """Call `handler` with each notification, until this screen closes."""
        self._unsubscribes.append(listen(source, handler))

    def on_unmount(self) -> None:
        for unsubscribe in self._unsubscribes:
            unsubscribe()

    def leave(self, result: Result | None = None) -> bool:
        """Close once. A second key press already on its way would close the room beneath."""
        if self._is_leaving or not self.is_active:
            return False
        self._is_leaving = True
        self.dismiss(result)
        return True

    def leave_for(self, step: Callable[[], object]) -> None:
        """Close, then call `step` in the opener's context, as a closed screen gets no callbacks."""
        if self.leave():
            self._opener.run(step)

    def action_leave(self) -> None:
        self.leave()

    async def on_text_selected(self) -> None:
        if text := self.get_selected_text():
            await self.copy(text)

    async def copy(self, text: str) -> None:
        self.notify(await terminal.copy(self.app, text), timeout=2)
