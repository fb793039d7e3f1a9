"""One client's socket: NIP-42 login, then NIP-01."""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import replace
from functools import partial

import msgspec
from aiohttp import WSMsgType, web

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol.chat import huddles, many_channels
from relay import limits, refusal
from relay.policy.envelope import is_unstored_ephemeral
from relay.read import live_huddles, visibility
from relay.read.hub import LiveSubscription, channels_named_by
from relay.refusal import Refusal
from relay.server import frames
from relay.server.auth import Authenticator
from relay.server.send_queue import SendBacklog, SendQueue
from relay.state import Principal
from relay.write.writer import WriteResult

_CLOSE_SECONDS = 2
_FRAMES_PER_TURN = 32


class WebSocketSession:
    def __init__(self, request: web.Request, auth: Authenticator, backlog: SendBacklog) -> None:
        self.principal: Principal | None = None
        self.socket = web.WebSocketResponse(
            max_msg_size=limits.FRAME_BYTES + 1,
            heartbeat=limits.PING_SECONDS,
            compress=False,
            timeout=_CLOSE_SECONDS,
        )
        self._request = request
        self._auth = auth
        self._community = auth.community
        self._outbound = SendQueue(request, backlog, self._drop)
        self._challenge: str | None = secrets.token_hex(32)
        self._subscriptions: dict[str, tuple[LiveSubscription, int]] = {}
        self._subscribed_bytes = 0
        self._unanswered = 0
        self._has_room = asyncio.Event()
        self._finished = asyncio.Event()
        self._ending: Refusal | None = None
        self._closing: asyncio.Task[None] | None = None

    @property
    def key(self) -> str:
        return self.principal.key if self.principal else ""

    @property
    def reader(self) -> Principal:
        assert self.principal, "only a login is dispatched before there is a member"
        return self.principal

    async def run(self) -> None:
        await self.socket.prepare(self._request)
        self._send("AUTH", self._challenge)
        deadline = asyncio.get_running_loop().call_later(
            limits.AUTH_SECONDS, self._drop_if_unauthenticated
        )
        handled = 0
        try:
            async for message in self.socket:
                if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                    await self._handle(message.data)
                handled += 1
                if handled % _FRAMES_PER_TURN == 0:
                    await asyncio.sleep(0)  # Frames that are already here would never yield.
        finally:
            deadline.cancel()
            self._finished.set()
            self._unsubscribe_all()
            self._outbound.close()
            if self.principal:
                self._auth.socket_closed(self.key)

    def stop_listening(self, why: Refusal) -> None:
        self._ending = why

    async def close(self, code: int) -> None:
        """Wait for the client's close too: hanging up on unread data loses our last frames."""
        with suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._outbound.flush()
                self._outbound.close()
                await self.socket.send_frame(code.to_bytes(2), WSMsgType.CLOSE)
                await self._finished.wait()
                return
        self._drop()

    def evict(self, why: Refusal, code: int) -> None:
        """Send a notice and close the socket. Nothing is delivered after this."""
        if self._closing is None:
            self.stop_listening(why)
            self._unsubscribe_all()
            self._send("NOTICE", str(self._ending))
            self._closing = asyncio.create_task(self.close(code))

    def push(self, frame: bytes) -> None:
        self._outbound.push(frame)

    def revoke(self, subscription: LiveSubscription) -> None:
        self._unsubscribe(subscription.id)
        self._send("CLOSED", subscription.id, str(refusal.restricted("channel access revoked")))

    async def _handle(self, data: str | bytes) -> None:
        try:
            frame = frames.parse(data)
        except frames.MalformedRequest as problem:
            self._unsubscribe(problem.id)
            self._send("CLOSED", problem.id, str(refusal.invalid(problem)))
            return
        except InvalidInput as problem:
            self._send("NOTICE", f"invalid message: {problem}")
            return
        try:
            await self._dispatch(frame, len(data))
        except (Refusal, InvalidInput) as failure:
            reason = str(failure if isinstance(failure, Refusal) else refusal.invalid(failure))
            if isinstance(frame, frames.Publish | frames.Authenticate):
                self._send("OK", frame.event.id, False, reason)
            else:
                self._unsubscribe(frame.id)
                self._send("CLOSED", frame.id, reason)

    async def _dispatch(self, frame: frames.Frame, size: int) -> None:
        match frame:
            case frames.Publish() if self.principal:
                await self._publish(frame.event, size)
            case frames.Authenticate(event):
                self._authenticate(event)
            case _ if self.principal is None:
                if isinstance(frame, frames.Subscribe):
                    self._send("NOTICE", "auth-required: authenticate before subscribing")
                raise refusal.auth_required("not authenticated")
            case frames.Subscribe(id_, filters):
                await self._community.writer.catch_up()
                await self._community.queries.before_reading(filters)  # Or it would come twice.
                await self._subscribe(id_, self._for_reading(filters), size)
            case frames.Count(id_, filters):
                await self._community.writer.catch_up()
                visibility.check_private_filters(self.key, filters)
                count = await self._community.queries.count(self.reader, self._for_reading(filters))
                self._send("COUNT", id_, {"count": count})
            case frames.Unsubscribe(id_):
                self._unsubscribe(id_)
                self._send("CLOSED", id_, "")

    def _authenticate(self, event: Event) -> None:
        if self.principal:
            raise refusal.auth_required("already authenticated")
        challenge, self._challenge = self._challenge, None
        if challenge is None:  # A socket gets one attempt.
            raise refusal.auth_required("verification failed")
        self._auth.check_answer(event, challenge, self._request)
        attestation = Attestation.carried_by(event)
        self.principal = self._community.admit(event, attestation)
        self._auth.socket_opened(self.key, attestation)
        self._send("OK", event.id, True, "")

    async def _publish(self, event: Event, size: int) -> None:
        key = self.key
        self._auth.check_rate_limit(key, is_ephemeral=is_unstored_ephemeral(event))
        self._auth.origins.check_attachments(event, self._request)
        while self._unanswered >= limits.WRITES_IN_FLIGHT:
            self._has_room.clear()
            await self._has_room.wait()
        self._unanswered += 1
        acknowledge = partial(self._acknowledge, event.id)
        if self._ending:
            acknowledge(self._ending)
        else:
            self._community.submit(event, key, size, acknowledge)

    def _acknowledge(self, event_id: str, result: WriteResult) -> None:
        self._unanswered -= 1
        self._has_room.set()
        if isinstance(result, Refusal):
            self._send("OK", event_id, False, str(result))
        else:
            self._send("OK", event_id, True, result.message)

    def _for_reading(self, filters: list[Filter]) -> list[Filter]:
        """As in Buzz, the `/query` extensions mean nothing on a socket."""
        if self._ending:
            raise Refusal(self._ending.prefix, self._ending.reason)
        self._auth.check_rate_limit(self.key)
        return [_for_socket(x) if x.before_id or x.extensions else x for x in filters]

    async def _subscribe(self, id_: str, filters: list[Filter], size: int) -> None:
        self._unsubscribe(id_)
        self._check_request(filters, size)
        subscription = LiveSubscription(self, id_, filters)
        if filters[0].search is None:
            # Live first: an event may then come twice, but never not at all.
            self._subscriptions[id_] = (subscription, size)
            self._subscribed_bytes += size
            self._community.hub.add(subscription)
        if huddles.asks_for_liveness(filters):
            directory, keys = self._community.directory, self._community.keys
            found = live_huddles.answer(self.reader, filters, directory, keys)
        elif subscription.follows:
            # With no pause between them, so that a change cannot overtake the snapshot.
            for entry in self._community.presence_reports.snapshot(subscription.follows):
                self.push(subscription.frame(entry))
            found = []
        else:
            found = await self._community.queries.query(self.reader, filters)
        end = msgspec.json.encode(("EOSE", id_))
        await self._outbound.push_all([*subscription.frames(found), end])

    def _check_request(self, filters: list[Filter], size: int) -> None:
        is_heavy = self._subscribed_bytes + size > limits.SUBSCRIPTION_BYTES
        if is_heavy or len(self._subscriptions) >= limits.SUBSCRIPTIONS:
            raise refusal.error("too many subscriptions")
        if len({wanted.search is None for wanted in filters}) > 1:
            raise refusal.error("mixed search and non-search filters not supported")
        channels = channels_named_by(filters)
        if len(channels) > limits.CHANNELS_PER_REQUEST:
            raise refusal.restricted("too many explicit channels")
        if len(channels) != 1:
            visibility.check_private_filters(self.key, filters)
        elif not visibility.can_enter(self.key, self._community.directory.channel(channels.pop())):
            raise refusal.restricted("not a channel member")

    def _unsubscribe(self, id_: str) -> None:
        if id_ in self._subscriptions:
            subscription, size = self._subscriptions.pop(id_)
            self._subscribed_bytes -= size
            self._community.hub.remove(subscription)

    def _unsubscribe_all(self) -> None:
        for id_ in list(self._subscriptions):
            self._unsubscribe(id_)

    def _send(self, *parts: object) -> None:
        self._outbound.push(msgspec.json.encode(parts))

    def _drop_if_unauthenticated(self) -> None:
        if self.principal is None:
            self._drop()

    def _drop(self) -> None:
        if transport := self._request.transport:
            transport.abort()


def _for_socket(wanted: Filter) -> Filter:
    kept = {many_channels.WITH_CHANNEL: True} if many_channels.wants_channel(wanted) else {}
    return replace(wanted, before_id=None, extensions=kept)
