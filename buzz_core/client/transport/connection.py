"""One authenticated socket to a relay. When it drops, `StateSync` opens another."""

import asyncio
import itertools
import logging
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import (
    ConnectionClosed,
    InvalidHandshake,
    InvalidProxyStatus,
    InvalidStatus,
    ProxyError,
)

from buzz_core import json_text
from buzz_core.client import signer_link
from buzz_core.client.identity import Identity
from buzz_core.client.signer_link import SignerLink
from buzz_core.client.transport import failures, relay_clock, slow_relay
from buzz_core.client.transport.http import decode_authentic, error_in
from buzz_core.errors import Banned, BuzzError, Unreachable
from buzz_core.local import own_port, pins
from buzz_core.local.proxy import proxy_for
from buzz_core.nostr import Event, Filter, nip42
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol import tags
from buzz_core.protocol.chat.many_channels import UnsignedFields
from buzz_core.text import one_line

log = logging.getLogger(__name__)

ANSWER_SECONDS = 15
# Buzz allows 50 requests in 5 seconds; the rest of that is left for events.
_REQUESTS_PER_WINDOW, _WINDOW_SECONDS = 40, 5


@dataclass
class _Handlers:
    on_event: Callable[[Event, msgspec.Raw], None]
    on_closed: Callable[[], None]


class Connection:
    def __init__(
        self, socket: ClientConnection, relay: RelayAddress, paced: bool, is_signer: bool = False
    ) -> None:
        self.ban: Banned | None = None
        """Set if the relay gave one as its reason for closing the socket."""
        self._paced = paced
        self._is_signer = is_signer
        self._socket = socket
        self._relay = relay
        self._answers: dict[str, asyncio.Future[str | None]] = {}
        self._subscriptions: dict[str, _Handlers] = {}
        self._ids = itertools.count(1)
        self._request_times: deque[float] = deque(maxlen=_REQUESTS_PER_WINDOW)
        self._reading = asyncio.create_task(self._read())

    @classmethod
    @asynccontextmanager
    async def open(
        cls, relay: RelayAddress, identity: Identity, paced: bool = True
    ) -> AsyncIterator["Connection"]:
        if identity.signer:  # It logs in, and paces the requests.
            async with await _socket_to_signer(identity.signer) as socket:
                yield cls(socket, relay, paced=False, is_signer=True)
            return
        async with await socket_to_relay(relay, identity) as socket:
            dates = socket.response.headers.get_all("Date") if socket.response else []
            relay_clock.record_date(relay, next(iter(dates), None))
            challenge = await _challenge(socket, relay)
            login = identity.sign(nip42.answer(challenge, relay, relay_clock.now(relay)))
            connection = cls(socket, relay, paced)
            if (reason := await connection._round_trip(login.id, "AUTH", login)) is not None:
                raise failures.not_admitted(relay, identity, reason)
            yield connection

    async def wait_closed(self, seconds: float) -> bool:
        """Wait at most this long for the socket to close, and say whether it has."""
        done, _ = await asyncio.wait([self._reading], timeout=seconds)
        return bool(done)

    async def publish(self, event: Event) -> None:
        with slow_relay.counting_write(unanswered=Unreachable):
            if (reason := await self._round_trip(event.id, "EVENT", event)) is not None:
                raise self._refusal(reason)

    async def subscribe(
        self,
        filters: list[Filter],
        on_event: Callable[[Event], None],
        on_closed: Callable[[], None] = lambda: None,
        *,
        id_: str = "",
    ) -> None:
        """Return once stored events have been handed over. Live ones follow.

        A subscription with an `id_` replaces the last one that had it.
        """
        handlers = _Handlers(lambda event, _: on_event(event), on_closed)
        await failures.retry_while_busy(partial(self._request, id_, filters, handlers), math.inf)

    async def subscribe_with_channels(
        self,
        wanted: Filter,
        on_event: Callable[[str, Event], None],
        on_closed: Callable[[], None],
        *,
        id_: str,
    ) -> None:
        """Give each event with its channel. For several, the filter must ask the relay for that."""
        channels = set(tags.channels_wanted(wanted) or ())

        def receive(event: Event, raw: msgspec.Raw) -> None:
            channel = UnsignedFields.of(raw).channel if len(channels) > 1 else next(iter(channels))
            if channel in channels:
                on_event(channel, event)

        handlers = _Handlers(receive, on_closed)
        await failures.retry_while_busy(partial(self._request, id_, [wanted], handlers), math.inf)

    async def unsubscribe(self, id_: str) -> None:
        self._subscriptions.pop(id_, None)
        with suppress(ConnectionClosed):
            await self._socket.send(msgspec.json.encode(("CLOSE", id_)), text=True)

    async def _request(self, id_: str, filters: list[Filter], subscription: _Handlers) -> None:
        if self._paced:
            await self._pace()
        id_ = id_ or f"s{next(self._ids)}"
        self._subscriptions[id_] = subscription
        reason = await self._round_trip(id_, "REQ", id_, *(wanted.to_wire() for wanted in filters))
        if reason is not None:
            self._subscriptions.pop(id_, None)
            raise self._refusal(reason)

    def _refusal(self, reason: str) -> BuzzError:
        signers = failures.from_signer(reason) if self._is_signer else None
        return signers or failures.refused(reason)

    async def _round_trip(self, key: str, *frame: object) -> str | None:
        """Send a frame and return the relay's reason for refusing it, if it does."""
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._answers[key] = answer
        try:
            async with slow_relay.silence_timeout(ANSWER_SECONDS):
                await self._socket.send(msgspec.json.encode(frame), text=True)
                either: list[asyncio.Future[Any]] = [answer, self._reading]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not answer.done():
                raise ConnectionError
            return answer.result()
        except (OSError, ConnectionClosed) as error:
            self._socket.transport.abort()  # A socket that has stalled must not look alive.
            raise self.ban or failures.unreachable(self._relay, error) from None
        finally:
            self._answers.pop(key, None)

    async def _pace(self) -> None:
        now = time.monotonic()
        times = self._request_times
        turn = max(now, times[0] + _WINDOW_SECONDS) if len(times) == times.maxlen else now
        times.append(turn)
        await asyncio.sleep(turn - now)

    async def _read(self) -> None:
        with suppress(ConnectionClosed):
            async for data in self._socket:
                try:
                    self._receive(msgspec.json.decode(data, type=list[msgspec.Raw]))
                except json_text.ERRORS:
                    log.warning("Ignored a malformed frame from the relay")

    def _receive(self, parts: list[msgspec.Raw]) -> None:
        head = [msgspec.json.decode(part, type=str) for part in parts[:2]]
        if head[:1] == ["EVENT"] and (subscription := self._subscriptions.get(head[-1])):
            for event in decode_authentic(parts[2:3]):
                subscription.on_event(event, parts[2])
            return
        match [*head, *map(msgspec.json.decode, parts[2:])]:
            case ["OK", key, accepted, reason]:
                self._note_ban(str(reason))  # Buzz tells of one by refusing an event never sent.
                self._resolve(key, None if accepted else str(reason))
            case ["EOSE", key]:
                self._resolve(key, None)
            case ["CLOSED", key, reason]:
                ended = self._subscriptions.pop(key, None)
                if not self._resolve(key, str(reason)) and ended:
                    ended.on_closed()
            case ["NOTICE", str(text)] if text.startswith("rate-limited:"):
                # It names no request, so all that wait are tried again. A repeat does no harm.
                for key in list(self._answers):
                    self._resolve(key, text)
            case ["NOTICE", text]:
                self._note_ban(str(text))
                log.warning("The relay says: %s", one_line(str(text)))

    def _note_ban(self, reason: str) -> None:
        if isinstance(ban := failures.restriction(reason), Banned):
            self.ban = ban

    def _resolve(self, key: str, reason: str | None) -> bool:
        answer = self._answers.pop(key, None)
        if answer:
            answer.set_result(reason)
        return answer is not None


async def socket_to_relay(
    relay: RelayAddress, identity: Identity, path: str = "", **options: Any
) -> ClientConnection:
    own_port.check(relay)
    proxy = proxy_for(relay)
    tls: dict[str, Any] = {"ssl": pins.ssl_context(relay.pin)} if relay.pin else {}
    try:
        async with slow_relay.silence_timeout(ANSWER_SECONDS):
            return await connect(
                relay.websocket + path,
                proxy=proxy.url_with_login if proxy else None,
                close_timeout=1,
                max_size=2**22,
                **tls,
                **options,
            )
    except InvalidStatus as error:
        reason = error_in(bytes(error.response.body))
        if error.response.status_code == 403 and reason:
            raise failures.not_admitted(relay, identity, reason) from None
        raise failures.not_a_relay(relay, error.response.status_code) from None
    except (ProxyError, OSError) as error:
        if proxy and isinstance(error, InvalidProxyStatus):
            raise failures.proxy_refused(relay, proxy, error.response.status_code) from None
        raise failures.unreachable(relay, error) from None
    except InvalidHandshake:
        raise failures.not_a_relay(relay) from None


async def _socket_to_signer(signer: SignerLink) -> ClientConnection:
    try:
        return await connect(
            signer.address.websocket,
            additional_headers=signer.headers,
            proxy=None,
            open_timeout=4 * ANSWER_SECONDS,  # It first connects to the relay.
            close_timeout=1,
            max_size=2**22,
        )
    except InvalidStatus as error:
        refusal = failures.from_signer(bytes(error.response.body))
        raise refusal or Unreachable(signer_link.GONE) from None
    except (InvalidHandshake, OSError):
        raise Unreachable(signer_link.GONE) from None


async def _challenge(socket: ClientConnection, relay: RelayAddress) -> str:
    try:
        async with slow_relay.silence_timeout(ANSWER_SECONDS):
            frame = json_text.decode_or_none(await socket.recv(), tuple[str, str])
    except ConnectionClosed as error:
        raise failures.unreachable(relay, error) from None
    except TimeoutError:
        frame = None
    if frame is None or frame[0] != "AUTH":
        raise failures.not_a_relay(relay)
    return frame[1]
