"""Providers for tests. `PLAIN` starts `buzz-acp` from the payload, with a disk of its own."""

import json
import os
import signal
import sys
from contextlib import contextmanager

from buzz_core.local.process_lock import ProcessLock
from tests.support.programs import SCRIPTED_RUNTIME, program

SCHEMA = {
    "type": "object",
    "required": ["host"],
    "properties": {
        "host": {"type": "string", "title": "Host", "description": "Where [b]it[/b] runs\x1b[2J"},
        "cores": {"type": "integer", "title": "[/]Cores", "default": 2},
        "share": {"type": "number"},
        "spot": {"type": "boolean", "default": False},
        "zone": {"enum": ["north", "south"]},
        "apiToken": {"type": "string"},
    },
}
INFO = {"ok": True, "protocol_version": 1, "version": "1", "description": "For tests"}

PLAIN = f"""
from buzz_core.local.process_lock import ProcessLock
if not any(ProcessLock(each).is_running() for each in far.glob("agents/*")):
    launch = agent["launch"]
    variables = launch["policy_env"] | launch["env"] | {{
        "PATH": os.environ["PATH"],
        "BUZZ_HOME": str(far),
        "BUZZ_PRIVATE_KEY": agent["private_key_nsec"],
        "BUZZ_AUTH_TAG": agent["auth_tag"],
        "BUZZ_RELAY_URL": agent["relay_url"],
        "BUZZ_ACP_WORKDIR": str(far / "work"),
        "BUZZ_ACP_ALLOW_READ": {SCRIPTED_RUNTIME[1]!r},  # Its wrapper does not tell.
        "BUZZ_ACP_AGENT_COMMAND": launch["command"],
        "BUZZ_ACP_AGENT_ARGS": ",".join(launch["args"]),
    }}
    # It keeps our standard output open, as a careless provider's child would.
    log = (far / "log.txt").open("a")
    subprocess.Popen(
        [{program("buzz-acp")!r}], env=variables, cwd=far, stderr=log, start_new_session=True
    )
print(json.dumps({{"ok": True, "agent_id": "box-1"}}))
"""


class Providers:
    def __init__(self, folder):
        self.bin, self.far = folder / "bin", folder / "far"
        self.bin.mkdir()
        (self.far / "work").mkdir(parents=True)
        self._write("scripted", f'#!/bin/sh\nexec {" ".join(SCRIPTED_RUNTIME)} "$@"\n')

    def add(self, name, deploy=PLAIN, **info):
        """`deploy` is Python, which sees `request`, `agent` and `far`."""
        reply = json.dumps(INFO | {"config_schema": SCHEMA} | info)
        return self._write(
            f"buzz-backend-{name}",
            f"""#!{sys.executable}
import json, os, pathlib, subprocess, sys, time
request, far = json.load(sys.stdin), pathlib.Path({str(self.far)!r})
with (far / "requests").open("a") as log:
    print(json.dumps(request | {{"argv": sys.argv}}), file=log)
if request["op"] == "info":
    sys.exit(print({reply!r}))
agent = request["agent"]
{deploy}
""",
        )

    def requests(self, op):
        lines = (self.far / "requests").read_text().splitlines()
        return [each for each in map(json.loads, lines) if each["op"] == op]

    def running(self):
        return [found for x in self.far.glob("agents/*") if (found := ProcessLock(x).running())]

    def _write(self, name, text):
        (path := self.bin / name).write_text(text)
        path.chmod(0o755)
        return path


@contextmanager
def installed_in(folder, monkeypatch):
    providers = Providers(folder)
    monkeypatch.setenv("PATH", f"{providers.bin}{os.pathsep}{os.environ['PATH']}")
    try:
        yield providers
    finally:
        for each in providers.running():
            os.kill(each.pid, signal.SIGTERM)
