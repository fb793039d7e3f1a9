"""The routes that list, restore and drop a repository's kept refs."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from aiohttp import web

from buzz_core.errors import InvalidInput, StorageError
from buzz_core.protocol.chat.system import SystemEventType
from buzz_core.protocol.git import kept_refs
from buzz_core.protocol.git.kept_refs import (
    DropRequest,
    DropResult,
    KeptRefListing,
    KeptRefQuery,
    RestoreRequest,
    RestoreResult,
)
from buzz_core.protocol.git.repos import BRANCHES_AND_TAGS, PUSH_ROLES, RepoName
from buzz_core.text import one_line
from relay.git import kept, maintenance, updates
from relay.git.kept import KeptRefEntry
from relay.refusal import conflict, restricted
from relay.server.auth import Authenticator
from relay.server.git.access import BROKEN, GitHost, RepoAccess
from relay.server.http import HttpError, decoded, json_response

log = logging.getLogger(__name__)

_DROP_SECONDS = 15  # Then it answers and goes on pruning, since a client waits only 30.
_MOST_HOLDERS_NAMED = 50

_Handler = Callable[[RepoAccess, bytes], Awaitable[object]]


@dataclass
class KeptRefRoutes:
    auth: Authenticator
    host: GitHost
    _prunings: set[asyncio.Task[bool]] = field(default_factory=set)

    def routes(self) -> list[web.RouteDef]:
        handlers: dict[str, _Handler] = {"list": _list, "restore": _restore, "drop": self._drop}
        pattern = RepoName("{owner}", "{id}")
        return [
            web.post(kept_refs.path_of(pattern, verb), partial(self._handle, handler))
            for verb, handler in handlers.items()
        ]

    async def _handle(self, handler: _Handler, request: web.Request) -> web.Response:
        """A git login would not do here: it can be used again, with any body."""
        principal, body = await self.auth.authenticate(request, body_signed=True)
        name = RepoName(request.match_info["owner"], request.match_info["id"])
        repo = RepoAccess(self.host, principal, name)
        # A commit can be fetched by its id, and may have been removed for what it holds.
        if repo.permissions().role not in PUSH_ROLES:
            raise restricted("only those who can push to a repository see its kept refs")
        async with repo.transfer():
            return json_response(await handler(repo, body))

    async def _drop(self, repo: RepoAccess, body: bytes) -> DropResult:
        params = decoded(body, DropRequest)
        deadline = time.monotonic() + _DROP_SECONDS
        async with repo.lock():
            if why := repo.permissions_to_write().why_not_drop():
                raise restricted(why)
            entries = _to_drop(params, await asyncio.to_thread(kept.entries_in, repo.path))
            holders = await asyncio.to_thread(kept.other_holders, repo.path, entries)
            await asyncio.to_thread(maintenance.drop, repo.path, entries)
        log.info("%s dropped %d kept refs of %s", repo.principal.key, len(entries), repo.name.id)
        pruning = asyncio.create_task(_prune(repo))
        self._prunings.add(pruning)
        pruning.add_done_callback(self._prunings.discard)
        await asyncio.wait([pruning], timeout=max(deadline - time.monotonic(), 0))
        if pruning.done() and not pruning.result():
            raise HttpError(500, BROKEN)
        dropped = [entry.kept.id for entry in entries]
        return DropResult(dropped, holders[:_MOST_HOLDERS_NAMED], pruning.done())


async def _list(repo: RepoAccess, body: bytes) -> KeptRefListing:
    query = decoded(body, KeptRefQuery)
    entries = await _unexpired(repo)
    if query.cursor:
        (last_seen,) = _with_ids([query.cursor], entries)
        entries = entries[entries.index(last_seen) + 1 :]
    if query.ref is not None:
        entries = _of_ref(query.ref, entries)
    page = [entry.kept for entry in entries[: query.limit]]
    return KeptRefListing(page, page[-1].id if len(entries) > len(page) else None)


async def _restore(repo: RepoAccess, body: bytes) -> RestoreResult:
    params, actor = decoded(body, RestoreRequest), repo.principal.key
    branch = None if params.branch is None else f"refs/heads/{params.branch}"
    async with repo.lock():
        targets = [(branch or x.kept.ref, x) for x in _with_ids(params.ids, await _unexpired(repo))]
        if branch and branch in (await repo.refs()).commits:
            raise conflict("that branch exists already; choose another name")
        permissions = repo.permissions_to_write()
        if why := permissions.why_not_push():
            raise restricted(why)
        try:
            done = await asyncio.to_thread(updates.restore, repo.path, targets, permissions, actor)
        except updates.RefsRejected as rejected:
            ref, why = next(iter(rejected.reasons.items()))
            raise restricted(f"{one_line(ref, 80)}: {why}") from None
        await repo.record(actor, dict.fromkeys(done.updates, SystemEventType.REPO_REFS_RESTORED))
    return RestoreResult({ref: entry.kept.commit for ref, entry in targets})


async def _prune(repo: RepoAccess) -> bool:
    try:
        async with repo.lock():
            await asyncio.to_thread(maintenance.prune, repo.path)
    except (StorageError, OSError) as error:
        log.error("Cannot remove the dropped objects of %s: %s", repo.name.id, error)
        return False
    return True


async def _unexpired(repo: RepoAccess) -> list[KeptRefEntry]:
    return [x for x in await asyncio.to_thread(kept.entries_in, repo.path) if not x.has_expired]


def _to_drop(params: DropRequest, entries: list[KeptRefEntry]) -> list[KeptRefEntry]:
    if [bool(params.ids), params.ref is not None, params.everything].count(True) != 1:
        raise InvalidInput("name some kept refs, or one ref, or all")
    if params.ref is None:
        return entries if params.everything else _with_ids(params.ids, entries)
    if not (found := _of_ref(params.ref, entries)):
        raise InvalidInput(f"nothing is kept of “{one_line(params.ref, 80)}”; check its name")
    return found


def _with_ids(ids: Sequence[str], entries: Sequence[KeptRefEntry]) -> list[KeptRefEntry]:
    by_id = {entry.kept.id: entry for entry in entries}
    for id_ in ids:
        if id_ not in by_id:
            raise InvalidInput(
                f"no kept ref has the id “{one_line(id_, 40)}”; `buzz repos kept list` lists them"
            )
    return [by_id[id_] for id_ in dict.fromkeys(ids)]


def _of_ref(ref: str, entries: Sequence[KeptRefEntry]) -> list[KeptRefEntry]:
    names = {ref, *(prefix + ref for prefix in BRANCHES_AND_TAGS)}
    return [entry for entry in entries if entry.kept.ref in names]
