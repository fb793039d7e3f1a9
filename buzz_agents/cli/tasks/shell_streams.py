"""Copy between our standard streams and a command in a task.

The command gets a new terminal, or pipes. With ours, it could type into it and go on reading it.
"""

import fcntl
import os
import select
import signal
import socket
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress

import msgspec

from buzz_agents.cli.common import output
from buzz_agents.sandbox.shell_socket import Exited, Failed, Notice, Opened, Reply
from buzz_core.errors import BuzzError
from buzz_core.text import one_line

_CHUNK_BYTES = 2**16
_CHUNKS_AFTER_END = 256
"""More than a pipe or a terminal holds. With no sandbox, a process may be left writing."""
_POLL_SECONDS = 0.05
_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_ALTERNATE_SCREEN, _MAIN_SCREEN = b"\x1b[?1049h", b"\x1b[?1049l"
_RESET = (
    b"\x1b7\x1b[r\x1b8"  # The whole screen scrolls, and the cursor stays where it is.
    b"\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l"  # Mouse, focus, paste.
    b"\x1b[?1l\x1b>\x1b[>4m\x1b[<u\x1b[?7h\x1b[?25h\x1b[m"  # Keys, wrapping, cursor, colours.
)
_LOST = "The agent has stopped, so this has ended. What you had saved is in the task."
_UNCONFINED = "This agent's sandbox is off, so the task's code runs as you, with your files."


def has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def attach(connection: socket.socket, request: bytes, title: str, *, ignores_code: bool) -> int:
    """Return the command's exit code. One that ends before any input never has it ignored."""
    is_terminal = has_terminal()
    with connection, ExitStack() as stack:
        theirs, keys, outputs = _new_terminal(stack) if is_terminal else _new_pipes()
        with suppress(OSError):  # Its reply, or that it has none, says why.
            socket.send_fds(connection, [b"s"], theirs)
            connection.sendall(request)
        for descriptor in set(theirs):
            os.close(descriptor)
        signals = stack.enter_context(_leaving_on_signals(connection))
        copying = _StreamCopier(keys, outputs, is_terminal)
        for reply in _replies(connection):
            match reply:
                case Opened(is_sandboxed):
                    _announce(title, is_sandboxed, is_terminal)
                    stack.enter_context(_raw_terminal() if is_terminal else nullcontext())
                    stack.enter_context(copying)
                case Notice(text):
                    _show(text, is_terminal)
                case Exited(code):
                    code = 0 if ignores_code and copying.has_input else code
                    return 128 + signals[0] if signals else code
                case Failed(text):
                    raise BuzzError(text)
        if signals:
            return 128 + signals[0]
        raise BuzzError(_LOST)


def _announce(title: str, is_sandboxed: bool, is_terminal: bool) -> None:
    if not is_sandboxed:
        output.write_notice("no_sandbox", _UNCONFINED)
    if is_terminal:
        output.report(f"{title}, in its {'sandbox' if is_sandboxed else 'checkout'}.")


def _show(text: str, is_terminal: bool) -> None:
    if is_terminal:
        with suppress(OSError):
            _write(1, f"\r\n{one_line(text, 1000)}\r\n".encode())
    else:
        output.write_notice("sandbox", text)


def _replies(connection: socket.socket) -> Iterator[Reply]:
    decoder: msgspec.json.Decoder[Reply] = msgspec.json.Decoder(Reply)
    with suppress(OSError, msgspec.DecodeError), connection.makefile("rb") as lines:
        yield from map(decoder.decode, lines)


def _new_terminal(stack: ExitStack) -> tuple[list[int], int, dict[int, int]]:
    """Return the command's streams, where our input goes, and which stream each output is for."""
    ours, theirs = os.openpty()
    termios.tcsetattr(theirs, termios.TCSANOW, termios.tcgetattr(0))

    def resize() -> None:
        with suppress(OSError):
            fcntl.ioctl(ours, termios.TIOCSWINSZ, fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))

    stack.enter_context(_handling(signal.SIGWINCH, lambda _: resize()))
    resize()
    return [theirs] * 3, ours, {ours: 1}


def _new_pipes() -> tuple[list[int], int, dict[int, int]]:
    (stdin, keys), (out, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
    return [stdin, stdout, stderr], keys, {out: 1, errors: 2}


@contextmanager
def _raw_terminal() -> Iterator[None]:
    modes = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        with suppress(OSError):
            _write(1, _RESET)
        with suppress(termios.error):  # What was typed for the task must not run outside it.
            termios.tcsetattr(0, termios.TCSAFLUSH, modes)


class _StreamCopier:
    """In threads, since making our streams non-blocking would do that to the caller's too."""

    def __init__(self, keys: int, outputs: dict[int, int], is_terminal: bool) -> None:
        self._keys, self._is_terminal = keys, is_terminal
        self._writers = [
            threading.Thread(target=self._copy_output, args=x, daemon=True) for x in outputs.items()
        ]
        self.has_input = self._has_ended = self._is_on_alternate_screen = False

    def __enter__(self) -> None:
        for thread in (threading.Thread(target=self._copy_input, daemon=True), *self._writers):
            thread.start()

    def __exit__(self, *_: object) -> None:
        self._has_ended = True
        for thread in self._writers:
            thread.join()
        if self._is_terminal and self._is_on_alternate_screen:  # Else it would move the cursor.
            with suppress(OSError):
                _write(1, _MAIN_SCREEN)

    def _copy_input(self) -> None:
        with suppress(OSError):
            while not self._has_ended:
                if select.select([0], [], [], _POLL_SECONDS)[0] and not self._has_ended:
                    if not (data := os.read(0, _CHUNK_BYTES)):
                        break
                    self.has_input = True
                    _write(self._keys, data)
        if not self._is_terminal:
            os.close(self._keys)

    def _copy_output(self, source: int, target: int) -> None:
        left = _CHUNKS_AFTER_END
        with suppress(OSError):
            while left:
                is_last = self._has_ended
                if select.select([source], [], [], 0 if is_last else _POLL_SECONDS)[0]:
                    if not (data := os.read(source, _CHUNK_BYTES)):
                        break
                    _write(target, data)
                    left -= is_last
                    entered, returned = data.rfind(_ALTERNATE_SCREEN), data.rfind(_MAIN_SCREEN)
                    if entered != returned:
                        self._is_on_alternate_screen = entered > returned
                elif is_last:
                    break
        if not self._is_terminal:  # If our reader has gone, the command learns of it.
            os.close(source)


@contextmanager
def _leaving_on_signals(connection: socket.socket) -> Iterator[list[int]]:
    """The first ends the command and waits for its changes to be saved. The second does not."""
    received: list[int] = []

    def leave(number: int) -> None:
        received.append(number)
        if len(received) > 1:
            raise SystemExit(128 + number)
        with suppress(OSError):
            connection.shutdown(socket.SHUT_WR)

    with ExitStack() as stack:
        for number in _ENDING:
            if signal.getsignal(number) is not signal.SIG_IGN:
                stack.enter_context(_handling(number, leave))
        yield received


@contextmanager
def _handling(number: int, handle: Callable[[int], None]) -> Iterator[None]:
    before = signal.signal(number, lambda received, _: handle(received))
    try:
        yield
    finally:
        signal.signal(number, before)


def _write(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # Another program has left it non-blocking.
            select.select([], [descriptor], [])
