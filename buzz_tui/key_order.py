"""Keys that arrive together, as they do over SSH, act as if they had been typed slowly.

Textual handles a key in three queues: the app's for priority bindings, the focused widget's, and
the app's again for other bindings. A later key can overtake an earlier one, so that enter and then
a jump would send another channel's draft.
"""

import asyncio
from collections import deque
from typing import TypeVar

from rich.console import RenderableType
from textual import events
from textual.message_pump import MessagePump
from textual.widgets import Input, TextArea

from buzz_tui.drawing_app import DrawingApp
from buzz_tui.terminal_driver import TerminalClosed

Result = TypeVar("Result")

_TIMEOUT_SECONDS = 1
_LAST_KEYS_SECONDS = 5
"""How long the keys that came before a terminal closed may keep the app."""


class OrderedKeysApp(DrawingApp[Result]):
    _settling: asyncio.Task[None] | None = None
    _pending_keys: deque[events.Event] | None = None
    _has_crashed = False

    def on_terminal_closed(self) -> None:
        self.exit()

    def panic(self, *renderables: RenderableType) -> None:
        self._has_crashed = True
        super().panic(*renderables)

    @property
    def return_code(self) -> int | None:
        """Textual's is 0 after a crash in its reader, or one that an `exit` follows."""
        return 1 if self._has_crashed or self._exception else super().return_code

    @property
    def has_pending_keys(self) -> bool:
        return self._pending_keys is not None

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, TerminalClosed):
            self.set_timer(_LAST_KEYS_SECONDS, self.exit)
        if not isinstance(event, events.Key | events.Paste | TerminalClosed) or event.is_forwarded:
            await super().on_event(event)
        elif self._pending_keys is not None:
            self._pending_keys.append(event)
        else:
            self._pending_keys = deque([event])
            await self._dispatch_next()

    async def _dispatch_next(self) -> None:
        if not self._pending_keys:
            self._pending_keys = None
            return
        event = self._pending_keys.popleft()
        is_text = isinstance(event, events.Key) and event.is_printable
        only_types = is_text and isinstance(self.focused, Input | TextArea)
        await super().on_event(event)
        self._settling = asyncio.create_task(self._settle(only_types))

    async def _settle(self, only_types: bool) -> None:
        if only_types and self.focused:
            await _wait_for_queue(self.focused)
        else:
            # One pass for the key, one for its binding, one for a screen that this opened.
            for _ in range(3):
                if self.screen_stack:
                    for node in (self.focused or self.screen).ancestors_with_self:
                        await _wait_for_queue(node)
        self.call_later(self._dispatch_next)


async def _wait_for_queue(node: MessagePump) -> None:
    reached: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    # Textual reads each callback's signature, which is slow for a built-in method.
    if node.call_later(lambda: reached.set_result(None)):
        # A node that is closing never runs the callback, so wait for its end as well.
        waits = [reached, node._task] if node._task else [reached]
        await asyncio.wait(waits, timeout=_TIMEOUT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
