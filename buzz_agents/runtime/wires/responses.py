"""OpenAI's Responses API. Nothing is stored there, so each request holds the whole history."""

from collections.abc import Iterator, Sequence
from typing import Any

from buzz_agents.runtime.history import Call, Entry, Picture, Prompt, Reply
from buzz_agents.runtime.wires.openai_client import OpenAiClient
from buzz_agents.runtime.wires.wire import Answer, ProviderFailure, Request, Speak

Item = dict[str, Any]


class Responses(OpenAiClient):
    async def stream(self, request: Request, speak: Speak) -> Answer:
        body = {
            "model": request.model,
            "instructions": request.system,
            "input": [item for entry in request.history for item in _items(entry)],
            "max_output_tokens": request.max_tokens,
            "store": False,
            # Strict mode would make every optional parameter of an MCP tool required.
            "tools": [
                {
                    "type": "function",
                    "name": x.name,
                    "description": x.description,
                    "parameters": x.schema,
                    "strict": False,
                }
                for x in request.tools
            ],
        }
        answer = Answer()
        async with self.events("/responses", body) as events:
            async for event in events:
                await _take(event, answer, speak)
        return answer


async def _take(event: Item, answer: Answer, speak: Speak) -> None:
    match event:
        case {"type": "response.output_text.delta" | "response.refusal.delta", "delta": str(text)}:
            answer.reply.text += text
            await speak("message", text)
        case {
            "type": "response.reasoning_summary_text.delta" | "response.reasoning_text.delta",
            "delta": str(text),
        }:
            await speak("thought", text)
        case {"type": "response.output_item.done", "item": {"type": "function_call"} as item}:
            answer.reply.calls.append(
                Call(*(str(item[x]) for x in ("call_id", "name", "arguments")))
            )
        case {"type": "response.output_item.done", "item": {"phase": str(phase)}}:
            answer.reply.phase = phase
        case {"type": "response.output_item.done", "item": {"encrypted_content": str()} as item}:
            kept = ("type", "id", "summary", "encrypted_content")
            answer.reply.add_thought({name: item[name] for name in kept if name in item})
        case {"type": "response.completed" | "response.incomplete", "response": response}:
            reason, usage = (
                (response.get("incomplete_details") or {}).get("reason"),
                response.get("usage") or {},
            )
            answer.stop = (
                "refusal" if reason == "content_filter" else "max_tokens" if reason else "end_turn"
            )
            answer.input_tokens = int(usage.get("input_tokens") or 0)
            answer.output_tokens = int(usage.get("output_tokens") or 0)
        case {"type": "response.failed", "response": failure} | ({"type": "error"} as failure):
            raise ProviderFailure.told(failure)


def _items(entry: Entry) -> Iterator[Item]:
    if isinstance(entry, Prompt):
        yield {"role": "user", "content": _content(entry.text, entry.pictures)}
    elif isinstance(entry, Reply):
        yield from (_item(part, entry.phase) for part in entry.parts())
    else:
        output = _content(entry.text, entry.pictures)
        yield {"type": "function_call_output", "call_id": entry.call_id, "output": output}


def _item(part: Item | str | Call, phase: str) -> Item:
    if isinstance(part, Call):
        call = {"call_id": part.id, "name": part.name, "arguments": part.valid_json}
        return {"type": "function_call"} | call
    if isinstance(part, str):
        return {"role": "assistant", "content": part} | ({"phase": phase} if phase else {})
    return part


def _content(text: str, pictures: Sequence[Picture]) -> str | list[Item]:
    parts = [{"type": "input_image", "image_url": each.url, "detail": "auto"} for each in pictures]
    return [{"type": "input_text", "text": text}, *parts] if parts else text
