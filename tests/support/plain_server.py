"""An MCP server without the SDK, using what the specification allows and providers do not.

Its first call adds a tool. With --stateless it speaks only the revision that has no handshake.
"""

import json
import sys

REVISION = "2026-07-28"
IS_STATELESS = "--stateless" in sys.argv
EITHER = {
    "type": "object",
    "oneOf": [{"properties": {"id": {"type": "integer"}}}, {"$ref": "#/$defs/ByName"}],
    "$defs": {"ByName": {"properties": {"name": {"type": "string"}}}},
}
names = ["user.get", "user_get"]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def result(method, params):
    can, us = {"tools": {"listChanged": True}}, {"name": "plain", "version": "1"}
    match method:
        case "initialize" if not IS_STATELESS:
            return {"protocolVersion": "2025-11-25", "capabilities": can, "serverInfo": us}
        case "server/discover" if IS_STATELESS:
            return {"supportedVersions": [REVISION], "capabilities": can, "serverInfo": us}
        case "tools/list" if params is None or "cursor" not in params:
            return {"tools": [{"name": names[0], "inputSchema": EITHER}], "nextCursor": ""}
        case "tools/list":
            return {"tools": [{"name": name, "inputSchema": EITHER} for name in names[1:]]}
        case "tools/call":
            if "late" not in names:
                names.append("late")
                if not IS_STATELESS:
                    send(method="notifications/tools/list_changed")
            return {"content": [{"type": "text", "text": f"Ran {params['name']}"}]}
    return None


for request in map(json.loads, sys.stdin):
    if "id" in request and (answer := result(request["method"], request.get("params"))):
        more = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        send(id=request["id"], result=answer | (more if IS_STATELESS else {}))
    elif "id" in request:
        send(id=request["id"], error={"code": -32601, "message": "Method not found"})
