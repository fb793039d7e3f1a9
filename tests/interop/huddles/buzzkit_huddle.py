"""Runs under buzzkit's own Python: one key starts a huddle and plays a tone, another listens."""

import asyncio
import json
import math
from array import array
from itertools import pairwise

from buzzkit import BuzzClient, HuddleAudio, HuddleClient

RATE, PITCH = 48_000, 440


async def main():
    relay, parent, speakers, listeners = json.loads(input())
    client = BuzzClient(relay, speakers)
    await client.connect()
    room = await client.start_huddle(parent)
    await client.close()
    options = {"parent_channel_id": parent, "stream_silence": False}
    async with (
        HuddleClient(relay, speakers, room, **options) as speaker,
        HuddleClient(relay, listeners, room, **options) as listener,
    ):
        wave = (8000 * math.sin(2 * math.pi * PITCH * n / RATE) for n in range(9 * RATE))
        speaker.send_pcm(array("h", map(round, wave)).tobytes())
        frames = []
        async for event in listener.events():
            frames += [event] if isinstance(event, HuddleAudio) else []
            if len(frames) == 50:
                break
    samples = array("h", b"".join(each.pcm for each in frames[10:]))
    rises = sum(before < 0 <= after for before, after in pairwise(samples))
    heard = {"from": [*{each.pubkey for each in frames}], "numbers": [each.seq for each in frames]}
    print(json.dumps(heard | {"pitch": rises * RATE / len(samples)}))


asyncio.run(main())
