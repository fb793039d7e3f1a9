"""What an idle harness does: it stops its runtimes, and in the end exits and tells its owner."""

import asyncio
import logging
import time
from dataclasses import dataclass, replace

from buzz_agents.harness.acp.pool import RuntimePool
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.events.reader import ChannelReader
from buzz_agents.harness.jobs.delegation import Delegation
from buzz_agents.harness.scheduling.scheduler import Scheduler
from buzz_agents.harness.state.recovery import GOODBYE_TAG
from buzz_agents.harness.turn.background import BackgroundWork
from buzz_core.batches import batched
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.progress import CATCH_UP_SECONDS
from buzz_core.errors import BuzzError
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.chat import messages
from buzz_core.protocol.compose import compose
from buzz_core.text import counted

log = logging.getLogger(__name__)

_TICK_SECONDS = 1
_JOB_CHECK_SECONDS = 60
_GOODBYE_SECONDS = 8
_IDS_PER_QUERY = 100


@dataclass(kw_only=True)
class IdleMonitor:
    config: HarnessConfig
    client: LiveClient
    scheduler: Scheduler
    pool: RuntimePool
    reader: ChannelReader
    background: BackgroundWork
    delegation: Delegation
    background_tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self._last_active = time.monotonic()
        self._is_exiting = False

    def note_activity(self) -> None:
        self._last_active = time.monotonic()

    async def run(self) -> None:
        config = self.config
        check_at = 0.0
        while config.settings.idle_pool_sleep or config.settings.exit_after_inactivity:
            await asyncio.sleep(_TICK_SECONDS)
            now = time.monotonic()
            if self.background.is_busy:
                self.note_activity()
            if self._may_exit and now >= check_at:
                if await self._awaits_jobs():
                    check_at = now + min(config.settings.exit_after_inactivity, _JOB_CHECK_SECONDS)
                elif self._may_exit:  # Work may have come during the queries.
                    log.info("It has had nothing to do for %d seconds, so it exits", self._idle_for)
                    self._is_exiting = True
                    self.background_tasks.stop()
                    return
            if 0 < config.settings.idle_pool_sleep <= self._idle_for:
                await self.pool.stop()

    async def say_goodbye(self) -> None:
        """If it exits for being idle, say so in a DM: the owner sees it, and nobody else does."""
        client = self.client
        owner = self.config.owner
        if not (self._is_exiting and owner):
            return
        idle = _duration(self.config.settings.exit_after_inactivity)
        text = (
            f"I have stopped, after {idle} with nothing to do. Start or deploy me again, and I "
            "will answer what I was asked meanwhile, up to a day back."
        )
        try:
            async with asyncio.timeout(_GOODBYE_SECONDS):
                dm = client.state.dm_with({client.me, owner}) or await client.open_dm([owner])
                notice = messages.as_notice(compose(dm.channel, client.me, text).template())
                await client.publish(notice.with_tags(GOODBYE_TAG))
        except (BuzzError, TimeoutError) as error:
            log.warning("Could not say goodbye: %s", str(error) or "no answer in time.")

    @property
    def _idle_for(self) -> float:
        return time.monotonic() - self._last_active if self.scheduler.is_idle else 0

    @property
    def _may_exit(self) -> bool:
        """What it has yet to read may be work, unless there is no relay to read it from."""
        is_reading = self.reader.behind or self.delegation.endings_in_progress
        if is_reading and not self.client.state.offline_reason:
            return False
        return 0 < self.config.settings.exit_after_inactivity <= self._idle_for

    async def _awaits_jobs(self) -> bool:
        """Whether a job that it gave out is open. One that a person forgets counts for a day."""
        query = self.client.http.query_all
        since = int(time.time()) - CATCH_UP_SECONDS
        try:
            mine = replace(jobs.requests(), authors=[self.client.me], since=since)
            wanted = {each.id: mine for each in self.client.state.joined()}
            for channel, given in (await self.client.sync.pages.all(wanted)).items():
                for batch in batched(given, _IDS_PER_QUERY):
                    ids = [each.id for each in batch]
                    found = jobs.build_trees(
                        [*given, *await query(jobs.events_under(channel, ids))]
                    )
                    if any(not found[id_].ending for id_ in ids):
                        return True
        except BuzzError as error:  # A relay that has gone for good must not keep it running.
            log.warning("Could not look for its open jobs: %s", error)
        return False


def _duration(seconds: float) -> str:
    for size, unit in ((3600, "hour"), (60, "minute")):
        if seconds % size == 0:
            return counted(int(seconds // size), unit)
    return counted(max(round(seconds), 1), "second")
