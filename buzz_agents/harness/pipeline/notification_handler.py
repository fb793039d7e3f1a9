"""Act on the owner's controls and decisions, and on changes of channels and the connection."""

import asyncio
import logging
from dataclasses import dataclass

from buzz_agents.harness.acp.pool import RuntimePool
from buzz_agents.harness.approvals.broker import ApprovalBroker
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.events.owner_commands import OwnerCommands
from buzz_agents.harness.events.owner_controls import OwnerControls
from buzz_agents.harness.huddles.service import HuddleService
from buzz_agents.harness.idle import IdleMonitor
from buzz_agents.harness.jobs.delegation import Delegation
from buzz_agents.harness.output.status_reactions import StatusReactions
from buzz_agents.harness.pipeline.dispatcher import TurnDispatcher
from buzz_agents.harness.scheduling.request import HEARTBEAT, ConversationKey
from buzz_agents.harness.scheduling.scheduler import Scheduler
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.tasks.job_tasks import JobTasks
from buzz_core.client.state import notifications
from buzz_core.client.state.relay_state import RelayState

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class NotificationHandler:
    state: RelayState
    ledger: Ledger
    scheduler: Scheduler
    dispatcher: TurnDispatcher
    owner_commands: OwnerCommands
    owner_controls: OwnerControls
    approvals: ApprovalBroker
    pool: RuntimePool
    reactions: StatusReactions
    delegation: Delegation
    job_tasks: JobTasks
    huddles: HuddleService
    idle: IdleMonitor
    background_tasks: BackgroundTasks

    async def run(self) -> None:
        queue: asyncio.Queue[notifications.Notification] = asyncio.Queue()
        channels_changed = asyncio.Event()

        def enqueue(notification: notifications.Notification) -> None:
            """Each change is handled by checking every channel, so a burst needs only one."""
            if isinstance(notification, notifications.ChannelsChanged):
                if channels_changed.is_set():
                    return
                channels_changed.set()
            queue.put_nowait(notification)

        self.state.listen(enqueue)
        self._forget_lost_channels()
        self.huddles.follow_channels()
        self.dispatcher.schedule()
        while True:
            match await queue.get():
                case notifications.FrameArrived(frame):
                    if self.owner_controls.obey(frame):
                        self.idle.note_activity()
                case notifications.DecisionArrived(event):
                    self.approvals.answers.receive(event)
                case notifications.ChannelsChanged():
                    channels_changed.clear()
                    self._forget_lost_channels()
                    self.huddles.follow_channels()
                    self.reactions.retry_deferred()
                case notifications.ConnectionChanged():
                    log.info("%s", self.state.offline_reason or "Connected again")
                    self.approvals.answers.note_gap()
                case _:
                    continue
            self.dispatcher.schedule()

    def _forget_lost_channels(self) -> None:
        self.approvals.waiting.withdraw(lambda request: not self.state.is_in(request.channel))
        with_requests = (request.channel for request in self.scheduler.open_requests())
        for channel in {*self.ledger.channels(), *with_requests} - {HEARTBEAT.channel}:
            if not self.state.is_in(channel):
                self.scheduler.forget_channel(channel)
                self.pool.drop_sessions(ConversationKey(channel).includes)
                self.ledger.forget_channel(channel)

    # A control on a task, or the end of its job, stops its turns.

    def cancel(self, place: ConversationKey) -> None:
        self.owner_commands.cancel(place)
        self.dispatcher.schedule()

    def cancel_for_discard(self, key: ConversationKey) -> None:
        if key.thread:
            self.background_tasks.spawn(self.delegation.cancels.cancel(key.channel, key.thread))
        self.background_tasks.spawn(self.job_tasks.keep_apart_from(key))
        self.cancel(key)
