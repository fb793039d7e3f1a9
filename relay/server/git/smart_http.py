"""Git's smart HTTP, streamed to and from the real program. Errors are text, which git shows."""

import asyncio
import logging
import re
import time
import zlib
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from buzz_core.errors import InvalidInput, StorageError
from buzz_core.nostr import nip98
from buzz_core.protocol.chat.system import SystemEventType
from buzz_core.protocol.git.repos import RepoName
from relay import limits
from relay.git import updates
from relay.git.permissions import RefUpdate, RepoPermissions
from relay.git.process import GitProcessError
from relay.git.push import FLUSH, Push, packet
from relay.git.quarantine import Quarantine, RepoFull
from relay.git.repo_store import RepoStore
from relay.refusal import Refusal
from relay.server.auth import Authenticator, attestation_in
from relay.server.git.access import (
    BROKEN,
    BUSY,
    HIDDEN,
    GitAccess,
    GitAccessDenied,
    TooManyTransfers,
    TransferLimiter,
)
from relay.server.git.kept_refs import KeptRefRoutes
from relay.state import Principal

log = logging.getLogger(__name__)

_CHUNK_BYTES = 256 * 1024
_FETCH, _PUSH = "git-upload-pack", "git-receive-pack"
_SYSTEM_EVENT_TYPES = {
    RefUpdate.CREATE: SystemEventType.REPO_PUSHED,
    RefUpdate.ADVANCE: SystemEventType.REPO_PUSHED,
    RefUpdate.REWRITE: SystemEventType.REPO_FORCE_PUSHED,
    RefUpdate.DELETE: SystemEventType.REPO_REFS_DELETED,
}


@dataclass(frozen=True)
class _GitRequest:
    request: web.Request
    principal: Principal
    name: RepoName


class GitRoutes:
    def __init__(self, auth: Authenticator, repo_store: RepoStore) -> None:
        self._auth = auth
        self._community = auth.community
        self._repo_store = repo_store
        self._transfers = TransferLimiter()
        self._access = GitAccess(auth.community, repo_store)

    def routes(self) -> list[web.RouteDef]:
        root = "/git/{owner}/{repo}"
        return [
            web.get(f"{root}/info/refs", partial(self._handle, self._advertise)),
            web.post(f"{root}/{_FETCH}", partial(self._handle, self._fetch)),
            web.post(f"{root}/{_PUSH}", partial(self._handle, self._push)),
            *KeptRefRoutes(self._auth, self._access, self._transfers).routes(),
        ]

    async def _handle(
        self, handler: Callable[[_GitRequest], Awaitable[web.StreamResponse]], request: web.Request
    ) -> web.StreamResponse:
        try:
            git_request = self._log_in(request)
            self._permissions(git_request)
            async with self._transfers.taken_by(git_request.principal.key):
                self._permissions(git_request)  # It may have been erased during the wait.
                await self._access.prepare(git_request.name)
                return await handler(git_request)
        except GitAccessDenied as denied:
            return _refusal(request, denied.status, denied.reason)
        except InvalidInput as problem:
            return _refusal(request, 400, problem)
        except _BodyTooLarge:
            return _refusal(request, 413, "That is too much at once. Push or fetch less at a time.")
        except TooManyTransfers:
            return _refusal(request, 503, BUSY)
        except Refusal as refused:
            return _refusal(request, 429 if refused.prefix == "rate-limited" else 500, refused)
        except (TimeoutError, ConnectionError):
            raise
        except (StorageError, OSError) as error:
            log.error("Cannot serve the repository %r: %s", request.match_info["repo"], error)
            return _refusal(request, 500, BROKEN)

    def _log_in(self, request: web.Request) -> _GitRequest:
        root = f"/git/{request.match_info['owner']}/{request.match_info['repo']}"
        try:
            header = request.headers.get("Authorization", "")
            login, signed_for = nip98.verify_for_git(header, root, time.time())
            self._auth.origins.check(signed_for, request)
        except InvalidInput as problem:
            remedy = "`buzz repos clone` sets git up to sign in."
            raise GitAccessDenied(401, f"NIP-98: {problem}. {remedy}") from None
        attestation = attestation_in(login, request)
        holds = attestation and attestation.covers(int(time.time()), login.kind)
        try:
            principal = self._community.admit(login, attestation if holds else None)
        except Refusal as refused:
            raise GitAccessDenied(403, refused) from None
        self._auth.check_rate_limit(principal.key)
        if (name := RepoName.in_path(root)) is None:
            raise GitAccessDenied(404, HIDDEN)
        return _GitRequest(request, principal, name)

    def _permissions(self, git_request: _GitRequest) -> RepoPermissions:
        return self._access.permissions(git_request.principal, git_request.name)

    async def _advertise(self, git_request: _GitRequest) -> web.StreamResponse:
        service, protocol = git_request.request.query.get("service"), _protocol(git_request.request)
        if service not in (_FETCH, _PUSH):
            raise GitAccessDenied(403, "Only git's smart protocol is served.")
        if service == _PUSH:
            self._permissions_to_push(git_request)
        is_version_2 = service == _FETCH and protocol == "version=2"
        first = b"" if is_version_2 else packet(f"# service={service}\n".encode()) + FLUSH
        path, program = self._repo_store.path(git_request.name), service.removeprefix("git-")
        async with self._repo_store.serving(
            program, path, "--advertise-refs", protocol=protocol
        ) as git:
            return await self._pass_on(git, git_request, f"{service}-advertisement", first)

    async def _fetch(self, git_request: _GitRequest) -> web.StreamResponse:
        wants = b"".join(
            [x async for x in _body_chunks(git_request.request, limits.GIT_REQUEST_BYTES)]
        )
        path, protocol = self._repo_store.path(git_request.name), _protocol(git_request.request)
        async with self._repo_store.serving("upload-pack", path, protocol=protocol) as git:
            assert git.stdin, "it is a pipe"
            git.stdin.write(wants)
            git.stdin.close()
            return await self._pass_on(git, git_request, f"{_FETCH}-result")

    async def _push(self, git_request: _GitRequest) -> web.StreamResponse:
        body, push = _body_chunks(git_request.request, limits.PUSH_BYTES), Push()
        try:
            push = await Push.read(body)
            if objections := push.objections(self._permissions(git_request)):
                raise updates.RefsRejected(objections)
            # Before a large push, git sends an empty one to try its login.
            report = await self._receive(push, body, git_request) if push.moves else b""
        except updates.RefsRejected as rejected:
            report = push.refusal(rejected.reasons)
        except _BodyTooLarge:
            most = _size(limits.PUSH_BYTES)
            report = push.refusal(f"a push is at most {most}; push older commits first")
        except RepoFull:
            report = push.refusal(
                f"a repository holds at most {_size(limits.REPO_BYTES)}; push less, or make room: "
                "delete branches, and then run `buzz repos kept drop`"
            )
        await _discard_body(git_request.request, limits.PUSH_BYTES)
        return web.Response(body=report, headers=_headers(f"{_PUSH}-result"))

    async def _receive(
        self, push: Push, rest: AsyncIterator[bytes], git_request: _GitRequest
    ) -> bytes:
        path, actor = self._repo_store.path(git_request.name), git_request.principal.key
        with Quarantine.beside(path) as quarantine:
            try:
                if push.has_pack:
                    await quarantine.receive(self._pack(push, rest, git_request))
            except GitProcessError as failure:
                why = updates.error_message_of(failure, path)
                log.warning("Refused the objects of a push to %s: %s", git_request.name.id, why)
                if push.is_shallow:
                    why += "; your clone is shallow, so try `git fetch --unshallow`"
                return push.refusal(why)
            async with self._access.lock(git_request.name):
                permissions = self._permissions_to_push(git_request)
                done = await asyncio.to_thread(
                    updates.push, quarantine, push.moves, permissions, actor
                )
                changes = {ref: _SYSTEM_EVENT_TYPES[update] for ref, update in done.updates.items()}
                await self._access.record(git_request.name, actor, changes)
        return push.report(done.failures)

    async def _pack(
        self, push: Push, rest: AsyncIterator[bytes], git_request: _GitRequest
    ) -> AsyncIterator[bytes]:
        yield push.pack_start
        async for chunk in rest:
            self._permissions_to_push(git_request)
            yield chunk

    def _permissions_to_push(self, git_request: _GitRequest) -> RepoPermissions:
        permissions = self._permissions(git_request)
        if why := permissions.why_not_push():
            raise GitAccessDenied(403, f"You cannot push: {why}.")
        return permissions

    async def _pass_on(
        self, git: Process, git_request: _GitRequest, type_: str, first: bytes = b""
    ) -> web.StreamResponse:
        assert git.stdout, "it is a pipe"
        chunk = await git.stdout.read(_CHUNK_BYTES)
        # To git, an empty answer can look like an empty repository.
        if not chunk and await git.wait():
            raise GitAccessDenied(500, BROKEN)
        response = web.StreamResponse(headers=_headers(type_))
        await response.prepare(git_request.request)
        try:
            await response.write(first)
            while chunk:
                self._permissions(git_request)
                async with asyncio.timeout(limits.GIT_SILENCE_SECONDS):
                    await response.write(chunk)
                chunk = await git.stdout.read(_CHUNK_BYTES)
            await git.wait()
        except (GitAccessDenied, TimeoutError, ConnectionError):
            if transport := git_request.request.transport:
                transport.abort()
        return response


def _refusal(request: web.Request, status: int, reason: object) -> web.Response:
    response = web.Response(status=status, text=f"{reason}\n")
    if status == 401:
        challenges = (f'Nostr realm="buzz", method="{request.method}"', 'Basic realm="buzz"')
        response.headers.extend(("WWW-Authenticate", each) for each in challenges)
    return response


def _size(limit: int) -> str:
    gibibytes, rest = divmod(limit, 1024 * limits.MIB)
    return f"{limit // limits.MIB:,} MiB" if rest else f"{gibibytes} GiB"


def _protocol(request: web.Request) -> str:
    asked = re.search(r"\bversion=[12]\b", request.headers.get("Git-Protocol", ""))
    return asked[0] if asked else ""


def _headers(type_: str) -> dict[str, str]:
    return {"Content-Type": f"application/x-{type_}", "Cache-Control": "no-store"}


class _BodyTooLarge(Exception):
    pass


async def _body_chunks(request: web.Request, limit: int) -> AsyncIterator[bytes]:
    """Yield a request's body, decompressed, up to a limit in bytes."""
    is_packed = request.headers.get("Content-Encoding") in ("gzip", "x-gzip")
    unpacker = zlib.decompressobj(wbits=31)
    received = unpacked = 0
    while True:
        if not (chunk := unpacker.unconsumed_tail):
            chunk = await _next_chunk(request)
            received += len(chunk)
        is_over = not chunk
        try:
            chunk = unpacker.decompress(chunk, _CHUNK_BYTES) if is_packed else chunk
        except zlib.error:
            raise InvalidInput("the body is not gzip, as its header says") from None
        unpacked += len(chunk)
        if max(received, unpacked) > limit:
            raise _BodyTooLarge
        if chunk:
            yield chunk
        elif is_over:
            return


async def _discard_body(request: web.Request, limit: int) -> None:
    """Git reads the reason for a refusal only once it has sent everything."""
    while chunk := await _next_chunk(request):
        limit -= len(chunk)
        if limit < 0:
            raise _BodyTooLarge


async def _next_chunk(request: web.Request) -> bytes:
    async with asyncio.timeout(limits.GIT_SILENCE_SECONDS):
        return await request.content.read(_CHUNK_BYTES)
