"""What the git routes share: access checks, locks, publishing refs and limits on transfers."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from buzz_core.errors import StorageError
from buzz_core.protocol.chat.system import SystemEventType
from buzz_core.protocol.git.repos import Refs, RepoName
from relay import limits
from relay.community import Community
from relay.effects import repos
from relay.git.permissions import RepoPermissions
from relay.git.repo_store import NO_GIT, RepoStore, refs_in
from relay.policy.moderation import timeout_of
from relay.refusal import Refusal
from relay.server.http import HttpError
from relay.state import Principal, repo_place

log = logging.getLogger(__name__)

HIDDEN = "There is no such repository, or you are not in its channel."
_BUSY = "Too many transfers are under way. Try again in a minute."
BROKEN = (
    "The relay cannot use this repository: its folder is damaged, or the disk is full. "
    "Ask the operator, whose log has the cause."
)


class TransferLimiter:
    """Limits transfers in all and for each key, so that one key cannot hold up the others."""

    def __init__(self) -> None:
        self._all = asyncio.Semaphore(limits.GIT_TRANSFERS)
        self._shares: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(limits.GIT_TRANSFERS_OF_A_KEY)
        )
        self._present: Counter[str] = Counter()

    @asynccontextmanager
    async def taken_by(self, key: str) -> AsyncIterator[None]:
        # Each waiting transfer holds an HTTP request, and chat needs those too.
        room = limits.HTTP_REQUESTS // 2
        if self._present.total() >= room or self._present[key] >= room // 4:
            raise HttpError(503, _BUSY)
        self._present[key] += 1
        async with AsyncExitStack() as stack:
            stack.callback(self._leave, key)
            try:
                async with asyncio.timeout(limits.GIT_WAIT_SECONDS):
                    await stack.enter_async_context(self._shares[key])
                    await stack.enter_async_context(self._all)
            except TimeoutError:
                raise HttpError(503, _BUSY) from None
            yield

    def _leave(self, key: str) -> None:
        self._present[key] -= 1
        if not self._present[key]:
            del self._present[key], self._shares[key]


@dataclass(frozen=True)
class GitHost:
    """What all requests to repositories share."""

    community: Community
    repo_store: RepoStore
    transfers: TransferLimiter = field(default_factory=TransferLimiter)
    locks: WeakValueDictionary[RepoName, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    recorded: set[RepoName] = field(default_factory=set)
    """The repositories whose refs are known to be published."""


@dataclass(frozen=True)
class RepoAccess:
    """One request's access to one repository."""

    host: GitHost
    principal: Principal
    name: RepoName

    @property
    def path(self) -> Path:
        return self.host.repo_store.path(self.name)

    def permissions(self) -> RepoPermissions:
        """Return the permissions, or deny. Called for every chunk, so a removal ends a transfer."""
        community, principal = self.host.community, self.principal
        directory = community.directory
        owner = principal.attested_owner or directory.owner_of(principal.key) or principal.key
        if any(map(community.why_not_admitted, (principal, Principal(owner, None)))):
            raise HttpError(403, "restricted: not a relay member")
        repo = directory.repo(repo_place(self.name.id))
        permissions = RepoPermissions.of(principal, repo, directory) if repo else None
        if not (permissions and permissions.can_read and permissions.repo.info.name == self.name):
            raise HttpError(404, HIDDEN)
        return permissions

    def permissions_to_write(self) -> RepoPermissions:
        permissions = self.permissions()
        if refused := timeout_of(self.principal.key, self.host.community.directory):
            raise HttpError(403, refused)
        return permissions

    def lock(self) -> asyncio.Lock:
        """Writers queue on this, so that at most one thread waits for a repository's file lock."""
        return self.host.locks.setdefault(self.name, asyncio.Lock())

    @asynccontextmanager
    async def transfer(self) -> AsyncIterator[None]:
        """Wait for a turn, and make the repository ready. A failure of the disk is logged."""
        self.permissions()
        try:
            async with self.host.transfers.taken_by(self.principal.key):
                self.permissions()  # It may have been erased during the wait.
                await self._prepare()
                yield
        except (TimeoutError, ConnectionError):
            raise
        except (StorageError, OSError) as error:
            log.error("Cannot serve the repository %r: %s", self.name.id, error)
            raise HttpError(500, BROKEN) from None

    async def refs(self) -> Refs:
        return await asyncio.to_thread(refs_in, self.path)

    async def record(self, actor: str, changes: Mapping[str, SystemEventType]) -> None:
        """Publish the refs, and post the changes in the channel. The caller holds the lock."""
        recorded: Refs | None = None
        self.host.recorded.discard(self.name)
        try:
            # Repeat until they are stable: another process may have recorded a later push first.
            while (refs := await self.refs()) != recorded:
                effect = partial(repos.record_refs, self.name, refs, changes)
                await self.host.community.commit(actor, effect)
                recorded, changes = refs, {}
        except Refusal as refused:  # The push itself is safe, and the next request records it.
            log.error("Cannot record the refs of %s: %s", self.name.id, refused)
        else:
            self.host.recorded.add(self.name)

    async def _prepare(self) -> None:
        """Create the repository if it is new or erased, and publish refs that a crash left out."""
        if not self.host.repo_store.has_git:
            raise HttpError(501, NO_GIT)
        if self.name not in self.host.recorded or not self.path.exists():
            async with self.lock():
                await asyncio.to_thread(self.host.repo_store.ensure, self.name)
                await self.record(self.host.community.keys.public, {})
