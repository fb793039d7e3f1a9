"""Git's smart HTTP and kept refs. Whatever would move a ref is first put to the owner."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass

from aiohttp import web

from buzz_agents.harness.signer import push, write_rules
from buzz_agents.harness.signer.checked_signer import CheckedSigner
from buzz_agents.harness.signer.push import Push, PushHead, RefUpdate
from buzz_agents.harness.signer.responses import as_json, body_of, passed_on
from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.client.transport.http import StreamedResponse, error_in
from buzz_core.errors import BuzzError, InvalidInput, NotFound, Refused
from buzz_core.nostr import nip98
from buzz_core.protocol.git.kept_refs import MAX_LISTED, KeptRefQuery, RestoreRequest
from buzz_core.protocol.git.repos import RepoName
from buzz_core.text import one_line

MayPush = Callable[[Push], Awaitable[str]]
"""It returns the reason for refusing, or nothing."""

_FETCH, _PUSH = "git-upload-pack", "git-receive-pack"
_KEEPALIVE_SECONDS = 1
_NO_COMMIT = "0" * 40


@dataclass(frozen=True)
class GitRoutes:
    signer: CheckedSigner
    may_push: MayPush

    def routes(self) -> list[web.RouteDef]:
        root = "/git/{owner}/{repo}"
        return [
            web.get(f"{root}/info/refs", self._advertise, allow_head=False),
            web.post(f"{root}/{_FETCH}", self._fetch),
            web.post(f"{root}/{_PUSH}", self._push),
            web.post(f"{root}/kept/list", self._list_kept),
            web.post(f"{root}/kept/restore", self._restore),
            web.post(f"{root}/kept/drop", self._drop),
        ]

    async def _advertise(self, request: web.Request) -> web.StreamResponse:
        if (service := request.query.get("service")) not in (_FETCH, _PUSH):
            raise InvalidInput("Only git's smart protocol is served.")
        return await self._read(request, f"info/refs?service={service}", None)

    async def _fetch(self, request: web.Request) -> web.StreamResponse:
        return await self._read(request, _FETCH, aiter(request.content.iter_any()))

    async def _read(
        self, request: web.Request, route: str, body: AsyncIterator[bytes] | None
    ) -> web.StreamResponse:
        await self.signer.check_repo(_repo_in(request))
        async with await self._forward(request, route, body) as answer:
            # At a 401 git would ask for a password, and hide the reason.
            return await passed_on(request, answer, 403 if answer.status == 401 else answer.status)

    async def _push(self, request: web.Request) -> web.StreamResponse:
        name = _repo_in(request)
        head = await PushHead.read(request.content)
        response = web.StreamResponse(headers={"Content-Type": f"application/x-{_PUSH}-result"})
        await response.prepare(request)
        if not head.updates:  # Before a large push, git sends an empty one to try its login.
            return response

        async def body() -> AsyncIterator[bytes]:
            yield head.data
            async for chunk in request.content.iter_any():
                yield chunk

        try:
            await _keeping_git_alive(self._allow(Push(name, head.updates)), head, response)
            async with await self._forward(request, _PUSH, body()) as answer:
                if answer.status != 200:
                    raise await _refusal_in(answer)
                async for chunk in answer.chunks:
                    await response.write(chunk)
        except BuzzError as error:
            # Git reads the reason only once it has sent everything.
            with suppress(RuntimeError):  # The upload to the relay may still be reading it.
                while await request.content.readany():
                    pass
            await response.write(head.refusal(str(error)))
        return response

    async def _allow(self, asked: Push) -> None:
        """The checks are made again afterwards, since the owner may take hours."""
        await self.signer.check_repo(asked.repo)
        await self.signer.wait_for_lease()
        if reason := await self.may_push(asked):
            raise Refused(reason)
        await self.signer.wait_for_lease()
        await self.signer.check_repo(asked.repo)

    async def _forward(
        self, request: web.Request, route: str, body: AsyncIterator[bytes] | None
    ) -> AbstractAsyncContextManager[StreamedResponse]:
        """aiohttp has unpacked a gzip body, so the relay gets exactly what was read here."""
        http = self.signer.http
        url = _repo_in(request).clone_url(http.relay)
        login = nip98.login_for_git(url, await http.now()).sign(http.identity.keys)
        headers = {"Authorization": nip98.header_for(login)}
        if protocol := request.headers.get("Git-Protocol"):
            headers["Git-Protocol"] = protocol
        if body:
            headers["Content-Type"] = f"application/x-{route}-request"
        path = f"{url.removeprefix(http.relay.http)}/{route}"
        return http.stream(request.method, path, headers, body)

    async def _list_kept(self, request: web.Request) -> web.Response:
        query = await body_of(request, KeptRefQuery)
        return as_json(await self._kept_refs().kept_refs(_repo_in(request), query))

    async def _restore(self, request: web.Request) -> web.Response:
        api, name = self._kept_refs(), _repo_in(request)
        asked = await body_of(request, RestoreRequest)
        kept = {x.id: x for x in (await api.kept_refs(name, KeptRefQuery(limit=MAX_LISTED))).kept}
        if not kept.keys() >= set(asked.ids):
            raise NotFound(
                "There is no such kept ref. Copy a whole id from `buzz repos kept list`."
            )
        refs = await api.refs(name)
        updates = []
        for each in map(kept.__getitem__, asked.ids):
            ref = each.ref if asked.branch is None else f"refs/heads/{asked.branch}"
            old = refs.commits.get(ref, _NO_COMMIT) if refs else _NO_COMMIT
            updates.append(RefUpdate(ref, old, each.commit))
        await self._allow(Push(name, tuple(updates)))
        return as_json(await api.restore(name, asked))

    async def _drop(self, _: web.Request) -> web.Response:
        raise Refused("An agent cannot drop a kept ref. Ask a person who maintains the repository.")

    def _kept_refs(self) -> RepositoryApi:
        if self.signer.reader:  # A relay shows them only to those who can push.
            raise write_rules.only_for_owner("see or restore kept refs")
        return RepositoryApi(self.signer.http)


def _repo_in(request: web.Request) -> RepoName:
    name = RepoName.in_path(f"/git/{request.match_info['owner']}/{request.match_info['repo']}")
    if name is None:
        raise NotFound("That is no repository's URL. `buzz repos list` shows them.")
    return name


async def _keeping_git_alive(
    decision: Awaitable[None], head: PushHead, response: web.StreamResponse
) -> None:
    """Git can be set to give up on a silent server. If it has gone, the question is withdrawn."""
    deciding = asyncio.ensure_future(decision)
    sign = push.WAITING
    try:
        while not (await asyncio.wait([deciding], timeout=_KEEPALIVE_SECONDS))[0]:
            if head.has_sideband:
                await response.write(sign)
                sign = push.KEEPALIVE
        deciding.result()
    finally:
        deciding.cancel()


async def _refusal_in(answer: StreamedResponse) -> Refused:
    text = await anext(answer.chunks, b"")
    reason = error_in(text) or text.decode(errors="replace") or f"HTTP {answer.status}"
    return Refused(f"The relay refused: {one_line(reason, 300)}")
