"""One MCP server: started when it is needed, and again if it has died."""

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
from buzz_core.errors import BuzzError
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_START_SECONDS = 30
_REST_SECONDS = 600
"""After a start that hung, so that not every turn waits for it."""
_PING_SECONDS = 0.5
_MAX_TOOL_PAGES = 500
# The SDK adds HOME, PATH and a few more. The provider's key is not among them.
_INHERITED = (
    *("LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "XDG_CONFIG_HOME", "SSL_CERT_FILE"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("SSH_AUTH_SOCK", "GIT_ASKPASS", "GIT_SSH_COMMAND", "GIT_CONFIG_GLOBAL"),
    *("BUZZ_SHELL", "BUZZ_RELAY_URL"),
)
# These act as the agent. Any server but our own gets them only if the client gives them to it.
_IDENTITY = ("BUZZ_PRIVATE_KEY", "BUZZ_PRIVATE_KEY_FILE", "BUZZ_AUTH_TAG", git_login.VARIABLE)
_OUR_SERVER = "buzz-dev-mcp"


class _Variable(msgspec.Struct):
    name: str
    value: str


class Spec(msgspec.Struct):
    """A stdio server, as ACP describes one."""

    name: str
    command: str
    args: list[str] = []
    env: list[_Variable] = []


class Server:
    def __init__(self, spec: Spec, folder: Path) -> None:
        self.name = spec.name
        self.tools: list[types.Tool] = []
        self.has_other_tools = False
        """Whether it has told of a change since they were listed."""
        self.is_ours = False
        """Whether it says that it is `buzz-dev-mcp`, whose tools we know."""
        self._rests_until = 0.0
        names = (*_INHERITED, *_IDENTITY) if Path(spec.command).name == _OUR_SERVER else _INHERITED
        self.environment = {name: os.environ[name] for name in names if name in os.environ}
        self.environment |= {each.name: each.value for each in spec.env}
        self._launch = StdioServerParameters(
            command=spec.command, args=spec.args, env=self.environment, cwd=folder
        )
        self._link: asyncio.Future[Client | str] | None = None
        """The client once it has connected, or why it could not."""
        self._keeper: asyncio.Task[None] | None = None
        self._leaving = asyncio.Event()
        self._connecting = asyncio.Lock()

    async def connected(self) -> Client:
        async with self._connecting:
            is_due = time.monotonic() >= self._rests_until
            if (
                is_due
                and self._link
                and self._link.done()
                and not await _is_alive(self._link.result())
            ):
                await self.stop()
            if self._link is None:
                self._link, self._leaving = asyncio.Future(), asyncio.Event()
                self._keeper = asyncio.create_task(self._keep(self._link, self._leaving))
            outcome = await asyncio.shield(self._link)
        if isinstance(outcome, str):
            raise BuzzError(f"The MCP server {self.name} did not start: {outcome}.")
        return outcome

    async def open(self) -> None:
        """Start it if need be, and bring `tools` up to date."""
        is_stale, self.has_other_tools = self.has_other_tools, False
        client = await self.connected()
        # With no handshake, only subscribers are told of changes. The SDK caches as it is allowed.
        if is_stale or client.session.discover_result:
            with suppress(MCPError, ValueError):
                self.tools = await _tools_of(client)

    async def call(
        self, tool: str, arguments: Mapping[str, Any], seconds: float
    ) -> types.CallToolResult:
        client = await self.connected()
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
        if self._keeper and self._link and not self._link.done():
            self._link.set_result("it was stopped")
            self._keeper.cancel()
        keeper, self._link, self._keeper = self._keeper, None, None
        self._leaving.set()
        if keeper:
            await asyncio.wait([keeper])

    async def _keep(self, link: "asyncio.Future[Client | str]", leaving: asyncio.Event) -> None:
        """The SDK's client must be left by the task that entered it."""
        began = time.monotonic()
        try:
            async with AsyncExitStack() as stack:
                client = await self._start(stack)
                self.tools = await _tools_of(client)
                self.is_ours = bool(
                    client.server_info and client.server_info.name == "buzz-dev-mcp"
                )
                link.set_result(client)
                await leaving.wait()
        except Exception as error:
            log.warning("The MCP server %s failed: %s", self.name, reason := _reason(error))
            if not link.done():
                link.set_result(reason)
                if time.monotonic() - began >= _START_SECONDS:
                    self._rests_until = time.monotonic() + _REST_SECONDS

    async def _start(self, stack: AsyncExitStack) -> Client:
        """The handshake first: an old server may exit at any other opening. A new one has none."""
        try:
            return await stack.enter_async_context(self._client("legacy"))
        except Exception as error:
            cause = _cause(error)
            is_silence = isinstance(cause, ConnectionClosedError | RequestTimeoutError)
            if is_silence or not isinstance(cause, MCPError):
                raise
        return await stack.enter_async_context(self._client("auto"))

    def _client(self, mode: str) -> Client:
        return Client(
            self._launch,
            mode=mode,
            client_info=types.Implementation(name="buzz-agent", version=__version__),
            read_timeout_seconds=_START_SECONDS,
            message_handler=self._hear,
        )

    async def _hear(self, message: object) -> None:
        self.has_other_tools |= isinstance(message, types.ToolListChangedNotification)


async def _tools_of(client: Client) -> list[types.Tool]:
    """An empty cursor is a cursor too. One that comes again would only go round in a circle."""
    if client.server_capabilities.tools is None:
        return []
    tools: dict[str, types.Tool] = {}
    cursor, followed = None, set[str | None]()
    while cursor not in followed and len(followed) < _MAX_TOOL_PAGES:
        followed.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        cursor = page.next_cursor
    return list(tools.values())


async def _is_alive(client: Client | str) -> bool:
    """A server that is slow, or has no ping, is alive."""
    if isinstance(client, str):
        return False
    with suppress(MCPError, TimeoutError):
        try:
            async with asyncio.timeout(_PING_SECONDS):
                await client.session.send_ping()
        except ConnectionClosedError:
            return False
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
