"""One ACP runtime process, driven through the official SDK."""

import asyncio
import logging
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Self, cast

import acp
from acp import schema
from acp.client.connection import ClientSideConnection
from pydantic import ValidationError

from buzz_agents.harness import environment
from buzz_agents.harness.settings import Settings
from buzz_agents.harness.tool_calls import ToolCall
from buzz_core import __version__
from buzz_core.errors import BuzzError
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_ACP_VERSION = 1
_REQUEST_SECONDS = 60
_CANCEL_SECONDS = 3
_AUTH_REQUIRED, _NO_SUCH_METHOD = -32000, -32601
_SEE_DEFINITION = "My owner can change it in my agent.json, and start me again."
# Modes in which Claude Code, goose and Codex ask before they act.
_ASKING_MODES = ("default", "approve", "read-only")

Judge = Callable[[ToolCall], Awaitable[bool]]


class RuntimeFailure(BuzzError):
    """The runtime could not finish. The message is fit to post."""


@dataclass
class _Turn:
    session: str
    judge: Judge
    text: list[str] = field(default_factory=list)
    tool_calls: dict[str, dict[str, Any]] = field(default_factory=dict)
    judging: set["asyncio.Future[bool]"] = field(default_factory=set)

    def note(self, update: schema.ToolCallStart | schema.ToolCallUpdate) -> ToolCall:
        """Merge an update into what is known of its call, since each may be partial."""
        known = self.tool_calls.setdefault(update.tool_call_id, {})
        known |= update.model_dump(include={"title", "kind", "raw_input"}, exclude_none=True)
        return ToolCall(known.get("title", ""), known.get("kind", "other"), known.get("raw_input"))


class Runtime:
    def __init__(self, settings: Settings, process: asyncio.subprocess.Process) -> None:
        self._settings = settings
        self._process = process
        self._turn: _Turn | None = None
        self._last_heard = 0.0
        self._agent = ClientSideConnection(
            cast(acp.Client, self), process.stdin, process.stdout, observers=[self._heard]
        )

    @classmethod
    async def start(cls, settings: Settings) -> Self:
        try:
            process = await asyncio.create_subprocess_exec(
                *settings.command,
                cwd=settings.workdir,
                env=environment.for_runtime(settings),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise RuntimeFailure(
                f"my runtime would not start ({error.strerror}). Check that it is installed."
            ) from None
        runtime = cls(settings, process)
        us = schema.Implementation(name="buzz-acp", version=__version__)
        try:
            async with runtime._explained(_REQUEST_SECONDS):
                await runtime._agent.initialize(_ACP_VERSION, client_info=us)
        except BaseException:
            await runtime.stop()
            raise
        return runtime

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    async def stop(self) -> None:
        """End the runtime and whatever it started."""
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal_number)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), 2)
        with suppress(ConnectionError):
            await self._agent.close()

    async def new_session(self) -> str:
        variables = environment.identity_variables(self._settings).items()
        posting = schema.McpServerStdio(
            name=environment.POSTING_SERVER,
            command=environment.POSTING_COMMAND[0],
            args=list(environment.POSTING_COMMAND[1:]),
            env=[schema.EnvVariable(name=name, value=value) for name, value in variables],
        )
        async with self._explained(_REQUEST_SECONDS):
            session = await self._agent.new_session(str(self._settings.workdir), None, [posting])
            offered = [mode.id for mode in session.modes.available_modes] if session.modes else []
            if asking := next((mode for mode in _ASKING_MODES if mode in offered), None):
                await self._agent.set_session_mode(session.session_id, asking)
        return session.session_id

    async def prompt(self, session: str, sections: list[str], judge: Judge) -> str:
        """Run one turn and return its closing text. Cancelling this cancels the turn."""
        turn = self._turn = _Turn(session, judge)
        blocks: list[Any] = [schema.TextContentBlock(type="text", text=s) for s in sections]
        answer = asyncio.ensure_future(self._agent.prompt(session, blocks))
        try:
            async with self._explained(self._settings.max_turn_duration):
                await self._while_active(answer, turn)
                answer.result()
            return "".join(turn.text).strip()
        finally:
            self._turn = None
            for decision in turn.judging:
                decision.cancel()
            if not answer.done():
                await self._cancel(session, answer)

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        turn = self._turn
        if turn is None or turn.session != session_id:
            return
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                turn.text.append(text)
            case schema.ToolCallStart():
                turn.text.clear()  # What came before a tool call was narration, not the answer.
                turn.note(update)
            case schema.ToolCallUpdate():
                turn.note(update)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        turn, wanted = self._turn, None
        if turn and turn.session == session_id:
            decision = asyncio.ensure_future(turn.judge(turn.note(tool_call)))
            turn.judging.add(decision)
            await asyncio.wait([decision])
            turn.judging.discard(decision)
            if not decision.cancelled():
                # Never "always": one approval must not open the door to the next.
                wanted = "allow_once" if decision.result() else "reject_once"
        chosen = next((option for option in options if option.kind == wanted), None)
        return schema.RequestPermissionResponse(
            outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen.option_id)
            if chosen
            else schema.DeniedOutcome(outcome="cancelled")
        )

    def _heard(self, _: object) -> None:
        self._last_heard = asyncio.get_running_loop().time()

    async def _while_active(self, answer: "asyncio.Future[Any]", turn: _Turn) -> None:
        patience, loop = self._settings.idle_timeout, asyncio.get_running_loop()
        self._heard(None)
        while not answer.done():
            left = patience if turn.judging else self._last_heard + patience - loop.time()
            if left <= 0:
                raise RuntimeFailure(f"my runtime was silent for {patience:g} seconds.")
            await asyncio.wait([answer], timeout=left)

    async def _cancel(self, session: str, answer: "asyncio.Future[Any]") -> None:
        try:
            async with asyncio.timeout(_CANCEL_SECONDS):
                await self._agent.cancel(session)
                await answer
        except (TimeoutError, ConnectionError, acp.RequestError, ValidationError):
            await self.stop()

    @asynccontextmanager
    async def _explained(self, seconds: float) -> AsyncIterator[None]:
        """Turn each way in which a request can fail into words for the thread."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            raise RuntimeFailure(f"my runtime did not finish within {seconds:g} seconds.") from None
        except acp.RequestError as error:
            raise RuntimeFailure(_reported(error)) from None
        except ValidationError:
            raise RuntimeFailure("my runtime does not speak ACP version 1.") from None
        except ConnectionError:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), 1)
            await self.stop()
            code = self._process.returncode
            raise RuntimeFailure(f"my runtime exited with code {code}; my log has more.") from None


def _reported(error: acp.RequestError) -> str:
    if error.code == _AUTH_REQUIRED:
        return "my runtime is not signed in. Sign in to it, or set its API key and restart me."
    if error.code == _NO_SUCH_METHOD:
        return f"my command is not an ACP runtime. {_SEE_DEFINITION}"
    details = error.data.values() if isinstance(error.data, dict) else [error.data]
    words = ": ".join(dict.fromkeys([str(error), *(d for d in details if isinstance(d, str))]))
    return f"my runtime reported “{one_line(words, 400)}”."
