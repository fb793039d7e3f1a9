"""The signer's server: its token, its routes, and the variables that lead a sandbox to it."""

import asyncio
import hmac
import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from buzz_agents import git_login
from buzz_agents.harness.guests import Guests
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.signer import live_socket
from buzz_agents.harness.signer.checked_signer import CheckedSigner
from buzz_agents.harness.signer.git_routes import GitRoutes, MayPush
from buzz_agents.harness.signer.own_routes import OwnRoutes, RequestAccess
from buzz_agents.harness.signer.relay_routes import RelayRoutes
from buzz_agents.harness.signer.responses import MAX_BODY_BYTES, as_json, failure
from buzz_agents.harness.state.term import LeaseTerm
from buzz_core.client import signer_link
from buzz_core.client.live_client import LiveClient
from buzz_core.client.signer_link import SignerLink
from buzz_core.errors import Busy, BuzzError, InvalidInput, NotAdmitted, Unsupported
from buzz_core.nostr import Template
from buzz_core.protocol.relay_info import GENEROUS_RATE

_MAX_REQUESTS = 64
"""At once. The harness's own work shares this process."""


class Signer:
    def __init__(
        self,
        client: LiveClient,
        owner: str | None,
        term: LeaseTerm,
        guests: Guests,
        may_push: MayPush,
        request_access: RequestAccess,
        *,
        is_sandboxed: bool = True,
        asker: Callable[[], AgentRequest | None] = lambda: None,
        tag_post: Callable[[Template], Template] = lambda post: post,
        delegates_to: Sequence[str] = (),
    ) -> None:
        """A call of `may_push` or `request_access` is cancelled if its caller goes away."""
        self.guests = guests
        self._client = client
        self._token = secrets.token_urlsafe(32)
        self._signer = CheckedSigner(
            client.relay, client.identity, term, guests, is_sandboxed, tag_post, delegates_to
        )
        self._routes = [
            web.get("/", self._root, allow_head=False),
            *RelayRoutes(self._signer).routes(),
            *OwnRoutes(self._signer, owner, request_access, asker).routes(),
            *GitRoutes(self._signer, may_push).routes(),
        ]
        self._requests: set[asyncio.Task[Any]] = set()
        self._open = AsyncExitStack()

    def variables(self, port: int) -> dict[str, str]:
        """`port` is the listener's, as it is seen inside the sandbox."""
        link, identity = SignerLink(port, self._token), self._client.identity
        variables = {
            "BUZZ_RELAY_URL": self._client.relay.link,
            signer_link.URL_VARIABLE: link.url,
            signer_link.AGENT_VARIABLE: identity.keys.npub,
        }
        if identity.attestation:
            variables["BUZZ_AUTH_TAG"] = identity.attestation.to_json()
        return variables | git_login.through_signer(self._client.relay, link)

    async def start(self, listener: socket.socket) -> None:
        """Serve on `listener`, which `close` then closes."""
        application = web.Application(middlewares=[self._admit], client_max_size=MAX_BODY_BYTES)
        application.add_routes(self._routes)
        application.on_shutdown.append(self._cancel_requests)
        runner = web.AppRunner(
            application, access_log=None, handler_cancellation=True, shutdown_timeout=1
        )
        await self._open.enter_async_context(self._signer.http)
        await runner.setup()
        self._open.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener).start()

    async def close(self) -> None:
        await self._open.aclose()

    async def _cancel_requests(self, _: web.Application) -> None:
        for task in self._requests:
            task.cancel()

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        task = asyncio.current_task()
        assert task, "a request runs in one"
        given = request.headers.get("Authorization", "").encode(errors="replace")
        try:
            if not hmac.compare_digest(given, f"Bearer {self._token}".encode()):
                raise NotAdmitted(
                    "This is the signer of another sandbox. Use the variables that yours was given."
                )
            if request.match_info.http_exception:
                raise Unsupported("An agent's sandbox cannot use that route of the relay.")
            if len(self._requests) >= _MAX_REQUESTS:
                raise Busy("This sandbox has too many requests under way. Wait for some.", 1)
            self._requests.add(task)
            return await handler(request)
        except BuzzError as error:
            return failure(request, error)
        except (web.RequestPayloadError, ConnectionError):
            return failure(request, InvalidInput("The request was cut off or garbled. Try again."))
        finally:
            self._requests.discard(task)

    async def _root(self, request: web.Request) -> web.StreamResponse:
        if request.headers.get("Upgrade", "").lower() != "websocket":
            return as_json(await self._signer.http.info())
        paced = not self._client.relay_info.supports(GENEROUS_RATE)
        return await live_socket.serve(request, self._signer, paced)
