"""One ACP runtime process. Messages are read loosely, since runtimes add sorts of their own."""

import asyncio
import logging
import re
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from acp import RequestError
from acp.connection import Connection, StreamDirection, StreamEvent

from buzz_agents.harness import processes
from buzz_agents.harness.acp import failures
from buzz_agents.harness.acp.failures import Crash, RuntimeFailure
from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_agents.harness.acp.transcript import Transcript
from buzz_agents.harness.processes import ProcessTree
from buzz_core import __version__
from buzz_core.protocol.agents.observer import SessionUpdate, convert_payload
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_ACP_VERSION = 1
_REQUEST_SECONDS = 60
_WATCH_SECONDS = 0.2
_CANCEL_SECONDS = (0.5, 2.5)
"""For the runtime to end its own commands, and then to end its turn."""
_STARTUP_ERROR = re.compile(rb"^buzz-agent: (.+)", re.MULTILINE)

PermissionHandler = Callable[[ToolCall], Awaitable[bool]]


@dataclass
class _Prompt:
    session: str
    transcript: Transcript
    permit: PermissionHandler
    pending_permissions: set["asyncio.Future[bool]"] = field(default_factory=set)


class Runtime:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin, "it was started with pipes"
        self.process_tree = ProcessTree.of(process.pid)
        self.initialize_result: dict[str, Any] = {}
        """Its answer to `initialize`."""
        self.open_sessions: set[str] = set()
        self.on_message: Callable[[bool, object], None] = lambda is_incoming, message: None
        self._process = process
        self._prompt: _Prompt | None = None
        self._last_heard = 0.0
        self._startup_error = ""
        self._logging = asyncio.create_task(self._forward_stderr())
        self._connection = Connection(
            self._handle, process.stdin, process.stdout, observers=[self._observe]
        )

    @classmethod
    async def start(
        cls, command: Sequence[str], folder: Path, variables: Mapping[str, str]
    ) -> Self:
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=folder,
                env=variables,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,
            )
        except OSError as error:
            raise RuntimeFailure(
                f"my runtime would not start ({error.strerror}). Check that it is installed, "
                "and that my folder is there."
            ) from None
        return cls(process)

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    @property
    def is_built_in(self) -> bool:
        return "buzz-agent" in str(self.initialize_result.get("agentInfo"))

    async def initialize(self) -> None:
        # Buzz asks for a version 2 of its own, which the newest runtimes take for ACP's and refuse.
        us = {"name": "buzz-acp", "version": __version__}
        request = {"protocolVersion": _ACP_VERSION, "clientCapabilities": {}, "clientInfo": us}
        answer = await self.ask("initialize", request)
        if not isinstance(answer, dict) or answer.get("protocolVersion") != _ACP_VERSION:
            raise RuntimeFailure("my runtime does not speak ACP version 1.")
        self.initialize_result = answer

    async def stop(self) -> None:
        """End the runtime and whatever it started."""
        members = self.process_tree.members()
        processes.end(members, gently=True)
        await self._exit_within(1)
        processes.end([*members, *self.process_tree.members()])
        await self._exit_within(1)
        with suppress(ConnectionError):
            await self._connection.close()

    async def close_sessions(self, excluding: Iterable[str]) -> None:
        """Each may hold processes, such as its MCP servers, for as long as the runtime runs."""
        for session in self.open_sessions.difference(excluding):
            self.open_sessions.remove(session)
            match self.initialize_result:
                case {"agentCapabilities": {"sessionCapabilities": {"close": dict()}}}:
                    with suppress(RuntimeFailure):
                        await self.ask("session/close", {"sessionId": session})

    async def ask(self, method: str, params: Mapping[str, object]) -> Any:
        answer = asyncio.ensure_future(self._connection.send_request(method, params))
        try:
            return await self._result(answer, _REQUEST_SECONDS, _REQUEST_SECONDS)
        finally:
            answer.cancel()

    async def prompt(
        self,
        session: str,
        sections: Sequence[str],
        transcript: Transcript,
        permit: PermissionHandler,
        seconds: tuple[float, float],
    ) -> None:
        """Run one turn, given its limits on silence and on length. Cancelling this cancels it."""
        prompt = self._prompt = _Prompt(session, transcript, permit)
        before = processes.running_now()
        request = {"sessionId": session, "prompt": _blocks(sections)}
        answer = asyncio.ensure_future(self._connection.send_request("session/prompt", request))
        try:
            transcript.finish(await self._result(answer, *seconds))
        finally:
            for decision in prompt.pending_permissions:
                decision.cancel()
            prompt.permit = _refuse
            if not answer.done():
                await _run_to_completion(self._cancel(session, answer, before))
            self._prompt = None

    async def steer(self, sections: Sequence[str]) -> bool:
        """Add to the running turn, and say whether the runtime took it."""
        if self._prompt is None:
            return False
        params: dict[str, object] = {"sessionId": self._prompt.session, "prompt": _blocks(sections)}
        with suppress(RuntimeFailure):
            if run := self._prompt.transcript.goose_run:
                await self.ask("_goose/unstable/session/steer", params | {"expectedRunId": run})
                return True
            match self.initialize_result:
                case {"_meta": {"steering": {"supported": True}}}:
                    # If the turn has just ended, it must not start one that we know nothing of.
                    params["_meta"] = {"steering": {"idleBehavior": "promptRequired"}}
                    answer = await self.ask("_session/steering", params)
                    return not isinstance(answer, dict) or answer.get("outcome") != "promptRequired"
        return False

    async def _result(self, answer: "asyncio.Future[Any]", silence: float, most: float) -> Any:
        started = self._last_heard = time.monotonic()
        # Its children may hold the pipes open, so its end is not seen there.
        while not answer.done() and self.is_alive:
            now = time.monotonic()
            if self._prompt and self._prompt.pending_permissions:
                self._last_heard = now
            if now - started > most:
                raise RuntimeFailure(f"my runtime did not finish within {most:g} seconds.")
            if now - self._last_heard > silence:
                raise RuntimeFailure(f"my runtime was silent for {silence:g} seconds.")
            await asyncio.wait([answer], timeout=_WATCH_SECONDS)
        try:
            async with asyncio.timeout(_WATCH_SECONDS):
                return await answer
        except RequestError as error:
            raise failures.reported(error) from None
        except (ConnectionError, TimeoutError):
            await self._exit_within(1)
            await self.stop()
            if self._startup_error:
                raise RuntimeFailure(f"my runtime would not start. {self._startup_error}") from None
            code = self._process.returncode
            raise Crash(
                f"my runtime exited with code {code}. What it printed is in my log."
            ) from None

    async def _cancel(
        self, session: str, answer: "asyncio.Future[Any]", before: frozenset[int]
    ) -> None:
        """Some runtimes leave a command running, so whatever the turn started is ended here."""
        answer.add_done_callback(lambda _: answer.cancelled() or answer.exception())
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(_CANCEL_SECONDS[0]):
                await self._connection.send_notification("session/cancel", {"sessionId": session})
        started = self.process_tree.members(excluding=before)  # Now, before any loses its parent.
        await asyncio.wait([answer], timeout=_CANCEL_SECONDS[0])
        processes.end([*started, *self.process_tree.members(excluding=before)])
        await asyncio.wait([answer], timeout=_CANCEL_SECONDS[1])
        if not answer.done():
            await self.stop()

    async def _forward_stderr(self) -> None:
        """What a runtime prints may hold a secret, so only buzz-agent's own error is quoted."""
        while self._process.stderr and (data := await self._process.stderr.read(2**16)):
            with suppress(OSError):
                sys.stderr.buffer.write(data)
                sys.stderr.buffer.flush()
            if not self.initialize_result and (line := _STARTUP_ERROR.search(data)):
                self._startup_error = one_line(line[1].decode(errors="replace"), 300)

    async def _exit_within(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.is_alive and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    def _observe(self, event: StreamEvent) -> None:
        is_incoming = event.direction is StreamDirection.INCOMING
        self.on_message(is_incoming, event.message)
        if is_incoming:
            self._last_heard = time.monotonic()
            carried = SessionUpdate.carried_by(event.message)
            if carried and self._prompt and carried[0] == self._prompt.session:
                self._prompt.transcript.take(carried[1])

    async def _handle(self, method: str, params: Any, is_notification: bool) -> object:
        if is_notification:
            return None
        match method, params:
            case "session/request_permission", {"toolCall": call, "options": list(options)}:
                wanted = await self._decide(params.get("sessionId"), call)
                for option in options:
                    if wanted and isinstance(option, dict) and option.get("kind") == wanted:
                        return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}
                return {"outcome": {"outcome": "cancelled"}}
        raise RequestError.method_not_found(method)

    async def _decide(self, session: object, call: object) -> str | None:
        """Return the kind of option to choose. Never "always": one approval covers one action."""
        prompt = self._prompt
        update = convert_payload(call, SessionUpdate)
        if prompt is None or prompt.session != session or update is None:
            return None
        decision = asyncio.ensure_future(prompt.permit(prompt.transcript.tool_call(update)))
        prompt.pending_permissions.add(decision)
        try:
            await asyncio.wait([decision])
        finally:
            decision.cancel()  # The runtime may have withdrawn its request.
            prompt.pending_permissions.discard(decision)
        return (
            None if decision.cancelled() else "allow_once" if decision.result() else "reject_once"
        )


async def _run_to_completion(work: Awaitable[None]) -> None:
    """A cancel that comes during the clean-up of a timeout must not cut that short."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.shield(task)
    finally:
        await task


async def _refuse(_: ToolCall) -> bool:
    return False


def _blocks(sections: Sequence[str]) -> list[dict[str, str]]:
    return [{"type": "text", "text": section} for section in sections]
