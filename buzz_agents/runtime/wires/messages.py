"""Anthropic's Messages API."""

from collections.abc import Sequence
from typing import Any

import anthropic

from buzz_agents.runtime.config import Config
from buzz_agents.runtime.history import Call, Entry, Picture, Prompt, Reply
from buzz_agents.runtime.wires.isolation import http_options, variables_for
from buzz_agents.runtime.wires.wire import Answer, Request, Speak, Stop, failures_of

Block = dict[str, Any]

_STOPS: dict[str, Stop] = {
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "refusal": "refusal",
}
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_GROWING_FIELDS = ("text", "thinking", "signature", "partial_json")


class Messages:
    def __init__(self, config: Config) -> None:
        with variables_for(config.address):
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

    async def models(self) -> list[str]:
        with failures_of(anthropic):
            return [model.id for model in (await self._client.models.list(limit=100)).data]

    async def stream(self, request: Request, speak: Speak) -> Answer:
        body: Block = {
            "model": request.model,
            "max_tokens": request.max_tokens,
            "system": request.system,
            "messages": _messages(request.history),
        }
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in request.tools
            ]
        reading = _Reading()
        with failures_of(anthropic):
            async with await self._client.messages.create(stream=True, **body) as events:
                async for event in events:
                    await reading.take(event.to_dict(warnings=False), speak)
            return reading.answer()


class _Reading:
    """The SDK's own accumulator gives up on a malformed tool call, which we hand back instead."""

    def __init__(self) -> None:
        self._blocks: dict[int, Block] = {}
        self._usage: dict[str, int] = {}
        self._stop: Stop | None = None

    async def take(self, event: Block, speak: Speak) -> None:
        usage = event.get("message", event).get("usage") or {}
        self._usage |= {name: count for name, count in usage.items() if isinstance(count, int)}
        match event:
            case {"type": "content_block_start", "index": index, "content_block": block}:
                self._blocks[index] = block
            case {"type": "content_block_delta", "index": index, "delta": delta}:
                block = self._blocks[index]
                for name in filter(delta.get, _GROWING_FIELDS):
                    block[name] = (block.get(name) or "") + delta[name]
                await speak("thought", delta.get("thinking") or "")
                await speak("message", delta.get("text") or "")
            case {"type": "message_delta", "delta": {"stop_reason": str(reason)}}:
                self._stop = _STOPS.get(reason, "end_turn")

    def answer(self) -> Answer:
        reply = Reply()
        for block in self._blocks.values():
            if block["type"] == "text":
                reply.text += block["text"]
            elif block["type"] == "tool_use":
                reply.calls.append(
                    Call(str(block["id"]), str(block["name"]), block.get("partial_json", ""))
                )
            elif block["type"] in ("thinking", "redacted_thinking"):
                reply.add_thought(block)
        read = sum(self._usage.get(name, 0) for name in _INPUT_COUNTS)
        return Answer(reply, self._stop, read, self._usage.get("output_tokens", 0))


def _messages(history: Sequence[Entry]) -> list[Block]:
    messages: list[Block] = []
    for entry in history:
        role, blocks = "assistant" if isinstance(entry, Reply) else "user", _blocks(entry)
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})
    # Each round sends all that went before, which then costs a tenth.
    messages[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
    return messages


def _blocks(entry: Entry) -> list[Block]:
    if isinstance(entry, Reply):
        return list(map(_block, entry.parts()))
    content = _content(entry.text, entry.pictures)
    if isinstance(entry, Prompt):
        return content
    return [
        {
            "type": "tool_result",
            "tool_use_id": entry.call_id,
            "content": content,
            "is_error": entry.is_error,
        }
    ]


def _block(part: Block | str | Call) -> Block:
    if isinstance(part, Call):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.parsed() or {}}
    return {"type": "text", "text": part} if isinstance(part, str) else part


def _content(text: str, pictures: Sequence[Picture]) -> list[Block]:
    blocks: list[Block] = [{"type": "text", "text": text}] if text.strip() else []
    sources = ({"type": "base64", "media_type": x.type, "data": x.base64} for x in pictures)
    return blocks + [{"type": "image", "source": source} for source in sources]
