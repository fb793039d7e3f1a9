"""The huddle that this window is in. It goes on while other channels and workspaces are shown."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from buzz_agents.hosting.workspaces import JoinedWorkspace

if TYPE_CHECKING:
    from buzz_core.huddle.user_call import UserCall


class CurrentHuddle:
    def __init__(self) -> None:
        self.call: UserCall | None = None
        self.joined: JoinedWorkspace | None = None
        """Its workspace."""
        self.opened_from: str | None = None
        """The channel that was on show before the huddle's room."""
        self.has_unoffered_captions = False
        """Whether quitting would lose some that the user has not been offered to keep."""
        self.kept_lines: dict[str, set[str]] = {}
        """By room, the ids of the lines that are in its thread."""
        self._running: asyncio.Task[str] | None = None
        self._listeners: list[Callable[[], object]] = []

    def call_in(self, room: str) -> "UserCall | None":
        return self.call if self.call and self.call.room == room else None

    def listen(self, listener: Callable[[], object]) -> Callable[[], None]:
        """Call it whenever anything about the call changes."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def begin(self, joined: JoinedWorkspace, call: "UserCall") -> asyncio.Task[str]:
        """The task ends with the call. It is cancelled if I leave, and else gives any problem."""
        self.joined, self.call = joined, call
        call.listen(lambda _: self._tell())
        self._running = asyncio.create_task(call.run())
        self._running.add_done_callback(self._on_end)
        self._tell()
        return self._running

    async def leave(self) -> None:
        if running := self._running:
            if not running.cancelling():
                running.cancel()
            await asyncio.wait([running])

    def _on_end(self, _: object) -> None:
        self.joined = self.call = self._running = None
        self._tell()

    def _tell(self) -> None:
        for listener in list(self._listeners):
            listener()
