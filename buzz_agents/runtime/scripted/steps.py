"""What a script can do. Each step happens in the folder, and is reported as a tool call."""

import asyncio
import os
import sys
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import acp
from acp import schema

_PAUSE_SECONDS = 0.35
_OPTIONS = [
    schema.PermissionOption(option_id="allow", name="Allow", kind="allow_once"),
    schema.PermissionOption(option_id="deny", name="Deny", kind="reject_once"),
]


class ScriptStopped(Exception):
    """The script cannot go on. The text is the turn's answer."""


class Edit(NamedTuple):
    path: str
    old: str
    """With none, `new` goes at the end of the file, which is made if need be."""
    new: str


class CommandResult(NamedTuple):
    has_passed: bool
    output: str


class ScriptActions:
    def __init__(self, client: acp.Client, session: str, folder: Path, *, has_pauses: bool) -> None:
        self.has_pauses = has_pauses
        self._client, self._session, self._folder = client, session, folder

    def is_made(self, edit: Edit) -> bool:
        return edit.new in (self._text_of(edit.path) or "")

    async def say(self, text: str) -> None:
        await self._pause()
        await self._send("agent_message_chunk", content={"type": "text", "text": text})

    async def plan(self, items: tuple[str, ...], done: int) -> None:
        statuses = ["completed"] * done + ["in_progress"] + ["pending"] * len(items)
        entries = [
            {"content": item, "status": status, "priority": "medium"}
            for item, status in zip(items, statuses, strict=False)
        ]
        await self._send("plan", entries=entries)

    async def read(self, *paths: str) -> None:
        for path in paths:
            place = [{"path": str(self._folder / path)}]
            async with self._call("read", f"Read {path}", locations=place):
                if self._text_of(path) is None:
                    raise ScriptStopped(f"My script needs `{path}`, which is gone.")

    async def edit(self, *edits: Edit) -> None:
        """Skip those that are made already, since a turn may be paused and begun again."""
        for edit in (each for each in edits if not self.is_made(each)):
            file, before = self._folder / edit.path, self._text_of(edit.path)
            text = before or ""
            if edit.old not in text:
                raise ScriptStopped(f"`{edit.path}` has changed, and my script no longer fits it.")
            after = text.replace(edit.old, edit.new, 1) if edit.old else text + edit.new
            diff = {"type": "diff", "path": edit.path, "oldText": before, "newText": after}
            place = [{"path": edit.path}]
            async with self._call("edit", f"Edit {edit.path}", locations=place, content=[diff]):
                file.parent.mkdir(exist_ok=True)
                file.write_text(after, "utf-8")

    async def run(self, command: str) -> CommandResult:
        # The machine may have no other Python than ours.
        path = os.pathsep.join(
            [os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)]
        )
        async with self._call("execute", command, rawInput={"command": command}) as result:
            process = await asyncio.create_subprocess_shell(
                f"exec {command}",
                cwd=self._folder,
                # Cached bytecode can miss an edit that is made within the same second.
                env=os.environ | {"PATH": path, "PYTHONDONTWRITEBYTECODE": "1"},
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
            )
            try:
                printed, _ = await process.communicate()
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
            output = printed.decode(errors="replace").replace(f"{self._folder}/", "")
            result["rawOutput"] = {"output": output, "exit_code": process.returncode}
            result["status"] = "failed" if process.returncode else "completed"
        return CommandResult(process.returncode == 0, output)

    @asynccontextmanager
    async def _call(self, kind: str, title: str, **more: Any) -> AsyncIterator[dict[str, Any]]:
        """Yield the fields of the call's last update. The harness decides whether to ask."""
        await self._pause()
        id_ = str(uuid.uuid4())
        call = {"toolCallId": id_, "kind": kind, "title": title, **more}
        await self._send("tool_call", status="pending", **call)
        result: dict[str, Any] = {"status": "completed"}
        try:
            if kind != "read":
                await self._ask(schema.ToolCallUpdate.model_validate(call))
            await self._send("tool_call_update", toolCallId=id_, status="in_progress")
            yield result
        except ScriptStopped:
            await self._send("tool_call_update", toolCallId=id_, status="failed")
            raise
        await self._send("tool_call_update", toolCallId=id_, **result)

    async def _ask(self, call: schema.ToolCallUpdate) -> None:
        response = await self._client.request_permission(self._session, call, _OPTIONS)
        if not isinstance(response.outcome, schema.AllowedOutcome):
            raise asyncio.CancelledError
        if response.outcome.option_id != "allow":
            raise ScriptStopped("That was not allowed, so my script stops here.")

    async def _send(self, name: str, **fields: Any) -> None:
        update = {"sessionId": self._session, "update": {"sessionUpdate": name, **fields}}
        note = schema.SessionNotification.model_validate(update)
        await self._client.session_update(self._session, note.update)

    async def _pause(self) -> None:
        """So that a person can follow."""
        if self.has_pauses:
            await asyncio.sleep(_PAUSE_SECONDS)

    def _text_of(self, path: str) -> str | None:
        with suppress(OSError):
            return (self._folder / path).read_text("utf-8", "replace")
        return None
