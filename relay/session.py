"""One client's socket: NIP-42 login, then NIP-01."""

import asyncio
import secrets
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, nip42
from buzz_core.nostr.nipoa import Attestation
from relay import frames, limits, refusal, visibility
from relay.community import Community
from relay.hub import Subscription, channels_named_by
from relay.origins import Origins
from relay.outbound import Outbound
from relay.refusal import Refusal
from relay.writer import Verdict

_CLOSE_SECONDS = 2


class Session:
    def __init__(self, request: web.Request, community: Community, origins: Origins) -> None:
        self.key = ""
        self.socket = web.WebSocketResponse(
            max_msg_size=limits.FRAME_BYTES,
            heartbeat=limits.PING_SECONDS,
            compress=False,
            timeout=_CLOSE_SECONDS,
        )
        self._request = request
        self._community = community
        self._origins = origins
        self._outbound = Outbound(self.socket, self._drop)
        self._challenge: str | None = secrets.token_hex(32)
        self._subscriptions: dict[str, Subscription] = {}
        self._writes = asyncio.Semaphore(limits.WRITES_IN_FLIGHT)

    async def run(self) -> None:
        await self.socket.prepare(self._request)
        self._send("AUTH", self._challenge)
        deadline = asyncio.get_running_loop().call_later(limits.AUTH_SECONDS, self._drop_stranger)
        try:
            async for message in self.socket:
                if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                    await self._handle(message.data)
        finally:
            deadline.cancel()
            for id_ in list(self._subscriptions):
                self._unsubscribe(id_)
            if self.key:
                self._community.presence.disconnected(self.key)

    async def close_for_restart(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._outbound.flush()
                await self.socket.close(code=WSCloseCode.SERVICE_RESTART)
        self._drop()

    def push(self, frame: bytes) -> None:
        self._outbound.push(frame)

    def revoke(self, subscription: Subscription) -> None:
        self._unsubscribe(subscription.id)
        self._send("CLOSED", subscription.id, str(refusal.restricted("channel access revoked")))

    async def _handle(self, data: str | bytes) -> None:
        try:
            frame = frames.parse(data)
        except InvalidInput as problem:
            self._send("NOTICE", f"invalid message: {problem}")
            return
        try:
            await self._dispatch(frame)
        except Refusal as refused:
            if isinstance(frame, frames.Publish | frames.Authenticate):
                self._send("OK", frame.event.id, False, str(refused))
            else:
                self._unsubscribe(frame.id)
                self._send("CLOSED", frame.id, str(refused))

    async def _dispatch(self, frame: frames.Frame) -> None:
        match frame:
            case frames.Authenticate(event):
                self._authenticate(event)
            case _ if not self.key:
                raise refusal.auth_required("not authenticated")
            case frames.Publish(event):
                await self._writes.acquire()
                self._community.submit(event, self.key, partial(self._acknowledge, event.id))
            case frames.Subscribe(id_, filters):
                await self._subscribe(id_, [replace(wanted, before_id=None) for wanted in filters])
            case frames.Count(id_, filters):
                visibility.check_addressed(self.key, filters)
                self._send("COUNT", id_, {"count": await self._community.count(self.key, filters)})
            case frames.Unsubscribe(id_):
                self._unsubscribe(id_)
                self._send("CLOSED", id_, "")

    def _authenticate(self, event: Event) -> None:
        if self.key:
            raise refusal.auth_required("already authenticated")
        challenge, self._challenge = self._challenge, None
        try:
            if challenge is None:
                raise InvalidInput("a socket gets one attempt")
            self._origins.check(nip42.verify(event, challenge, time.time()), self._request)
        except InvalidInput as problem:
            raise refusal.auth_required(f"verification failed: {problem}") from None
        self._community.admit(event.pubkey, Attestation.carried_by(event), event.created_at)
        self.key = event.pubkey
        self._community.presence.connected(self.key)
        self._send("OK", event.id, True, "")

    def _acknowledge(self, event_id: str, verdict: Verdict) -> None:
        self._writes.release()
        if isinstance(verdict, Refusal):
            self._send("OK", event_id, False, str(verdict))
        else:
            self._send("OK", event_id, True, verdict.message)

    async def _subscribe(self, id_: str, filters: list[Filter]) -> None:
        self._unsubscribe(id_)
        self._check_request(filters)
        subscription = Subscription(self, id_, filters)
        if filters[0].search is None:
            # Live first: an event may then come twice, but never not at all.
            self._subscriptions[id_] = subscription
            self._community.hub.add(subscription)
        for event_json in await self._community.query(self.key, filters):
            self.push(subscription.frame(event_json))
            await self._outbound.make_room()
        self._send("EOSE", id_)

    def _check_request(self, filters: list[Filter]) -> None:
        if len(self._subscriptions) >= limits.SUBSCRIPTIONS:
            raise refusal.error("too many subscriptions")
        if len({wanted.search is None for wanted in filters}) > 1:
            raise refusal.error("mixed search and non-search filters not supported")
        channels = channels_named_by(filters)
        if len(channels) > limits.CHANNELS_PER_REQUEST:
            raise refusal.restricted("too many explicit channels")
        if len(channels) != 1:
            visibility.check_addressed(self.key, filters)
        elif not visibility.can_enter(
            self.key, self._community.directory.channels.get(channels.pop())
        ):
            raise refusal.restricted("not a channel member")

    def _unsubscribe(self, id_: str) -> None:
        if subscription := self._subscriptions.pop(id_, None):
            self._community.hub.remove(subscription)

    def _send(self, *parts: object) -> None:
        self.push(msgspec.json.encode(parts))

    def _drop_stranger(self) -> None:
        if not self.key:
            self._drop()

    def _drop(self) -> None:
        if transport := self._request.transport:
            transport.abort()
