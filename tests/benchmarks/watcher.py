"""Print its table in docs/benchmarks.md: the real watcher and `buzz`, on three relays."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import psutil

from buzz_agents.hosting.own_relay import own_keys
from buzz_agents.watcher import control
from buzz_core.client.identity import Identity
from buzz_core.protocol.chat import messages
from buzz_core.protocol.people import members
from buzz_tui.storage.window_state import WindowState
from tests.support.programs import program, relay_process
from tests.support.relay import clients_of

RELAYS, CHANNELS, MENTIONS = 3, 50, 4
IDLE_SECONDS = 30
INBOX = (program("buzz"), "--as-me", "inbox")


async def fill(relay, me):
    bo, ada = await relay.peer(), await relay.peer(me)
    for number in range(CHANNELS):
        channel = await bo.create(f"channel-{number}")
        await ada.publish(members.join(channel))
        for _ in range(MENTIONS):
            await bo.publish(messages.post(channel, "@Ada look", mentions=[me.key]))


def milliseconds(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - start)


def measure(home):
    figures = {"The first `--count`, with no cache, ms": milliseconds(*INBOX, "--count")}
    assert int(subprocess.check_output([*INBOX, "--count"])) == RELAYS * CHANNELS * MENTIONS
    counts = sorted(milliseconds(*INBOX, "--count") for _ in range(100))
    figures |= {"`--count`, median, ms": counts[50], "`--count`, 95th percentile, ms": counts[94]}
    bare = statistics.median(milliseconds(sys.executable, "-c", "") for _ in range(21))
    figures["Python's own start, ms"] = bare
    figures["The whole list, ms"] = statistics.median(milliseconds(*INBOX) for _ in range(5))
    watcher = psutil.Process(control.process_in(home).running().pid)
    figures["Idle, % of a core"] = watcher.cpu_percent(IDLE_SECONDS)
    return figures | {"Memory, MB": watcher.memory_info().rss / 1e6}


async def main():
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["BUZZ_HOME"] = str(home := folder / "home")
        for number in range(RELAYS):
            _, address = await stack.enter_async_context(relay_process(folder / str(number)))
            async with clients_of(address) as relay:
                await fill(relay, Identity(own_keys(home)))
            WindowState(home, address).save()
        stack.callback(control.stop, home)
        for name, value in (await asyncio.to_thread(measure, home)).items():
            print(f"| {name} | {value:.1f} |")


if __name__ == "__main__":
    asyncio.run(main())
