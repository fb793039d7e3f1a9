"""What the git routes share: who is let in, and publishing a repository's refs."""

import asyncio
import logging
from collections.abc import Mapping
from functools import partial
from weakref import WeakValueDictionary

from buzz_core.protocol.repos import Refs, RepoName
from buzz_core.protocol.system import SystemEventType
from relay.community import Community
from relay.effects import repos
from relay.git.permissions import RepoPermissions
from relay.git.repo_store import NO_GIT, RepoStore
from relay.refusal import Refusal
from relay.state import Principal, place_of

log = logging.getLogger(__name__)

HIDDEN = "There is no such repository, or you are not in its channel."
BUSY = "Too many transfers are under way. Try again in a minute."
BROKEN = (
    "The relay cannot use this repository: its folder is damaged, or the disk is full. "
    "Ask the operator, whose log has the cause."
)


class Denied(Exception):
    def __init__(self, status: int, reason: object) -> None:
        self.status, self.reason = status, str(reason)


class GitAccess:
    def __init__(self, community: Community, repo_store: RepoStore) -> None:
        self.repo_store = repo_store
        self._community = community
        self._locks: WeakValueDictionary[RepoName, asyncio.Lock] = WeakValueDictionary()
        self._recorded: set[RepoName] = set()

    def rights(self, member: Principal, name: RepoName) -> RepoPermissions:
        """It is asked again with every chunk, so that a removal also ends a transfer."""
        directory = self._community.directory
        owner = member.vouched_by or directory.owner_of(member.key) or member.key
        if not (self._community.admits(member) and self._community.admits(Principal(owner, None))):
            raise Denied(403, "restricted: not a relay member")
        repo = directory.repo(place_of(name.id))
        rights = RepoPermissions.of(member, repo, directory) if repo else None
        if not (rights and rights.can_read and rights.repo.info.name == name):
            raise Denied(404, HIDDEN)
        return rights

    def lock(self, name: RepoName) -> asyncio.Lock:
        """Writers queue here, so that at most one thread waits for a repository's file lock."""
        return self._locks.setdefault(name, asyncio.Lock())

    async def prepare(self, name: RepoName) -> None:
        """It may be new or erased, or a crash may have come between a push and its record."""
        if not self.repo_store.has_git:
            raise Denied(501, NO_GIT)
        if name not in self._recorded or not self.repo_store.path(name).exists():
            async with self.lock(name):
                await asyncio.to_thread(self.repo_store.ensure, name)
                await self.record(name, self._community.keys.public, {})

    async def record(self, name: RepoName, actor: str, news: Mapping[str, SystemEventType]) -> None:
        """Publish the refs, and tell the channel what happened to each. The lock is held."""
        recorded: Refs | None = None
        self._recorded.discard(name)
        try:
            # Until they stand still: another process may have recorded a later push first.
            while (refs := await asyncio.to_thread(self.repo_store.refs, name)) != recorded:
                await self._community.change(actor, partial(repos.record_refs, name, refs, news))
                recorded, news = refs, {}
        except Refusal as refused:  # The push itself is safe, and the next visit records it.
            log.error("Cannot record the refs of %s: %s", name.id, refused)
        else:
            self._recorded.add(name)
