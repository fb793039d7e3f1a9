"""The socket and the HTTP routes, together on one port."""

import asyncio
import errno
import os
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from aiohttp import WSCloseCode, web
from aiohttp.typedefs import Handler

from buzz_core.errors import BuzzError
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.people import roster
from buzz_core.protocol.relay_info import STOCK_NAME
from relay import limits, refusal
from relay.background.workflow_engine import WorkflowEngine
from relay.community import Community, CommunityObserver
from relay.folder import DataFolder
from relay.git import maintenance
from relay.server import cors, guards, pairing
from relay.server.auth import Authenticator
from relay.server.git.access import GitHost
from relay.server.git.kept_refs import KeptRefRoutes
from relay.server.git.merges import MergeRoutes
from relay.server.git.smart_http import GitRoutes
from relay.server.http import HttpError, errors_as_json
from relay.server.huddles import routes as huddles
from relay.server.origins import RelayOrigins
from relay.server.routes.erase import EraseRoutes
from relay.server.routes.events import EventRoutes
from relay.server.routes.info import PROBE_PATHS, InfoRoutes
from relay.server.routes.invites import InviteRoutes
from relay.server.routes.media import MediaRoutes
from relay.server.routes.moderation import ModerationRoutes
from relay.server.routes.workflows import WorkflowRoutes
from relay.server.send_queue import SendBacklog
from relay.server.tls import Tls, TlsDetector
from relay.server.websocket import WebSocketSession
from relay.workflows.webhook_client import WebhookClient

_KEEP_ALIVE_SECONDS = 75
_DRAIN_SECONDS = 5
# Anyone can hold these open without a login, and must not use up what members need.
_UNCOUNTED_PATHS = ("/", *PROBE_PATHS, roster.CLAIM_PATH, pairing.PATH)


class RelayServer(CommunityObserver):
    def __init__(
        self,
        community: Community,
        folder: DataFolder,
        hosts: Sequence[str],
        public: Sequence[RelayAddress] = (),
        *,
        name: str = STOCK_NAME,
        rate_limit: bool = True,
        webhook_client: WebhookClient | None = None,
        runs_workflows: bool = True,
        tls: Tls | None = None,
        own_account_only: bool = False,
    ) -> None:
        self._community = community
        self._folder = folder
        self._engine = WorkflowEngine(community, webhook_client or WebhookClient())
        self._runs_workflows = runs_workflows
        self._hosts = hosts
        self._tls = tls
        self._own_account_only = own_account_only
        self._handshakes: set[asyncio.Task[None]] = set()
        self.origins = RelayOrigins(hosts, public, tls)
        self._auth = Authenticator(community, self.origins, rate_limit=rate_limit)
        self._info_routes = InfoRoutes(community, self._auth.origins, name)
        self._pairing = pairing.PairingRoutes()
        self._huddles = huddles.HuddleRoutes(self._auth)
        self._sessions: set[WebSocketSession] = set()
        self._first_request_timers: dict[web.RequestHandler, asyncio.TimerHandle] = {}
        self._backlog = SendBacklog()
        self._requests = 0
        self._last_request_at = time.monotonic()
        community.observers.append(self)

    @asynccontextmanager
    async def listening(self, port: int) -> AsyncIterator[RelayAddress]:
        """Serve until the block ends, then answer the pending writes and close every socket."""
        self._folder.blob_store.sweep(is_shared=self._community.feed is not None)
        runner = web.AppRunner(
            self._application(),
            access_log=None,
            auto_decompress=False,
            keepalive_timeout=_KEEP_ALIVE_SECONDS,
            shutdown_timeout=_DRAIN_SECONDS,
        )
        await runner.setup()
        async with AsyncExitStack() as stack:
            stack.push_async_callback(runner.cleanup)
            stack.push_async_callback(self._drain)
            await stack.enter_async_context(maintenance.sweeping(self._folder.repo_store))
            await stack.enter_async_context(self._huddles.rooms.running())
            if self._runs_workflows:
                await stack.enter_async_context(self._engine.running())
            stack.callback(self._end_handshakes)
            for host in self._hosts:
                listener = await self._listen(runner, host, port)
                stack.callback(listener.close)
                port = listener.sockets[0].getsockname()[1]
            stack.callback(self._community.queries.store.begin_stopping)
            address = RelayAddress(self._hosts[0], port)
            yield self._tls.reached_at(address) if self._tls else address

    async def until_idle(self, seconds: float) -> None:
        """Return once it has been unused for this long, and has no workflow or repository."""
        while (left := self._last_request_at + seconds - time.monotonic()) > 0 or self._is_busy:
            await asyncio.sleep(left if left > 0 else seconds)

    @property
    def _is_busy(self) -> bool:
        hosts_code = any(not each.deleted for each in self._community.directory.repos.values())
        sockets = self._sessions or self._huddles.connections
        return bool(sockets or self._requests or self._engine.has_work or hosts_code)

    async def _listen(self, runner: web.AppRunner, host: str, port: int) -> asyncio.Server:
        loop, handlers = asyncio.get_running_loop(), runner.server
        assert handlers, "the runner is set up"

        def accept() -> asyncio.Protocol:
            # aiohttp itself would wait for ever for a first request.
            handler = handlers()
            self._first_request_timers[handler] = loop.call_later(
                limits.AUTH_SECONDS, self._close_silent, handler
            )
            return handler

        tls = None if RelayAddress(host, port).is_localhost else self._tls
        protocol = partial(TlsDetector, tls, accept, self._handshakes) if tls else accept
        try:
            return await loop.create_server(
                protocol, host, port, backlog=limits.UNAUTHENTICATED_SOCKETS
            )
        except OSError as error:
            raise BuzzError(_cannot_listen(host, port, error)) from None

    def _end_handshakes(self) -> None:
        for task in self._handshakes:
            task.cancel()

    def _close_silent(self, handler: web.RequestHandler) -> None:
        del self._first_request_timers[handler]
        handler.force_close()

    def _application(self) -> web.Application:
        @web.middleware
        async def count_requests(request: web.Request, handler: Handler) -> web.StreamResponse:
            if timer := self._first_request_timers.pop(request.protocol, None):
                timer.cancel()
            is_huddle = request.match_info.route.name == huddles.NAME
            is_counted = request.path not in _UNCOUNTED_PATHS and not is_huddle
            if is_counted and self._requests >= limits.HTTP_REQUESTS:
                raise HttpError(503, refusal.rate_limited("too many concurrent requests"))
            if is_counted:
                self._requests += 1
            try:
                if request.path not in PROBE_PATHS:
                    await self._community.writer.catch_up()
                return await handler(request)
            finally:
                if is_counted:
                    self._requests -= 1
                self._last_request_at = time.monotonic()

        application = web.Application(client_max_size=limits.HTTP_BODY_BYTES)
        if self._tls:
            application.middlewares.append(guards.tls_only)
        if self._own_account_only:
            application.middlewares.append(guards.own_account_only())
        application.middlewares.extend([errors_as_json, count_requests, cors.preflights])
        application.on_response_prepare.append(cors.allow_any_origin)
        application.router.add_get("/", self._root)
        auth, git_host = self._auth, GitHost(self._community, self._folder.repo_store)
        for part in (
            self._info_routes,
            EventRoutes(auth),
            InviteRoutes(auth),
            MediaRoutes(auth, self._folder.blob_store),
            GitRoutes(auth, git_host),
            KeptRefRoutes(auth, git_host),
            MergeRoutes(auth, git_host),
            WorkflowRoutes(auth),
            EraseRoutes(auth),
            ModerationRoutes(auth),
            self._pairing,
            self._huddles,
        ):
            application.add_routes(part.routes())
        return application

    async def _root(self, request: web.Request) -> web.StreamResponse:
        session = WebSocketSession(request, self._auth, self._backlog)
        if not session.socket.can_prepare(request):
            return await self._info_routes.info(request)
        unauthenticated = len(self._sessions) - self._community.presence.sockets
        if (
            len(self._sessions) >= limits.CONNECTIONS
            or unauthenticated >= limits.UNAUTHENTICATED_SOCKETS
        ):
            raise HttpError(503, refusal.rate_limited("too many connections"))
        self._sessions.add(session)
        try:
            await session.run()
        finally:
            self._sessions.discard(session)
        return session.socket

    def on_admission_change(self) -> None:
        for session in self._sessions:
            if session.principal and (why := self._community.why_not_admitted(session.principal)):
                session.evict(why, WSCloseCode.POLICY_VIOLATION)

    def on_resync(self) -> None:
        """Disconnect every client, so that each fetches what it has missed."""
        for session in self._sessions:
            session.evict(refusal.error("the relay fell behind"), WSCloseCode.SERVICE_RESTART)

    async def _drain(self) -> None:
        for session in self._sessions:
            session.stop_listening(refusal.error("the relay is restarting"))
        self._pairing.stop()
        self._huddles.stop()
        await self._community.writer.flush()
        await asyncio.gather(*(each.close(WSCloseCode.SERVICE_RESTART) for each in self._sessions))


def _cannot_listen(host: str, port: int, error: OSError) -> str:
    if error.errno == errno.EADDRINUSE:
        return (
            f"Port {port} on {host} is taken by another program. "
            "Stop that program, or choose another port with --port."
        )
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return f"Cannot listen on {host} port {port}: {cause}. Check --host and --port."
