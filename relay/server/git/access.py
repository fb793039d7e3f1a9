"""What the git routes share: access checks, locks, publishing refs and limits on transfers."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from weakref import WeakValueDictionary

from buzz_core.protocol.chat.system import SystemEventType
from buzz_core.protocol.git.repos import Refs, RepoName
from relay import limits
from relay.community import Community
from relay.effects import repos
from relay.git.permissions import RepoPermissions
from relay.git.repo_store import NO_GIT, RepoStore
from relay.refusal import Refusal
from relay.state import Principal, repo_place

log = logging.getLogger(__name__)

HIDDEN = "There is no such repository, or you are not in its channel."
BUSY = "Too many transfers are under way. Try again in a minute."
BROKEN = (
    "The relay cannot use this repository: its folder is damaged, or the disk is full. "
    "Ask the operator, whose log has the cause."
)


class GitAccessDenied(Exception):
    def __init__(self, status: int, reason: object) -> None:
        self.status, self.reason = status, str(reason)


class GitAccess:
    def __init__(self, community: Community, repo_store: RepoStore) -> None:
        self.repo_store = repo_store
        self._community = community
        self._locks: WeakValueDictionary[RepoName, asyncio.Lock] = WeakValueDictionary()
        self._recorded: set[RepoName] = set()

    def permissions(self, principal: Principal, name: RepoName) -> RepoPermissions:
        """Return the permissions, or deny. Called for every chunk, so a removal ends a transfer."""
        directory = self._community.directory
        owner = principal.attested_owner or directory.owner_of(principal.key) or principal.key
        if not (
            self._community.admits(principal) and self._community.admits(Principal(owner, None))
        ):
            raise GitAccessDenied(403, "restricted: not a relay member")
        repo = directory.repo(repo_place(name.id))
        permissions = RepoPermissions.of(principal, repo, directory) if repo else None
        if not (permissions and permissions.can_read and permissions.repo.info.name == name):
            raise GitAccessDenied(404, HIDDEN)
        return permissions

    def lock(self, name: RepoName) -> asyncio.Lock:
        """Writers queue on this, so that at most one thread waits for a repository's file lock."""
        return self._locks.setdefault(name, asyncio.Lock())

    async def prepare(self, name: RepoName) -> None:
        """Create the repository if it is new or erased, and publish refs that a crash left out."""
        if not self.repo_store.has_git:
            raise GitAccessDenied(501, NO_GIT)
        if name not in self._recorded or not self.repo_store.path(name).exists():
            async with self.lock(name):
                await asyncio.to_thread(self.repo_store.ensure, name)
                await self.record(name, self._community.keys.public, {})

    async def record(
        self, name: RepoName, actor: str, changes: Mapping[str, SystemEventType]
    ) -> None:
        """Publish the refs, and post the changes in the channel. The caller holds the lock."""
        recorded: Refs | None = None
        self._recorded.discard(name)
        try:
            # Repeat until they are stable: another process may have recorded a later push first.
            while (refs := await asyncio.to_thread(self.repo_store.refs, name)) != recorded:
                await self._community.commit(actor, partial(repos.record_refs, name, refs, changes))
                recorded, changes = refs, {}
        except Refusal as refused:  # The push itself is safe, and the next request records it.
            log.error("Cannot record the refs of %s: %s", name.id, refused)
        else:
            self._recorded.add(name)


class TooManyTransfers(Exception):
    pass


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
            raise TooManyTransfers
        self._present[key] += 1
        async with AsyncExitStack() as stack:
            stack.callback(self._leave, key)
            try:
                async with asyncio.timeout(limits.GIT_WAIT_SECONDS):
                    await stack.enter_async_context(self._shares[key])
                    await stack.enter_async_context(self._all)
            except TimeoutError:
                raise TooManyTransfers from None
            yield

    def _leave(self, key: str) -> None:
        self._present[key] -= 1
        if not self._present[key]:
            del self._present[key], self._shares[key]
