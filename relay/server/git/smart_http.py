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

from buzz_core.errors import InvalidInput
from buzz_core.nostr import nip98
from buzz_core.protocol.chat.system import SystemEventType
from buzz_core.protocol.git.packets import FLUSH, packet
from buzz_core.protocol.git.repos import RepoName
from relay import limits
from relay.git import updates
from relay.git.permissions import RefUpdate, RepoPermissions
from relay.git.process import GitProcessError
from relay.git.push import Push
from relay.git.quarantine import Quarantine, RepoFull
from relay.git.repo_store import serving
from relay.refusal import Refusal
from relay.server.auth import Authenticator, attestation_in
from relay.server.git.access import BROKEN, HIDDEN, GitHost, RepoAccess
from relay.server.git.default_branch import DefaultBranchRoutes
from relay.server.http import CHUNK_BYTES, HttpError, next_chunk

log = logging.getLogger(__name__)

_FETCH, _PUSH = "git-upload-pack", "git-receive-pack"
_SYSTEM_EVENT_TYPES = {
    RefUpdate.CREATE: SystemEventType.REPO_PUSHED,
    RefUpdate.ADVANCE: SystemEventType.REPO_PUSHED,
    RefUpdate.REWRITE: SystemEventType.REPO_FORCE_PUSHED,
    RefUpdate.DELETE: SystemEventType.REPO_REFS_DELETED,
}


_Handler = Callable[[web.Request, RepoAccess], Awaitable[web.StreamResponse]]


class _BodyTooLarge(Exception):
    pass


@dataclass
class GitRoutes:
    auth: Authenticator
    host: GitHost

    def routes(self) -> list[web.RouteDef]:
        root = "/git/{owner}/{repo}"
        return [
            web.get(f"{root}/info/refs", partial(self._handle, _advertise)),
            web.post(f"{root}/{_FETCH}", partial(self._handle, _fetch)),
            web.post(f"{root}/{_PUSH}", partial(self._handle, _push)),
            *DefaultBranchRoutes(self.auth, self.host).routes(),
        ]

    async def _handle(self, handler: _Handler, request: web.Request) -> web.StreamResponse:
        try:
            repo = self._log_in(request)
            async with repo.transfer():
                return await handler(request, repo)
        except HttpError as error:
            return _refusal(request, error.status, error.reason)
        except InvalidInput as problem:
            return _refusal(request, 400, problem)
        except _BodyTooLarge:
            return _refusal(request, 413, "That is too much at once. Push or fetch less at a time.")
        except Refusal as refused:
            return _refusal(request, 429 if refused.prefix == "rate-limited" else 500, refused)

    def _log_in(self, request: web.Request) -> RepoAccess:
        root = f"/git/{request.match_info['owner']}/{request.match_info['repo']}"
        try:
            header = request.headers.get("Authorization", "")
            login, signed_for = nip98.verify_for_git(header, root, time.time())
            self.auth.origins.check(signed_for, request)
        except InvalidInput as problem:
            remedy = "`buzz repos clone` sets git up to sign in."
            raise HttpError(401, f"NIP-98: {problem}. {remedy}") from None
        attestation = attestation_in(login, request)
        holds = attestation and attestation.covers(int(time.time()), login.kind)
        try:
            principal = self.auth.community.admit(login, attestation if holds else None)
        except Refusal as refused:
            raise HttpError(403, refused) from None
        self.auth.check_rate_limit(principal.key)
        if (name := RepoName.in_path(root)) is None:
            raise HttpError(404, HIDDEN)
        return RepoAccess(self.host, principal, name)


async def _advertise(request: web.Request, repo: RepoAccess) -> web.StreamResponse:
    service, protocol = request.query.get("service"), _protocol(request)
    if service not in (_FETCH, _PUSH):
        raise HttpError(403, "Only git's smart protocol is served.")
    if service == _PUSH:
        _permissions_to_push(repo)
    is_version_2 = service == _FETCH and protocol == "version=2"
    first = b"" if is_version_2 else packet(f"# service={service}\n".encode()) + FLUSH
    async with serving(service, repo.path, "--advertise-refs", protocol=protocol) as git:
        return await _stream_output(git, request, repo, f"{service}-advertisement", first)


async def _fetch(request: web.Request, repo: RepoAccess) -> web.StreamResponse:
    wants = b"".join([x async for x in _body_chunks(request, limits.GIT_REQUEST_BYTES)])
    async with serving(_FETCH, repo.path, protocol=_protocol(request)) as git:
        assert git.stdin, "it is a pipe"
        git.stdin.write(wants)
        git.stdin.close()
        return await _stream_output(git, request, repo, f"{_FETCH}-result")


async def _push(request: web.Request, repo: RepoAccess) -> web.StreamResponse:
    body, push = _body_chunks(request, limits.PUSH_BYTES), Push()
    try:
        push = await Push.read(body)
        if reasons := push.early_refusals(repo.permissions_to_write()):
            raise updates.RefsRejected(reasons)
        # Before a large push, git sends an empty one to try its login.
        report = await _receive(push, body, repo) if push.moves else b""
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
    await _discard_body(request, limits.PUSH_BYTES)
    return web.Response(body=report, headers=_headers(f"{_PUSH}-result"))


async def _receive(push: Push, rest: AsyncIterator[bytes], repo: RepoAccess) -> bytes:
    path, actor = repo.path, repo.principal.key
    with Quarantine.beside(path) as quarantine:
        try:
            if push.has_pack:
                await quarantine.receive(_pack(push, rest, repo))
        except GitProcessError as failure:
            why = updates.error_message_of(failure, path)
            log.warning("Refused the objects of a push to %s: %s", repo.name.id, why)
            if push.is_shallow:
                why += "; your clone is shallow, so try `git fetch --unshallow`"
            return push.refusal(why)
        async with repo.lock():
            permissions = _permissions_to_push(repo)
            done = await asyncio.to_thread(updates.push, quarantine, push.moves, permissions, actor)
            changes = {ref: _SYSTEM_EVENT_TYPES[update] for ref, update in done.updates.items()}
            await repo.record(actor, changes)
    return push.report(done.failures)


async def _pack(push: Push, rest: AsyncIterator[bytes], repo: RepoAccess) -> AsyncIterator[bytes]:
    yield push.pack_start
    async for chunk in rest:
        _permissions_to_push(repo)
        yield chunk


def _permissions_to_push(repo: RepoAccess) -> RepoPermissions:
    permissions = repo.permissions_to_write()
    if why := permissions.why_not_push():
        raise HttpError(403, f"You cannot push: {why}.")
    return permissions


async def _stream_output(
    git: Process, request: web.Request, repo: RepoAccess, type_: str, first: bytes = b""
) -> web.StreamResponse:
    assert git.stdout, "it is a pipe"
    chunk = await git.stdout.read(CHUNK_BYTES)
    # To git, an empty answer can look like an empty repository.
    if not chunk and await git.wait():
        raise HttpError(500, BROKEN)
    response = web.StreamResponse(headers=_headers(type_))
    await response.prepare(request)
    try:
        await response.write(first)
        while chunk:
            repo.permissions()
            async with asyncio.timeout(limits.GIT_SILENCE_SECONDS):
                await response.write(chunk)
            chunk = await git.stdout.read(CHUNK_BYTES)
        await git.wait()
    except (HttpError, TimeoutError, ConnectionError):
        if transport := request.transport:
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


async def _body_chunks(request: web.Request, limit: int) -> AsyncIterator[bytes]:
    """Yield a request's body, decompressed, up to a limit in bytes."""
    is_packed = request.headers.get("Content-Encoding") in ("gzip", "x-gzip")
    unpacker = zlib.decompressobj(wbits=31)
    received = unpacked = 0
    while True:
        if not (chunk := unpacker.unconsumed_tail):
            chunk = await next_chunk(request, limits.GIT_SILENCE_SECONDS)
            received += len(chunk)
        is_over = not chunk
        try:
            chunk = unpacker.decompress(chunk, CHUNK_BYTES) if is_packed else chunk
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
    while chunk := await next_chunk(request, limits.GIT_SILENCE_SECONDS):
        limit -= len(chunk)
        if limit < 0:
            raise _BodyTooLarge
