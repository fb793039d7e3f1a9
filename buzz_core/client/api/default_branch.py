"""A repository's default branch."""

from contextlib import suppress
from functools import partial

import msgspec

from buzz_core import json_text
from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.client.transport import failures
from buzz_core.client.transport.http import HttpClient, error_in
from buzz_core.errors import (
    BuzzError,
    Conflict,
    InvalidInput,
    NotAdmitted,
    NotFound,
    Refused,
    Unsupported,
)
from buzz_core.nostr import nip98
from buzz_core.protocol.git.default_branch import BranchChange, DefaultBranch, path_of
from buzz_core.protocol.git.repos import RepoName, short_name

_NO_ROUTE = "This relay cannot change a default branch. Ask its operator to update it."
_FAILURES: dict[int, type[BuzzError]] = {
    400: InvalidInput,
    403: NotAdmitted,
    404: NotFound,
    409: Conflict,
}


async def read(http: HttpClient, name: RepoName) -> DefaultBranch:
    """In a sandbox, or on a relay with no route for it, the answer has no manifest."""
    if not http.identity.signer:
        with suppress(Unsupported):
            return await _ask(http, name, None)
    refs = await RepositoryApi(http).refs(name)
    if not (refs and refs.commits):
        raise NotFound(f"“{name.id}” has no branch yet. Push one first.")
    return DefaultBranch(short_name(refs.head), refs.head, None)


async def change(
    http: HttpClient, name: RepoName, branch: str, expected_manifest: str | None
) -> DefaultBranch:
    if http.identity.signer:
        raise Refused(
            "An agent cannot change the default branch. Ask a person who maintains the repository."
        )
    expected = expected_manifest or (await _ask(http, name, None)).manifest or ""
    try:
        return await _ask(http, name, BranchChange(branch, expected))
    except failures.ResponseLost as lost:
        raise failures.ResponseLost(
            f"{lost} It may have changed: `buzz repos default-branch get` says."
        ) from None


async def _ask(http: HttpClient, name: RepoName, change: BranchChange | None) -> DefaultBranch:
    body = msgspec.json.encode(change) if change else b""
    return await failures.retry_while_busy(partial(_ask_once, http, path_of(name), body))


async def _ask_once(http: HttpClient, path: str, body: bytes) -> DefaultBranch:
    method, url = "POST" if body else "GET", http.relay.http + path
    login = nip98.authorization(http.identity.keys, method, url, body, await http.now())
    headers = {"Authorization": login, "Content-Type": "application/json"}
    async with http.stream(method, path, headers, body or None) as (status, _, chunks):
        answer = b"".join([chunk async for chunk in chunks])
    if status == 200 and (state := json_text.decode_or_none(answer, DefaultBranch)):
        return state
    reason = error_in(answer)
    if status in (200, 405) or (status == 404 and reason in (None, "404: Not Found")):
        raise Unsupported(_NO_ROUTE)
    if reason is None:
        raise failures.not_a_relay(http.relay, status)
    refusal = failures.refused(reason, is_busy=status == 429)
    if status == 401 or reason == "relay_membership_required":
        raise failures.not_admitted(http.relay, http.identity, reason)
    raise _FAILURES[status](str(refusal)) if status in _FAILURES else refusal
