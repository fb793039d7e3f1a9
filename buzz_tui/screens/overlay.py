"""A screen that lies over the room until it is closed."""

from typing import TypeVar

from textual.screen import ModalScreen

Result = TypeVar("Result")


class Overlay(ModalScreen[Result | None]):
    _is_leaving = False

    def leave(self, result: Result | None = None) -> bool:
        """Close once. A second key press already on its way would close the room beneath."""
        if self._is_leaving:
            return False
        self._is_leaving = True
        self.dismiss(result)
        return True

    def action_leave(self) -> None:
        self.leave()
