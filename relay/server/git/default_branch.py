"""The routes that read and change a repository's default branch."""

import asyncio
import hashlib
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from buzz_core.protocol.git.default_branch import BranchChange, DefaultBranch, path_of
from buzz_core.protocol.git.repos import Refs, RepoName, short_name
from buzz_core.text import one_line
from relay.git.repo_store import REFS_LOCK, locked, refs_in, set_default_branch
from relay.server.auth import Authenticator
from relay.server.git.access import GitHost, RepoAccess
from relay.server.http import HttpError, decoded, json_response


@dataclass
class DefaultBranchRoutes:
    auth: Authenticator
    host: GitHost

    def routes(self) -> list[web.RouteDef]:
        path = path_of(RepoName("{owner}", "{id}"))
        return [web.get(path, self._get, allow_head=False), web.post(path, self._set)]

    async def _get(self, request: web.Request) -> web.Response:
        repo, _ = await self._open(request)
        async with repo.transfer():
            refs = await repo.refs()
        if refs.head not in refs.commits:
            raise HttpError(404, "this repository has no branch yet; push one first")
        return json_response(_state(refs))

    async def _set(self, request: web.Request) -> web.Response:
        repo, body = await self._open(request)
        async with repo.transfer(), repo.lock():
            if why := repo.permissions_to_write().why_not_choose_default():
                raise HttpError(403, f"restricted: {why}")
            state = await asyncio.to_thread(_change, repo.path, decoded(body, BranchChange))
            if state.changed:
                await repo.record(repo.principal.key, {})
        return json_response(state)

    async def _open(self, request: web.Request) -> tuple[RepoAccess, bytes]:
        """A git login would not do here: it can be used again, with any body."""
        principal, body = await self.auth.authenticate(
            request, body_signed=request.method == "POST"
        )
        name = RepoName(request.match_info["owner"], request.match_info["id"])
        return RepoAccess(self.host, principal, name), body


def _change(path: Path, change: BranchChange) -> DefaultBranch:
    head = f"refs/heads/{change.branch}"
    with locked(path, REFS_LOCK):
        refs = refs_in(path)
        if change.expected_manifest != _state(refs).manifest:
            raise HttpError(409, "conflict: a ref has changed meanwhile; read the manifest again")
        if head not in refs.commits:
            branch = one_line(change.branch, 80)
            raise HttpError(400, f"invalid: there is no branch “{branch}”; push it first")
        set_default_branch(path, head)
    return _state(Refs(head, refs.commits), changed=head != refs.head)


def _state(refs: Refs, changed: bool | None = None) -> DefaultBranch:
    manifest = hashlib.sha256(repr((refs.head, sorted(refs.commits.items()))).encode())
    return DefaultBranch(short_name(refs.head), refs.head, manifest.hexdigest(), changed)
