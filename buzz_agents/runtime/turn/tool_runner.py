"""Run one round's tool calls. Each call gets a result, even if the turn is cancelled."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from buzz_agents.runtime.history import FunctionCall, ToolResult
from buzz_agents.runtime.session import ChatSession
from buzz_agents.runtime.tools import permissions
from buzz_agents.runtime.turn.client import SessionClient
from buzz_core.text import one_line

MAX_CALLS = 64
_NOT_RUN = "The turn was cancelled before this call, which did not run."
_CUT_SHORT = "The turn was cancelled during this call, which may or may not have had its effect."
_DENIED = "Permission for this was not given. Do not work around that; say what you could not do."
_TOO_MANY = f"This was not run: at most {MAX_CALLS} calls are taken at once."


@dataclass(frozen=True)
class ToolRunner:
    session: ChatSession
    client: SessionClient
    skill_folders: Sequence[Path]

    async def run(self, calls: Sequence[FunctionCall]) -> bool:
        """Add the calls' results to the history, and return whether they all failed."""
        results = [ToolResult(call.id, _NOT_RUN, is_error=True) for call in calls]
        for result in results[MAX_CALLS:]:
            result.text = _TOO_MANY
        slots = asyncio.Semaphore(self.session.config.limits.max_parallel_tools)

        async def run_one(index: int) -> bool:
            async with slots:
                acp_call = await self.client.send_call(calls[index])
                results[index] = await self._execute(calls[index], acp_call, results[index])
                return await self.client.send_result(acp_call, results[index])

        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(run_one(n)) for n in range(min(len(calls), MAX_CALLS))]
        finally:
            self.session.add(*results)
        return all(task.result() for task in tasks)

    async def _execute(
        self, call: FunctionCall, acp_call: dict[str, Any], if_cancelled: ToolResult
    ) -> ToolResult:
        def error(text: str) -> ToolResult:
            return ToolResult(call.id, text, is_error=True)

        toolbox = self.session.toolbox
        tool = toolbox.tools.get(call.name)
        if tool is None:
            known = ", ".join(toolbox.tools) or "none"
            return error(f"There is no tool {call.name}. Yours are: {known}.")
        arguments = acp_call["rawInput"]
        if arguments is None:
            problem = f"The arguments are not one whole JSON object: {one_line(call.arguments)}"
            return error(f"{problem}\nCall it again. If they were long, send less.")
        must_ask = permissions.must_ask(tool, arguments, self.session.folder, self.skill_folders)
        if must_ask and not await self.client.request_permission(acp_call):
            return error(_DENIED)
        if_cancelled.text = _CUT_SHORT
        await self.client.send_update(
            "tool_call_update", toolCallId=acp_call["toolCallId"], status="in_progress"
        )
        return await toolbox.call(call.id, tool, arguments)
