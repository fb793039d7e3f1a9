"""OpenAI's Chat Completions, as also served by OpenRouter, Databricks, llama.cpp and Ollama."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

import msgspec

from buzz_agents.config.providers import DATABRICKS, OPENROUTER
from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.history import (
    AssistantMessage,
    FunctionCall,
    HistoryEntry,
    InlineImage,
    ToolResult,
    UserMessage,
)
from buzz_agents.runtime.llm.api import (
    LlmRequest,
    LlmResponse,
    OnChunk,
    ProviderFailure,
    StopReason,
)
from buzz_agents.runtime.llm.openai_base import OpenAiApi, function_of

_Json = dict[str, Any]

_STOPS: dict[str, StopReason] = {"length": "max_tokens", "content_filter": "refusal"}
# Ollama silently ignores the new name, and OpenAI's models that reason refuse the old one.
_OLD_LIMIT = "max_tokens"
_NEW_LIMIT = "max_completion_tokens"


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallPart(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Delta(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_CallPart] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):  # Databricks, for a model that reasons.
            return "".join(part.get("text") or "" for part in self.content)
        return self.content or self.refusal or ""

    @property
    def thought(self) -> str:
        if isinstance(self.content, list):
            summaries = (each for part in self.content for each in part.get("summary") or ())
            return "".join(each.get("text") or "" for each in summaries)
        return self.reasoning or self.reasoning_content or ""


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cost: float | None = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


class ChatCompletionsApi(OpenAiApi):
    def __init__(self, config: BuzzAgentConfig) -> None:
        super().__init__(config)
        self._limit_field = _NEW_LIMIT if config.is_openai_itself else _OLD_LIMIT

    async def stream(self, request: LlmRequest, on_chunk: OnChunk) -> LlmResponse:
        limit = self._limit_field
        try:
            return await self._stream(request, limit, on_chunk)
        except ProviderFailure as failure:
            if limit == _NEW_LIMIT or failure.status != 400 or _NEW_LIMIT not in str(failure):
                raise
        self._limit_field = _NEW_LIMIT
        return await self._stream(request, _NEW_LIMIT, on_chunk)

    async def _stream(self, request: LlmRequest, limit: str, on_chunk: OnChunk) -> LlmResponse:
        path = "/chat/completions"
        system = {"role": "system", "content": request.system}
        body: _Json = {"messages": [system, *_messages(request.history)], limit: request.max_tokens}
        if self.provider is DATABRICKS:
            path = f"/serving-endpoints/{quote(request.model, safe='')}/invocations"
        else:
            body |= {"model": request.model, "stream_options": {"include_usage": True}}
        if self.provider is OPENROUTER and "anthropic/" in request.model:
            _cache_up_to(body["messages"][-1])
        if request.tools:
            functions = map(function_of, request.tools)
            body["tools"] = [{"type": "function", "function": each} for each in functions]
        accumulator = _ChunkAccumulator()
        async with self.events(path, body) as chunks:
            async for chunk in chunks:
                await accumulator.add(msgspec.convert(chunk, _Chunk), on_chunk)
        return accumulator.response


class _ChunkAccumulator:
    def __init__(self) -> None:
        self.response = LlmResponse()
        self._calls: dict[int | None, FunctionCall] = {}

    async def add(self, chunk: _Chunk, on_chunk: OnChunk) -> None:
        response = self.response
        if usage := chunk.usage:
            response.input_tokens = usage.prompt_tokens or response.input_tokens
            response.output_tokens = usage.completion_tokens or response.output_tokens
            response.cost = usage.cost
            if not chunk.choices:  # The last chunk, even if the server gave no finish reason.
                response.stop = response.stop or "end_turn"
        if chunk.choices:
            choice = chunk.choices[0]
            if choice.finish_reason == "error":
                raise ProviderFailure("its answer ended in an error")
            if choice.finish_reason:
                response.stop = _STOPS.get(choice.finish_reason, "end_turn")
            delta = choice.delta or _Delta()
            response.reply.text += delta.text
            for part in delta.tool_calls or ():
                self._add_to_call(part)
            for detail in delta.reasoning_details or ():
                self._add_reasoning(detail)
            await on_chunk("thought", delta.thought)
            await on_chunk("message", delta.text)

    def _add_to_call(self, part: _CallPart) -> None:
        call = self._calls.get(part.index)
        function = part.function or _Function()
        # Some servers give every call the same index, or none.
        if call is None or (function.name and _starts_new_call(part, call)):
            call = self._calls[part.index] = FunctionCall(part.id or "")
            self.response.reply.calls.append(call)
        call.name = call.name or function.name or ""
        call.extra = call.extra or part.extra_content
        more = function.arguments or ""
        call.arguments += more if isinstance(more, str) else msgspec.json.encode(more).decode()

    def _add_reasoning(self, detail: _Json) -> None:
        """OpenRouter streams a signed thought in pieces, and wants it back whole."""
        known = self.response.reply.reasoning
        is_same = known and all(known[-1].get(x) == detail.get(x) for x in ("type", "index"))
        if is_same and "data" not in detail:
            grown = filter(detail.get, ("text", "summary"))
            joined = {name: (known[-1].get(name) or "") + detail[name] for name in grown}
            known[-1] |= {name: value for name, value in detail.items() if value} | joined
        else:
            known.append(detail)


def _starts_new_call(part: _CallPart, call: FunctionCall) -> bool:
    return part.id != call.id if part.id else bool(call.arguments and call.parsed() is not None)


def _messages(history: Sequence[HistoryEntry]) -> Iterator[_Json]:
    """A tool message cannot hold a picture, so pictures follow the round's last result."""
    pictures: list[InlineImage] = []
    for entry, following in zip(history, [*history[1:], None], strict=True):
        if isinstance(entry, UserMessage):
            yield _user(entry.text, entry.pictures)
        elif isinstance(entry, AssistantMessage):
            yield _assistant(entry)
        else:
            yield {"role": "tool", "tool_call_id": entry.call_id, "content": entry.text}
            pictures += entry.pictures
            if pictures and not isinstance(following, ToolResult):
                yield _user("The pictures that those tools returned:", pictures)
                pictures = []


def _cache_up_to(message: _Json) -> None:
    """Claude caches only when asked. A mark on the whole request would rule out some hosts."""
    if isinstance(message["content"], str):
        message["content"] = [{"type": "text", "text": message["content"]}]
    message["content"][0]["cache_control"] = {"type": "ephemeral"}


def _user(text: str, pictures: Sequence[InlineImage]) -> _Json:
    parts = [{"type": "image_url", "image_url": {"url": each.url}} for each in pictures]
    return {"role": "user", "content": [{"type": "text", "text": text}, *parts] if parts else text}


def _call(call: FunctionCall) -> _Json:
    function = {"name": call.name, "arguments": call.valid_json}
    extra = {"extra_content": call.extra} if call.extra else {}
    return {"id": call.id, "type": "function", "function": function, **extra}


def _assistant(reply: AssistantMessage) -> _Json:
    calls = list(map(_call, reply.calls))
    optional = {"tool_calls": calls, "reasoning_details": reply.reasoning}
    message = {"role": "assistant", "content": reply.text or (None if calls else "…")}
    return message | {name: value for name, value in optional.items() if value}
