"""The ACP methods of `buzz-agent`.

Parameters are parsed here, since the SDK's models refuse what Buzz's own harness sends.
"""

import asyncio
import logging
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
from acp import RequestError
from acp.connection import Connection

from buzz_agents.runtime import options
from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.history import InlineImage, UserMessage
from buzz_agents.runtime.llm.api import TokenUsage
from buzz_agents.runtime.llm.client import LlmClient
from buzz_agents.runtime.session import ChatSession
from buzz_agents.runtime.tools.connection import StdioServerSpec
from buzz_agents.runtime.tools.toolbox import Toolbox
from buzz_agents.runtime.turn import commands
from buzz_agents.runtime.turn.client import SessionClient
from buzz_agents.runtime.turn.loop import AgentLoop
from buzz_agents.runtime.turn.requester import Requester
from buzz_core import __version__
from buzz_core.errors import BuzzError, InvalidInput

log = logging.getLogger(__name__)

T = TypeVar("T")

BUZZ_VERSION = 2
"""Buzz's private version: the shapes of version 1, with a system prompt and keepalives."""
_WARM_SESSIONS = 4
"""How many sessions keep their MCP servers running, at about 70 MB each."""
_INVALID_PARAMS = -32602
_INTERNAL_ERROR = -32603


class _OpenParams(msgspec.Struct, rename="camel"):
    cwd: str
    mcp_servers: list[StdioServerSpec] = []
    session_id: str = ""
    system_prompt: Any = None
    meta: Any = msgspec.field(name="_meta", default=None)


class _SessionParams(msgspec.Struct, rename="camel"):
    session_id: str
    prompt: list[dict[str, Any]] = []
    model_id: str = ""
    config_id: str = "model"
    value: str = ""


class _RunningTurn(NamedTuple):
    loop: AgentLoop | None
    """`None` while it runs a command."""
    task: asyncio.Task[str]


class AcpServer:
    def __init__(
        self, config: BuzzAgentConfig, writer: asyncio.StreamWriter, reader: asyncio.StreamReader
    ) -> None:
        self._config = config
        self._llm = LlmClient(config)
        self._connection = Connection(self._handle, writer, reader, listening=False)
        self._version = 1
        self._sessions: dict[str, ChatSession] = {}
        """Least recently used first."""
        self._running: dict[str, _RunningTurn] = {}
        self._announcements: set[asyncio.Task[None]] = set()

    async def serve(self) -> None:
        try:
            await self._connection.main_loop()
        finally:
            await self._connection.close()
            await asyncio.gather(*(each.toolbox.close() for each in self._sessions.values()))

    async def _handle(self, method: str, params: Any, is_notification: bool) -> object:
        handler = {
            "initialize": self._initialize,
            "session/new": self._new_session,
            "session/load": self._load_session,
            "session/prompt": self._prompt,
            "session/cancel": self._cancel,
            "session/close": self._close,
            "session/set_model": self._set_option,
            "session/set_config_option": self._set_option,
            "_session/steering": self._steer,
        }.get(method)
        try:
            if handler is None:
                raise RequestError.method_not_found(method)
            return await handler(params)
        except (BuzzError, RequestError) as error:
            log.warning("%s: %s", method, error)
            if is_notification:
                return None
            code = _INVALID_PARAMS if isinstance(error, InvalidInput) else _INTERNAL_ERROR
            raise RequestError(getattr(error, "code", code), str(error)) from None

    async def _initialize(self, params: Any) -> object:
        match params:
            # With `info`, a 2 means the official version 2, which is not Buzz's.
            case {"protocolVersion": int(version)} if "info" not in params:
                self._version = max(min(version, BUZZ_VERSION), 1)
        return {
            "protocolVersion": self._version,
            "agentInfo": {"name": "buzz-agent", "version": __version__},
            "agentCapabilities": {
                "loadSession": self._config.state is not None,
                "promptCapabilities": {"image": True, "embeddedContext": True},
                "sessionCapabilities": {"close": {}, "systemPrompt": {}},
            },
            "authMethods": [],
            "_meta": {"steering": {"supported": True}},
        }

    async def _new_session(self, params: Any) -> object:
        session = self._create_session(_parse(params, _OpenParams))
        await self._open(session)
        # A task, so that it follows the answer from which the client learns the session's id.
        announcement = asyncio.create_task(self._announce_commands(session))
        self._announcements.add(announcement)
        announcement.add_done_callback(self._announcements.discard)
        return {"sessionId": session.id} | self._options_of(session)

    async def _load_session(self, params: Any) -> object:
        request = _parse(params, _OpenParams)
        session = self._create_session(request)
        session.resume(request.session_id)
        if session.id in self._sessions:
            await self._close({"sessionId": session.id})
        await self._open(session)
        client = SessionClient(self._connection, session)
        await client.replay()
        await client.send_usage()  # So that the client knows that the totals start again.
        await self._announce_commands(session)
        return self._options_of(session)

    async def _open(self, session: ChatSession) -> None:
        await self._mark_used(session)
        catalog = self._llm.catalog
        _, _, session.facts = await asyncio.gather(
            session.toolbox.open(), catalog.look_up_names(), catalog.look_up(session.model)
        )

    async def _announce_commands(self, session: ChatSession) -> None:
        client = SessionClient(self._connection, session)
        await client.send_update("available_commands_update", availableCommands=commands.AVAILABLE)

    def _options_of(self, session: ChatSession) -> dict[str, object]:
        return {"configOptions": options.config_options(session, self._llm)}

    async def _prompt(self, params: Any) -> object:
        request, session = self._find_session(params)
        if session.id in self._running:
            raise InvalidInput("This session is in a turn. Wait for its end, or cancel it.")
        client = SessionClient(self._connection, session)
        requester = Requester(session, self._llm, client)
        loop = None
        if command := commands.parse(request.prompt):
            task = asyncio.create_task(commands.run(command, session, requester, client))
        else:
            loop = AgentLoop(session, requester, client, _user_message(request.prompt))
            task = asyncio.create_task(loop.run())
        self._running[session.id] = _RunningTurn(loop, task)
        tasks: list[asyncio.Task[Any]] = [task]
        if self._version == BUZZ_VERSION:
            tasks.append(asyncio.create_task(client.keep_alive()))
        try:
            await self._mark_used(session)
            await asyncio.wait([task])
        finally:
            for each in tasks:
                each.cancel()
            await asyncio.wait([task])
            del self._running[session.id]
            session.save()
        if not task.cancelled() and task.exception() and requester.usage.input_tokens:
            await client.send_usage()  # An error has no field for what was used.
        stop_reason = "cancelled" if task.cancelled() else task.result()
        result: dict[str, object] = {"stopReason": stop_reason}
        if requester.usage.input_tokens:
            result["usage"] = _acp_usage(requester.usage)
        return result

    async def _cancel(self, params: Any) -> object:
        _, session = self._find_session(params)
        if running := self._running.get(session.id):
            running.task.cancel()
        return {}

    async def _close(self, params: Any) -> object:
        await self._cancel(params)
        _, session = self._find_session(params)
        del self._sessions[session.id]
        await session.toolbox.close()
        return {}

    async def _steer(self, params: Any) -> object:
        request, session = self._find_session(params)
        running = self._running.get(session.id)
        if running is None or running.loop is None or running.task.done():
            return {"outcome": "promptRequired"}
        running.loop.steering_messages.append(_user_message(request.prompt))
        return {"outcome": "injected"}

    async def _set_option(self, params: Any) -> object:
        request, session = self._find_session(params)
        options.choose(session, request.config_id, (request.model_id or request.value).strip())
        if request.config_id == "model":
            session.facts = await self._llm.catalog.look_up(session.model)
        return self._options_of(session)

    def _create_session(self, request: _OpenParams) -> ChatSession:
        folder = Path(request.cwd)
        if not folder.is_absolute() or not folder.is_dir():
            raise InvalidInput("cwd must be the absolute path of a folder that exists.")
        system = _system_prompt(request, self._config.system_prompt)
        toolbox = Toolbox(request.mcp_servers, folder, self._config)
        return ChatSession(self._config, folder, system, toolbox, self._config.model)

    def _find_session(self, params: Any) -> tuple[_SessionParams, ChatSession]:
        request = _parse(params, _SessionParams)
        if request.session_id not in self._sessions:
            raise InvalidInput("There is no such session. Open one with session/new.")
        return request, self._sessions[request.session_id]

    async def _mark_used(self, session: ChatSession) -> None:
        """Stop the MCP servers of older sessions, since a client may never close them."""
        self._sessions.pop(session.id, None)
        self._sessions[session.id] = session
        for other in list(self._sessions.values())[:-_WARM_SESSIONS]:
            if other.id not in self._running:
                await other.toolbox.close()


def _parse(params: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(params, shape)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"Invalid params: {error}") from None


def _system_prompt(request: _OpenParams, default: str) -> str:
    """Buzz sends a string, newer clients send blocks, and those made for Claude use `_meta`."""
    match request.system_prompt or request.meta:
        case str(text) | {"systemPrompt": str(text) | {"append": str(text)}} if text.strip():
            return text
        case {"content": list(blocks)} as prompt:
            blocks = _parse(blocks, list[dict[str, Any]])
            is_text = all(each.get("type") == "text" for each in blocks)
            if prompt.get("mode", "append") != "append" or not is_text:
                raise InvalidInput("A system prompt takes the mode `append`, and text blocks.")
            return _user_message(blocks).text
    return default


def _user_message(blocks: list[dict[str, Any]]) -> UserMessage:
    texts = []
    pictures = []
    for block in blocks:
        match block:
            case {"type": "image", "mimeType": str(type_), "data": str(data)}:
                pictures.append(InlineImage(type_, data))
            case {"resource": {"uri": str(uri), "text": str(text)}}:
                texts.append(f"{uri}:\n{text}")
            case {"text": str(text)} | {"uri": str(text)} | {"resource": {"uri": str(text)}}:
                texts.append(text)
    if not pictures and not "".join(texts).strip():
        raise InvalidInput("The prompt has no text or picture.")
    return UserMessage("\n\n".join(texts).encode(errors="replace").decode(), pictures)


def _acp_usage(usage: TokenUsage) -> dict[str, int]:
    """Cached tokens have prices of their own, so they are not in the input."""
    cached = usage.cache_read_tokens + usage.cache_write_tokens
    fresh = max(usage.input_tokens - cached, 0)
    return {
        "inputTokens": fresh,
        "outputTokens": usage.output_tokens,
        "cachedReadTokens": usage.cache_read_tokens,
        "cachedWriteTokens": usage.cache_write_tokens,
        "totalTokens": fresh + cached + usage.output_tokens,
    }
