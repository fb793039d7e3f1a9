"""Run one round's tool calls. Whatever happens, each call gets a result."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from buzz_agents.runtime import permissions
from buzz_agents.runtime.audience import Audience
from buzz_agents.runtime.history import Call, Result
from buzz_agents.runtime.session import Session
from buzz_core.text import one_line

MAX_CALLS = 64
_NOT_RUN = "The turn was cancelled before this call, which did not run."
_CUT_SHORT = "The turn was cancelled during this call, which may or may not have had its effect."
_DENIED = "Permission for this was not given. Do not work around that; say what you could not do."
_TOO_MANY = f"This was not run: at most {MAX_CALLS} calls are taken at once."


@dataclass(frozen=True)
class Calls:
    session: Session
    audience: Audience
    skills: Sequence[Path]

    async def run(self, calls: Sequence[Call]) -> bool:
        """Return whether they all failed."""
        results = [
            Result(x.id, _NOT_RUN if n < MAX_CALLS else _TOO_MANY, True)
            for n, x in enumerate(calls)
        ]
        room = asyncio.Semaphore(self.session.config.limits.max_parallel_tools)

        async def fill(number: int) -> bool:
            async with room:
                shown = await self.audience.announce(calls[number])
                results[number] = await self._outcome(calls[number], shown, results[number])
                return await self.audience.conclude(shown, results[number])

        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(fill(n)) for n in range(min(len(calls), MAX_CALLS))]
        finally:
            self.session.add(*results)
        return all(task.result() for task in tasks)

    async def _outcome(self, call: Call, shown: dict[str, Any], if_cancelled: Result) -> Result:
        session, arguments = self.session, shown["rawInput"]
        offered = session.toolbox.offered.get(call.name)
        if offered is None:
            known = ", ".join(session.toolbox.offered) or "none"
            return Result(call.id, f"There is no tool {call.name}. Yours are: {known}.", True)
        if arguments is None:
            problem = f"The arguments are not one whole JSON object: {one_line(call.arguments)}"
            return Result(call.id, f"{problem}\nCall it again. If they were long, send less.", True)
        must_ask = permissions.must_ask(offered, arguments, session.folder, self.skills)
        if must_ask and not await self.audience.allows(shown):
            return Result(call.id, _DENIED, True)
        if_cancelled.text = _CUT_SHORT
        await self.audience.tell(
            "tool_call_update", toolCallId=shown["toolCallId"], status="in_progress"
        )
        return await session.toolbox.call(call.id, offered, arguments)
