"""Textual's driver, made to read any bytes and to notice that its terminal has closed."""

import os
import select
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from textual import events
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message

from buzz_tui.drawing.backlog import QUESTION, TerminalBacklog
from buzz_tui.input_parser import InputParser, TerminalCaughtUp

_POLL_SECONDS = 0.05
_READ_BYTES = 4096


class TerminalClosed(events.Event):
    """No more keys can come. SIGHUP does not always say so."""


class TerminalDriver(LinuxDriver):
    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
        self._file = cast("Any", _Output(cast("IO[str]", self._file), self._on_closed))
        self.backlog = TerminalBacklog()
        self.has_terminal = False
        """False while a shell or an editor has it."""

    def start_application_mode(self) -> None:
        super().start_application_mode()  # type: ignore[no-untyped-call]
        # In the background of a shell, Textual starts nothing.
        self.has_terminal = bool(self._writer_thread and self._writer_thread.is_alive())
        if self.has_terminal and self.input_tty:
            self.write(QUESTION)

    def disable_input(self) -> None:
        self.has_terminal = False
        if self._key_thread and self._key_thread.is_alive():
            self.backlog.wait_for_answers()
        super().disable_input()

    def run_input_thread(self) -> None:
        parser, heard_at = InputParser(), time.monotonic()
        while not self.exit_event.is_set():
            if not select.select([self.fileno], [], [], _POLL_SECONDS)[0]:
                if time.monotonic() - heard_at >= parser.patience:
                    self._pass_on(parser.pause())
                continue
            try:
                data = os.read(self.fileno, _READ_BYTES)
            except BlockingIOError:
                continue
            except OSError:
                data = b""
            if not data:
                self._on_closed()
                return
            self._pass_on(parser.feed(data))
            heard_at = time.monotonic()

    def _pass_on(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if isinstance(message, TerminalCaughtUp):
                self.backlog.note_answer()
            self.process_message(message)

    def _on_closed(self) -> None:
        # Or whatever is printed on the way out would raise.
        with Path(os.devnull).open("wb") as nowhere:
            for descriptor in self._terminals:
                if not os.isatty(descriptor):
                    os.dup2(nowhere.fileno(), descriptor)
        self.backlog.clear()
        self.send_message(TerminalClosed())


class _Output:
    """An error would end Textual's writing thread, and the app would wait for it for ever."""

    def __init__(self, file: IO[str], on_closed: Callable[[], None]) -> None:
        self._file, self._on_closed = file, on_closed
        self._is_closed = False

    def write(self, text: str) -> None:
        self._attempt(lambda: self._file.write(text))

    def flush(self) -> None:
        self._attempt(self._file.flush)

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            with suppress(BlockingIOError):  # It is only slow.
                action()
        except OSError:
            if not self._is_closed:
                self._is_closed = True
                self._on_closed()
