"""Run one round's tool calls. Whatever happens, each call gets a result."""

import asyncio
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from buzz_agents.runtime import permissions
from buzz_agents.runtime.audience import Audience
from buzz_agents.runtime.history import Call, Result
from buzz_agents.runtime.session import Session
from buzz_core.text import one_line

MAX_CALLS = 64
_CANCELLED = "The turn was cancelled during this call, which may or may not have had its effect."
_DENIED = "Permission for this was not given. Do not work around that; say what you could not do."


@dataclass(frozen=True)
class Calls:
    session: Session
    audience: Audience
    skills: Sequence[Path]

    async def run(self, calls: Sequence[Call]) -> None:
        too_many = f"This was not run: at most {MAX_CALLS} calls are taken at once."
        results = [
            Result(call.id, _CANCELLED if number < MAX_CALLS else too_many, is_error=True)
            for number, call in enumerate(calls)
        ]
        room = asyncio.Semaphore(self.session.config.limits.max_parallel_tools)

        async def fill(number: int) -> None:
            async with room:
                results[number] = await self._one(calls[number])

        try:
            async with asyncio.TaskGroup() as group:
                for number in range(min(len(calls), MAX_CALLS)):
                    group.create_task(fill(number))
        finally:
            self.session.add(*results)

    async def _one(self, call: Call) -> Result:
        session, arguments = self.session, call.parsed()
        offered = session.toolbox.offered.get(call.name)
        shown = {
            "toolCallId": str(uuid.uuid4()),  # A model's own ids may repeat from round to round.
            "title": call.name,
            "kind": permissions.kind_of(offered) if offered else "other",
            "rawInput": arguments,
        }
        await self.audience.announce(shown)
        if offered is None:
            known = ", ".join(session.toolbox.offered) or "none"
            result = Result(call.id, f"There is no tool {call.name}. Yours are: {known}.", True)
        elif arguments is None:
            problem = f"The arguments are not one whole JSON object: {one_line(call.arguments)}"
            result = Result(
                call.id, f"{problem}\nCall it again. If they were long, send less.", True
            )
        elif permissions.must_ask(
            offered, arguments, session.folder, self.skills
        ) and not await self.audience.allows(shown):
            result = Result(call.id, _DENIED, True)
        else:
            await self.audience.tell(
                "tool_call_update", toolCallId=shown["toolCallId"], status="in_progress"
            )
            result = await session.toolbox.call(call.id, offered, arguments)
        await self.audience.conclude(shown, result)
        return result
