"""How much of what was written has not reached the terminal.

Writing never waits, since SSH takes megabytes at once. So the terminal is asked for its status
after a frame, and its answer says that it has had all before the question.
"""

import threading
from collections import deque

QUESTION, ANSWER = "\x1b[5n", "\x1b[0n"
PATIENCE_SECONDS = 2
"""After this long an answer counts as lost."""

_ASK_AFTER_BYTES = 500
_FULL_BYTES = 2000


class TerminalBacklog:
    """The thread that reads the terminal calls `note_answer`."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._asked: deque[int] = deque()
        self._unasked = 0
        self._answers = False
        """A terminal that has never answered is not waited for."""

    @property
    def is_full(self) -> bool:
        with self._changed:
            return sum(self._asked) >= _FULL_BYTES

    def with_question(self, frame: str) -> str:
        """Count a frame, and return it with a question if one is due."""
        with self._changed:
            self._unasked += len(frame.encode(errors="replace"))
            if not self._answers or self._unasked < _ASK_AFTER_BYTES:
                return frame
            self._asked.append(self._unasked)
            self._unasked = 0
            return frame + QUESTION

    def note_answer(self) -> None:
        with self._changed:
            self._answers = True
            if self._asked:
                self._asked.popleft()
            self._changed.notify_all()

    def clear(self) -> None:
        with self._changed:
            self._asked.clear()
            self._changed.notify_all()

    def wait_for_answers(self) -> None:
        """Or they would be typed into the shell or the editor that has the terminal next."""
        with self._changed:
            self._changed.wait_for(lambda: not self._asked, PATIENCE_SECONDS)
            self._asked.clear()
