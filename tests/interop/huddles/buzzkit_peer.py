"""Runs under buzzkit's own Python: start a huddle, repeat one file, and record into another."""

import asyncio
import json
from pathlib import Path

from buzzkit import BuzzClient, HuddleAudio, HuddleClient


async def repeat(peer, pcm):
    while True:
        if not peer.queued_frames:
            peer.send_pcm(pcm)
        await asyncio.sleep(0.1)


async def main():
    relay, parent, secret, source, record = json.loads(input())
    client = BuzzClient(relay, secret)
    await client.connect()
    room = await client.start_huddle(parent)
    await client.close()
    async with HuddleClient(relay, secret, room, parent_channel_id=parent) as peer:
        print(room, flush=True)
        repeating = asyncio.create_task(repeat(peer, Path(source).read_bytes()))
        with Path(record).open("wb", buffering=0) as file:
            async for event in peer.events():
                if isinstance(event, HuddleAudio):
                    file.write(event.pcm)
        repeating.cancel()


asyncio.run(main())
