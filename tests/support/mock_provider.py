"""Each provider on loopback, with its own route, login, rules for a history, and form of error."""

import asyncio
import json
import re
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from aiohttp import web

from tests.support import wire_formats
from tests.support.mock_model import serving
from tests.support.wire_formats import Step

KEY = "dummy-provider-key"
APIS = ("anthropic", "chat", "responses", "openrouter", "databricks")
_ROUTES = {
    "anthropic": "/v1/messages",
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "openrouter": "/api/v1/chat/completions",
    "databricks": "/serving-endpoints/mock/invocations",
}


@dataclass
class Refuse:
    status: int
    words: str = "No."
    headers: dict = field(default_factory=dict)


@dataclass
class Break:
    """Stream the start of a text, and then `drop`, `end`, `garble`, report an `error` or `hang`."""

    how: str
    text: str = "Half an answer"


class MockProvider:
    def __init__(self, api):
        self.api, self.url = api, None
        self.script = []
        """Steps, or functions from a request to one. After the last, it says "Done"."""
        self.requests, self.times, self.faults = [], [], []
        self.headers = []
        self.context_bytes = 10**9
        self.model = "mock"
        self.entries = {"mock": {}, "large": {}}
        """What its list says of each model."""
        self.routes = {}
        """A local server's own paths, each with a function from a body to an answer."""
        self.lookups = []
        self.rules = []
        """Functions from a request to a refusal, or to nothing."""
        self.thought_field = None
        """If set, Chat Completions streams thoughts under this name alone."""

    @property
    def variables(self):
        if self.api == "databricks":
            names = {
                "DATABRICKS_HOST": self.url,
                "DATABRICKS_TOKEN": KEY,
                "DATABRICKS_MODEL": "mock",
            }
            return names | {"BUZZ_AGENT_PROVIDER": "databricks"}
        provider, prefix, path, more = {
            "anthropic": ("anthropic", "ANTHROPIC", "", {}),
            "chat": ("openai", "OPENAI_COMPAT", "/v1", {}),
            "responses": ("openai", "OPENAI_COMPAT", "/v1", {"OPENAI_COMPAT_API": "responses"}),
            "openrouter": ("openrouter", "OPENROUTER", "/api/v1", {}),
        }[self.api]
        names = {"API_KEY": KEY, "MODEL": self.model, "BASE_URL": self.url + path}
        return {f"{prefix}_{x}": names[x] for x in names} | more | {"BUZZ_AGENT_PROVIDER": provider}

    def sent(self, number=-1):
        return json.dumps(self.requests[number], ensure_ascii=False)

    async def handle(self, request):
        self.headers.append(request.headers)
        given = request.headers.get("x-api-key" if self.api == "anthropic" else "authorization", "")
        if given.removeprefix("Bearer ") != KEY:
            return self._refusal(Refuse(401, f"Incorrect API key provided: {given}"))
        if (request.method, request.path) != ("POST", _ROUTES[self.api]):
            return await self._look_up(request)
        self.requests.append(body := await request.json())
        self.times.append(time.monotonic())
        if len(self.sent()) > self.context_bytes:
            return self._refusal(Refuse(400, "This model's maximum context length is exceeded."))
        try:
            {"anthropic": _check_messages, "responses": _check_items}.get(self.api, _check_chat)(
                body
            )
            assert body["stream"] is True
            assert self.api != "anthropic" or request.headers["anthropic-version"] == "2023-06-01"
            assert self.api != "databricks" or not {"model", "stream_options"} & body.keys()
        except (AssertionError, LookupError, ValueError) as fault:
            self.faults.append((repr(fault), body))
            return self._refusal(Refuse(400, "Malformed."))
        for rule in self.rules:
            if refusal := rule(body):
                return self._refusal(refusal)
        step = self.script.pop(0) if self.script else Step("Done")
        step = step(body) if callable(step) else step
        return (
            self._refusal(step) if isinstance(step, Refuse) else await self._stream(request, step)
        )

    async def _look_up(self, request):
        self.lookups.append(path := request.path)
        listing = [{"id": name, "name": name} | more for name, more in self.entries.items()]
        if path in self.routes:
            answer = self.routes[path](await request.json() if request.can_read_body else None)
            return (
                self._refusal(answer) if isinstance(answer, Refuse) else web.json_response(answer)
            )
        if path.endswith(("/v1/models", "/serving-endpoints")):
            return web.json_response({"endpoints" if self.api == "databricks" else "data": listing})
        for entry in listing:
            if path == f"/v1/models/{entry['id']}":
                return web.json_response(entry)
        return self._refusal(Refuse(404, "No such route."))

    def _refusal(self, refuse):
        error = {
            "anthropic": {"type": "error", "error": {"type": "api_error", "message": refuse.words}},
            "openrouter": {"error": {"code": refuse.status, "message": refuse.words}},
            "databricks": {"error_code": "REFUSED", "message": refuse.words},
        }.get(self.api, {"error": {"message": refuse.words, "type": "api_error", "code": None}})
        return web.json_response(error, status=refuse.status, headers=refuse.headers)

    async def _stream(self, request, step):
        stream = getattr(wire_formats, self.api, wire_formats.chat)
        if self.thought_field:
            stream = partial(_plain_thoughts, self.thought_field)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b": OPENROUTER PROCESSING\n\n" if self.api == "openrouter" else b"")
        for frame in wire_formats.frames(
            stream, Step(step.text) if isinstance(step, Break) else step
        ):
            await response.write(frame.encode())
            if isinstance(step, Break) and step.text[:4] in frame:
                await self._break(step.how, request, response)
                break
        return response

    async def _break(self, how, request, response):
        overloaded = {
            "anthropic": {
                "type": "error",
                "error": {"type": "overloaded_error", "message": "Busy"},
            },
            "responses": {
                "type": "response.failed",
                "response": {"error": {"code": "server_error", "message": "Busy"}},
            },
        }.get(
            self.api,
            {"error": {"code": 502, "message": "Busy"}, "choices": [{"finish_reason": "error"}]},
        )
        if how == "drop":
            request.transport.close()
        elif how == "hang":
            await asyncio.Event().wait()
        elif how != "end":
            frame = (
                wire_formats.frame(overloaded)
                if how == "error"
                else "event: message_delta\ndata: {]\n\n"
            )
            await response.write(frame.encode())


@asynccontextmanager
async def mock_provider(api="chat"):
    async with serving((provider := MockProvider(api)).handle) as provider.url:
        yield provider
    assert provider.faults == []


def _plain_thoughts(name, step):
    for piece in step.thought.partition(" "):
        yield {"choices": [{"index": 0, "delta": {name: piece}}]}
    yield from wire_formats.chat(replace(step, thought=""))


def _replies(body):
    return [(n, each) for n, each in enumerate(body["messages"]) if each["role"] == "assistant"]


def deepseek(body):
    if "tools" in body and not all(each.get("reasoning_content") for _, each in _replies(body)):
        words = "The `reasoning_content` in the thinking mode must be passed back to the API."
        return Refuse(400, words)
    return None


def kimi(body):
    for number, reply in _replies(body):
        if "tool_calls" in reply and not reply.get("reasoning_content"):
            words = "reasoning_content is missing in assistant tool call message"
            return Refuse(400, f"thinking is enabled but {words} at index {number}")
    return None


def cerebras(body):
    for number, reply in _replies(body):
        if "reasoning_content" in reply:
            name = f"messages.{number}.assistant.reasoning_content"
            return Refuse(400, f"{name}: property '{name}' is unsupported")
    return None


class Ollama:
    """Gives a provider Ollama's routes. Only a loaded model has a size."""

    def __init__(self, provider, size=4096):
        self.size, self.capabilities, self._running = size, ["completion", "tools"], []
        provider.routes = {
            "/api/ps": lambda _: {"models": self._running},
            "/api/show": lambda _: {
                "capabilities": self.capabilities,
                "model_info": {"llama.context_length": 131072},
            },
            "/api/generate": self._load,
        }

    def _load(self, body):
        assert "prompt" not in body
        self._running = [{"name": f"{body['model']}:latest", "context_length": self.size}]
        return {"done": True, "done_reason": "load"}


def _check_tools(tools):
    for tool in tools:
        assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool["name"])
        schema = tool.get("parameters") or tool["input_schema"]
        assert not {"oneOf", "anyOf", "allOf", "enum", "const", "not"} & schema.keys()


def _check_chat(body):
    _check_tools(tool["function"] for tool in body.get("tools", []))
    assert body.get("tools") != []
    owed = []
    for message in body["messages"]:
        if message["role"] == "tool":
            owed.remove(message["tool_call_id"])
            assert isinstance(message["content"], str)
            continue
        assert not owed, "every call needs its result next"
        assert message["content"] or message["tool_calls"]
        for call in message.get("tool_calls", []):
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            owed.append(call["id"])
    assert not owed


def _check_messages(body):
    _check_tools(body.get("tools", []))
    assert body["max_tokens"] > 0
    assert json.dumps(body).count('"cache_control"') <= 4
    owed = []
    for number, message in enumerate(body["messages"]):
        assert message["role"] == ("user", "assistant")[number % 2] and message["content"]
        results = [block["tool_use_id"] for block in message["content"][: len(owed)]]
        assert sorted(results) == sorted(owed), "every call needs its result first"
        owed = [block["id"] for block in message["content"] if block["type"] == "tool_use"]
        for block in message["content"][len(results) :]:
            assert block["type"] != "tool_result" and block.get("text", "x").strip()
            assert isinstance(block.get("input", {}), dict) and block.get("signature", "x")
    assert message["role"] == "user"


def _check_items(body):
    _check_tools(body["tools"])
    ids = {
        sort: sorted(item["call_id"] for item in body["input"] if item.get("type") == sort)
        for sort in ("function_call", "function_call_output")
    }
    assert ids["function_call"] == ids["function_call_output"]
    assert body["store"] is False
    assert all("encrypted_content" in item for item in body["input"] if "id" in item)
