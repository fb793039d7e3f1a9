"""One ACP runtime process. Messages are read loosely, since runtimes add sorts of their own."""

import asyncio
import logging
import re
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from buzz_agents.config import runtimes
from buzz_agents.harness import processes
from buzz_agents.harness.acp import failures
from buzz_agents.harness.acp.connection import NO_SUCH_METHOD, Connection, Message, RequestError
from buzz_agents.harness.acp.elicitation import fields_of
from buzz_agents.harness.acp.failures import Crash, NotSignedIn, RuntimeFailure, TooLong
from buzz_agents.harness.acp.session import AcpSession, SessionWork
from buzz_agents.harness.acp.tool_calls import paths_of
from buzz_agents.harness.acp.transcript import Transcript
from buzz_agents.harness.background_tasks import run_to_completion
from buzz_agents.harness.processes import ProcessTree
from buzz_agents.harness.sandboxing.blocked import ToolOutput
from buzz_agents.sandbox import isolation
from buzz_core import __version__
from buzz_core.protocol.agents.observer import SessionUpdate, convert_payload
from buzz_core.text import one_line

log = logging.getLogger(__name__)

_ACP_VERSION = 1
_REQUEST_SECONDS = 60
_WATCH_SECONDS = 0.2
_CANCEL_SECONDS = (0.5, 2.5)
"""For the runtime to end its own commands, and then to end its turn."""
_STARTUP_ERROR = re.compile(rb"^buzz-(?:agent|sandbox): (.+)", re.MULTILINE)

_ARGUMENTS_SECONDS = 2
_CAPABILITIES = {
    "elicitation": {"form": {}},
    "session": {"notices": {}},  # Or Codex sends its warnings as part of its answer.
    "_meta": {"goose": {"customNotifications": True}},  # Only those have its totals of tokens.
}

T = TypeVar("T")
Block = dict[str, Any]
"""One of ACP's content blocks."""


class Runtime:
    def __init__(
        self, process: asyncio.subprocess.Process, tree: ProcessTree, sandbox_processes: int = 0
    ) -> None:
        """The first `sandbox_processes` of the tree are its sandbox's."""
        assert process.stdin and process.stdout, "it was started with pipes"
        self.process_tree = tree
        self._sandbox_processes = sandbox_processes
        self.on_tool_result: Callable[[ToolOutput], None] = lambda result: None
        self.initialize_result: dict[str, Any] = {}
        """Its answer to `initialize`."""
        self.spec = runtimes.UNKNOWN
        self.is_signed_out = False
        self._sessions: dict[str, AcpSession] = {}
        self.on_message: Callable[[bool, object], None] = lambda is_incoming, message: None
        self._process = process
        self._prompted: AcpSession | None = None
        self._last_heard = self._last_message = 0.0
        self._startup_error = ""
        self._logging = asyncio.create_task(self._forward_stderr())
        self._connection = Connection(process.stdout, process.stdin, self._handle, self._observe)

    @classmethod
    async def start(
        cls, command: Sequence[str], folder: Path, variables: Mapping[str, str]
    ) -> Self:
        """Start one with no sandbox, to sign in or to list its models. It gets no prompt."""
        try:
            process = await isolation.spawn(command, folder, variables, asyncio.subprocess.PIPE)
        except OSError as error:
            raise failures.would_not_start(error) from None
        return cls(process, ProcessTree.of(process.pid))

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    @property
    def is_prompted(self) -> bool:
        return self._prompted is not None

    @property
    def is_built_in(self) -> bool:
        return self.spec is runtimes.BUILT_IN

    @property
    def running_commands(self) -> list[str]:
        works = filter(None, (session.work for session in self._sessions.values()))
        return [x.command or x.title for work in works for x in work.transcript.running_calls]

    def mark_blocked(self, target: str, is_blocked: bool) -> None:
        for session in self._sessions.values():
            if session.work:
                session.work.transcript.mark_blocked(target, is_blocked)

    @property
    def seconds_held(self) -> float:
        """For how long it has done nothing but wait for an answer of its owner's."""
        works = [session.work for session in self._sessions.values() if session.work]
        is_held = works and all(work.waiting for work in works)
        return time.monotonic() - self._last_message if is_held else 0

    def declares(self, *path: str) -> bool:
        """Whether it has this among its `agentCapabilities`."""
        value: Any = self.initialize_result.get("agentCapabilities")
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value is True or isinstance(value, dict)

    def session(self, id_: str) -> AcpSession:
        """A session's first updates may come before the answer that names it."""
        if id_ not in self._sessions:
            self._sessions[id_] = AcpSession(id_, self.spec)
        return self._sessions[id_]

    async def initialize(self, capabilities: Mapping[str, object] = _CAPABILITIES) -> None:
        # Buzz asks for a version 2 of its own, which the newest runtimes take for ACP's and refuse.
        us = {"name": "buzz-acp", "version": __version__}
        request = {
            "protocolVersion": _ACP_VERSION,
            "clientCapabilities": capabilities,
            "clientInfo": us,
        }
        answer = await self.ask("initialize", request)
        if not isinstance(answer, dict) or answer.get("protocolVersion") != _ACP_VERSION:
            raise RuntimeFailure("my runtime does not speak ACP version 1.")
        self.initialize_result = answer
        match answer:
            case {"agentInfo": {"name": str(name)}}:
                self.spec = runtimes.with_agent_name(name)

    async def stop(self) -> None:
        """End the runtime and whatever it started."""
        for session in self._sessions.values():
            if session.work:
                session.work.cancel()
        members = self.process_tree.members()
        processes.end(members[self._sandbox_processes :], gently=True)
        await self._exit_within(1)
        processes.end(members)
        self.process_tree.end()
        await self._exit_within(1)
        await self._connection.close()

    async def close_sessions(self, excluding: Iterable[str]) -> None:
        """Each may hold processes, such as its MCP servers, for as long as the runtime runs."""
        for id_ in self._sessions.keys() - excluding:
            session = self._sessions.pop(id_)
            if session.work:
                session.work.cancel()
            if session.is_open and self.declares("sessionCapabilities", "close"):
                with suppress(RuntimeFailure):
                    await self.ask("session/close", {"sessionId": id_})

    async def ask(
        self, method: str, params: Mapping[str, object], seconds: float = _REQUEST_SECONDS
    ) -> Any:
        answer = asyncio.ensure_future(self._connection.request(method, params))
        try:
            return await self._result(answer, seconds, seconds)
        finally:
            answer.cancel()

    async def prompt(
        self,
        session: AcpSession,
        blocks: Sequence[Block],
        work: SessionWork,
        seconds: tuple[float, float],
    ) -> None:
        """Run one turn, given its limits on silence and on length. Cancelling this cancels it."""
        self._prompted = session
        session.work = work
        before = processes.running_now()
        request = {"sessionId": session.id, "prompt": blocks}
        answer = asyncio.ensure_future(self._connection.request("session/prompt", request))
        try:
            work.transcript.finish(await self._result(answer, *seconds, work))
            self.is_signed_out |= failures.says_signed_out(work.transcript)
        finally:
            work.cancel()
            if not answer.done():
                work.transcript.is_cancelled = True
                answer.add_done_callback(partial(_take_usage, work))
                await run_to_completion(self._cancel(session.id, answer, before))
            self._prompted = session.work = None

    async def interrupt(self, session: str) -> None:
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(_CANCEL_SECONDS[0]):
                await self._connection.notify("session/cancel", {"sessionId": session})

    async def steer(self, blocks: Sequence[Block]) -> bool:
        """Add to the running turn, and say whether the runtime took it."""
        session = self._prompted
        if session is None or session.work is None:
            return False
        params: dict[str, object] = {"sessionId": session.id, "prompt": blocks}
        with suppress(RuntimeFailure):
            if run := session.work.transcript.goose_run:
                await self.ask("_goose/unstable/session/steer", params | {"expectedRunId": run})
                return True
            match self.initialize_result:
                case {"_meta": {"steering": {"supported": True}}}:
                    # If the turn has just ended, it must not start one that we know nothing of.
                    params["_meta"] = {"steering": {"idleBehavior": "promptRequired"}}
                    answer = await self.ask("_session/steering", params)
                    return not isinstance(answer, dict) or answer.get("outcome") != "promptRequired"
        return False

    async def _result(
        self,
        answer: "asyncio.Future[Any]",
        silence: float,
        most: float,
        work: SessionWork | None = None,
    ) -> Any:
        started = now = self._last_heard = time.monotonic()
        # Its children may hold the pipes open, so its end is not seen there.
        while not answer.done() and self.is_alive:
            before, now = now, time.monotonic()
            started += now - before if work and work.waits_for_owner else 0
            if self.is_signed_out and not self.initialize_result:
                raise NotSignedIn
            if work and (work.waiting or work.transcript.is_running_a_tool):
                self._last_heard = now
            if now - started > most:
                raise TooLong(f"my runtime did not finish within {most:g} seconds.")
            if now - self._last_heard > silence:
                sort = TooLong if work and work.transcript.has_begun else RuntimeFailure
                raise sort(f"my runtime was silent for {silence:g} seconds.")
            await asyncio.wait([answer], timeout=_WATCH_SECONDS)
        try:
            async with asyncio.timeout(_WATCH_SECONDS):
                return await answer
        except RequestError as error:
            failure = failures.reported(error)
            self.is_signed_out |= isinstance(failure, NotSignedIn)
            raise failure from None
        except (ConnectionError, TimeoutError):
            await self._exit_within(1)
            await self.stop()
            if self.is_signed_out and not self.initialize_result:
                raise NotSignedIn from None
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
        await self.interrupt(session)
        started = self.process_tree.members(excluding=before)  # Now, before any loses its parent.
        await asyncio.wait([answer], timeout=_CANCEL_SECONDS[0])
        processes.end(started)
        self.process_tree.end(excluding=before)
        await asyncio.wait([answer], timeout=_CANCEL_SECONDS[1])
        if not answer.done():
            await self.stop()

    async def _forward_stderr(self) -> None:
        """What a runtime prints may hold a secret, so only our own programs' errors are quoted."""
        while self._process.stderr and (data := await self._process.stderr.read(2**16)):
            with suppress(OSError):
                self._print(data)
            if self.initialize_result:
                continue
            if line := _STARTUP_ERROR.search(data):
                self._startup_error = one_line(line[1].decode(errors="replace"), 300)
            elif data.startswith(b"bwrap: "):  # Its words name paths.
                self._startup_error = "Its sandbox failed, and my log says why."
            for spec in runtimes.RUNTIMES:
                if spec.signed_out_output and spec.signed_out_output.encode() in data:
                    self.spec, self.is_signed_out = spec, True

    def _print(self, data: bytes) -> None:
        sys.stderr.buffer.write(data)
        sys.stderr.buffer.flush()

    async def _exit_within(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.is_alive and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    def _observe(self, is_incoming: bool, message: Message) -> None:
        self._last_message = time.monotonic()
        watch = self.on_message
        if is_incoming:
            self._last_heard = time.monotonic()
            if carried := SessionUpdate.carried_by(message):
                session = self.session(carried[0])
                session.take(carried[1])
                if session.work:
                    watch = session.work.watch
                    self._note_output(session.work.transcript, carried[1])
        watch(is_incoming, message)

    def _note_output(self, transcript: Transcript, update: SessionUpdate) -> None:
        call = transcript.calls.get(update.tool_call_id)
        if call and update.status in ("completed", "failed"):
            output = call.output or call.text
            paths = [] if call.command else paths_of(call.locations)
            self.on_tool_result(
                ToolOutput(call.command or call.title, output, paths, call.kind == "edit")
            )

    async def _handle(self, method: str, params: Any) -> object:
        match method, params:
            case "session/request_permission", {"toolCall": call, "options": list(options)}:
                wanted = await self._decide(self._work_in(params), call)
                for option in options:
                    if wanted and isinstance(option, dict) and option.get("kind") == wanted:
                        return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}
                return {"outcome": {"outcome": "cancelled"}}
            case "elicitation/create", {"message": str(message)}:
                work, fields = self._work_in(params), fields_of(params.get("requestedSchema"))
                if work is None or fields is None:
                    log.warning("Declined a question that has no turn, or no form that we know.")
                    return {"action": "decline"}
                answers = await _owners_decision(work, work.ask(message, fields))
                if answers is None:
                    return {"action": "cancel" if work.is_cancelled else "decline"}
                return {"action": "accept", "content": answers}
        raise RequestError(NO_SUCH_METHOD, "Method not found", {"method": method})

    def _work_in(self, params: Mapping[str, object]) -> SessionWork | None:
        session = self._sessions.get(str(params.get("sessionId")))
        work = session.current_work() if session else None
        return None if work is None or work.is_cancelled else work

    async def _decide(self, work: SessionWork | None, call: object) -> str | None:
        """Return the kind of option to choose. Never "always": one approval covers one action."""
        update = convert_payload(call, SessionUpdate)
        if work is None or update is None:
            return None
        transcript, id_ = work.transcript, update.tool_call_id
        transcript.tool_call(update)
        transcript.mark_asked(id_)
        asked = transcript.calls[id_]

        async def permit() -> bool:
            deadline = time.monotonic() + _ARGUMENTS_SECONDS
            while (
                self.spec.asks_early
                and id_ not in transcript.started
                and time.monotonic() < deadline
            ):
                await asyncio.sleep(0.01)
            return await work.permit(transcript.calls[id_] if self.spec.asks_early else asked)

        is_allowed = await _owners_decision(work, permit())
        transcript.mark_decided(id_, bool(is_allowed))
        if not is_allowed:  # Not every runtime says that a refused call has ended.
            transcript.tool_call(
                SessionUpdate("tool_call_update", tool_call_id=id_, status="failed")
            )
        return None if is_allowed is None else "allow_once" if is_allowed else "reject_once"


def _take_usage(work: SessionWork, answer: "asyncio.Future[Any]") -> None:
    if not answer.cancelled() and answer.exception() is None:
        work.transcript.finish(answer.result())


async def _owners_decision(work: SessionWork, deciding: Awaitable[T]) -> T | None:
    """Return `None` if the work is cancelled first."""
    decision = asyncio.ensure_future(deciding)
    work.waiting.add(decision)
    try:
        await asyncio.wait([decision])
    finally:
        decision.cancel()  # The runtime may have withdrawn its request.
        work.waiting.discard(decision)
    return None if decision.cancelled() else decision.result()


def text_blocks(texts: Iterable[str]) -> list[Block]:
    return [{"type": "text", "text": text} for text in texts]
