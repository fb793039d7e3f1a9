"""Send a notice: to the desktop, to tmux, to a command, or through Apprise."""

import asyncio
import logging
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO

from buzz_agents.hosting.launcher import inherited_variables
from buzz_agents.redaction import redacted
from buzz_agents.watcher import desktop
from buzz_agents.watcher.notice import Notice
from buzz_agents.watcher.settings import Destination, Method
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.local.files import writing
from buzz_core.text import one_line

_SECONDS = 30
_OUTPUT_BYTES = 4096
_TMUX_MILLISECONDS = 8000


async def deliver(destination: Destination, notice: Notice) -> None:
    """Raise a `BuzzError` that says why, if it did not arrive."""
    match destination.method:
        case Method.DESKTOP if sys.platform == "darwin":
            # On standard input, since arguments are visible to every account.
            title, body = (x.replace("\\", "\\\\").replace('"', '\\"') for x in notice)
            await _run(["osascript", "-"], f'display notification "{body}" with title "{title}"\n')
        case Method.DESKTOP:
            await asyncio.to_thread(desktop.show, notice, _SECONDS)
        case Method.TMUX:
            await _show_in_tmux(destination.target, notice)
        case Method.COMMAND:
            # In a variable, since arguments are visible to every account and it may hold a token.
            variables = {"BUZZ_TITLE": notice.title, "BUZZ_BODY": notice.body}
            variables["BUZZ_NOTIFY_COMMAND"] = destination.target
            shell = ["/bin/sh", "-c", 'eval "$BUZZ_NOTIFY_COMMAND"']
            await _run(shell, f"{notice.title}\n{notice.body}\n", variables, "Your command")
        case Method.APPRISE:
            await asyncio.to_thread(_send_with_apprise, destination.target, notice)


async def _show_in_tmux(socket: str, notice: Notice) -> None:
    tmux = ["tmux", *(["-S", socket] if socket else [])]
    try:
        clients = (await _run([*tmux, "list-clients", "-F", "#{client_name}"])).splitlines()
    except BuzzError as error:
        if "No such file or directory)" in str(error) or "no server running" in str(error):
            raise BuzzError("tmux is not running. Start it, and run this inside it.") from None
        raise
    if not clients:
        raise BuzzError("No terminal is attached to tmux. Attach one.")
    line = " · ".join([*notice.title.splitlines(), *notice.body.splitlines()])
    # Tmux would expand # and %, and run what follows a closing semicolon.
    line = f"{line.replace('#', '##').replace('%', '%%')} "
    for client in clients:
        # On standard input, since arguments are visible to every account. It quotes as sh does.
        command = ["display-message", "-d", str(_TMUX_MILLISECONDS), "-c", client, "--", line]
        await _run([*tmux, "source-file", "-"], f"{shlex.join(command)}\n")


def _send_with_apprise(url: str, notice: Notice) -> None:
    import apprise  # Late: it is slow to load.

    logging.getLogger("apprise").propagate = False  # Its errors can quote the URL.
    service = apprise.Apprise()
    with apprise.LogCapture(level=logging.WARNING, fmt="%(message)s") as log:  # type: ignore[no-untyped-call]
        if not service.add(url):
            raise InvalidInput(
                "Apprise cannot read that URL. Give one like ntfys://TOPIC or tgram://TOKEN/CHAT."
            )
        text = apprise.NotifyFormat.TEXT
        if not service.notify(notice.body, notice.title, body_format=text):
            reason = _without_parts_of(url, next(iter(log.getvalue().splitlines()), ""))
            raise BuzzError(f"The service did not take it. {reason} Check the URL and the network.")


def _without_parts_of(url: str, text: str) -> str:
    parts = "".join(x if x.isalnum() else " " for x in url.partition("://")[2]).split()
    for part in parts:
        text = text.replace(part, "…") if len(part) >= 6 else text
    return one_line(redacted(text))


async def _run(
    command: Sequence[str], text: str = "", variables: dict[str, str] | None = None, name: str = ""
) -> str:
    name = name or command[0]
    # Files, since a child that it leaves running would hold a pipe open.
    with writing(Path(gettempdir())), TemporaryFile() as given, TemporaryFile() as printed:
        given.write(text.encode())
        given.seek(0)
        code = await _exit_code(name, command, given, printed, variables or {})
        printed.seek(max(printed.seek(0, os.SEEK_END) - _OUTPUT_BYTES, 0))
        output = printed.read(_OUTPUT_BYTES).decode(errors="replace")
    if code:
        raise BuzzError(f"{name} ended with code {code}. {one_line(redacted(output))}".strip())
    return output


async def _exit_code(
    name: str, command: Sequence[str], stdin: IO[bytes], out: IO[bytes], variables: dict[str, str]
) -> int:
    env = inherited_variables() | variables
    try:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=stdin, stdout=out, stderr=out, env=env, start_new_session=True
        )
    except OSError as error:
        raise BuzzError(f"{name} cannot be run: {error.strerror}. Install it.") from None
    try:
        async with asyncio.timeout(_SECONDS):
            return await process.wait()
    except TimeoutError:
        raise BuzzError(f"{name} did not end within {_SECONDS} seconds.") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
