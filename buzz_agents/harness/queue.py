"""Mentions that wait for a turn."""

from collections.abc import Callable

from buzz_core.protocol.messages import Message

MAX_BATCH = 50


class Queue:
    def __init__(self) -> None:
        self._waiting: list[Message] = []

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, message: Message) -> None:
        self._waiting.append(message)

    def next_batch(self) -> list[Message]:
        """Take the oldest mention and those of its thread, so that threads never mix."""
        root = self._waiting[0].root
        taken = self._take(lambda message: message.root == root)
        self._waiting[:0] = taken[MAX_BATCH:]
        return taken[:MAX_BATCH]

    def drop_channel(self, channel: str) -> list[Message]:
        return self._take(lambda message: message.channel == channel)

    def _take(self, wanted: Callable[[Message], bool]) -> list[Message]:
        taken = [message for message in self._waiting if wanted(message)]
        self._waiting = [message for message in self._waiting if not wanted(message)]
        return taken
