"""The connection to one MCP server, which is started on demand and again if it has died."""

import asyncio
import logging
import os
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec
from mcp import Client, StdioServerParameters, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError

from buzz_agents import git_login
from buzz_core import __version__
from buzz_core.client import signer_link
from buzz_core.errors import BuzzError
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_START_SECONDS = 30
_RETRY_HUNG_SECONDS = 600
"""The pause after a start that hung, so that not every turn waits for it."""
_PING_SECONDS = 0.5
_MAX_TOOL_PAGES = 500
# The SDK adds HOME, PATH and a few more. The provider's key is not among them.
_INHERITED = (
    *("LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "XDG_CONFIG_HOME", "SSL_CERT_FILE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("ALL_PROXY", "all_proxy", "NODE_USE_ENV_PROXY", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO"),
    *("SSH_AUTH_SOCK", "GIT_ASKPASS", "GIT_SSH_COMMAND", "GIT_CONFIG_GLOBAL"),
    *("BUZZ_SHELL", "BUZZ_RELAY_URL"),
)
# These act as the agent. Any server but our own gets them only if the client gives them to it.
_IDENTITY = (
    "BUZZ_PRIVATE_KEY",
    "BUZZ_PRIVATE_KEY_FILE",
    "BUZZ_AUTH_TAG",
    signer_link.URL_VARIABLE,
    signer_link.AGENT_VARIABLE,
    git_login.VARIABLE,
)
_OUR_SERVER = "buzz-dev-mcp"


class _Variable(msgspec.Struct):
    name: str
    value: str


class StdioServerSpec(msgspec.Struct):
    """A stdio server, as ACP describes one."""

    name: str
    command: str
    args: list[str] = []
    env: list[_Variable] = []


class McpConnection:
    def __init__(self, spec: StdioServerSpec, folder: Path) -> None:
        self.name = spec.name
        self.tools: list[types.Tool] = []
        self.tools_changed = False
        """Whether it has reported a change since `tools` was listed."""
        self.is_dev_server = False
        """Whether it says that it is `buzz-dev-mcp`, whose tools we know."""
        self._retry_at = 0.0
        names = (*_INHERITED, *_IDENTITY) if Path(spec.command).name == _OUR_SERVER else _INHERITED
        self.environment = {name: os.environ[name] for name in names if name in os.environ}
        self.environment |= {each.name: each.value for each in spec.env}
        self._parameters = StdioServerParameters(
            command=spec.command, args=spec.args, env=self.environment, cwd=folder
        )
        self._ready: asyncio.Future[Client | str] | None = None
        """The client once it has connected, or why it could not."""
        self._task: asyncio.Task[None] | None = None
        self._stopping = asyncio.Event()
        self._connecting = asyncio.Lock()

    async def connect(self) -> Client:
        async with self._connecting:
            may_restart = time.monotonic() >= self._retry_at
            ready = self._ready
            if may_restart and ready and ready.done() and not await _is_alive(ready.result()):
                await self.stop()
            if self._ready is None:
                self._ready = asyncio.Future()
                self._stopping = asyncio.Event()
                self._task = asyncio.create_task(self._run(self._ready, self._stopping))
            outcome = await asyncio.shield(self._ready)
        if isinstance(outcome, str):
            raise BuzzError(f"The MCP server {self.name} did not start: {outcome}.")
        return outcome

    async def open(self) -> None:
        """Start it if need be, and bring `tools` up to date."""
        is_stale = self.tools_changed
        self.tools_changed = False
        client = await self.connect()
        # With no handshake, only subscribers are told of changes. The SDK caches as it is allowed.
        if is_stale or client.session.discover_result:
            with suppress(MCPError, ValueError):
                self.tools = await _list_tools(client)

    async def call(
        self, tool: str, arguments: Mapping[str, Any], seconds: float
    ) -> types.CallToolResult:
        client = await self.connect()
        try:
            return await client.call_tool(tool, dict(arguments), read_timeout_seconds=seconds)
        except RequestTimeoutError:
            raise BuzzError(f"The tool did not answer within {seconds:g} seconds.") from None
        except ConnectionClosedError:
            raise BuzzError(
                f"The MCP server {self.name} ended during this call, which may have had an effect. "
                "The next call starts it again."
            ) from None
        except (MCPError, ValueError, RuntimeError) as error:
            raise BuzzError(
                f"The MCP server {self.name} failed: {one_line(str(error), 500)}"
            ) from None

    async def stop(self) -> None:
        if self._task and self._ready and not self._ready.done():
            self._ready.set_result("it was stopped")
            self._task.cancel()
        task = self._task
        self._ready = self._task = None
        self._stopping.set()
        if task:
            await asyncio.wait([task])

    async def _run(self, ready: "asyncio.Future[Client | str]", stopping: asyncio.Event) -> None:
        """Hold the connection open. The SDK's client must exit in the task that entered it."""
        began = time.monotonic()
        try:
            async with AsyncExitStack() as stack:
                client = await self._start(stack)
                self.tools = await _list_tools(client)
                info = client.server_info
                self.is_dev_server = bool(info and info.name == _OUR_SERVER)
                ready.set_result(client)
                await stopping.wait()
        except Exception as error:
            reason = _reason(error)
            log.warning("The MCP server %s failed: %s", self.name, reason)
            if not ready.done():
                ready.set_result(reason)
                if time.monotonic() - began >= _START_SECONDS:
                    self._retry_at = time.monotonic() + _RETRY_HUNG_SECONDS

    async def _start(self, stack: AsyncExitStack) -> Client:
        """Try the `initialize` handshake first, since an old server may exit on anything else."""
        try:
            return await stack.enter_async_context(self._client("legacy"))
        except Exception as error:
            cause = _cause(error)
            is_unanswered = isinstance(cause, ConnectionClosedError | RequestTimeoutError)
            if is_unanswered or not isinstance(cause, MCPError):
                raise
        return await stack.enter_async_context(self._client("auto"))

    def _client(self, mode: str) -> Client:
        return Client(
            self._parameters,
            mode=mode,
            client_info=types.Implementation(name="buzz-agent", version=__version__),
            read_timeout_seconds=_START_SECONDS,
            message_handler=self._on_message,
        )

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.tools_changed = True


async def _list_tools(client: Client) -> list[types.Tool]:
    """Follow every cursor, even an empty one, until one repeats."""
    if client.server_capabilities.tools is None:
        return []
    tools: dict[str, types.Tool] = {}
    cursor = None
    seen: set[str | None] = set()
    while cursor not in seen and len(seen) < _MAX_TOOL_PAGES:
        seen.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        cursor = page.next_cursor
    return list(tools.values())


async def _is_alive(client: Client | str) -> bool:
    """A server that is slow, or has no ping, is alive."""
    if isinstance(client, str):
        return False
    try:
        async with asyncio.timeout(_PING_SECONDS):
            await client.session.send_ping()
    except (MCPError, TimeoutError) as error:
        return not isinstance(error, ConnectionClosedError)
    return True


def _cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _reason(error: BaseException) -> str:
    error = _cause(error)
    if isinstance(error, ConnectionClosedError):
        return "it exited"
    return one_line(getattr(error, "strerror", None) or str(error) or type(error).__name__)
