"""The demo's ACP runtime. No model is behind it, and each of its answers says so."""

import asyncio
import re
import uuid
from typing import Any, cast

import acp
from acp import schema

from buzz_agents.config.runtimes import DEMO
from buzz_core import __version__

_DESTINATION = re.compile(r"^Answer with: buzz messages send (.+) --content .*$", re.MULTILINE)
_PRETEND_COMMAND = "git push origin fix-ci"
_THOUGHT = "Scripted: these steps are samples, and nothing is changed."
_DIFF = {"path": "requirements.lock", "oldText": "httpx==0.27.0", "newText": "httpx==0.28.1"}
_PRETEND_WORK = (
    {
        "sessionUpdate": "plan",
        "entries": [
            {"content": "Refresh the lock file", "status": "completed", "priority": "high"},
            {"content": "Push the branch", "status": "in_progress", "priority": "high"},
        ],
    },
    {"sessionUpdate": "agent_thought_chunk", "content": {"type": "text", "text": _THOUGHT}},
    {
        "sessionUpdate": "tool_call",
        "toolCallId": "edit",
        "title": "Edit requirements.lock",
        "status": "completed",
        "content": [{"type": "diff", **_DIFF}],
    },
)
_OPTIONS = [
    schema.PermissionOption(option_id="allow", name="Allow", kind="allow_once"),
    schema.PermissionOption(option_id="deny", name="Deny", kind="reject_once"),
]


class ScriptedAgent:
    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        info = schema.Implementation(name=DEMO.agent_name, version=__version__)
        return schema.InitializeResponse(protocol_version=1, agent_info=info)

    async def new_session(self, **_: Any) -> schema.NewSessionResponse:
        return schema.NewSessionResponse(session_id=str(uuid.uuid4()))

    async def cancel(self, **_: Any) -> None:
        """A turn waits only for the owner, and the harness ends that wait itself."""

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        text = "\n".join(block.text for block in prompt)
        answer = await self._answer(
            session_id, request=text.rpartition("Content:")[2].partition("\nTags:")[0]
        )
        if answer is None:
            return schema.PromptResponse(stop_reason="cancelled")
        destination = _DESTINATION.findall(text)[-1].split()
        command = ["buzz", "messages", "send", *destination, "--content", answer]
        posting = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.DEVNULL)
        await posting.wait()
        return schema.PromptResponse(stop_reason="end_turn")

    async def _answer(self, session_id: str, request: str) -> str | None:
        if "push" not in request.lower():
            return (
                "I am **scripted**, so I say the same whatever you ask. A real agent would answer "
                "here, signed with its own key. Ask me to *push* to see an approval."
            )
        for update in _PRETEND_WORK:
            note = schema.SessionNotification.model_validate(
                {"sessionId": session_id, "update": update}
            )
            await self._client.session_update(session_id, note.update)
        call = schema.ToolCallUpdate(
            tool_call_id="push", kind="execute", raw_input={"command": _PRETEND_COMMAND}
        )
        response = await self._client.request_permission(session_id, call, _OPTIONS)
        if not isinstance(response.outcome, schema.AllowedOutcome):
            return None
        if response.outcome.option_id == "allow":
            return (
                f"A real agent would now run `{_PRETEND_COMMAND}`. Being scripted, I ran nothing."
            )
        return "Denied, so a real agent would stop here. Being scripted, I would have run nothing."


if __name__ == "__main__":
    asyncio.run(acp.run_agent(cast(acp.Agent, ScriptedAgent())))
