"""An ACP runtime whose "model" is a script: the word after the mention says what to do.

It speaks raw JSON-RPC, so it does not share the SDK's reading of the protocol with the harness.
Everything that it receives is appended to acp.jsonl in its working folder.
"""

import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

numbers = itertools.count(1)
OPTIONS = [
    {"optionId": "forever", "name": "Always", "kind": "allow_always"},
    {"optionId": "yes", "name": "Allow", "kind": "allow_once"},
    {"optionId": "no", "name": "Deny", "kind": "reject_once"},
]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline() or sys.exit()
    with Path("acp.jsonl").open("a") as log:
        log.write(line)
    return json.loads(line)


def shell(session, command):
    """Run a command if the harness permits it, and return the harness's answer."""
    call = {"toolCallId": f"call{next(numbers)}"}
    details = {"title": "shell", "kind": "execute", "rawInput": {"command": command}}
    update(session, sessionUpdate="tool_call", **call, **details)
    request = {"sessionId": session, "toolCall": call, "options": OPTIONS}
    send(id=call["toolCallId"], method="session/request_permission", params=request)
    while (answer := receive()).get("id") != call["toolCallId"]:
        pass
    choice = answer["result"]["outcome"].get("optionId", "cancelled")
    if choice == "yes":
        subprocess.run(command, shell=True, check=True, stdout=subprocess.DEVNULL)
    return choice


def update(session, **fields):
    send(method="session/update", params={"sessionId": session, "update": fields})


def turn(session, prompt):
    destination = re.findall(r"^Answer with: (.+)$", prompt, re.MULTILINE)[0]
    verb, _, rest = prompt.rpartition("Content: ")[2].partition(" ")[2].partition(" ")
    answer = f"You said: {verb} {rest}".strip()
    if verb == "hang":
        while receive().get("method") != "session/cancel" or rest == "stubbornly":
            pass
        return {"result": {"stopReason": "cancelled"}}
    if verb == "crash":
        sys.exit(7)
    if verb == "fail":
        return {"error": {"code": -32603, "message": "Internal error", "data": {"details": rest}}}
    if verb == "run":
        answer = f"The owner said {shell(session, rest)}"
    elif verb == "session":
        answer = f"This is {session}"
    elif verb == "environment":
        Path("environment.json").write_text(json.dumps(dict(os.environ)))
    if verb != "mute" and "cancelled" not in answer:
        if verb != "say":
            shell(session, f"{destination} --content - <<'END'\n{answer}\nEND")
        update(session, sessionUpdate="agent_message_chunk", content={"type": "text", "text": rest})
    return {"result": {"stopReason": "end_turn"}}


def main():
    while True:
        request = receive()
        method, params = request.get("method"), request.get("params")
        if method == "initialize":
            send(id=request["id"], result={"protocolVersion": 1})
        elif method == "session/new":
            send(id=request["id"], result={"sessionId": f"s{os.getpid()}-{next(numbers)}"})
        elif method == "session/prompt":
            prompt = "\n".join(block["text"] for block in params["prompt"])
            send(id=request["id"], **turn(params["sessionId"], prompt))


if __name__ == "__main__":
    main()
