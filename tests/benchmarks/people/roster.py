"""The relay's CPU time to add members one at a time, to the roster and then to a channel."""

import tempfile
from pathlib import Path

from buzz_core.nostr import Filter, Keys
from buzz_core.protocol.chat import channels
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members, roster
from tests.benchmarks.figures import tree_cpu_seconds
from tests.benchmarks.relay.client import connections, event_frame
from tests.benchmarks.relay.contenders import ours


async def measure(count):
    """Each figure includes one reading of the whole list at the end."""
    owner, general = Keys.generate(), Channel(channels.new_id(), "general")
    keys = [Keys.generate().public for _ in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        async with (
            ours(Path(folder), f"--owner={owner.public}") as (process, address),
            connections(address, logs_in=True) as connect,
        ):
            admin, seconds = await connect(owner), []
            await admin.publish_all([event_frame(general.create(), owner)], 1)
            for add, kind in (
                (roster.add, Kind.ROSTER),
                (lambda key: members.add(general.id, key), Kind.MEMBERS),
            ):
                before = tree_cpu_seconds(process.pid)
                for key in keys:
                    await admin.publish_all([event_frame(add(key), owner)], 1)
                assert await admin.subscribe("list", Filter(kinds=[kind]).to_wire()) == 1
                seconds.append(tree_cpu_seconds(process.pid) - before)
            return seconds


async def main():
    print("| Members added | To the roster, CPU-s | ms each | To a channel, CPU-s | ms each |")
    for count in (100, 1000, 10_000):
        cells = (f"{each:.2f} | {each / count * 1000:.2f}" for each in await measure(count))
        print(f"| {count:,} | {' | '.join(cells)} |")
