"""A workflow's call waits as long as its step says."""

import asyncio

from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from buzz_core.workflows.calls import WebhookCall
from relay.workflows.webhook_client import WebhookClient


async def test_a_call_may_take_more_than_ten_seconds(monkeypatch):
    loop = asyncio.get_running_loop()
    clock = loop.time

    async def answer_after_a_minute(_request):
        monkeypatch.setattr(loop, "time", lambda: clock() + 60)
        await asyncio.sleep(0.01)  # Timers that are now due run first.
        return web.Response(text="done")

    (app := web.Application()).router.add_post("/", answer_after_a_minute)
    async with Server(app) as server:
        call = WebhookCall(url=str(server.make_url("/")), method="POST", headers={}, body="")
        answer = await WebhookClient(allows_private=True).send(call, 200)
    assert answer == {"status": 200, "body": "done"}
