"""Runs under buzzkit's own Python. Each line of input calls one method of its client."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack

from buzzkit import BuzzClient


async def main():
    relay, secret, auth_tag = json.loads(input())
    client = BuzzClient(relay, secret, auth_tag=auth_tag)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(client.close)
        heard, listeners = asyncio.Queue(), []

        async def listen(channel):
            async for event in client.subscribe_channel(channel):
                heard.put_nowait(event)

        while line := await asyncio.to_thread(sys.stdin.readline):
            method, arguments, options = json.loads(line)
            if method == "listen":
                result = listeners.append(asyncio.create_task(listen(*arguments)))
            elif method == "hear":
                result = await heard.get()
            else:
                result = await getattr(client, method)(*arguments, **options)
            print(json.dumps(result), flush=True)


asyncio.run(main())
