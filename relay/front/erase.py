"""The route by which the operator erases a deleted channel or repository at once."""

from dataclasses import dataclass
from functools import partial

import msgspec
from aiohttp import web

from relay.effects import erasure
from relay.front.door import Door
from relay.front.http import Problem, decoded, json_response

ERASE_PATH = "/api/erase"


class Place(msgspec.Struct):
    place: str


@dataclass
class EraseRoute:
    door: Door

    def routes(self) -> list[web.RouteDef]:
        return [web.post(ERASE_PATH, self._erase)]

    async def _erase(self, request: web.Request) -> web.Response:
        (key, _), body = await self.door.member_request(request, body_signed=True)
        if key != self.door.community.keys.public:
            raise Problem(403, "only the relay's operator can erase")
        await self.door.community.change(
            key, partial(erasure.erase_now, decoded(body, Place).place)
        )
        return json_response({})
