"""The scripted runtime, with ways to sign in. Like real ones, it reads its key only at its start.

The key is the file `key` in its folder. With --stuck it behaves as Gemini CLI does, by its source,
when its Google login has expired.
"""

import json
import os
import sys
from pathlib import Path

from scripted_runtime import receive, respond, send

METHODS = [
    {"id": "browser", "name": "In a [b]browser\x1b[2J"},
    {"id": "key", "name": "API key", "_meta": {"api-key": {"provider": "any"}}},
    {"id": "code", "name": "Paste a code", "type": "terminal", "args": ["in"], "env": {"A": "b"}},
    {"id": "later", "name": "Of a type to come", "type": "later"},
    {"name": "With no id"},
]
KEY = Path("key")


def answer(request, is_signed_in):
    match request["method"], request["params"]:
        case "initialize", _:
            return {"result": respond(request)["result"] | {"authMethods": METHODS}}
        case "authenticate", {"_meta": {"api-key": {"apiKey": key}}}:
            print(f"\x1b[2JChecking {key}", file=sys.stderr, flush=True)
            if key.startswith("wrong"):
                return {"error": {"code": -32000, "message": f"{key} has expired"}}
            KEY.write_text(key)
            return {"result": {}}
        case "authenticate", _:
            page = {"mode": "url", "url": "http://127.0.0.1/device", "message": "\x1b[2JOpen this"}
            send(id="page", method="elicitation/create", params=page)
            while receive():
                pass
        case "session/prompt", _ if not is_signed_in:
            return {"error": {"code": -32000, "message": "Authentication required"}}
    return respond(request)


if sys.argv[-1] == "in":
    Path("environment.json").write_text(json.dumps(dict(os.environ)))
    if (code := input("Paste the code: ")) == "wrong":
        sys.exit("That code has expired")
    KEY.write_text(code)
elif "--stuck" in sys.argv:
    print("Please visit the following URL to authorize the application:\n", flush=True)
    input()
    print("Failed to authenticate with authorization code:invalid_grant", file=sys.stderr)
    if sys.argv[-1] == "waits":
        sys.stdin.read()
else:
    is_signed_in = KEY.exists()
    while True:
        if "id" in (request := receive()):
            send(id=request["id"], **answer(request, is_signed_in))
