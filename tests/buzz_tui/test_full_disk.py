"""A draft that cannot be saved is never lost in silence."""

import asyncio

import psutil

from buzz_tui.storage.window_state import WindowState
from tests.support.programs import program
from tests.support.terminal import on_terminal
from tests.support.waiting import until


async def test_quitting_asks_first_and_then_prints_the_draft(relay, home):
    command = (program("buzz-tui"), "--relay", relay.address.websocket, "--name", "Ada")
    async with on_terminal(*command) as terminal:
        await terminal.shows("Message #general")
        process = psutil.Process(terminal.process.pid)
        room = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (0, room[1]))
        terminal.write("first words\x11")
        await terminal.shows("Your draft is not saved")
        process.rlimit(psutil.RLIMIT_FSIZE, room)
        terminal.write("\x1b[27u")  # A bare ESC could be read together with the next key, as alt.
        await until(lambda: "first words" in str(WindowState(home, None)._drafts))

        process.rlimit(psutil.RLIMIT_FSIZE, (0, room[1]))
        since = len(terminal.output)
        terminal.write(" and more\x11")
        await terminal.shows("Your draft is not saved", since)
        terminal.write("\r")
        await asyncio.to_thread(terminal.process.wait, 30)
        await terminal.shows("This draft was not saved")
        await until(
            lambda: b"\r\nfirst words and more\r\n" in terminal.output.rpartition(b"\x1b[?1049l")[2]
        )
        assert b"Traceback" not in terminal.output
