"""The relay's resident memory, idle and with 1,000 clients that each follow five channels."""

import asyncio
import resource
import subprocess
import tempfile

from buzz_core.protocol.chat import channels, messages
from buzz_core.protocol.chat.channels import Channel
from tests.benchmarks.relay.client import connections, event_frame
from tests.support.programs import relay_process


def megabytes(process):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024


async def report():
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8192), most_files))
    with tempfile.TemporaryDirectory() as folder:
        async with (
            relay_process(folder) as (process, address),
            connections(address, logs_in=True) as connect,
        ):
            idle, writer = megabytes(process), await connect()
            rooms = [channels.new_id() for _ in range(5)]
            await writer.publish_all(
                [event_frame(Channel(r, "room").create(), writer.keys) for r in rooms], 1
            )
            readers = [await connect() for _ in range(1000)]
            for reader in readers:
                for room in rooms:
                    await reader.subscribe(room, {"kinds": [9], "#h": [room]})
            posts = [event_frame(messages.post(room, "hello"), writer.keys) for room in rooms * 10]
            await asyncio.gather(
                writer.publish_all(posts, 32), *(each.hear(50) for each in readers)
            )
            busy = megabytes(process)
    print(f"| Memory | MB |\n|---|---|\n| Idle | {idle:.0f} |\n| 1,000 clients | {busy:.0f} |")
