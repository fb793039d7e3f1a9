"""JSON-RPC 2.0 with a runtime, one message on each line, as ACP has it.

The ACP library would load all its models for this, which doubles the time that a harness takes to
start and adds half to its memory.
"""

import asyncio
import itertools
import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

log = logging.getLogger(__name__)

NO_SUCH_METHOD = -32601

_UNREADABLE, _INTERNAL, _CANCELLED = -32700, -32603, -32800
_CANCEL = "$/cancel_request"

Message = dict[str, Any]


class RequestError(Exception):
    def __init__(self, code: object, message: object, data: object = None) -> None:
        super().__init__(message)
        self.code, self.data = code, data


class Connection:
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        answer: Callable[[str, Any], Awaitable[object]],
        observe: Callable[[bool, Message], None],
    ) -> None:
        """`answer` gets the runtime's requests. `observe` gets each message, and if it came in."""
        self._reader, self._writer = reader, writer
        self._answer, self._observe = answer, observe
        self._ids = itertools.count()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._answering: dict[asyncio.Future[object], object] = {}
        """With the id of each one's request."""
        self._is_open = True
        self._reading = asyncio.create_task(self._read())

    async def request(self, method: str, params: object) -> Any:
        """Cancelling this asks the runtime to stop working on it."""
        id_ = next(self._ids)
        answer = self._asked[id_] = asyncio.get_running_loop().create_future()
        try:
            await self._send(id=id_, method=method, params=params)
            return await answer
        except asyncio.CancelledError:
            if id_ in self._asked:
                self._write(method=_CANCEL, params={"requestId": id_})
            raise
        finally:
            self._asked.pop(id_, None)
            if not (answer.cancel() or answer.cancelled()):
                answer.exception()  # The write may have failed too.

    async def notify(self, method: str, params: object) -> None:
        await self._send(method=method, params=params)

    async def close(self) -> None:
        self._disconnect()
        tasks: list[asyncio.Future[Any]] = [self._reading, *self._answering]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    async def _send(self, **message: object) -> None:
        if not self._write(**message):
            raise ConnectionError("Connection closed")
        await self._writer.drain()

    def _write(self, **fields: object) -> bool:
        if not self._is_open or self._writer.is_closing():
            return False
        message = {"jsonrpc": "2.0", **fields}
        self._writer.write(json.dumps(message, separators=(",", ":")).encode() + b"\n")
        self._show(message, is_incoming=False)
        return True

    def _show(self, message: Message, *, is_incoming: bool) -> None:
        try:
            self._observe(is_incoming, message)
        except Exception:
            log.exception("Could not take in a message")

    def _disconnect(self) -> None:
        self._is_open = False
        for answer in self._asked.values():
            if not answer.done():
                answer.set_exception(ConnectionError("Connection closed"))

    async def _read(self) -> None:
        try:
            while line := await self._read_line():
                try:
                    message = json.loads(line) if line.strip() else None
                except (ValueError, RecursionError):
                    with suppress(ConnectionError):
                        await self._send(id=None, error=_error(_UNREADABLE, "Parse error"))
                    continue
                if isinstance(message, dict):
                    self._show(message, is_incoming=True)
                    self._receive(message)
        finally:
            self._disconnect()

    async def _read_line(self) -> bytes:
        """Of any length."""
        line = bytearray()
        while True:
            try:
                return bytes(line + await self._reader.readuntil(b"\n"))
            except asyncio.LimitOverrunError as overrun:
                line += await self._reader.readexactly(overrun.consumed)
            except asyncio.IncompleteReadError as end:
                return bytes(line + end.partial)

    def _receive(self, message: Message) -> None:
        match message:
            case {"method": str(method), "id": id_}:
                answering = asyncio.ensure_future(self._answer(method, message.get("params")))
                self._answering[answering] = id_
                answering.add_done_callback(self._respond)
            case {"method": method, "params": {"requestId": withdrawn}} if method == _CANCEL:
                for each, id_ in self._answering.items():
                    if id_ == withdrawn:
                        each.cancel()
            case {"id": id_} if type(id_) is int and (answer := self._asked.pop(id_, None)):
                if not answer.done():
                    _settle(answer, message)

    def _respond(self, answering: "asyncio.Future[object]") -> None:
        id_ = self._answering.pop(answering)
        if answering.cancelled():
            self._write(id=id_, error=_error(_CANCELLED, "Request cancelled"))
        elif (failure := answering.exception()) is None:
            self._write(id=id_, result=answering.result())
        elif isinstance(failure, RequestError):
            self._write(id=id_, error=_error(failure.code, str(failure), failure.data))
        else:
            log.error("Could not answer its runtime", exc_info=failure)
            self._write(id=id_, error=_error(_INTERNAL, "Internal error"))


def _settle(answer: "asyncio.Future[Any]", response: Message) -> None:
    if "result" in response or "error" not in response:
        answer.set_result(response.get("result"))
        return
    given = response["error"]
    error = given if isinstance(given, dict) else {"data": given}
    code, text = error.get("code", _INTERNAL), error.get("message", "Error")
    answer.set_exception(RequestError(code, text, error.get("data")))


def _error(code: object, message: str, data: object = None) -> Message:
    return {"code": code, "message": message, "data": data}
