"""An MCP server for posts, jobs and access, since some runtimes' shells cannot reach the relay."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from buzz_agents.tools.identity import http_client_from_environment
from buzz_core import __version__
from buzz_core.client.api import sandbox
from buzz_core.client.api.jobs import JobApi
from buzz_core.client.api.queries import Queries
from buzz_core.client.signer_link import AccessKind
from buzz_core.errors import BuzzError
from buzz_core.personas.delegation import COMPLETE, DISPATCH
from buzz_core.protocol.kinds import Kind

server = MCPServer("buzz", version=__version__, log_level="WARNING")
_ALWAYS_LOAD = {"anthropic/alwaysLoad": True}  # Or Claude Code hides them behind its tool search.


@asynccontextmanager
async def _queries() -> AsyncIterator[Queries]:
    try:
        async with http_client_from_environment() as http:
            yield Queries(http)
    except BuzzError as error:
        raise ToolError(str(error)) from None


@server.tool(meta=_ALWAYS_LOAD)
async def send_message(channel: str, content: str, reply_to: str | None = None) -> str:
    """Post Markdown to a Buzz channel, by its id. `reply_to` is the id of the message to answer."""
    async with _queries() as queries:
        receipt, _ = await queries.send(channel, content, reply_to=reply_to)
    return f"Posted as {receipt.event_id}."


@server.tool(DISPATCH.name, description=DISPATCH.description, meta=_ALWAYS_LOAD)
async def dispatch_task(
    agent: str, description: str, within: str | None = None, channel: str | None = None
) -> str:
    async with _queries() as queries:
        jobs = JobApi(queries)
        given = await jobs.assign(agent, description, channel=channel, within=within, timeout=None)
    if not given.is_job:
        return "This relay has no jobs, so it was sent as a mention."
    return f"Job {given.id} is made."


@server.tool(COMPLETE.name, description=COMPLETE.description, meta=_ALWAYS_LOAD)
async def complete_subtask(job: str, summary: str, files: list[str] | None = None) -> str:
    async with _queries() as queries:
        await JobApi(queries).update(job, Kind.JOB_RESULT, summary, files or ())
    return "The job is done."


@server.tool(meta=_ALWAYS_LOAD)
async def request_access(
    kind: Literal["host", "read", "write", "variable"], target: str, why: str
) -> str:
    """Ask your owner for something that your sandbox blocks, and wait for the answer. `target` is
    a HOST or HOST:PORT, a whole path to read or write, or a variable's name."""
    async with _queries() as queries:
        return await sandbox.request_access(queries.http, AccessKind(kind), target, why)


if __name__ == "__main__":
    server.run()
