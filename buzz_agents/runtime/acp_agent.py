"""The ACP methods. They are read loosely, since the SDK's models refuse Buzz's own harness."""

import asyncio
import logging
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from acp import RequestError
from acp.connection import Connection

from buzz_agents.runtime.audience import Audience
from buzz_agents.runtime.config import Config
from buzz_agents.runtime.history import Picture, Prompt
from buzz_agents.runtime.model import Model
from buzz_agents.runtime.servers import Spec
from buzz_agents.runtime.session import Session
from buzz_agents.runtime.toolbox import Toolbox
from buzz_agents.runtime.turn import Turn
from buzz_core import __version__
from buzz_core.errors import BuzzError, InvalidInput

log = logging.getLogger(__name__)

T = TypeVar("T")

BUZZ_VERSION = 2
"""Buzz's private version: the shapes of version 1, with a system prompt and keepalives."""
_WARM_SESSIONS = 4
"""How many keep their MCP servers running, at about 70 MB each."""
_INVALID_PARAMS, _INTERNAL_ERROR = -32602, -32603


class _Opening(msgspec.Struct, rename="camel"):
    cwd: str
    mcp_servers: list[Spec] = []
    session_id: str = ""
    system_prompt: Any = None
    meta: Any = msgspec.field(name="_meta", default=None)


class _About(msgspec.Struct, rename="camel"):
    session_id: str
    prompt: list[dict[str, Any]] = []
    model_id: str = ""
    config_id: str = "model"
    value: str = ""


class Agent:
    def __init__(
        self, config: Config, writer: asyncio.StreamWriter, reader: asyncio.StreamReader
    ) -> None:
        self._config, self._model = config, Model(config)
        self._link = Connection(self._handle, writer, reader, listening=False)
        self._version = 1
        self._sessions: dict[str, Session] = {}
        """The one that was used last comes last."""
        self._running: dict[str, tuple[Turn, asyncio.Task[str]]] = {}

    async def serve(self) -> None:
        try:
            await self._link.main_loop()
        finally:
            await self._link.close()
            await asyncio.gather(*(each.toolbox.close() for each in self._sessions.values()))

    async def _handle(self, method: str, params: Any, is_notification: bool) -> object:
        handler = {
            "initialize": self._initialize,
            "session/new": self._new,
            "session/load": self._load,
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
            case {"protocolVersion": int(asked)} if "info" not in params:  # That is the official 2.
                self._version = max(min(asked, BUZZ_VERSION), 1)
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

    async def _new(self, params: Any) -> object:
        session = self._session_for(_read(params, _Opening))
        await self._warm(session)
        await session.toolbox.open()
        return {"sessionId": session.id} | _options(session)

    async def _load(self, params: Any) -> object:
        opening = _read(params, _Opening)
        session = self._session_for(opening)
        session.resume(opening.session_id)
        if session.id in self._sessions:
            await self._close({"sessionId": session.id})
        await self._warm(session)
        await session.toolbox.open()
        await Audience(self._link, session).replay()
        return _options(session)

    async def _prompt(self, params: Any) -> object:
        about, session = self._about(params)
        if session.id in self._running:
            raise InvalidInput("This session is in a turn. Wait for its end, or cancel it.")
        audience = Audience(self._link, session)
        turn = Turn(session, self._model, audience, _prompt_in(about.prompt))
        taking = asyncio.create_task(turn.take())
        self._running[session.id] = (turn, taking)
        pulse = (
            asyncio.create_task(audience.keep_alive()) if self._version == BUZZ_VERSION else None
        )
        try:
            await self._warm(session)
            await asyncio.wait([taking])
        finally:
            for task in filter(None, (taking, pulse)):
                task.cancel()
            await asyncio.wait([taking])
            del self._running[session.id]
            session.save()
        read, written = turn.spent.input_tokens, turn.spent.output_tokens
        usage = {"inputTokens": read, "outputTokens": written, "totalTokens": read + written}
        reason = "cancelled" if taking.cancelled() else taking.result()
        return {"stopReason": reason} | ({"usage": usage} if read else {})

    async def _cancel(self, params: Any) -> object:
        if running := self._running.get(self._about(params)[1].id):
            running[1].cancel()
        return {}

    async def _close(self, params: Any) -> object:
        await self._cancel(params)
        await self._sessions.pop(self._about(params)[1].id).toolbox.close()
        return {}

    async def _steer(self, params: Any) -> object:
        about, session = self._about(params)
        running = self._running.get(session.id)
        if running is None or running[1].done():
            return {"outcome": "promptRequired"}
        running[0].interjections.append(_prompt_in(about.prompt))
        return {"outcome": "injected"}

    async def _set_model(self, params: Any) -> object:
        about, session = self._about(params)
        if about.config_id != "model" or not (model := (about.model_id or about.value).strip()):
            raise InvalidInput("The one option is `model`, and it takes a model's name.")
        session.switch_to(model)
        return _options(session)

    def _session_for(self, opening: _Opening) -> Session:
        folder, config = Path(opening.cwd), self._config
        if not folder.is_absolute() or not folder.is_dir():
            raise InvalidInput("cwd must be the absolute path of a folder that exists.")
        system = _system_prompt(opening, config.system_prompt)
        return Session(
            config, folder, system, Toolbox(opening.mcp_servers, folder, config), config.model
        )

    def _about(self, params: Any) -> tuple[_About, Session]:
        about = _read(params, _About)
        if about.session_id not in self._sessions:
            raise InvalidInput("There is no such session. Open one with session/new.")
        return about, self._sessions[about.session_id]

    async def _warm(self, session: Session) -> None:
        """A client may never say that it is done with a session."""
        self._sessions.pop(session.id, None)
        self._sessions[session.id] = session
        for other in list(self._sessions.values())[:-_WARM_SESSIONS]:
            if other.id not in self._running:
                await other.toolbox.close()


def _read(params: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(params, shape)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"Invalid params: {error}") from None


def _system_prompt(opening: _Opening, default: str) -> str:
    """Buzz sends a string, newer clients send blocks, and those made for Claude use `_meta`."""
    match opening.system_prompt or opening.meta:
        case str(text) | {"systemPrompt": str(text) | {"append": str(text)}} if text.strip():
            return text
        case {"content": list(blocks)}:
            return _prompt_in(_read(blocks, list[dict[str, Any]])).text
    return default


def _prompt_in(blocks: list[dict[str, Any]]) -> Prompt:
    texts, pictures = [], []
    for block in blocks:
        match block:
            case {"type": "image", "mimeType": str(type_), "data": str(data)}:
                pictures.append(Picture(type_, data))
            case {"resource": {"uri": str(uri), "text": str(text)}}:
                texts.append(f"{uri}:\n{text}")
            case {"text": str(text)} | {"uri": str(text)} | {"resource": {"uri": str(text)}}:
                texts.append(text)
    if not pictures and not "".join(texts).strip():
        raise InvalidInput("The prompt has no text or picture.")
    return Prompt("\n\n".join(texts).encode(errors="replace").decode(), pictures)


def _options(session: Session) -> dict[str, object]:
    """Any name can be set, so only the current one is listed."""
    choice = {"id": "model", "name": "Model", "category": "model", "type": "select"}
    current = {
        "currentValue": session.model,
        "options": [{"value": session.model, "name": session.model}],
    }
    return {"configOptions": [choice | current]}
