"""The audio socket: a challenge, a login, and then frames until the peer leaves."""

import asyncio
import secrets
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.nostr.nipoa import Attestation
from buzz_core.protocol import tags
from buzz_core.protocol.chat import huddle_audio
from buzz_core.protocol.chat.huddle_audio import VERSIONS, Auth
from relay import limits, refusal
from relay.policy.huddles import AudioRefusal, not_a_member
from relay.refusal import Refusal
from relay.server.auth import Authenticator
from relay.server.http import HttpError
from relay.server.huddles.connection import AudioConnection
from relay.server.huddles.rooms import HuddleRooms
from relay.server.rate_limiter import RateLimiter

NAME = "huddle"
_FRAMES_PER_TURN = 8


class HuddleRoutes:
    def __init__(self, auth: Authenticator) -> None:
        self.rooms = HuddleRooms(auth.community)
        self.connections: set[AudioConnection] = set()
        self._auth = auth
        self._pace = RateLimiter(limits.AUDIO_FRAMES_PER_SECOND, limits.AUDIO_FRAME_BURST)

    def routes(self) -> list[web.RouteDef]:
        return [web.get(huddle_audio.path_of("{room}"), self._serve, name=NAME)]

    def stop(self) -> None:
        for each in self.connections:
            each.refuse(refusal.error("the relay is restarting"), WSCloseCode.SERVICE_RESTART)

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        if len(self.connections) >= limits.HUDDLE_SOCKETS:
            raise HttpError(503, refusal.rate_limited("too many connections"))
        socket = web.WebSocketResponse(
            max_msg_size=limits.HUDDLE_FRAME_BYTES + 1,
            heartbeat=limits.PING_SECONDS,
            compress=False,
            autoclose=False,
        )
        await socket.prepare(request)
        connection = AudioConnection(request)
        self.connections.add(connection)
        try:
            try:
                version = await self._log_in(request, socket, connection)
                await self._take_part(request.match_info["room"], version, socket, connection)
            except Refusal as refused:
                connection.refuse(refused)
            if connection.is_closed:
                async for _ in socket:  # Hanging up on unread data would lose the reason.
                    await asyncio.sleep(0)
                connection.drop()
        finally:
            self.connections.discard(connection)
        return socket

    async def _log_in(
        self, request: web.Request, socket: web.WebSocketResponse, connection: AudioConnection
    ) -> int:
        """Return the version that it asks for. The parent that it claims is not used."""
        challenge = secrets.token_hex(32)
        connection.send(huddle_audio.Challenge(challenge))
        try:
            async with asyncio.timeout(limits.AUTH_SECONDS):
                message = await socket.receive()
            is_text = message.type is WSMsgType.TEXT
            if not (login := json_text.decode_or_none(message.data, Auth) if is_text else None):
                raise InvalidInput("no login")
            self._auth.check_answer(login.event, challenge, request)
            attestation = Attestation.carried_by(login.event)
        except (TimeoutError, InvalidInput, Refusal):
            raise AudioRefusal("auth failed") from None
        connection.principal = self._auth.community.admit(login.event, attestation)
        self._auth.check_rate_limit(login.event.pubkey)
        if login.protocol_version not in VERSIONS:
            problem = (
                f"this relay has versions {VERSIONS[0]} to {VERSIONS[-1]} of the audio protocol"
            )
            raise AudioRefusal(problem, "unsupported_version", current_version=VERSIONS[-1])
        return login.protocol_version

    async def _take_part(
        self, room: str, version: int, socket: web.WebSocketResponse, connection: AudioConnection
    ) -> None:
        if not tags.is_channel_id(room):
            raise not_a_member()
        is_deliberate = False
        try:
            await self.rooms.join(room, connection, version)
            is_deliberate = await self._forward(room, socket, connection)
        finally:
            connection.is_admitted = False
            await self.rooms.leave(room, connection, is_deliberate=is_deliberate)

    async def _forward(
        self, room: str, socket: web.WebSocketResponse, connection: AudioConnection
    ) -> bool:
        """Return whether the peer chose to leave."""
        handled = 0
        while True:
            type_, data, _ = await socket.receive()
            if connection.is_closed or type_ not in (WSMsgType.BINARY, WSMsgType.TEXT):
                is_goodbye = type_ is WSMsgType.CLOSE and data in (0, WSCloseCode.OK)
                return is_goodbye and not connection.is_closed
            if type_ is WSMsgType.TEXT:
                if _is_leave(data):
                    return True
            elif len(data) <= limits.AUDIO_FRAME_BYTES:
                with suppress(Refusal):
                    self._pace.spend(connection.admission)
                    self.rooms.forward(room, connection, data)
            handled += 1
            if handled % _FRAMES_PER_TURN == 0:
                await asyncio.sleep(0)  # Frames that are already here would never yield.


def _is_leave(text: str) -> bool:
    return (json_text.decode_or_none(text, dict[str, object]) or {}).get("type") == "leave"
