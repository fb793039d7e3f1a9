"""A scripted language model on loopback, in the three streaming formats that runtimes use."""

from contextlib import asynccontextmanager

from aiohttp import web

from tests.support.wire_formats import Step, anthropic, chat, frames, responses


class MockModel:
    def __init__(self):
        self.url = None
        self.requests = []
        self.script = []
        """Pairs of the end of a tool's name and its arguments. After the last, it says "Done"."""

    def next_step(self, body):
        """Runtimes also ask for titles and the like. Those offer no tools and get plain text."""
        self.requests.append(body)
        for tool in body.get("tools", []) if self.script else []:
            for inner in tool.get("tools", [tool]):
                name = inner.get("function", inner).get("name", "")
                if name.endswith(self.script[0][0]):
                    namespace = tool["name"] if inner is not tool else None
                    _, arguments = self.script.pop(0)
                    arguments = arguments(body) if callable(arguments) else arguments
                    return Step(calls=[(name, arguments)], namespace=namespace)
        return Step("Done")

    async def handle(self, request):
        formats = {"completions": chat, "messages": anthropic, "responses": responses}
        stream = formats.get(request.path.rpartition("/")[2])
        if stream is None or request.method != "POST":
            return web.json_response({"data": [], "models": [], "input_tokens": 1})
        body = "".join(frames(stream, self.next_step(await request.json())))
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
