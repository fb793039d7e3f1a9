"""A screen that lies over the room until it is closed."""

from typing import TypeVar

from textual.screen import ModalScreen

from buzz_tui import terminal

Result = TypeVar("Result")


class Overlay(ModalScreen[Result | None]):
    _is_leaving = False

    def leave(self, result: Result | None = None) -> bool:
        """Close once. A second key press already on its way would close the room beneath."""
        if self._is_leaving or not self.is_active:
            return False
        self._is_leaving = True
        self.dismiss(result)
        return True

    def action_leave(self) -> None:
        self.leave()

    async def on_text_selected(self) -> None:
        if text := self.get_selected_text():
            await self.copy(text)

    async def copy(self, text: str) -> None:
        self.notify(await terminal.copy(self.app, text), timeout=2)
