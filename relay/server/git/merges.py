"""The route that merges a pull request."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from aiohttp import web

from buzz_core.nostr import Event, Filter, to_npub
from buzz_core.protocol.chat.system import SystemEventType
from buzz_core.protocol.git import merges, tickets
from buzz_core.protocol.git.merges import MergeRequest, MergeResult
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.git.tickets import Ticket
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.profiles import Profile
from relay.git import merging, updates
from relay.git.merge_rules import MergeRules
from relay.git.merging import Committer
from relay.git.pulls import PullState
from relay.git.quarantine import RepoFull
from relay.refusal import conflict, invalid, restricted
from relay.server.auth import Authenticator
from relay.server.git.access import GitHost, RepoAccess
from relay.server.http import decoded, json_response
from relay.state import repo_place
from relay.store import Scope, ScopedQuery, Snapshot

_PAGE = 1000
_FULL = "the repository is full; delete branches, and then run `buzz repos kept drop`"


@dataclass
class MergeRoutes:
    auth: Authenticator
    host: GitHost

    def routes(self) -> list[web.RouteDef]:
        return [web.post(merges.path_of(RepoName("{owner}", "{id}")), self._handle)]

    async def _handle(self, request: web.Request) -> web.Response:
        """A git login would not do here: it can be used again, with any body."""
        principal, body = await self.auth.authenticate(request, body_signed=True)
        name = RepoName(request.match_info["owner"], request.match_info["id"])
        repo = RepoAccess(self.host, principal, name)
        async with repo.transfer(), repo.lock():
            return json_response(await _merge(repo, decoded(body, MergeRequest), request.url.host))


async def _merge(repo: RepoAccess, params: MergeRequest, host: str | None) -> MergeResult:
    community, actor = repo.host.community, repo.principal.key
    pull = await community.queries.with_snapshot(partial(_pull, repo, params.pull))
    if pull.commit != params.commit:
        raise conflict(f"it is at {pull.commit[:10]} by now; read what is new, and merge again")
    name = await community.queries.with_snapshot(partial(_name_of, actor))
    committer = Committer(name, f"{to_npub(actor)}@{host or 'localhost'}")
    rules = MergeRules(
        pull,
        actor,
        repo.permissions_to_write(),
        community.directory,
        is_admitted=lambda principal: not community.why_not_admitted(principal),
    )
    try:
        result, has_moved = await asyncio.to_thread(merging.merge, repo.path, rules, committer)
    except updates.RefsRejected as rejected:
        raise restricted(next(iter(rejected.reasons.values()))) from None
    except RepoFull:
        raise restricted(_FULL) from None
    if has_moved:
        await repo.record(actor, {result.ref: SystemEventType.REPO_PUSHED})
    return result


def _pull(repo: RepoAccess, id_: str, store: Snapshot) -> PullState:
    scope = Scope([repo_place(repo.name.id)], repo.principal.key)
    opening = next(_every(Filter(ids=[id_], kinds=[Kind.PULL]), scope, store), None)
    if opening is None:
        raise invalid("this repository has no such pull request; `buzz pr list` lists them")
    history = (x for wanted in tickets.history_of(id_) for x in _every(wanted, scope, store))
    return PullState.of(Ticket.parse(opening), history)


def _every(wanted: Filter, scope: Scope, store: Snapshot) -> Iterator[Event]:
    """With a limit, many comments could hide a request for changes."""
    while page := [*map(Event.from_json, store.query(ScopedQuery(wanted, scope), _PAGE))]:
        yield from page
        wanted = wanted.older_than(page[-1])


def _name_of(key: str, store: Snapshot) -> str:
    record = store.event_in_slot(Kind.PROFILE, key, "")
    return (Profile.parse(record.event) if record else Profile.unknown(key)).name
