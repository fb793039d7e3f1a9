"""Terminal features besides drawing: the clipboard, alerts, links and an external editor."""

import asyncio
import os
import shlex
import shutil
import signal
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from textual.app import App, SuspendNotSupported

from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.local.files import writing
from buzz_core.text import one_line, printable
from buzz_tui import settings

_SILENT = asyncio.subprocess.DEVNULL
_COPIERS = {
    # By default tmux ignores OSC 52 from a program.
    "TMUX": ("tmux", "load-buffer", "-w", "-"),
    "WAYLAND_DISPLAY": ("wl-copy",),
    "DISPLAY": ("xclip", "-selection", "clipboard"),
    "TERM_SESSION_ID": ("pbcopy",),
}
_WAIT_AFTER_FAILURE = 'trap : INT; "$@" || { printf "Press enter to go back. "; read -r _; false; }'
_suspended: WeakSet[App[Any]] = WeakSet()
"""Apps that have handed their terminal to an editor, and so must not write to it."""


def send(app: App[Any], sequence: str) -> None:
    """Send an escape sequence to the terminal itself, through tmux if need be."""
    if os.environ.get("TMUX"):
        sequence = "\x1bPtmux;" + sequence.replace("\x1b", "\x1b\x1b") + "\x1b\\"
    # Textual offers no other way that keeps to its frames.
    if app._driver and app not in _suspended:
        app._driver.write(sequence)


def alert(app: App[Any], title: str, body: str) -> None:
    method = settings.current().alerts
    if method == "off" or app in _suspended:
        return
    app.bell()
    title = one_line(title, 80).replace(";", ",")
    body = one_line(body)
    if method == "osc9":
        # Some terminals read a leading number as a command, so a word of ours comes first.
        send(app, f"\x1b]9;Buzz: {title}: {body}\x07")
    elif method == "osc777":
        send(app, f"\x1b]777;notify;{title};{body}\x07")


async def copy(app: App[Any], text: str) -> str:
    """Copy in every way that might work, since none says whether it did."""
    text = printable(text)
    app.copy_to_clipboard(text)  # OSC 52, which also crosses SSH.
    for variable, command in _COPIERS.items():
        with suppress(OSError):
            if os.environ.get(variable):
                copier = await asyncio.create_subprocess_exec(
                    *command, stdin=asyncio.subprocess.PIPE, stdout=_SILENT, stderr=_SILENT
                )
                await copier.communicate(text.encode())
    return "Copied."


def browser() -> str | None:
    """Return the program that opens a link on the user's own screen. Over SSH there is none."""
    has_screen = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if os.environ.get("SSH_CONNECTION") or not has_screen:
        return None
    return shutil.which("open" if sys.platform == "darwin" else "xdg-open")


async def open_link(program: str, url: str) -> str:
    await asyncio.create_subprocess_exec(
        program, url, stdin=_SILENT, stdout=_SILENT, stderr=_SILENT, start_new_session=True
    )
    return "Opened in your browser."


async def edit(app: App[Any], text: str) -> str:
    """Return the text as the user's editor leaves it."""
    command = _editor()
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "message.md")
        path.write_text(text, "utf-8")
        if await run_in_terminal(app, [*command, str(path)]) != 0:
            raise BuzzError(f"{command[0]} ended with an error, so your draft is as it was.")
        return printable(path.read_text("utf-8-sig", errors="replace")).removesuffix("\n")


def _editor() -> list[str]:
    line = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with suppress(ValueError, IndexError):
        if shutil.which((words := shlex.split(line))[0]):
            return words
    raise InvalidInput(f"There is no editor “{one_line(line, 60)}”. Set VISUAL or EDITOR to yours.")


def pausing_on_failure(command: Sequence[str]) -> list[str]:
    """Or the app would draw over the reason for a failure before it could be read."""
    return ["/bin/sh", "-c", _WAIT_AFTER_FAILURE, "sh", *command]


async def run_in_terminal(
    app: App[Any], command: list[str], variables: dict[str, str] | None = None
) -> int:
    """Hand the terminal to a program. The connection stays up meanwhile, and nothing is drawn."""
    interrupt = signal.signal(signal.SIGINT, lambda *_: None)  # ctrl+c is for that program.
    _suspended.add(app)
    try:
        with app.batch_update(), app.suspend(), suppress(OSError):
            return await (await asyncio.create_subprocess_exec(*command, env=variables)).wait()
        return 1
    except SuspendNotSupported:
        raise BuzzError("That needs a terminal, and this window has none.") from None
    finally:
        _suspended.discard(app)
        signal.signal(signal.SIGINT, interrupt)
