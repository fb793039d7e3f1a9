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

from buzz_agents.runtime.config import BuzzAgentConfig, BuzzAgentLimits
from buzz_agents.runtime.history import InlineImage, ToolResult, truncate_middle
from buzz_agents.runtime.llm.api import ToolDefinition
from buzz_agents.runtime.tools.connection import McpConnection, StdioServerSpec
from buzz_core.errors import BuzzError
from buzz_core.protocol.chat.media import PICTURES

_MAX_NAME_CHARACTERS = 64
_MAX_PICTURE_CHARACTERS = 5 * 2**20
_UNIONS = ("allOf", "anyOf", "oneOf")
# One of these in one tool makes Anthropic or OpenAI refuse the whole request.
_REFUSED = (*_UNIONS, "enum", "const", "not")


@dataclass(frozen=True)
class McpTool:
    server: McpConnection
    spec: types.Tool


class Toolbox:
    def __init__(
        self, specs: Sequence[StdioServerSpec], folder: Path, config: BuzzAgentConfig
    ) -> None:
        self._servers = [McpConnection(spec, folder) for spec in specs]
        self._config = config
        self.tools: dict[str, McpTool] = {}
        self.problems: list[str] = []
        self.todos: Any = None
        """The last list that `buzz-dev-mcp` took. It has it only in memory."""

    async def open(self) -> None:
        """Start what is not running. If a server fails, the other servers' tools still work."""
        started = await asyncio.gather(*(x.open() for x in self._servers), return_exceptions=True)
        self.problems = [str(each) for each in started if isinstance(each, BaseException)]
        self.tools = {}
        for server in self._servers:
            for tool in server.tools:
                if not tool.name.startswith("_"):
                    self.tools[self._free_name(server, tool.name)] = McpTool(server, tool)

    async def restore_todos(self) -> None:
        """The server may have been started again since it was given them."""
        if self.todos:
            for tool in filter(_keeps_todos, self.tools.values()):
                await self.call("", tool, {"todos": self.todos})

    async def refresh(self) -> None:
        """A call can change which tools a server has."""
        if any(server.tools_changed for server in self._servers):
            await self.open()

    async def close(self) -> None:
        await asyncio.gather(*(server.stop() for server in self._servers))

    def definitions(self) -> list[ToolDefinition]:
        return [
            _tool_definition(name, each.spec.description or "", each.spec.input_schema)
            for name, each in self.tools.items()
        ]

    async def call(self, call_id: str, tool: McpTool, arguments: dict[str, Any]) -> ToolResult:
        limits = self._config.limits
        try:
            outcome = await tool.server.call(tool.spec.name, arguments, limits.tool_timeout_secs)
        except BuzzError as error:
            return ToolResult(call_id, str(error), is_error=True)
        if _keeps_todos(tool) and not outcome.is_error and arguments.get("todos") is not None:
            self.todos = arguments["todos"]
        pictures = [
            InlineImage(x.mime_type, x.data)
            for x in outcome.content
            if isinstance(x, types.ImageContent) and _is_supported(x)
        ]
        text = _text_of(outcome)
        max_bytes = limits.max_tool_result_text_bytes
        # Our own tools bound their output and say how, which a second cut would make untrue.
        is_lowered = max_bytes < BuzzAgentLimits().max_tool_result_text_bytes
        if is_lowered or not tool.server.is_dev_server:
            text = truncate_middle(text, max_bytes)
        text = text if text.strip() else "(no output)"
        return ToolResult(call_id, text, outcome.is_error, pictures)

    async def hook(self, hook: str) -> dict[str, str]:
        """Run a hook on the trusted servers. Return each text, by the hook's qualified name.

        A hook that fails or times out is left out.
        """
        limits = self._config.limits
        trusted = self._config.hook_servers
        seconds = limits.hook_timeout_ms / 1000

        async def ask(server: McpConnection) -> str:
            with suppress(BuzzError, TimeoutError):
                async with asyncio.timeout(seconds):
                    outcome = await server.call(hook, {}, seconds)
                    return "" if outcome.is_error else _text_of(outcome).strip()
            return ""

        asked = [
            server
            for server in self._servers
            if not trusted.isdisjoint({"*", server.name}) and hook in (x.name for x in server.tools)
        ]
        answers = zip(asked, await asyncio.gather(*map(ask, asked)), strict=True)
        return {
            _qualified_name(x, hook): truncate_middle(text, limits.max_tool_result_text_bytes)
            for x, text in answers
            if text
        }

    def _free_name(self, server: McpConnection, tool: str) -> str:
        """Number a name that collides once it is shortened and its dots are replaced."""
        numbered = (f"{tool}_{number}" for number in itertools.count(2))
        names = (_qualified_name(server, each) for each in itertools.chain([tool], numbered))
        return next(name for name in names if name not in self.tools)


def _keeps_todos(tool: McpTool) -> bool:
    return tool.server.is_dev_server and tool.spec.name == "todo"


def _qualified_name(server: McpConnection, tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"{server.name}__{tool}")[-_MAX_NAME_CHARACTERS:]


def _is_supported(picture: types.ImageContent) -> bool:
    return picture.mime_type in PICTURES and len(picture.data) <= _MAX_PICTURE_CHARACTERS


def _text_of(outcome: types.CallToolResult) -> str:
    if not outcome.content and outcome.structured_content is not None:
        return msgspec.json.encode(outcome.structured_content).decode()
    return "\n".join(map(_block_text, outcome.content))


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink(uri=uri):
            return str(uri)
        case types.ImageContent() if _is_supported(block):
            return "[a picture]"
    return f"[{block.type} content, which cannot be shown]"


def _tool_definition(name: str, description: str, schema: dict[str, Any]) -> ToolDefinition:
    """MCP allows any JSON Schema for arguments, but providers want a plain object at its top.

    So merge the branches' properties, and describe the rules in text. The server still checks them.
    """
    rules = {key: schema[key] for key in _REFUSED if key in schema}
    if rules:
        description += f"\n\nIts arguments must also fit: {msgspec.json.encode(rules).decode()}"
    kept = {key: value for key, value in schema.items() if key not in rules}
    kept |= {"type": "object", "properties": _merged_properties(schema)}
    return ToolDefinition(name, description, kept)


def _merged_properties(schema: dict[str, Any]) -> dict[str, Any]:
    choices: dict[str, list[Any]] = {}
    for key in _UNIONS:
        for branch in schema[key] if isinstance(schema.get(key), list) else ():
            for name, shape in _own_properties(_resolve_ref(branch, schema)).items():
                if shape not in choices.setdefault(name, []):
                    choices[name].append(shape)
    joined = {name: {"anyOf": each} if len(each) > 1 else each[0] for name, each in choices.items()}
    return joined | _own_properties(schema)


def _resolve_ref(branch: object, schema: dict[str, Any]) -> object:
    match branch:
        case {"$ref": str(pointer)}:
            branch = schema
            for step in pointer.split("/")[1:]:
                branch = branch.get(step) if isinstance(branch, dict) else None
    return branch


def _own_properties(schema: object) -> dict[str, Any]:
    match schema:
        case {"properties": dict(properties)}:
            return properties
    return {}
