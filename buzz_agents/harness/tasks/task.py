"""One task of this agent's, and the way to use its checkout."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from buzz_agents.checkouts.checkout import Checkout
from buzz_agents.harness.background_tasks import run_to_completion
from buzz_agents.harness.guests import Guests
from buzz_agents.harness.scheduling.request import ConversationKey
from buzz_agents.harness.state.stored_task import StoredTask
from buzz_core.errors import Conflict
from buzz_core.protocol.tasks.landings import Landing
from buzz_core.protocol.tasks.records import FileStatus, TaskRecord

T = TypeVar("T")

_LOCK_SECONDS = 0.1


@dataclass(eq=False)
class AgentTask:
    stored: StoredTask
    checkout: Checkout
    is_locked: bool = False
    """Whether this harness has the checkout to itself."""
    waits_for_lock: bool = False
    """Whether its turn waits for another agent's."""
    turn_guests: Guests | None = None
    """Set while it has a turn."""
    original_ids: list[bytes] = field(default_factory=list)
    """Of the files whose originals its record names."""
    _calling: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def record(self) -> TaskRecord:
        return self.stored.record

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def key(self) -> ConversationKey:
        """That of its owner's turns."""
        record = self.record
        return ConversationKey(record.channel, record.thread_root and record.id, task=record.id)

    @property
    def pull_request(self) -> Landing | None:
        return self.record.pull_request

    @property
    def is_on_another_disk(self) -> bool:
        """Whether all that this disk has of its changes is the record from the relay."""
        stored = self.stored
        return bool(self.record.changes.file_count) and not (
            stored.checkout_made_at or stored.ended_as or stored.has_work
        )

    @property
    def changed_paths(self) -> list[str]:
        """Those that are in the agent's folder, from there."""
        project, files = self.checkout.project, self.record.changes.files
        paths = (project.root / x.path for x in files if x.status is not FileStatus.DELETED)
        return [str(x.relative_to(project.folder)) for x in paths if project.folder in x.parents]

    @asynccontextmanager
    async def locked(
        self, seconds: float | None = None, on_wait: Callable[[], None] = lambda: None
    ) -> AsyncIterator[None]:
        """Wait until no other agent, nor another part of this one, is using the checkout."""
        try:
            async with asyncio.timeout(seconds):
                while self.is_locked or not self.checkout.try_lock():
                    if seconds is None and not (self.is_locked or self.waits_for_lock):
                        self.waits_for_lock = True
                        on_wait()
                    await asyncio.sleep(_LOCK_SECONDS)
        except TimeoutError:
            raise Conflict("An agent is working in that task. Cancel its turn, or wait.") from None
        finally:
            self.waits_for_lock &= seconds is not None
        self.is_locked = True
        try:
            yield
        finally:
            await run_to_completion(self._unlock())

    async def call(self, work: Callable[[], T]) -> T:
        """Use the checkout in a thread, one call at a time. A cancel waits for the call."""
        async with self._calling:
            return await run_to_completion(asyncio.to_thread(work))

    async def _unlock(self) -> None:
        async with self._calling:
            self.checkout.unlock()
            self.is_locked = False
