"""The ACP client as a turn sees it: session updates, and requests for permission."""

import asyncio
import os
import uuid
from contextlib import suppress
from typing import Any, Literal

import msgspec
from acp import RequestError
from acp.connection import Connection

from buzz_agents.runtime.history import (
    AssistantMessage,
    FunctionCall,
    ToolResult,
    UserMessage,
    repair_surrogates,
    truncate_middle,
)
from buzz_agents.runtime.session import ChatSession
from buzz_agents.runtime.tools import permissions

_SHOWN_BYTES = 4000
_SHOWN_SHELL_BYTES = 20_000
"""Room for a failing test's traceback."""
_KEEPALIVE_SECONDS = 30
_PERMISSION_OPTIONS = (
    {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
    {"optionId": "deny", "name": "Deny", "kind": "reject_once"},
)


class SessionClient:
    def __init__(self, connection: Connection, session: ChatSession) -> None:
        self._connection = connection
        self._session = session
        self._round_has_text = False
        self._needs_separator = False

    async def send_update(
        self, type_: str, *, method: str = "session/update", **fields: object
    ) -> None:
        params = {"sessionId": self._session.id, "update": {"sessionUpdate": type_, **fields}}
        await self._connection.send_notification(method, params)

    async def send_chunk(self, kind: Literal["message", "thought"], text: str) -> None:
        if not text:
            return
        if kind == "message":
            if self._needs_separator:
                text = f"\n\n{text}"
            self._round_has_text = True
            self._needs_separator = False
        await self.send_update(f"agent_{kind}_chunk", content=_text(repair_surrogates(text)))

    def begin_round(self) -> None:
        """A blank line will separate this round's text from the last round's."""
        if self._round_has_text:
            self._needs_separator = True
        self._round_has_text = False

    async def send_retry_notice(self, reason: str) -> None:
        """ACP cannot retract streamed text. Our harness does so on `voidsMessage`."""
        meta = {"voidsMessage": self._round_has_text}
        await self.send_update("agent_thought_chunk", content=_text(f"{reason}\n"), _meta=meta)
        self.begin_round()

    async def keep_alive(self) -> None:
        """Buzz's harness expects these. Clients on the official SDK reject them."""
        while True:
            await asyncio.sleep(_KEEPALIVE_SECONDS)
            await self.send_update("keepalive")

    async def send_usage(self) -> None:
        session = self._session
        usage = session.usage
        cost: dict[str, Any] = {}
        if usage.cost is not None:
            cost = {"cost": {"amount": usage.cost, "currency": "USD"}}
        size = session.window.tokens
        await self.send_update("usage_update", used=session.tokens, size=size, **cost)
        await self.send_update(
            "usage_update",
            method="_goose/unstable/session/update",
            accumulatedInputTokens=usage.input_tokens,
            accumulatedOutputTokens=usage.output_tokens,
            accumulatedCost=usage.cost if usage.input_tokens else 0,
        )

    async def replay(self) -> None:
        """Send the whole conversation again, as ACP requires when a session is loaded."""
        calls: dict[str, dict[str, Any]] = {}
        for entry in self._session.history:
            if isinstance(entry, ToolResult):
                if entry.call_id in calls:
                    await self.send_result(calls.pop(entry.call_id), entry)
                continue
            kind = "user_message_chunk" if isinstance(entry, UserMessage) else "agent_message_chunk"
            if entry.text:
                await self.send_update(kind, content=_text(entry.text))
            if isinstance(entry, AssistantMessage):
                calls = {call.id: await self.send_call(call) for call in entry.calls}
                continue
            for picture in entry.pictures:
                image = {"type": "image", "mimeType": picture.type, "data": picture.base64}
                await self.send_update(kind, content=image)

    async def send_call(self, call: FunctionCall) -> dict[str, Any]:
        """Report a pending call, and return it in ACP's form."""
        tool = self._session.toolbox.tools.get(call.name)
        acp_call: dict[str, Any] = {
            "toolCallId": str(uuid.uuid4()),  # A model's own ids may repeat from round to round.
            "name": call.name,
            "title": call.name,
            "kind": permissions.kind_of(tool) if tool else "other",
            "rawInput": call.parsed(),
        }
        self._round_has_text = self._needs_separator = False
        await self.send_update("tool_call", **acp_call, status="pending")
        return acp_call

    async def request_permission(self, call: dict[str, Any]) -> bool:
        params = {"sessionId": self._session.id, "toolCall": call, "options": _PERMISSION_OPTIONS}
        with suppress(RequestError):
            match await self._connection.send_request("session/request_permission", params):
                case {"outcome": {"outcome": "selected", "optionId": "allow"}}:
                    return True
        return False

    async def send_result(self, call: dict[str, Any], result: ToolResult) -> bool:
        """Report a call's result, and return whether it failed."""
        is_shell = call["kind"] == "execute"
        text, code = _shell_output(result.text) if is_shell else (result.text, None)
        excerpt = _text(truncate_middle(text, _SHOWN_SHELL_BYTES if is_shell else _SHOWN_BYTES))
        shown: dict[str, object] = {"type": "content", "content": excerpt}
        match call["kind"], call["rawInput"]:
            case _ if result.is_error:
                pass
            case "edit", {"path": str(path), "old_str": str(old), "new_str": str(new)}:
                steps = (str(call["rawInput"].get("workdir") or "."), path)
                path = str(self._session.folder.joinpath(*map(os.path.expanduser, steps)))
                shown = {"type": "diff", "path": path, "oldText": old or None, "newText": new}
            case "think", {"todos": list(items)} if all(isinstance(x, dict) for x in items):
                await self.send_update("plan", entries=list(map(_plan_entry, items)))
        status = "failed" if code or result.is_error else "completed"
        fields: dict[str, Any] = {"rawOutput": {"exit_code": code}} if code else {}
        await self.send_update(
            "tool_call_update",
            toolCallId=call["toolCallId"],
            status=status,
            content=[shown],
            **fields,
        )
        return status == "failed"


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


class _ShellResult(msgspec.Struct):
    exit_code: int
    stdout: str
    stderr: str


def _shell_output(text: str) -> tuple[str, int | None]:
    """Return a command's output without the JSON around it, and its exit code."""
    try:
        result = msgspec.json.decode(text, type=_ShellResult)
    except (msgspec.DecodeError, RecursionError):
        return text, None
    return result.stdout + result.stderr, result.exit_code


def _plan_entry(item: dict[str, Any]) -> dict[str, str]:
    status = "completed" if item.get("done") else "pending"
    return {"content": str(item.get("text")), "status": status, "priority": "medium"}
