"""Keys that arrive together, as they do over SSH, act as if they had been typed slowly.

Textual handles a key in three queues: the app's for priority bindings, the focused widget's, and
the app's again for other bindings. A later key can overtake an earlier one, so that enter and then
a jump would send another channel's draft.
"""

import asyncio
from collections import deque
from typing import TypeVar

from textual import events
from textual.app import App
from textual.message_pump import MessagePump
from textual.widgets import Input, TextArea

Result = TypeVar("Result")

_PATIENCE_SECONDS = 1


class OrderedKeysApp(App[Result]):
    _settling: asyncio.Task[None] | None = None
    _held: deque[events.Event] | None = None

    @property
    def has_keys_in_hand(self) -> bool:
        return self._held is not None

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key | events.Paste) or event.is_forwarded:
            await super().on_event(event)
        elif self._held is not None:
            self._held.append(event)
        else:
            self._held = deque([event])
            await self._take_next()

    async def _take_next(self) -> None:
        if not self._held:
            self._held = None
            return
        event = self._held.popleft()
        is_text = isinstance(event, events.Key) and event.is_printable
        only_types = is_text and isinstance(self.focused, Input | TextArea)
        await super().on_event(event)
        self._settling = asyncio.create_task(self._settle(only_types))

    async def _settle(self, only_types: bool) -> None:
        if only_types and self.focused:
            await _caught_up(self.focused)
        else:
            # Up to the app, then for what its binding set off, then for a screen that this opened.
            for _ in range(3):
                if self.screen_stack:
                    for node in (self.focused or self.screen).ancestors_with_self:
                        await _caught_up(node)
        self.call_later(self._take_next)


async def _caught_up(node: MessagePump) -> None:
    reached: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    if node.call_later(reached.set_result, None):
        waits = (
            [reached, node._task] if node._task else [reached]
        )  # A closing node never gets to it.
        await asyncio.wait(waits, timeout=_PATIENCE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
