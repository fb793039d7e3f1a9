"""Start the agents that should run, and start again any that dies."""

import asyncio
import logging
import time
from dataclasses import dataclass

from buzz_agents.hosting.agent_config import AgentConfig
from buzz_agents.hosting.agents import AgentHost
from buzz_agents.hosting.workspaces import Workspaces
from buzz_core.errors import BuzzError

log = logging.getLogger(__name__)

_CHECK_SECONDS = 2
_MAX_PAUSE_SECONDS = 300


@dataclass
class _Start:
    task: asyncio.Task[None]
    at: float
    pause: float
    """It doubles while the agent keeps dying."""


async def supervise(workspaces: Workspaces) -> None:
    """An open workspace restarts your own relay by itself."""
    starts: dict[str, _Start] = {}
    while True:
        now = time.monotonic()
        online = (x.agents for x in workspaces.all() if not x.workspace.state.offline_reason)
        for host, agent in ((x, agent) for x in online for agent in x.to_resume()):
            last = starts.get(agent.key)
            if host.is_running(agent) or (
                last and (not last.task.done() or now < last.at + last.pause)
            ):
                continue
            has_lasted = last is None or now > last.at + 2 * _MAX_PAUSE_SECONDS
            pause = 1 if has_lasted or last is None else min(2 * last.pause, _MAX_PAUSE_SECONDS)
            starts[agent.key] = _Start(asyncio.create_task(_start(host, agent)), now, pause)
        await asyncio.sleep(_CHECK_SECONDS)


async def _start(host: AgentHost, agent: AgentConfig) -> None:
    log.info("Starting %s", agent.name)
    try:
        await host.start(agent, unless_changed=True)
    except BuzzError as error:
        log.warning("%s", error)
