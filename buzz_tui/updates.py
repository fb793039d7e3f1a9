"""Hearing a workspace from a screen."""

import asyncio
import contextvars
import time
from collections.abc import Callable

from textual.message_pump import MessagePump

from buzz_core.client.state.notifications import Notification
from buzz_core.client.state.relay_state import RelayState


class ThrottledCall:
    """Calls a screen's method soon after each request, but no more than once in `seconds`."""

    def __init__(self, screen: MessagePump, method: Callable[[], object], seconds: float) -> None:
        self._screen, self._method, self._seconds = screen, method, seconds
        self._is_due = False
        self._called_at = 0.0

    def request(self) -> None:
        if not self._is_due:
            self._is_due = True
            wait = self._called_at + self._seconds - time.monotonic()
            # Not Textual's `set_timer`, which drops a call that is already late.
            asyncio.get_running_loop().call_later(wait, self._screen.call_later, self._call)

    def _call(self) -> None:
        self._is_due, self._called_at = False, time.monotonic()
        if self._screen.is_running:
            self._method()


def listen(model: RelayState, handler: Callable[[Notification], object]) -> Callable[[], None]:
    """Notices come from the workspace's own tasks, which know neither the app nor its settings."""
    context = contextvars.copy_context()
    return model.listen(lambda notice: context.copy().run(handler, notice))
