"""A session's tools, under the names that the model sees, and its hidden hooks."""

import asyncio
import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from mcp import types

from buzz_agents.runtime.config import Config, Limits
from buzz_agents.runtime.history import Picture, Result, clipped
from buzz_agents.runtime.schemas import plain_tool
from buzz_agents.runtime.servers import Server, Spec
from buzz_agents.runtime.wires.wire import Tool
from buzz_core.errors import BuzzError
from buzz_core.protocol.media import PICTURES

_MAX_NAME_CHARACTERS = 64
_MAX_PICTURE_CHARACTERS = 5 * 2**20


@dataclass(frozen=True)
class Offered:
    server: Server
    tool: types.Tool


class Toolbox:
    def __init__(self, specs: Sequence[Spec], folder: Path, config: Config) -> None:
        self._servers = [Server(spec, folder) for spec in specs]
        self._config = config
        self.offered: dict[str, Offered] = {}
        self.problems: list[str] = []

    async def open(self) -> None:
        """Start what is not running. A server that will not start costs only its own tools."""
        started = await asyncio.gather(*(x.open() for x in self._servers), return_exceptions=True)
        self.problems = [str(each) for each in started if isinstance(each, BaseException)]
        self.offered = {}
        for server in self._servers:
            for tool in server.tools:
                if not tool.name.startswith("_"):
                    self.offered[self._free_name(server, tool.name)] = Offered(server, tool)

    async def refresh(self) -> None:
        """A call can change which tools a server has."""
        if any(server.has_other_tools for server in self._servers):
            await self.open()

    async def close(self) -> None:
        await asyncio.gather(*(server.stop() for server in self._servers))

    def described(self) -> list[Tool]:
        return [
            plain_tool(name, each.tool.description or "", each.tool.input_schema)
            for name, each in self.offered.items()
        ]

    async def call(self, call_id: str, offered: Offered, arguments: dict[str, Any]) -> Result:
        limits = self._config.limits
        try:
            outcome = await offered.server.call(
                offered.tool.name, arguments, limits.tool_timeout_secs
            )
        except BuzzError as error:
            return Result(call_id, str(error), is_error=True)
        pictures = [
            Picture(x.mime_type, x.data)
            for x in outcome.content
            if isinstance(x, types.ImageContent) and _fits(x)
        ]
        text, most = _text_of(outcome), limits.max_tool_result_text_bytes
        # Our own tools bound their output and say how, which a second cut would make untrue.
        if not offered.server.is_ours or most < Limits().max_tool_result_text_bytes:
            text = clipped(text, most)
        return Result(call_id, text if text.strip() else "(no output)", outcome.is_error, pictures)

    async def hook(self, hook: str) -> dict[str, str]:
        """Return what each server says, by the hook's full name. One that fails says nothing."""
        limits, trusted = self._config.limits, self._config.hook_servers

        async def ask(server: Server) -> str:
            with suppress(BuzzError, TimeoutError):
                async with asyncio.timeout(seconds := limits.hook_timeout_ms / 1000):
                    outcome = await server.call(hook, {}, seconds)
                    return "" if outcome.is_error else _text_of(outcome).strip()
            return ""

        asked = [
            server
            for server in self._servers
            if not trusted.isdisjoint({"*", server.name}) and hook in (x.name for x in server.tools)
        ]
        said = zip(asked, await asyncio.gather(*map(ask, asked)), strict=True)
        return {
            name_of(x, hook): clipped(text, limits.max_tool_result_text_bytes)
            for x, text in said
            if text
        }

    def _free_name(self, server: Server, tool: str) -> str:
        """MCP's names may be longer than a provider's, and hold dots, so two can become alike."""
        numbered = (f"{tool}_{number}" for number in itertools.count(2))
        names = (name_of(server, each) for each in itertools.chain([tool], numbered))
        return next(name for name in names if name not in self.offered)


def name_of(server: Server, tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"{server.name}__{tool}")[-_MAX_NAME_CHARACTERS:]


def _fits(picture: types.ImageContent) -> bool:
    return picture.mime_type in PICTURES and len(picture.data) <= _MAX_PICTURE_CHARACTERS


def _text_of(outcome: types.CallToolResult) -> str:
    if not outcome.content and outcome.structured_content is not None:
        return msgspec.json.encode(outcome.structured_content).decode()
    return "\n".join(map(_words_for, outcome.content))


def _words_for(block: types.ContentBlock) -> str:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink(uri=uri):
            return str(uri)
        case types.ImageContent() if _fits(block):
            return "[a picture]"
    return f"[{block.type} content, which cannot be shown]"
