"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import Any

import anthropic

from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.history import (
    AssistantMessage,
    FunctionCall,
    HistoryEntry,
    InlineImage,
    UserMessage,
)
from buzz_agents.runtime.llm.api import (
    LlmRequest,
    LlmResponse,
    OnChunk,
    ProviderFailure,
    StopReason,
    TokenUsage,
    translate_errors,
)
from buzz_agents.runtime.llm.facts import EFFORTS, LOOKUP_SECONDS, ModelFacts, token_count
from buzz_agents.runtime.llm.isolation import environment_for, http_options

_Json = dict[str, Any]

_STOPS: dict[str, StopReason] = {
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "refusal": "refusal",
}
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_GROWING_FIELDS = ("text", "thinking", "signature", "partial_json")
_EFFORTS = EFFORTS[EFFORTS.index("low") :]
# For models that can think, but have no levels of effort.
_THINKING_BUDGETS = {"low": 2048, "medium": 8192, "high": 16384}
_LEAST_BUDGET = 1024


class AnthropicApi:
    def __init__(self, config: BuzzAgentConfig) -> None:
        self._capabilities: dict[str, object] = {}
        with environment_for(config.address):
            self._client = anthropic.AsyncAnthropic(
                api_key=config.key,
                base_url=config.address.removesuffix("/v1"),
                # The SDK sends the key as a bearer token, which older gateways do not read.
                default_headers={
                    "anthropic-version": config.anthropic_version,
                    "X-Api-Key": config.key,
                },
                timeout=config.limits.llm_timeout_secs,
                max_retries=0,
                open_telemetry={"traces": False, "propagation": False},
                http_client=anthropic.DefaultAsyncHttpxClient(**http_options(config.address)),
            )

    async def models(self, seconds: float) -> list[str]:
        with translate_errors(anthropic):
            listing = await self._client.models.list(limit=100, timeout=seconds)
            return [str(model.id) for model in listing.data]

    async def describe(self, model: str, *, may_load: bool) -> ModelFacts:
        try:
            with translate_errors(anthropic):  # Unlike the list, this resolves an alias.
                found = await self._client.models.retrieve(model, timeout=LOOKUP_SECONDS)
                entry = found.to_dict(warnings=False)
        except ProviderFailure as failure:
            if failure.is_retryable:
                raise
            entry = {}  # A gateway need not have this route.
        able = self._capabilities[model] = entry.get("capabilities")
        efforts = tuple(x for x in _EFFORTS if not able or _supports(able, "effort", x))
        if not efforts and _supports(able, "thinking", "types", "enabled"):
            efforts = tuple(_THINKING_BUDGETS)
        return ModelFacts(
            context_tokens=token_count(entry.get("max_input_tokens")),
            output_tokens=token_count(entry.get("max_tokens")),
            efforts=efforts,
        )

    def _effort_fields(self, request: LlmRequest) -> _Json:
        able = self._capabilities.get(request.model)
        fields: _Json = {}
        if not able or _supports(able, "effort"):
            fields["output_config"] = {"effort": request.effort}
        if _supports(able, "thinking", "types", "adaptive"):  # Some think only if asked to.
            fields["thinking"] = {"type": "adaptive"}
        elif not fields:
            budget = min(_THINKING_BUDGETS.get(request.effort, 0), request.max_tokens // 2)
            if budget >= _LEAST_BUDGET:
                fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
        return fields

    async def stream(self, request: LlmRequest, on_chunk: OnChunk) -> LlmResponse:
        body: _Json = {
            "model": request.model,
            "max_tokens": request.max_tokens,
            "system": request.system,
            "messages": _messages(request.history),
        }
        if request.effort:
            body["extra_body"] = self._effort_fields(request)
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in request.tools
            ]
        accumulator = _EventAccumulator()
        with translate_errors(anthropic):
            async with await self._client.messages.create(stream=True, **body) as events:
                async for event in events:
                    await accumulator.add(event.to_dict(warnings=False), on_chunk)
            return accumulator.response()


def _supports(capabilities: object, *path: str) -> bool:
    for name in (*path, "supported"):
        capabilities = capabilities.get(name) if isinstance(capabilities, dict) else None
    return capabilities is True


class _EventAccumulator:
    """The SDK's own accumulator gives up on a malformed tool call, which the model should see."""

    def __init__(self) -> None:
        self._blocks: dict[int, _Json] = {}
        self._usage: dict[str, int] = {}
        self._stop: StopReason | None = None

    async def add(self, event: _Json, on_chunk: OnChunk) -> None:
        usage = event.get("message", event).get("usage") or {}
        self._usage |= {name: count for name, count in usage.items() if isinstance(count, int)}
        match event:
            case {"type": "content_block_start", "index": index, "content_block": block}:
                self._blocks[index] = block
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                block = self._blocks[index]
                for name in filter(delta.get, _GROWING_FIELDS):
                    block[name] = (block.get(name) or "") + delta[name]
                await on_chunk("thought", delta.get("thinking") or "")
                await on_chunk("message", delta.get("text") or "")
            case {"type": "message_delta", "delta": {"stop_reason": str(reason)}}:
                self._stop = _STOPS.get(reason, "end_turn")

    def response(self) -> LlmResponse:
        reply = AssistantMessage()
        for block in self._blocks.values():
            if block["type"] == "text":
                reply.text += block["text"]
            elif block["type"] == "tool_use":
                arguments = block.get("partial_json", "")
                reply.calls.append(FunctionCall(str(block["id"]), str(block["name"]), arguments))
            elif block["type"] in ("thinking", "redacted_thinking"):
                reply.add_thought(block)
        fresh, *cached = (self._usage.get(name, 0) for name in _INPUT_COUNTS)
        usage = TokenUsage(fresh + sum(cached), self._usage.get("output_tokens", 0), *cached)
        return LlmResponse(reply, self._stop, usage)


def _messages(history: Sequence[HistoryEntry]) -> list[_Json]:
    messages: list[_Json] = []
    for entry in history:
        role = "assistant" if isinstance(entry, AssistantMessage) else "user"
        blocks = _blocks(entry)
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})
    # Each round resends the history, which costs a tenth once it is cached.
    messages[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
    return messages


def _blocks(entry: HistoryEntry) -> list[_Json]:
    if isinstance(entry, AssistantMessage):
        return list(map(_block, entry.parts()))
    content = _content(entry.text, entry.pictures)
    if isinstance(entry, UserMessage):
        return content
    result = {"tool_use_id": entry.call_id, "content": content, "is_error": entry.is_error}
    return [{"type": "tool_result", **result}]


def _block(part: _Json | str | FunctionCall) -> _Json:
    if isinstance(part, FunctionCall):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.parsed() or {}}
    return {"type": "text", "text": part} if isinstance(part, str) else part


def _content(text: str, pictures: Sequence[InlineImage]) -> list[_Json]:
    blocks: list[_Json] = [{"type": "text", "text": text}] if text.strip() else []
    sources = ({"type": "base64", "media_type": x.type, "data": x.base64} for x in pictures)
    return blocks + [{"type": "image", "source": source} for source in sources]
