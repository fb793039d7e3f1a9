"""Copying, which no one method does everywhere."""

import asyncio
import os
from contextlib import suppress
from typing import Any

from textual.app import App


async def copy(app: App[Any], text: str) -> None:
    app.copy_to_clipboard(text)  # OSC 52, which also crosses SSH.
    if os.environ.get("TMUX"):  # By default tmux ignores OSC 52 from a program.
        with suppress(OSError):
            silent = asyncio.subprocess.DEVNULL
            tmux = await asyncio.create_subprocess_exec(
                "tmux", "load-buffer", "-w", "-", stdin=asyncio.subprocess.PIPE, stderr=silent
            )
            await tmux.communicate(text.encode())
