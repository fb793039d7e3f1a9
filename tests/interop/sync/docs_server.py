"""An MCP server whose one tool tells the variable that it was started with. It starts at once."""

import json
import os
import sys

TOOL = {
    "name": "token",
    "description": "Tell the token.",
    "inputSchema": {"type": "object", "properties": {}},
    "annotations": {"readOnlyHint": True},
}


def answer(method, params):
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "docs", "version": "1"},
        }
    told = f"TOKEN is {os.environ.get('TOKEN')}."
    return {
        "ping": {},
        "tools/list": {"tools": [TOOL]},
        "tools/call": {"content": [{"type": "text", "text": told}]},
    }.get(method)


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = answer(request["method"], request.get("params"))
            unknown = {"error": {"code": -32601, "message": "Unknown method"}}
            reply = unknown if result is None else {"result": result}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
