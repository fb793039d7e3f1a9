"""Steps for the scripted runtime's `play`."""

from tests.support.scripted_runtime import OPTIONS

END = {"end": {}}


def update(sort, **fields):
    return {"update": {"sessionUpdate": sort, **fields}}


def says(text, **fields):
    return update("agent_message_chunk", content={"type": "text", "text": text}, **fields)


def calls(id_, status="completed", **fields):
    return update("tool_call", toolCallId=id_, title="tool", status=status, **fields)


def asks_to(id_, **call):
    params = {"toolCall": {"toolCallId": id_, **call}, "options": OPTIONS}
    return {"request": "session/request_permission", "params": params}


def asks(message, required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": required}
    params = {"mode": "form", "message": message, "requestedSchema": schema}
    return {"request": "elicitation/create", "params": params}


def costs(dollars, used=100):
    return update("usage_update", used=used, size=1000, cost={"amount": dollars, "currency": "USD"})


def ends_with(tokens):
    return {"end": {"usage": {"inputTokens": tokens, "outputTokens": 0, "totalTokens": tokens}}}
