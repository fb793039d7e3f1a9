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

from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.history import InlineImage, UserMessage
from buzz_agents.runtime.llm.client import LlmClient
from buzz_agents.runtime.session import ChatSession
from buzz_agents.runtime.tools.connection import StdioServerSpec
from buzz_agents.runtime.tools.toolbox import Toolbox
from buzz_agents.runtime.turn.client import SessionClient
from buzz_agents.runtime.turn.loop import AgentLoop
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
    loop: AgentLoop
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
            "session/set_model": self._set_model,
            "session/set_config_option": self._set_model,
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
                "sessionCapabilities": {"close": {}},
            },
            "authMethods": [],
            "_meta": {"steering": {"supported": True}},
        }

    async def _new_session(self, params: Any) -> object:
        session = self._create_session(_parse(params, _OpenParams))
        await self._mark_used(session)
        await session.toolbox.open()
        return {"sessionId": session.id} | _config_options(session)

    async def _load_session(self, params: Any) -> object:
        request = _parse(params, _OpenParams)
        session = self._create_session(request)
        session.resume(request.session_id)
        if session.id in self._sessions:
            await self._close({"sessionId": session.id})
        await self._mark_used(session)
        await session.toolbox.open()
        await SessionClient(self._connection, session).replay()
        return _config_options(session)

    async def _prompt(self, params: Any) -> object:
        request, session = self._find_session(params)
        if session.id in self._running:
            raise InvalidInput("This session is in a turn. Wait for its end, or cancel it.")
        client = SessionClient(self._connection, session)
        loop = AgentLoop(session, self._llm, client, _user_message(request.prompt))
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
        stop_reason = "cancelled" if task.cancelled() else task.result()
        result: dict[str, object] = {"stopReason": stop_reason}
        if loop.usage.input_tokens:
            result["usage"] = {
                "inputTokens": loop.usage.input_tokens,
                "outputTokens": loop.usage.output_tokens,
                "totalTokens": loop.usage.input_tokens + loop.usage.output_tokens,
            }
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
        if running is None or running.task.done():
            return {"outcome": "promptRequired"}
        running.loop.steering_messages.append(_user_message(request.prompt))
        return {"outcome": "injected"}

    async def _set_model(self, params: Any) -> object:
        request, session = self._find_session(params)
        model = (request.model_id or request.value).strip()
        if request.config_id != "model" or not model:
            raise InvalidInput("The one option is `model`, and it takes a model's name.")
        session.switch_to(model)
        return _config_options(session)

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
        case {"content": list(blocks)}:
            return _user_message(_parse(blocks, list[dict[str, Any]])).text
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


def _config_options(session: ChatSession) -> dict[str, object]:
    """The one option is the model. Any name can be set, so only the current one is listed."""
    option = {
        "id": "model",
        "name": "Model",
        "category": "model",
        "type": "select",
        "currentValue": session.model,
        "options": [{"value": session.model, "name": session.model}],
    }
    return {"configOptions": [option]}
