"""An ACP runtime whose "model" is a script: the word after the mention says what to do.

It speaks raw JSON-RPC, so it does not share the SDK's reading of the protocol with the harness.
Everything that it receives is appended to acp.jsonl in its working folder. With --loads it can
resume a session, with --steers it takes a message in the middle of a turn, and with --hardy it
outlives a command that fails, as real runtimes do. With --future it answers in ACP version 2.
With --claude it gives Claude Code's name, and has options that last, and commands.
Told that its owner said no, it reports that and does not try again.
With --job-script=PATH it runs that for each job, and what it prints is the result.
The word `play` makes it follow the steps in play.json.
"""

import itertools
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

numbers = itertools.count(1)
costs, children = {}, []
UNIQUE = os.urandom(4).hex()
"""In a sandbox, every runtime has the same process id."""
OPTIONS = [
    {"optionId": "forever", "name": "Always", "kind": "allow_always"},
    {"optionId": "yes", "name": "Allow", "kind": "allow_once"},
    {"optionId": "no", "name": "Deny", "kind": "reject_once"},
]
MODELS = {"id": "model", "category": "model", "options": [{"value": "small", "name": "Small"}]}
EFFORT = {"id": "effort", "category": "thought_level", "options": [{"value": "low", "name": "Low"}]}
UNKNOWN_OPTION = {"id": "heat", "type": "slider", "options": {"most": 9}}
CHOSEN = {"model": "small", "thought_level": "low", "mode": "default"}
CHOICES = {
    "model": ("small", "large", "larger"),
    "thought_level": ("low", "high"),
    "mode": ("acceptEdits", "default", "plan"),
}
COMMANDS = [{"name": x, "description": f"Its own {x}"} for x in ("compact", "review", "fix-ci")]
JOB = re.compile(
    r"^Content: (.*?)\nTags: .*^To delegate: .*?within=(\w+)", re.MULTILINE | re.DOTALL
)
EVENT = re.compile(
    r"^Content: (.*?)\nTags: .*?^Answer with: (.+?) --content [^\n]*$", re.MULTILINE | re.DOTALL
)


class Ended(Exception):
    """Ends the turn with this response."""


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def mark_of(pid):
    """What `processes.running` finds it by, from outside its sandbox."""
    if not (folder := Path(f"/proc/{pid}")).exists():
        return str(pid)
    started = (folder / "stat").read_text().rpartition(")")[2].split()[19]
    return f"{pid} {(folder / 'ns/pid').readlink()} {started}"


def receive():
    message = json.loads(sys.stdin.readline() or sys.exit())
    is_read_only = not (os.access(".", os.W_OK) or os.access("acp.jsonl", os.W_OK))
    with Path(os.devnull if is_read_only else "acp.jsonl").open("a") as log:
        log.write(json.dumps(message | {"process": mark_of(os.getpid()), "at": time.time()}) + "\n")
    return message


def update(session, sort, **fields):
    params = {"sessionId": session, "update": {"sessionUpdate": sort, **fields}}
    send(method="session/update", params=params)


def permitted(session, kind, arguments, call=None):
    call = call or {"toolCallId": f"call{next(numbers)}"}
    update(session, "tool_call", **call, title="tool", kind=kind, rawInput=arguments)
    request = {"sessionId": session, "toolCall": call, "options": OPTIONS}
    send(id=call["toolCallId"], method="session/request_permission", params=request)
    while (answer := receive()).get("id") != call["toolCallId"]:
        pass
    if "optionId" not in (outcome := answer["result"]["outcome"]):
        raise Ended({"result": {"stopReason": "cancelled"}})
    return outcome["optionId"]


def shell(session, command):
    """Run a command if the harness permits it, and return the harness's answer."""
    choice = permitted(session, "execute", {"command": command})
    if choice == "yes":
        subprocess.run(
            command, shell=True, check="--hardy" not in sys.argv, stdout=subprocess.DEVNULL
        )
    return choice


def work(session, command):
    """Run a command, and report its output and its exit code as real runtimes do."""
    call = {"toolCallId": f"call{next(numbers)}"}
    if permitted(session, "execute", {"command": command}, call) == "yes":
        done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        result = {"output": done.stdout.decode(errors="replace"), "exit_code": done.returncode}
        update(session, "tool_call_update", **call, status="completed", rawOutput=result)
    return "I have worked"


def hang(session, how):
    if how == "with a child":  # In a session of its own, and never ended from here.
        child = subprocess.Popen(
            [sys.executable, "-c", "input()"], stdin=subprocess.PIPE, start_new_session=True
        )
        Path("child.mark").write_text(mark_of(child.pid))
        children.append(child)
    while True:
        message = receive()
        if message.get("method") == "_session/steering":
            send(id=message["id"], result={"outcome": "injected"})
            if events := events_in(message):
                return act(session, *events[0])
        if message.get("method") == "session/cancel" and how != "stubbornly":
            raise Ended({"result": {"stopReason": "cancelled"}})


def show(session):
    update(session, "keepalive", unknown=True)
    update(session, "plan", entries=[{"content": "Read the log", "status": "in_progress"}])
    for part in ("It may be ", "the lock file."):
        update(session, "agent_thought_chunk", content={"type": "text", "text": part})
    update(session, "tool_call", toolCallId="t", title="tool", rawInput={"command": "tail ci.log"})
    output = {"type": "content", "content": {"type": "text", "text": "stale pin\x1b[2J"}}
    update(session, "tool_call_update", toolCallId="t", status="completed", content=[output])
    diff = {"type": "diff", "path": "pins.txt", "oldText": "httpx 27", "newText": "httpx 28"}
    update(session, "tool_call", toolCallId="e", title="Edit pins.txt", content=[diff])
    hang(session, "")


def play(request, steps):
    """A step is an `update`, a `request` with `params`, a file to `wait` for, or the `end`.

    One with `repeat` has `steps` in which `#` stands for the round, and `run` is a silent command.
    """
    session = request["params"]["sessionId"]
    for step in steps:
        if "update" in step:
            send(method="session/update", params={"sessionId": session, "update": step["update"]})
        elif "request" in step:
            params = {"sessionId": session, **step["params"]}
            send(id=(id_ := f"ask{next(numbers)}"), method=step["request"], params=params)
            while receive().get("id") != id_:
                pass
        elif "repeat" in step:
            for number in range(step["repeat"]):
                play(request, json.loads(json.dumps(step["steps"]).replace("#", str(number))))
        elif "run" in step:
            subprocess.run(step["run"], shell=True, check=True, stdout=subprocess.DEVNULL)
        elif "wait" in step:
            while not Path(step["wait"]).exists():
                time.sleep(0.02)
        else:
            send(id=request["id"], result={"stopReason": "end_turn", **step["end"]})


def fail(details):
    raise Ended(
        {"error": {"code": -32603, "message": "Internal error", "data": {"details": details}}}
    )


def think(session, verb, rest):
    """Return the answer to post, if there is one."""
    memory = Path(f"{session}.memory")
    plain = {
        "hang": lambda: hang(session, rest),
        "show": lambda: show(session),
        "crash": lambda: sys.exit(7),
        "fail": lambda: fail(rest),
        "mute": lambda: None,
        "say": lambda: None,
        "run": lambda: f"The owner said {shell(session, rest)}",
        "named": lambda: f"{rest.split()[0]} {shell(session, rest.partition(' ')[2])}",
        "work": lambda: work(session, rest),
        "edit": lambda: f"The owner said {permitted(session, 'edit', {'file_path': rest})}",
        "session": lambda: f"This is {session}",
        "recall": lambda: memory.read_text() if memory.exists() else "I know nothing",
        "volley": lambda: "@{1} volley {1} {0}".format(*rest.split()),
    }
    if verb == "Please" and Path("follow-up.sh").exists():  # What it prints is the answer.
        return subprocess.run(["sh", "follow-up.sh"], capture_output=True, text=True).stdout
    if verb == "burn":
        update(session, "usage_update", used=900, size=1000, cost={"amount": float(rest)})
        fail("429 rate limit exceeded")
    if verb in ("refusal", "max_tokens", "max_turn_requests"):
        update(session, "agent_message_chunk", content={"type": "text", "text": rest})
        raise Ended({"result": {"stopReason": verb}})
    if verb == "stray":
        shell(session, f"buzz messages send --channel {rest} --content astray")
        return None
    if verb == "unasked":  # It posts with no request for permission, once the file `go` exists.
        while not Path("go").exists():
            time.sleep(0.02)
        command = ["buzz", "messages", "send", f"--channel={rest}", "--content=unasked"]
        Path("sent").write_text(subprocess.run(command, capture_output=True, text=True).stderr)
        return None
    if verb == "limited" and Path("limit").exists():
        fail("429 rate limit exceeded")
    if verb == "remember":
        memory.write_text(rest)
    if verb == "environment":
        Path("environment.json").write_text(json.dumps([dict(os.environ), sys.argv]))
    return plain[verb]() if verb in plain else f"You said: {verb} {rest}".strip()


def act(session, content, destination):
    verb, _, rest = re.sub(r"^@\w+ ", "", content.replace("\n    ", "\n")).partition(" ")
    if answer := think(session, verb, rest):
        shell(session, f"{destination} --content - <<'END'\n{answer}\nEND")
    if verb == "then":
        think(session, rest, "")
    if verb != "mute":
        update(session, "agent_message_chunk", content={"type": "text", "text": rest})


def events_in(request):
    """Of a merged prompt, only the new part counts."""
    text = "\n".join(block.get("text", "") for block in request["params"].get("prompt", ()))
    return EVENT.findall(re.split(r"^\[New .*$", text, flags=re.MULTILINE)[-1])


def work_on_a_job(session, request):
    """Several agents get the same task, so each does what job.txt in its folder says."""
    text = "\n".join(block.get("text", "") for block in request["params"]["prompt"])
    if not (found := JOB.search(text)):
        return
    script = next((x.partition("=")[2] for x in sys.argv if x.startswith("--job-script=")), None)
    verb, _, rest = ("" if script else Path("job.txt").read_text()).partition(" ")
    has_results = "[Buzz event: job results]" in text
    if script:
        variables = os.environ | {"JOB": found[2], "RESULTS": found[1] * has_results}
        done = subprocess.run(["sh", script], env=variables, stdout=subprocess.PIPE, text=True)
        rest = fail(done.stdout) if done.returncode else done.stdout
    elif has_results:
        rest = f"Gathered: {found[1]}"
    elif verb == "split":
        for name in rest.split():
            shell(session, f"buzz jobs create --within {found[2]} --to {name} --content part")
    elif verb == "finish":
        shell(session, f"buzz jobs complete {found[2]} --content {rest}")
        fail("and then it broke")
    elif verb == "waste":
        update(session, "usage_update", used=90, size=1000, cost={"amount": 0.5, "currency": "USD"})
        fail(rest)
    elif verb != "say":
        think(session, verb, rest)
    update(session, "agent_message_chunk", content={"type": "text", "text": rest})


def turn(request):
    session, events = request["params"]["sessionId"], events_in(request)
    try:
        work_on_a_job(session, request)
        for content, destination in events:
            if re.search(r"Your owner said no", str(request)):
                shell(session, f"{destination} --content 'The owner said no'")
            elif not ("shy" in content and events[1:]):
                act(session, content, destination)
    except Ended as ended:
        return ended.args[0]
    costs[session] = costs.get(session, 0) + 0.25
    update(
        session,
        "usage_update",
        used=90,
        size=1000,
        cost={"amount": costs[session], "currency": "USD"},
    )
    usage = {"inputTokens": 90, "outputTokens": 10, "totalTokens": 100}
    return {"result": {"stopReason": "end_turn", "usage": usage}}


def as_claude(request):
    params, session = request["params"], f"s{UNIQUE}"
    if request["method"] == "session/new":
        send(id=request["id"], result={"sessionId": session, "configOptions": claude_options()})
        update(session, "available_commands_update", availableCommands=COMMANDS)
    elif params["value"] in CHOICES[params["configId"]]:
        CHOSEN[params["configId"]] = params["value"]
        send(id=request["id"], result={"configOptions": claude_options()})
    else:
        send(id=request["id"], error={"code": -32602, "message": "Invalid params"})


def claude_options():
    def value(name):
        return {"value": name, "name": name.title(), "description": f"[b]About[/b] {name}"}

    return [
        {"id": id_, "category": id_, "currentValue": CHOSEN[id_], "options": [*map(value, names)]}
        for id_, names in CHOICES.items()
    ]


def respond(request):
    match request["method"]:
        case "initialize":
            can = {"agentCapabilities": {"loadSession": "--loads" in sys.argv}}
            can["agentCapabilities"]["sessionCapabilities"] = {"close": {}}
            can["agentCapabilities"]["promptCapabilities"] = {"image": True}
            can["_meta"] = {"steering": {"supported": "--steers" in sys.argv}}
            if "--claude" in sys.argv:
                can["agentInfo"] = {"name": "@agentclientprotocol/claude-agent-acp", "version": "1"}
            return {"result": {"protocolVersion": 2 if "--future" in sys.argv else 1, **can}}
        case "session/new":
            return {
                "result": {
                    "sessionId": f"s{UNIQUE}-{next(numbers)}",
                    "configOptions": [UNKNOWN_OPTION, MODELS],
                }
            }
        case "session/set_config_option" if request["params"]["value"] not in ("small", "low"):
            return {"error": {"code": -32602, "message": "Invalid params"}}
        case "session/set_config_option":
            return {"result": {"configOptions": [MODELS, EFFORT]}}
        case "session/load" | "session/close":
            return {"result": {}}
        case "session/prompt" if Path(f"{request['params']['sessionId']}.broken").exists():
            return {"error": {"code": -32002, "message": "Session not found"}}
        case "session/prompt":
            return turn(request)
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    while True:
        if "method" in (request := receive()) and "id" in request:
            if any(content.endswith(" play") for content, _ in events_in(request)):
                play(request, json.loads(Path("play.json").read_text()))
            elif "--claude" in sys.argv and request["method"].endswith(("/new", "_option")):
                as_claude(request)
            else:
                send(id=request["id"], **respond(request))
