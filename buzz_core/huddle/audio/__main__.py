"""Obey commands on standard input until it is closed, and then leave the huddle."""

import asyncio
import os
import sys
import traceback

import msgspec

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Read as numpy loads.

from buzz_core.huddle.audio.engine import AudioEngine
from buzz_core.huddle.ipc import Command, Report


async def _run() -> None:
    loop, commands = asyncio.get_running_loop(), asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(commands), sys.stdin)
    output, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # Sound libraries print.

    def report(what: Report) -> None:
        output.write(msgspec.json.encode(what) + b"\n")

    # It ends with `_exit`, since a thread may be held by a download or by a dead device.
    try:
        async with asyncio.TaskGroup() as tasks:
            engine = AudioEngine(report, tasks)
            while line := await commands.readline():
                engine.obey(msgspec.json.decode(line, type=Command))
            await engine.leave()
            os._exit(0)
    except ExceptionGroup as failures:
        traceback.print_exception(failures.exceptions[0])
        os._exit(1)


if __name__ == "__main__":
    sys.setswitchinterval(0.001)  # A device's thread must not wait for a model that is loading.
    asyncio.run(_run())
