"""OpenAI's Responses API. Nothing is stored there, so each request holds the whole history."""

from collections.abc import Iterator, Sequence
from typing import Any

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
    TokenUsage,
)
from buzz_agents.runtime.llm.openai_base import OpenAiApi, function_of

_Json = dict[str, Any]

# Strict mode would make every optional parameter of an MCP tool required.
_LOOSE_FUNCTION = {"type": "function", "strict": False}


class ResponsesApi(OpenAiApi):
    async def stream(self, request: LlmRequest, on_chunk: OnChunk) -> LlmResponse:
        body: _Json = {
            "model": request.model,
            "instructions": request.system,
            "input": [item for entry in request.history for item in _items(entry)],
            "max_output_tokens": request.max_tokens,
            "store": False,
            "tools": [_LOOSE_FUNCTION | function_of(x) for x in request.tools],
        }
        if request.effort:
            body["reasoning"] = {"effort": request.effort}
        response = LlmResponse()
        async with self.events("/responses", body) as events:
            async for event in events:
                await _apply_event(event, response, on_chunk)
        return response


async def _apply_event(event: _Json, response: LlmResponse, on_chunk: OnChunk) -> None:
    match event:
        case {"type": "response.output_text.delta" | "response.refusal.delta", "delta": str(text)}:
            response.reply.text += text
            await on_chunk("message", text)
        case {
            "type": "response.reasoning_summary_text.delta" | "response.reasoning_text.delta",
            "delta": str(text),
        }:
            await on_chunk("thought", text)
        case {"type": "response.output_item.done", "item": {"type": "function_call"} as item}:
            response.reply.calls.append(
                FunctionCall(*(str(item[x]) for x in ("call_id", "name", "arguments")))
            )
        case {"type": "response.output_item.done", "item": {"phase": str(phase)}}:
            response.reply.phase = phase
        case {"type": "response.output_item.done", "item": {"encrypted_content": str()} as item}:
            kept = ("type", "id", "summary", "encrypted_content")
            response.reply.add_thought({name: item[name] for name in kept if name in item})
        case {"type": "response.completed" | "response.incomplete", "response": body}:
            reason = (body.get("incomplete_details") or {}).get("reason")
            if reason == "content_filter":
                response.stop = "refusal"
            else:
                response.stop = "max_tokens" if reason else "end_turn"
            usage = body.get("usage") or {}
            details = usage.get("input_tokens_details") or {}
            response.usage = TokenUsage(
                *(int(usage.get(name) or 0) for name in ("input_tokens", "output_tokens")),
                *(int(details.get(name) or 0) for name in ("cached_tokens", "cache_write_tokens")),
            )
        case {"type": "response.failed", "response": failure} | ({"type": "error"} as failure):
            raise ProviderFailure.from_body(failure)


def _items(entry: HistoryEntry) -> Iterator[_Json]:
    if isinstance(entry, UserMessage):
        yield {"role": "user", "content": _content(entry.text, entry.pictures)}
    elif isinstance(entry, AssistantMessage):
        yield from (_item(part, entry.phase) for part in entry.parts())
    else:
        output = _content(entry.text, entry.pictures)
        yield {"type": "function_call_output", "call_id": entry.call_id, "output": output}


def _item(part: _Json | str | FunctionCall, phase: str) -> _Json:
    if isinstance(part, FunctionCall):
        call = {"call_id": part.id, "name": part.name, "arguments": part.valid_json}
        return {"type": "function_call"} | call
    if isinstance(part, str):
        return {"role": "assistant", "content": part} | ({"phase": phase} if phase else {})
    return part


def _content(text: str, pictures: Sequence[InlineImage]) -> str | list[_Json]:
    parts = [{"type": "input_image", "image_url": each.url, "detail": "auto"} for each in pictures]
    return [{"type": "input_text", "text": text}, *parts] if parts else text
