"""The route by which the operator erases a deleted channel or repository at once."""

from dataclasses import dataclass
from functools import partial

import msgspec
from aiohttp import web

from relay.effects import erasure
from relay.server.auth import Authenticator
from relay.server.http import HttpError, decoded, json_response

ERASE_PATH = "/api/erase"


class EraseRequest(msgspec.Struct):
    place: str


@dataclass
class EraseRoutes:
    auth: Authenticator

    def routes(self) -> list[web.RouteDef]:
        return [web.post(ERASE_PATH, self._erase)]

    async def _erase(self, request: web.Request) -> web.Response:
        (key, _), body = await self.auth.authenticate(request, body_signed=True)
        if key != self.auth.community.keys.public:
            raise HttpError(403, "only the relay's operator can erase")
        await self.auth.community.commit(
            key, partial(erasure.erase_now, decoded(body, EraseRequest).place)
        )
        return json_response({})
