"""The route by which an outside system sets a workflow off."""

from dataclasses import dataclass
from functools import partial

from aiohttp import web

from buzz_core.protocol import workflows
from relay.community import Community
from relay.server.http import HttpError, body_of, json_response
from relay.workflows import commands
from relay.workflows.webhook_client import LOOP_HEADER


@dataclass
class WebhookRoutes:
    community: Community

    def routes(self) -> list[web.RouteDef]:
        return [web.post(workflows.HOOK_PATH, self._run)]

    async def _run(self, request: web.Request) -> web.Response:
        id_ = request.match_info["id"]
        secret = request.headers.get(workflows.SECRET_HEADER) or request.query.get("secret", "")
        if not commands.opens(self.community.triggers.entries.get(id_), secret):
            raise HttpError(401, "no webhook workflow has this id and secret")
        if LOOP_HEADER in request.headers:
            raise HttpError(508, "a workflow cannot set off a workflow")
        start = partial(
            commands.run_by_hook, id_, secret, workflows.inputs_in(await body_of(request))
        )
        outcome = await self.community.change(self.community.keys.public, start)
        answer = {"run_id": outcome.message, "workflow_id": id_, "status": "pending"}
        return json_response(answer, 202)
