"""A scripted language model on loopback, in the three streaming formats that runtimes use."""

import itertools
import json
from contextlib import asynccontextmanager

from aiohttp import web

_ids = itertools.count(1)


class MockModel:
    def __init__(self):
        self.url = None
        self.requests = []
        self.script = []
        """Pairs of the end of a tool's name and its arguments. After the last, it says "Done"."""

    def next_call(self, body):
        """Runtimes also ask for titles and the like. Those offer no tools and get plain text."""
        self.requests.append(body)
        for tool in body.get("tools", []) if self.script else []:
            for inner in tool.get("tools", [tool]):
                name = inner.get("function", inner).get("name", "")
                if name.endswith(self.script[0][0]):
                    namespace = tool["name"] if inner is not tool else None
                    _, arguments = self.script.pop(0)
                    arguments = arguments(body) if callable(arguments) else arguments
                    return name, json.dumps(arguments), namespace
        return None

    async def handle(self, request):
        formats = {"completions": _chat, "messages": _anthropic, "responses": _responses}
        stream = formats.get(request.path.rpartition("/")[2])
        if stream is None or request.method != "POST":
            return web.json_response({"data": [], "models": [], "input_tokens": 1})
        frames = (
            (f"event: {event['type']}\n" if "type" in event else "")
            + f"data: {json.dumps(event)}\n\n"
            for event in stream(self.next_call(await request.json()), f"id{next(_ids)}")
        )
        end = "data: [DONE]\n\n" if stream is _chat else ""
        return web.Response(text="".join(frames) + end, content_type="text/event-stream")


@asynccontextmanager
async def mock_model():
    model, application = MockModel(), web.Application(client_max_size=2**24)
    application.router.add_route("*", "/{path:.*}", model.handle)
    runner = web.AppRunner(application)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    model.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield model
    finally:
        await runner.cleanup()


def _chat(call, id_):
    delta = {"role": "assistant", "content": "Done"}
    if call:
        function = {"name": call[0], "arguments": call[1]}
        delta = {"tool_calls": [{"index": 0, "id": id_, "type": "function", "function": function}]}
    chunk = {"id": id_, "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    finish = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    yield chunk | {"choices": [finish], "usage": usage}


def _anthropic(call, id_):
    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {"id": id_, "type": "message", "role": "assistant", "model": "mock", "content": []}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done"}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{id_}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": call[1]}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": usage}
    yield {"type": "message_stop"}


def _responses(call, id_):
    item = {"type": "message", "role": "assistant", "id": id_}
    item["content"] = [{"type": "output_text", "text": "Done"}]
    if call:
        item = {"type": "function_call", "call_id": id_, "name": call[0], "arguments": call[1]}
        item |= {"namespace": call[2]} if call[2] else {}
    yield {"type": "response.created", "response": {"id": id_}}
    yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    yield {"type": "response.completed", "response": {"id": id_, "usage": usage}}
