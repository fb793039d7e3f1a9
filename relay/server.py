"""The socket and the HTTP routes, together on one port."""

import asyncio
import errno
import os
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from buzz_core import __version__
from buzz_core.errors import BuzzError
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.relay_info import LIVE_DIRECTORY, RelayInfo
from relay import limits
from relay.bridge import Bridge, errors_as_json, json_response
from relay.community import Community
from relay.origins import Origins
from relay.session import Session


class Server:
    def __init__(
        self, community: Community, host: str, public: Sequence[RelayAddress] = ()
    ) -> None:
        self._community = community
        self._host = host
        self._origins = Origins(host, public)
        self._sessions: set[Session] = set()
        self._last_visit = time.monotonic()

    @asynccontextmanager
    async def listening(self, port: int) -> AsyncIterator[RelayAddress]:
        """Serve until the block ends, then finish the writes in hand and close every socket."""
        runner = web.AppRunner(self._application(), access_log=None, shutdown_timeout=5)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, self._host, port).start()
            except OSError as error:
                raise BuzzError(self._cannot_listen(port, error)) from None
            yield RelayAddress(self._host, runner.addresses[0][1])
        finally:
            await runner.cleanup()
            await self._community.close()

    async def until_idle(self, seconds: float) -> None:
        """Return once nobody has been connected for this long."""
        while (left := self._last_visit + seconds - time.monotonic()) > 0 or self._sessions:
            await asyncio.sleep(left if left > 0 else seconds)

    def _application(self) -> web.Application:
        @web.middleware
        async def note_visit(request: web.Request, handler: Handler) -> web.StreamResponse:
            try:
                return await handler(request)
            finally:
                self._last_visit = time.monotonic()

        application = web.Application(
            middlewares=[note_visit, errors_as_json], client_max_size=limits.HTTP_BODY_BYTES
        )
        application.add_routes(
            [web.get("/", self._root), web.get("/info", self._info), web.get("/health", _health)]
        )
        application.add_routes(Bridge(self._community, self._origins).routes())
        application.on_shutdown.append(self._close_sessions)
        return application

    async def _root(self, request: web.Request) -> web.StreamResponse:
        session = Session(request, self._community, self._origins)
        if not session.socket.can_prepare(request):
            return await self._info(request)
        self._sessions.add(session)
        try:
            await session.run()
        finally:
            self._sessions.discard(session)
        return session.socket

    async def _info(self, _: web.Request) -> web.Response:
        response = json_response(_describe(self._community))
        response.content_type = "application/nostr+json"
        response.headers["Access-Control-Allow-Origin"] = "*"  # NIP-11 requires it.
        return response

    async def _close_sessions(self, _: web.Application) -> None:
        await asyncio.gather(*(session.close_for_restart() for session in self._sessions))

    def _cannot_listen(self, port: int, error: OSError) -> str:
        if error.errno == errno.EADDRINUSE:
            return (
                f"Port {port} on {self._host} is taken by another program. "
                "Stop that program, or choose another port with --port."
            )
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        return f"Cannot listen on {self._host} port {port}: {cause}. Check --host and --port."


async def _health(_: web.Request) -> web.Response:
    return web.Response(text="ok")


def _describe(community: Community) -> RelayInfo:
    return RelayInfo(
        name="Buzz relay",
        description="A workspace for people and agents",
        software="buzz-tui",
        version=__version__,
        key=community.keys.public,
        supported_nips=[1, 9, 10, 11, 16, 25, 29, 33, 42, 45, 50, 98],
        supported_extensions=[LIVE_DIRECTORY],
        limitation={
            "auth_required": True,
            "restricted_writes": community.owner is not None,
            "max_message_length": limits.FRAME_BYTES,
            "max_content_length": limits.CONTENT_BYTES,
            "max_event_tags": limits.TAGS,
            "max_subscriptions": limits.SUBSCRIPTIONS,
            "max_subid_length": limits.SUBSCRIPTION_ID_BYTES,
            "max_filters": limits.FILTERS,
            "max_limit": limits.ROWS,
        },
    )
