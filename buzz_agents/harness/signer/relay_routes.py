"""The relay's own routes for events, files and moderators, with the agent's login added."""

import hashlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

import msgspec
from aiohttp import web

from buzz_agents.harness.signer import write_rules
from buzz_agents.harness.signer.checked_signer import CheckedSigner, filters_in
from buzz_agents.harness.signer.responses import as_json, body_of, passed_on
from buzz_core.client.api import transfers
from buzz_core.client.api.moderation import ModerationApi
from buzz_core.client.transport import late_tags
from buzz_core.client.transport.http import PublishReceipt
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol.people.moderation import AUDIT_PATH, REPORTS_PATH, RESTRICTED_PATH

_MAX_FILTERS = 128


@dataclass(frozen=True)
class RelayRoutes:
    signer: CheckedSigner

    def routes(self) -> list[web.RouteDef]:
        file = r"/media/{sha256:[0-9a-f]{64}}{suffix:(\.[a-z0-9]{1,8}){0,2}}"
        return [
            web.post("/events", self._publish),
            web.post("/query", self._query),
            web.put("/upload", self._upload),
            web.put("/media/upload", self._upload),
            web.get(file, self._download, allow_head=False),
            *(
                web.get(path, self._moderation, allow_head=False)
                for path in (REPORTS_PATH, AUDIT_PATH, RESTRICTED_PATH)
            ),
        ]

    async def _publish(self, request: web.Request) -> web.Response:
        event = await body_of(request, Event)
        await self.signer.check(event)
        return as_json(await self.signer.http.post("/events", event.to_json(), PublishReceipt))

    async def _query(self, request: web.Request) -> web.Response:
        filters = filters_in(await body_of(request, list[dict[str, object]]), _MAX_FILTERS)
        if reader := self.signer.reader:
            return as_json(await reader.query(filters))
        if any(map(late_tags.has_any, filters)):  # Buzz's relay needs more than one request.
            return as_json(await self.signer.http.query(*filters))
        # Unread, since the caller verifies each event.
        found = await self.signer.http.post("/query", await request.read(), list[msgspec.Raw])
        return as_json(found)

    async def _moderation(self, request: web.Request) -> web.Response:
        if self.signer.reader:
            raise write_rules.only_for_owner("read reports, bans and the moderators' log")
        query = {name: request.query.get(name) for name in ("status", "limit")}
        api = ModerationApi(self.signer.http)
        return as_json(await api.get(request.path, list[msgspec.Raw], **query))

    async def _upload(self, request: web.Request) -> web.StreamResponse:
        sha256, size = request.headers.get("X-SHA-256", ""), request.content_length or 0
        if not (is_hex_id(sha256) and 0 < size <= transfers.MAX_BYTES):
            raise InvalidInput("An upload states its hash and its size. Use `buzz upload`.")
        digest = hashlib.sha256()

        async def chunks() -> AsyncIterator[bytes]:
            async for chunk in request.content.iter_any():
                digest.update(chunk)
                yield chunk

        await self.signer.wait_for_lease()
        headers = await self.signer.http.media_login("upload", sha256)
        headers |= {"X-SHA-256": sha256, "Content-Length": str(size)}
        async with self.signer.http.stream("PUT", request.path, headers, chunks()) as answer:
            # Only whoever has the file may link to it. Knowing its hash is not enough.
            if self.signer.reader and digest.hexdigest() == sha256:
                self.signer.reader.note_file(sha256)
            return await passed_on(request, answer, answer.status)

    async def _download(self, request: web.Request) -> web.StreamResponse:
        sha256 = request.match_info["sha256"]
        if self.signer.reader:
            await self.signer.reader.check_file(sha256)
        login = await self.signer.http.media_login("get", sha256)
        async with self.signer.http.stream("GET", request.path, login) as answer:
            return await passed_on(request, answer, answer.status)
