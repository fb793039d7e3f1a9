"""What the ACP client is told during a turn, and asked."""

import asyncio
import os
import uuid
from typing import Any, Literal

import msgspec
from acp import RequestError
from acp.connection import Connection

from buzz_agents.runtime import permissions
from buzz_agents.runtime.history import Call, Prompt, Reply, Result, clipped, mended
from buzz_agents.runtime.session import Session

_SHOWN_BYTES = 4000
_KEEPALIVE_SECONDS = 30
_OPTIONS = (
    {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
    {"optionId": "deny", "name": "Deny", "kind": "reject_once"},
)


class Audience:
    def __init__(self, link: Connection, session: Session) -> None:
        self._link, self._session = link, session
        self._has_words = False
        self._breaks_first = False

    async def tell(self, sort: str, method: str = "session/update", **fields: object) -> None:
        update = {"sessionUpdate": sort, **fields}
        await self._link.send_notification(
            method, {"sessionId": self._session.id, "update": update}
        )

    async def speak(self, sort: Literal["message", "thought"], text: str) -> None:
        if text and sort == "message":
            text = "\n\n" * self._breaks_first + text
            self._has_words, self._breaks_first = True, False
        if text:
            await self.tell(f"agent_{sort}_chunk", content={"type": "text", "text": mended(text)})

    def begin_round(self) -> None:
        self._breaks_first, self._has_words = self._breaks_first or self._has_words, False

    async def pause(self, why: str) -> None:
        """ACP cannot take words back. Our harness reads this mark, and other clients see a note."""
        note = {"type": "text", "text": f"{why}\n"}
        await self.tell(
            "agent_thought_chunk", content=note, _meta={"voidsMessage": self._has_words}
        )
        self.begin_round()

    async def keep_alive(self) -> None:
        """Buzz's harness expects these. Clients on the official SDK reject them."""
        while True:
            await asyncio.sleep(_KEEPALIVE_SECONDS)
            await self.tell("keepalive")

    async def count(self) -> None:
        session, spent = self._session, self._session.spent
        cost = {} if spent.cost is None else {"cost": {"amount": spent.cost, "currency": "USD"}}
        size = session.config.limits.max_context_tokens
        await self.tell("usage_update", "session/update", used=session.tokens, size=size, **cost)
        await self.tell(
            "usage_update",
            "_goose/unstable/session/update",
            accumulatedInputTokens=spent.input_tokens,
            accumulatedOutputTokens=spent.output_tokens,
            accumulatedCost=spent.cost,
        )

    async def replay(self) -> None:
        """Tell the whole conversation again, as ACP wants of a session that is loaded."""
        calls: dict[str, dict[str, Any]] = {}
        for entry in self._session.history:
            if isinstance(entry, Result):
                if entry.call_id in calls:
                    await self.conclude(calls.pop(entry.call_id), entry)
                continue
            sort = "user_message_chunk" if isinstance(entry, Prompt) else "agent_message_chunk"
            if entry.text:
                await self.tell(sort, content={"type": "text", "text": entry.text})
            if isinstance(entry, Reply):
                calls = {call.id: await self.announce(call) for call in entry.calls}
                continue
            for picture in entry.pictures:
                image = {"type": "image", "mimeType": picture.type, "data": picture.base64}
                await self.tell(sort, content=image)

    async def announce(self, call: Call) -> dict[str, Any]:
        """Return the call as the client knows it."""
        offered = self._session.toolbox.offered.get(call.name)
        shown = {
            "toolCallId": str(uuid.uuid4()),  # A model's own ids may repeat from round to round.
            "title": call.name,
            "kind": permissions.kind_of(offered) if offered else "other",
            "rawInput": call.parsed(),
        }
        self._has_words = self._breaks_first = False
        await self.tell("tool_call", "session/update", **shown, status="pending")
        return shown

    async def allows(self, call: dict[str, Any]) -> bool:
        question = {"sessionId": self._session.id, "toolCall": call, "options": _OPTIONS}
        try:
            answer = await self._link.send_request("session/request_permission", question)
        except RequestError:
            return False
        match answer:
            case {"outcome": {"outcome": "selected", "optionId": "allow"}}:
                return True
        return False

    async def conclude(self, call: dict[str, Any], result: Result) -> bool:
        """Return whether the call failed."""
        text, failed = _readable(result.text) if call["kind"] == "execute" else (result.text, False)
        shown: dict[str, object] = {
            "type": "content",
            "content": {"type": "text", "text": clipped(text, _SHOWN_BYTES)},
        }
        match None if result.is_error else (call["kind"], call["rawInput"]):
            case "edit", {"path": str(path), "old_str": str(old), "new_str": str(new)}:
                steps = (str(call["rawInput"].get("workdir") or "."), path)
                path = str(self._session.folder.joinpath(*map(os.path.expanduser, steps)))
                shown = {"type": "diff", "path": path, "oldText": old or None, "newText": new}
            case "think", {"todos": list(items)} if all(isinstance(x, dict) for x in items):
                await self.tell("plan", entries=list(map(_plan_entry, items)))
        status = "failed" if failed or result.is_error else "completed"
        await self.tell(
            "tool_call_update", toolCallId=call["toolCallId"], status=status, content=[shown]
        )
        return status == "failed"


class _Ran(msgspec.Struct):
    exit_code: int
    stdout: str
    stderr: str


def _readable(text: str) -> tuple[str, bool]:
    """Return a command's output without the JSON around it, and whether it failed."""
    try:
        ran = msgspec.json.decode(text, type=_Ran)
    except (msgspec.DecodeError, RecursionError):
        return text, False
    return ran.stdout + ran.stderr, ran.exit_code != 0


def _plan_entry(item: dict[str, Any]) -> dict[str, str]:
    status = "completed" if item.get("done") else "pending"
    return {"content": str(item.get("text")), "status": status, "priority": "medium"}
