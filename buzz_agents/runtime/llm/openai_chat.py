"""OpenAI's Chat Completions, as also served by OpenRouter, Databricks, llama.cpp and Ollama."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal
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
    TokenUsage,
)
from buzz_agents.runtime.llm.openai_base import OpenAiApi, function_of

_Json = dict[str, Any]

_STOPS: dict[str, StopReason] = {"length": "max_tokens", "content_filter": "refusal"}
# Ollama silently ignores the new name, and OpenAI's models that reason refuse the old one.
_OLD_LIMIT = "max_tokens"
_NEW_LIMIT = "max_completion_tokens"
_DEMANDS_THOUGHTS = re.compile(
    r"missing .?reasoning.content|reasoning.content.{0,30}(is missing|must be passed|is required)"
    r"|must include .?reasoning.content",
    re.I,
)

_Thoughts = Literal["as received", "always", "never"]
"""Which of the model's messages go back with `reasoning_content`."""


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


class _CacheCounts(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _CacheCounts | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek's name.
    cached_tokens: int | None = None  # Moonshot's.
    cost: float | None = None

    def after(self, earlier: TokenUsage) -> TokenUsage:
        cache = self.prompt_tokens_details or _CacheCounts()
        cached = cache.cached_tokens or self.prompt_cache_hit_tokens or self.cached_tokens
        return TokenUsage(
            self.prompt_tokens or earlier.input_tokens,
            self.completion_tokens or earlier.output_tokens,
            cached or earlier.cache_read_tokens,
            cache.cache_write_tokens or earlier.cache_write_tokens,
            self.cost,
        )


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


class ChatCompletionsApi(OpenAiApi):
    def __init__(self, config: BuzzAgentConfig) -> None:
        super().__init__(config)
        self._limit_field = _NEW_LIMIT if config.is_openai_itself else _OLD_LIMIT
        self._thoughts: dict[str, _Thoughts] = {}

    async def stream(self, request: LlmRequest, on_chunk: OnChunk) -> LlmResponse:
        tried = set()
        while True:
            form = (self._limit_field, self._thoughts.get(request.model, "as received"))
            tried.add(form)
            try:
                return await self._stream(request, *form, on_chunk)
            except ProviderFailure as failure:
                if failure.status in (400, 422):
                    self._learn_from(str(failure), request.model)
                if (self._limit_field, self._thoughts.get(request.model, "as received")) in tried:
                    raise

    def _learn_from(self, refusal: str, model: str) -> None:
        if _DEMANDS_THOUGHTS.search(refusal):
            self._thoughts[model] = "always"
        elif "reasoning_content" in refusal:
            self._thoughts[model] = "never"
        elif _NEW_LIMIT in refusal:
            self._limit_field = _NEW_LIMIT

    async def _stream(
        self, request: LlmRequest, limit: str, thoughts: _Thoughts, on_chunk: OnChunk
    ) -> LlmResponse:
        path = "/chat/completions"
        system = {"role": "system", "content": request.system}
        messages = [system, *_messages(request.history, thoughts)]
        body: _Json = {"messages": messages, limit: request.max_tokens}
        if request.effort and self.provider is OPENROUTER:
            body["reasoning"] = {"effort": request.effort}
        elif request.effort:
            body["reasoning_effort"] = request.effort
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
            response.usage = usage.after(response.usage)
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
            response.reply.reasoning_content += delta.reasoning_content or ""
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


def _messages(history: Sequence[HistoryEntry], thoughts: _Thoughts) -> Iterator[_Json]:
    """A tool message cannot hold a picture, so pictures follow the round's last result."""
    pictures: list[InlineImage] = []
    for entry, following in zip(history, [*history[1:], None], strict=True):
        if isinstance(entry, UserMessage):
            yield _user(entry.text, entry.pictures)
        elif isinstance(entry, AssistantMessage):
            yield _assistant(entry, thoughts)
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


def _assistant(reply: AssistantMessage, thoughts: _Thoughts) -> _Json:
    calls = list(map(_call, reply.calls))
    optional: _Json = {"tool_calls": calls, "reasoning_details": reply.reasoning}
    if thoughts != "never":  # Those that demand it refuse an empty one.
        optional["reasoning_content"] = reply.reasoning_content or (
            " " if thoughts == "always" else ""
        )
    message = {"role": "assistant", "content": reply.text or (None if calls else "…")}
    return message | {name: value for name, value in optional.items() if value}
