"""How a screen learns of changes, limits its redraws, and reports background work."""

import asyncio
import contextvars
import time
from collections.abc import Awaitable, Callable
from typing import ParamSpec, Protocol

from textual.message_pump import MessagePump
from textual.notifications import SeverityLevel
from textual.widget import Widget

from buzz_core.errors import BuzzError

P = ParamSpec("P")


class Source(Protocol[P]):
    def listen(self, listener: Callable[P, object]) -> Callable[[], None]: ...


def listen(source: Source[P], handler: Callable[P, object]) -> Callable[[], None]:
    """Call `handler` with each notification, and return a function that stops that.

    It runs in the caller's context, since the workspace's tasks lack the app and its settings.
    """
    context = contextvars.copy_context()
    return source.listen(lambda *told, **named: context.copy().run(handler, *told, **named))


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
        self._is_due = False
        self._called_at = time.monotonic()
        if self._screen.is_running:
            self._method()


class Notifier:
    """Shows results and errors as toasts. The work that it runs lasts as long as `screen`."""

    def __init__(self, screen: Widget) -> None:
        self._screen = screen

    def show(self, text: str, severity: SeverityLevel = "information") -> None:
        """Show a toast in place of the last one."""
        self._screen.app.clear_notifications()
        self._screen.notify(text, severity=severity, markup=False, timeout=4 + len(text) / 15)

    def run(self, work: Awaitable[str | None]) -> None:
        """Run `work` in the background, and show the text that it returns or its error."""
        self._screen.run_worker(self.report(work))

    def call(self, action: Callable[[], Awaitable[str | None] | str | None]) -> None:
        """Call it at once, and show its text or error. If it is async, it goes on with `run`."""
        try:
            result = action()
        except BuzzError as error:
            self.show(str(error), "error")
            return
        if isinstance(result, str):
            self.show(result)
        elif result is not None:
            self.run(result)

    def in_background(self, work: Callable[P, Awaitable[str | None]]) -> Callable[P, None]:
        """Turn an async function into a callback that starts it with `run`."""
        return lambda *arguments, **options: self.run(work(*arguments, **options))

    async def report(self, work: Awaitable[str | None]) -> None:
        try:
            if result := await work:
                self.show(result)
        except BuzzError as error:
            self.show(str(error), "error")
