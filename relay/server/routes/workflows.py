"""Workflows over HTTP: the webhook trigger, and runs as a query for their records shows them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec.structs import asdict

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter
from buzz_core.nostr.event import HexId
from buzz_core.protocol import workflows
from buzz_core.protocol.workflows import WorkflowRun
from relay.server.auth import Authenticator
from relay.server.http import HttpError, body_of, json_response
from relay.workflows import commands
from relay.workflows.webhook_client import LOOP_HEADER


class _Page(msgspec.Struct):
    limit: Annotated[int, msgspec.Meta(ge=1, le=100)] = 20
    before: Annotated[int, msgspec.Meta(ge=0, le=2**40)] | None = None
    before_id: HexId | None = None


@dataclass
class WorkflowRoutes:
    auth: Authenticator

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(workflows.HOOK_PATH, self._webhook),
            web.get("/workflows/{id}/runs", self._runs),
            web.get("/workflows/{id}/runs/{run}/approvals", self._approvals),
        ]

    async def _webhook(self, request: web.Request) -> web.Response:
        community = self.auth.community
        id_ = request.match_info["id"]
        secret = request.headers.get(workflows.SECRET_HEADER) or request.query.get("secret", "")
        if not commands.secret_matches(community.triggers.entries.get(id_), secret):
            raise HttpError(401, "no webhook workflow has this id and secret")
        if LOOP_HEADER in request.headers:
            raise HttpError(508, "a workflow cannot set off a workflow")
        start = partial(
            commands.run_by_hook, id_, secret, workflows.inputs_in(await body_of(request))
        )
        outcome = await community.commit(community.keys.public, start)
        answer = {"run_id": outcome.message, "workflow_id": id_, "status": "pending"}
        return json_response(answer, 202)

    async def _runs(self, request: web.Request) -> web.Response:
        try:
            page = msgspec.convert(dict(request.query), _Page, strict=False)
        except msgspec.ValidationError as problem:
            raise InvalidInput(str(problem)) from None
        wanted = workflows.runs_of(workflows.checked_id(request.match_info["id"]), page.limit + 1)
        found = await self._read(
            request, replace(wanted, until=page.before, before_id=page.before_id)
        )
        records, cursor = found[: page.limit], None
        if len(found) > page.limit:
            cursor = {"before": records[-1].created_at, "before_id": records[-1].id}
        return json_response(
            {"runs": [*map(_row, workflows.newest_first(records))], "next": cursor}
        )

    async def _approvals(self, request: web.Request) -> web.Response:
        id_ = workflows.checked_id(request.match_info["id"])
        run_id = workflows.checked_id(request.match_info["run"], "A run's id")
        if not (found := await self._read(request, workflows.one_run(id_, run_id))):
            raise HttpError(404, "you can see no such run of this workflow")
        ids = {"workflow_id": id_, "run_id": run_id}
        return json_response(
            {"approvals": [asdict(x) | ids for x in WorkflowRun.parse(found[0]).approvals]}
        )

    async def _read(self, request: web.Request, wanted: Filter) -> list[Event]:
        reader, _ = await self.auth.authenticate(request)
        return [*map(Event.from_json, await self.auth.community.queries.query(reader, [wanted]))]


def _row(run: WorkflowRun) -> dict[str, object]:
    began = int(run.created_at)
    step = min(len(run.execution_trace), len(run.steps) - 1)
    if run.error_message:
        step = len(run.execution_trace) - 1
    upstream = {"created_at": began, "started_at": began, "current_step": step, "error_code": None}
    return asdict(run) | upstream
