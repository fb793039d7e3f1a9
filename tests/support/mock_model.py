"""A scripted language model on loopback, in the streaming formats that runtimes use."""

import re
from contextlib import asynccontextmanager

from aiohttp import web

from tests.support.wire_formats import Step, anthropic, chat, frames, gemini, responses


class MockModel:
    def __init__(self):
        self.url = None
        self.requests = []
        self.script = []
        """Pairs of a tool's name and its arguments, or `Step`s. Then it says "Done"."""
        self.refusal = None

    def working_requests(self):
        return [body for body in self.requests if body.get("tools")]

    def next_step(self, body):
        """Runtimes also ask for titles and the like. Those offer no tools and get plain text."""
        self.requests.append(body)
        if self.script and body.get("tools") and isinstance(self.script[0], Step):
            return self.script.pop(0)
        for tool in body.get("tools", []) if self.script and body.get("tools") else []:
            for inner in tool.get("tools") or tool.get("functionDeclarations") or [tool]:
                name = inner.get("function", inner).get("name", "")
                if re.search(rf"(^|[_-]){self.script[0][0]}$", name):
                    namespace = tool.get("name") if inner is not tool else None
                    _, arguments = self.script.pop(0)
                    arguments = arguments(body) if callable(arguments) else arguments
                    return Step(calls=[(name, arguments)], namespace=namespace)
        return Step("Done")

    async def handle(self, request):
        formats = {"completions": chat, "messages": anthropic, "responses": responses}
        formats["streamGenerateContent"] = gemini
        stream = formats.get(re.split("[/:]", request.path)[-1])
        if stream is None or request.method != "POST":
            return web.json_response({"data": [], "models": [], "input_tokens": 1})
        if self.refusal:
            error = {"type": "invalid_request_error", "message": self.refusal, "code": 400}
            return web.json_response({"type": "error", "error": error}, status=400)
        asked = await request.json()
        asked.setdefault("model", re.split("[/:]", request.path)[-2])  # Gemini's is in the path.
        body = "".join(frames(stream, self.next_step(asked)))
        return web.Response(text=body, content_type="text/event-stream")


@asynccontextmanager
async def mock_model():
    async with serving((model := MockModel()).handle) as model.url:
        yield model


@asynccontextmanager
async def serving(handle):
    application = web.Application(client_max_size=2**25)
    application.router.add_route("*", "/{path:.*}", handle)
    runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
