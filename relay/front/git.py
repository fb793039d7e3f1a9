"""Git's smart HTTP, streamed to and from the real program. Errors are text, which git shows."""

import asyncio
import logging
import re
import time
from asyncio.subprocess import Process
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from buzz_core.errors import InvalidInput, StorageError
from buzz_core.nostr import nip98
from buzz_core.protocol.repos import Refs, RepoName
from relay import limits
from relay.effects import repos
from relay.front.door import Door, attestation_in
from relay.front.git_body import CHUNK_BYTES, TooLarge, chunks_of, discard
from relay.git.depot import NO_GIT, Depot
from relay.git.push import FLUSH, Push, packet
from relay.git.rights import Rights
from relay.git.turns import Busy, Turns
from relay.refusal import Refusal
from relay.state import Member, place_of

log = logging.getLogger(__name__)

_FETCH, _PUSH = "git-upload-pack", "git-receive-pack"
_HIDDEN = "There is no such repository, or you are not in its channel."
_BROKEN = (
    "The relay cannot use this repository: its folder is damaged, or the disk is full. "
    "Ask the operator, whose log has the cause."
)


class _No(Exception):
    def __init__(self, status: int, reason: object) -> None:
        self.response = web.Response(status=status, text=f"{reason}\n")


@dataclass(frozen=True)
class _Visit:
    request: web.Request
    member: Member
    name: RepoName


class Git:
    def __init__(self, door: Door, depot: Depot) -> None:
        self._door = door
        self._community = door.community
        self._depot = depot
        self._turns = Turns()
        self._recording: defaultdict[RepoName, asyncio.Lock] = defaultdict(asyncio.Lock)

    def routes(self) -> list[web.RouteDef]:
        root = "/git/{owner}/{repo}"
        return [
            web.get(f"{root}/info/refs", partial(self._handle, self._advertise)),
            web.post(f"{root}/{_FETCH}", partial(self._handle, self._fetch)),
            web.post(f"{root}/{_PUSH}", partial(self._handle, self._push)),
        ]

    async def _handle(
        self, act: Callable[[_Visit], Awaitable[web.StreamResponse]], request: web.Request
    ) -> web.StreamResponse:
        try:
            visit = self._log_in(request)
            self._rights(visit)
            if not self._depot.has_git:
                raise _No(501, NO_GIT)
            async with self._turns.taken_by(visit.member.key):
                # A crash may have come between a push and its record.
                if visit.name not in self._recording or not self._depot.path(visit.name).exists():
                    await self._record(visit.name, self._community.keys.public)
                return await act(visit)
        except _No as no:
            return no.response
        except InvalidInput as problem:
            return _No(400, problem).response
        except TooLarge:
            return _No(413, "That is too much at once. Push or fetch less at a time.").response
        except Busy:
            return _No(503, "Too many transfers are under way. Try again in a minute.").response
        except Refusal as refused:
            return _No(429 if refused.prefix == "rate-limited" else 500, refused).response
        except (TimeoutError, ConnectionError):
            raise
        except (StorageError, OSError) as error:
            log.error("Cannot serve the repository %r: %s", request.match_info["repo"], error)
            return _No(500, _BROKEN).response

    def _log_in(self, request: web.Request) -> _Visit:
        root = f"/git/{request.match_info['owner']}/{request.match_info['repo']}"
        try:
            header = request.headers.get("Authorization", "")
            login, signed_for = nip98.verify_for_git(header, root, time.time())
            self._door.origins.check(signed_for, request)
        except InvalidInput as problem:
            no = _No(401, f"NIP-98: {problem}. `buzz repos clone` sets git up to sign in.")
            challenges = (f'Nostr realm="buzz", method="{request.method}"', 'Basic realm="buzz"')
            no.response.headers.extend(("WWW-Authenticate", each) for each in challenges)
            raise no from None
        attestation = attestation_in(login, request)
        holds = attestation and attestation.covers(int(time.time()), login.kind)
        try:
            member = self._community.admit(login, attestation if holds else None)
        except Refusal as refused:
            raise _No(403, refused) from None
        self._door.pace(member.key)
        if (name := RepoName.in_path(root)) is None:
            raise _No(404, _HIDDEN)
        return _Visit(request, member, name)

    def _rights(self, visit: _Visit) -> Rights:
        """It is asked again with every chunk, so that a removal also ends a transfer."""
        directory, member = self._community.directory, visit.member
        owner = member.vouched_by or directory.owner_of(member.key) or member.key
        if not (self._community.admits(member) and self._community.admits(Member(owner, None))):
            raise _No(403, "restricted: not a relay member")
        repo = directory.repo(place_of(visit.name.id))
        rights = Rights.of(member, repo, directory) if repo else None
        if not (rights and rights.can_read and rights.repo.info.name == visit.name):
            raise _No(404, _HIDDEN)
        return rights

    async def _advertise(self, visit: _Visit) -> web.StreamResponse:
        service, protocol = visit.request.query.get("service"), _protocol(visit.request)
        if service not in (_FETCH, _PUSH):
            raise _No(403, "Only git's smart protocol is served.")
        if service == _PUSH and (why := self._rights(visit).why_not_push()):
            raise _No(403, f"You cannot push: {why}.")
        is_version_2 = service == _FETCH and protocol == "version=2"
        first = b"" if is_version_2 else packet(f"# service={service}\n".encode()) + FLUSH
        path, program = self._depot.path(visit.name), service.removeprefix("git-")
        async with self._depot.serving(program, path, "--advertise-refs", protocol=protocol) as git:
            return await self._pass_on(git, visit, f"{service}-advertisement", first)

    async def _fetch(self, visit: _Visit) -> web.StreamResponse:
        wants = b"".join([x async for x in chunks_of(visit.request, limits.GIT_REQUEST_BYTES)])
        path, protocol = self._depot.path(visit.name), _protocol(visit.request)
        async with self._depot.serving("upload-pack", path, protocol=protocol) as git:
            assert git.stdin, "it is a pipe"
            git.stdin.write(wants)
            git.stdin.close()
            return await self._pass_on(git, visit, f"{_FETCH}-result")

    async def _push(self, visit: _Visit) -> web.StreamResponse:
        body, push = chunks_of(visit.request, limits.PUSH_BYTES), Push()
        try:
            push = await Push.read(body)
            if not (objections := push.objections(self._rights(visit))):
                return await self._receive(push, body, visit)
        except TooLarge:
            most = f"{limits.PUSH_BYTES // limits.MIB:,} MiB"
            objections = push.all_refused(f"a push is at most {most}; push older commits first")
        await discard(visit.request, limits.PUSH_BYTES)
        return web.Response(body=push.report(objections), headers=_headers(f"{_PUSH}-result"))

    async def _receive(
        self, push: Push, rest: AsyncIterator[bytes], visit: _Visit
    ) -> web.StreamResponse:
        """Git keeps what arrives apart from the repository until all of it is there and sound."""
        rights, path = self._rights(visit), self._depot.path(visit.name)
        may_rewrite = push.may_rewrite(rights)
        settings = (f"receive.denyNonFastForwards={not may_rewrite}",)
        async with self._depot.serving("receive-pack", path, settings=settings) as git:
            assert git.stdin and git.stdout, "both are pipes"
            reading = asyncio.ensure_future(git.stdout.read())
            try:
                git.stdin.write(push.start if may_rewrite else push.atomic_start)
                async for chunk in rest:
                    if self._rights(visit).role is not rights.role:
                        raise _No(403, "Your role changed during the push.")
                    # If git has given up, its report says why.
                    with suppress(ConnectionError, RuntimeError):
                        git.stdin.write(chunk)
                        await git.stdin.drain()
                git.stdin.close()
                report = await reading
                await git.wait()
            finally:
                reading.cancel()
                await asyncio.wait([reading])
        if git.returncode and not report:
            raise _No(500, _BROKEN)
        if push.commands:
            await self._record(visit.name, visit.member.key, push)
        return web.Response(body=report, headers=_headers(f"{_PUSH}-result"))

    async def _pass_on(
        self, git: Process, visit: _Visit, type_: str, first: bytes = b""
    ) -> web.StreamResponse:
        assert git.stdout, "it is a pipe"
        chunk = await git.stdout.read(CHUNK_BYTES)
        # To git, an empty answer can look like an empty repository.
        if not chunk and await git.wait():
            raise _No(500, _BROKEN)
        response = web.StreamResponse(headers=_headers(type_))
        await response.prepare(visit.request)
        try:
            await response.write(first)
            while chunk:
                self._rights(visit)
                async with asyncio.timeout(limits.GIT_SILENCE_SECONDS):
                    await response.write(chunk)
                chunk = await git.stdout.read(CHUNK_BYTES)
            await git.wait()
        except (_No, TimeoutError, ConnectionError):
            if transport := visit.request.transport:
                transport.abort()
        return response

    async def _record(self, name: RepoName, actor: str, push: Push | None = None) -> None:
        async with self._recording[name]:
            await asyncio.to_thread(self._depot.ensure, name)
            recorded: Refs | None = None
            try:
                # Until they stand still: another process may have recorded a later push first.
                while (refs := await asyncio.to_thread(self._depot.refs, name)) != recorded:
                    moved = push.landed_in(refs) if push and not recorded else []
                    record = partial(repos.record_refs, name.id, refs, moved)
                    await self._community.change(actor, record)
                    recorded = refs
            except Refusal as refused:  # The push itself is safe, and the next visit records it.
                log.error("Cannot record the refs of %s: %s", name.id, refused)
                self._recording.pop(name, None)


def _protocol(request: web.Request) -> str:
    asked = re.search(r"\bversion=[12]\b", request.headers.get("Git-Protocol", ""))
    return asked[0] if asked else ""


def _headers(type_: str) -> dict[str, str]:
    return {"Content-Type": f"application/x-{type_}", "Cache-Control": "no-store"}
