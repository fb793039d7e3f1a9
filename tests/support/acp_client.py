"""`buzz-agent` as a process, driven over raw JSON-RPC as Buzz's harness drives it."""

import asyncio
import os
from contextlib import asynccontextmanager

from acp import schema
from acp.connection import Connection

from tests.support.programs import program


def dev_tools():
    return {"name": "dev", "command": program("buzz-dev-mcp"), "args": [], "env": []}


def scrubbed(folder, **variables):
    (home := folder.parent / "user").mkdir(exist_ok=True)
    kept = {name: os.environ[name] for name in ("PATH", "BUZZ_HOME")}
    return kept | {"HOME": str(home), "TMPDIR": str(home)} | variables


class Client:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder
        self.updates, self.asked, self.totals = [], [], []
        self.allows = True
        self.session = None
        self.link = Connection(self._handle, process.stdin, process.stdout, observers=[self._see])
        self.call = self.link.send_request

    async def open(self, *servers, **more):
        params = {"cwd": str(self.folder), "mcpServers": list(servers)} | more
        answer = await self.call("session/new", params)
        self.session = schema.NewSessionResponse.model_validate(answer).session_id
        self.options = {each["id"]: each for each in answer["configOptions"]}

    async def choose(self, option, value):
        params = {"sessionId": self.session, "configId": option, "value": value}
        answer = await self.call("session/set_config_option", params)
        schema.SetSessionConfigOptionResponse.model_validate(answer)
        self.options = {each["id"]: each for each in answer["configOptions"]}

    async def prompt(self, text):
        self.updates.clear()
        params = {"sessionId": self.session, "prompt": [{"type": "text", "text": text}]}
        self.answer = await self.call("session/prompt", params)
        for update in self.updates:
            schema.SessionNotification.model_validate({"sessionId": self.session, "update": update})
        return schema.PromptResponse.model_validate(self.answer).stop_reason

    async def cancel(self):
        await self.link.send_notification("session/cancel", {"sessionId": self.session})

    def of(self, sort):
        return [update for update in self.updates if update["sessionUpdate"] == sort]

    def chunks(self, sort="message"):
        return [update["content"]["text"] for update in self.of(f"agent_{sort}_chunk")]

    def _see(self, event):
        lists = {"session/update": self.updates, "_goose/unstable/session/update": self.totals}
        if (method := event.message.get("method")) in lists:
            lists[method].append(event.message["params"]["update"])

    async def _handle(self, method, params, is_notification):
        if method == "session/request_permission":
            schema.RequestPermissionRequest.model_validate(params)
            self.asked.append(params["toolCall"])
            kind = "allow_once" if self.allows else "reject_once"
            (chosen,) = (each["optionId"] for each in params["options"] if each["kind"] == kind)
            return {"outcome": {"outcome": "selected", "optionId": chosen}}
        return None


@asynccontextmanager
async def buzz_agent(provider, folder, version=1, **variables):
    folder.mkdir(exist_ok=True)
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        program("buzz-agent"),
        env=scrubbed(folder, **provider.variables | variables),
        stdin=pipe,
        stdout=pipe,
    )
    client = Client(process, folder)
    try:
        hello = {
            "protocolVersion": version,
            "clientCapabilities": {},
            "clientInfo": {"name": "test"},
        }
        client.introduction = await client.call("initialize", hello)
        yield client
    finally:
        process.stdin.close()
        await process.wait()
        await client.link.close()
    assert process.returncode == 0
