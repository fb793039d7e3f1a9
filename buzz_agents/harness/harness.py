"""Run a harness's loops, and wind them down. `pipeline/` has the way from a mention to a reply."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from buzz_agents.harness import message_dates, processes
from buzz_agents.harness.wiring import HarnessParts
from buzz_core.errors import StorageError
from buzz_core.protocol.agents.observer import HARNESS_STARTED

_WIND_DOWN_SECONDS = 8
_NO_DISK = (
    "I cannot write to my disk, which may be full, so I am stopping. I will take this up when my "
    "owner has made room and started me again."
)


@dataclass
class Harness:
    parts: HarnessParts

    async def run(self) -> None:
        """Run until it is stopped, or a task fails."""
        parts = self.parts
        start = parts.background_tasks.start_service
        parts.job_tasks.restore()
        inputs = [
            start(parts.reader.subscription.run()),  # First, since it holds back unread channels.
            start(parts.notifications.run()),
            start(parts.approvals.answers.run()),
            start(parts.approvals.waiting.run()),
            start(parts.dispatcher.run_heartbeats()),
            start(parts.idle.run()),
            start(parts.task_service.idle.run()),
            start(parts.task_service.recovery.run()),
            start(parts.job_tasks.run()),
            start(parts.task_service.ports.run()),
            start(parts.task_service.shells.run()),
            start(parts.review.pull_requests.run()),
            start(parts.review.conflicts.run()),
            start(parts.delegation.keep_alive(parts.scheduler.open_requests)),
            start(parts.checkpoint_sync.run(parts.reader.subscription.caught_up)),
            start(processes.reap_orphans()),
        ]
        outputs = [start(x.run()) for x in (parts.reactions, parts.observer, parts.replaceable)]
        parts.term.on_standbys.append(parts.dispatcher.report)
        parts.observer.tell(HARNESS_STARTED, {})
        parts.activity.mend()
        left_open = parts.ledger.open_requests()
        for request in left_open:
            parts.classifier.assign_conversation(request)
            if request.prompted_at:
                message_dates.note(request.channel, request.prompted_at)
        parts.scheduler.restore(left_open)
        parts.approvals.waiting.restore(parts.scheduler.waiting)
        try:
            await parts.background_tasks.stopped
        except StorageError:
            parts.background_tasks.spawn(
                parts.publisher.notify(parts.scheduler.open_requests(), _NO_DISK)
            )
            raise
        finally:
            for task in inputs:
                task.cancel()
            parts.huddles.stop()
            try:
                await self._wind_down()
            finally:
                for task in outputs:
                    task.cancel()
                parts.background_tasks.cancel()

    def stop(self) -> None:
        self.parts.background_tasks.stop()

    @property
    def was_shut_down_by_owner(self) -> bool:
        return self.parts.owner_commands.has_shut_down

    async def _wind_down(self) -> None:
        """A turn that is cut short stays open in the ledger, so the next start takes it up."""
        parts = self.parts
        try:
            parts.scheduler.stop_starting()
            parts.task_service.stop()
            parts.review.checks.stop_all()
            parts.approvals.waiting.put_all_aside()
            parts.scheduler.close()
            parts.background.cancel(lambda key: True)
            parts.dispatcher.carry_out_commands()
            if parts.term.lost.is_set():  # Another harness may be answering, so say nothing.
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(_WIND_DOWN_SECONDS):
                    await parts.background_tasks.finish()
                    await parts.reactions.is_done.wait()
                    parts.task_service.reporter.follow_scheduler()
                    await parts.replaceable.sent()
            await parts.idle.say_goodbye()
            await parts.checkpoint_sync.flush()
        finally:
            await parts.pool.stop(even_if_busy=True)
