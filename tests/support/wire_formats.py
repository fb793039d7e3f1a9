"""A model's answer as each vendor documents its stream. Texts and arguments come in two pieces."""

import itertools
import json
from dataclasses import dataclass, field

_ids = itertools.count(1)


@dataclass
class Step:
    text: str = ""
    calls: list = field(default_factory=list)
    """Pairs of a name and its arguments, which as a string are sent as they are."""
    thought: str = ""
    second_thought: str = ""
    """Comes before the last call, in the formats that have an order."""
    stop: str = ""
    """`length` or `refusal`."""
    read: int = 10
    cost: float | None = None
    namespace: str | None = None

    def numbered_calls(self):
        for name, arguments in self.calls:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            yield f"call_{next(_ids)}", name, text


def frames(stream, step):
    for event in stream(step):
        yield frame(event)
    if stream in (chat, databricks):
        yield "data: [DONE]\n\n"


def frame(event):
    return (
        f"event: {event['type']}\n" if "type" in event else ""
    ) + f"data: {json.dumps(event)}\n\n"


def _halves(text):
    return filter(None, (text[: len(text) // 2], text[len(text) // 2 :]))


def chat(step, in_parts=False):
    head = {
        "id": f"c{next(_ids)}",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "mock",
    }

    def chunk(delta, reason=None):
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    yield chunk({"role": "assistant", "content": ""})
    for piece in _halves(step.thought):
        detail = {"type": "reasoning.text", "text": piece, "index": 0}
        part = {"type": "reasoning", "summary": [{"type": "summary_text", "text": piece}]}
        usual = {"reasoning": piece, "reasoning_details": [detail]}
        yield chunk({"content": [part]} if in_parts else usual)
    if step.thought and not in_parts:
        yield chunk(
            {"reasoning_details": [{"type": "reasoning.text", "signature": "signed", "index": 0}]}
        )
    for piece in _halves(step.text):
        yield chunk({"content": piece})
    for index, (id_, name, arguments) in enumerate(step.numbered_calls()):
        opening = {"id": id_, "type": "function", "function": {"name": name, "arguments": ""}}
        for part in (opening, *({"function": {"arguments": x}} for x in _halves(arguments))):
            yield chunk({"tool_calls": [{"index": index} | part]})
    reasons = {"length": "length", "refusal": "content_filter"}
    yield chunk({}, reasons.get(step.stop, "tool_calls" if step.calls else "stop"))
    usage = {"prompt_tokens": step.read, "completion_tokens": 5, "total_tokens": step.read + 5}
    yield head | {"choices": [], "usage": usage | ({"cost": step.cost} if step.cost else {})}


def databricks(step):
    return chat(step, in_parts=True)


def _thinking(thought):
    deltas = [{"type": "thinking_delta", "thinking": x} for x in _halves(thought)]
    deltas.append({"type": "signature_delta", "signature": "signed"})
    return {"type": "thinking", "thinking": "", "signature": ""}, deltas


def anthropic(step):
    usage = {"input_tokens": step.read - 4, "cache_read_input_tokens": 4, "output_tokens": 1}
    message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": "mock"}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    yield {"type": "ping"}
    blocks = [_thinking(step.thought)] if step.thought else []
    if step.text:
        deltas = [{"type": "text_delta", "text": x} for x in _halves(step.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for id_, name, arguments in step.numbered_calls():
        deltas = [{"type": "input_json_delta", "partial_json": x} for x in _halves(arguments)]
        blocks.append(({"type": "tool_use", "id": id_, "name": name, "input": {}}, deltas))
    if step.second_thought:
        blocks.insert(-1, _thinking(step.second_thought))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": x} for x in deltas)
        yield {"type": "content_block_stop", "index": index}
    reasons = {"length": "max_tokens", "refusal": "refusal"}
    stop = {"stop_reason": reasons.get(step.stop, "tool_use" if step.calls else "end_turn")}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}}
    yield {"type": "message_stop"}


def responses(step):
    id_, done = f"resp_{next(_ids)}", {"type": "response.output_item.done"}
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "signed"}
    yield {"type": "response.created", "response": {"id": id_}}
    if step.thought:
        yield {"type": "response.reasoning_summary_text.delta", "delta": step.thought}
        yield done | {"item": thought}
    if step.text:
        item = {"type": "message", "role": "assistant", "id": f"msg_{next(_ids)}", "content": []}
        yield {"type": "response.output_item.added", "item": item}
        yield from ({"type": "response.output_text.delta", "delta": x} for x in _halves(step.text))
        yield done | {"item": item | {"content": [{"type": "output_text", "text": step.text}]}}
    for number, (call_id, name, arguments) in enumerate(step.numbered_calls(), 1):
        if step.second_thought and number == len(step.calls):
            yield done | {"item": thought | {"id": "rs_2"}}
        item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
        yield done | {"item": item | ({"namespace": step.namespace} if step.namespace else {})}
    usage = {"input_tokens": step.read, "output_tokens": 5, "total_tokens": step.read + 5}
    response = {"id": id_, "usage": usage}
    if step.stop:
        reason = {"length": "max_output_tokens", "refusal": "content_filter"}[step.stop]
        yield {
            "type": "response.incomplete",
            "response": response | {"incomplete_details": {"reason": reason}},
        }
    else:
        yield {"type": "response.completed", "response": response}


def gemini(step):
    parts = [{"text": x} for x in _halves(step.text)]
    for _, name, arguments in step.numbered_calls():
        call = {"functionCall": {"name": name, "args": json.loads(arguments)}}
        parts.append(call | {"thoughtSignature": "c2lnbmVk"})
    for part in parts[:-1]:
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
    last = {"content": {"role": "model", "parts": parts[-1:]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": step.read, "candidatesTokenCount": 5}
    yield {"candidates": [last], "usageMetadata": usage | {"totalTokenCount": step.read + 5}}
