"""The owner's commands. None reaches the model, and each is confirmed."""

import logging
from dataclasses import dataclass

from buzz_agents.harness.approvals.broker import ApprovalBroker
from buzz_agents.harness.events.classifier import ReceivedCommand
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import AgentRequest, RequestState
from buzz_agents.harness.scheduling.scheduler import Matcher, Scheduler
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import LeaseTerm
from buzz_agents.harness.tasks import BackgroundTasks
from buzz_agents.harness.turn.background import BackgroundWork
from buzz_agents.harness.turn.session_manager import SessionManager
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.protocol.agents.directory import CommandVerb
from buzz_core.protocol.chat.messages import RequestStatus

log = logging.getLogger(__name__)

_HANDING_OVER = "Shutting down here. A standby takes over; say it again to stop that one too."
_IN_A_TURN = (RequestState.RUNNING, RequestState.STEERING)


@dataclass(kw_only=True)
class OwnerCommands:
    """The caller carries out the scheduler's commands after `obey` and `cancel`."""

    ledger: Ledger
    scheduler: Scheduler
    sessions: SessionManager
    approvals: ApprovalBroker
    publisher: Publisher
    background: BackgroundWork
    term: LeaseTerm
    tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self.has_shut_down = False

    def obey(self, order: ReceivedCommand, *, is_stale: bool) -> None:
        """A stale command was meant for the moment at which it was given, which has passed."""
        command = order.command
        message = order.request
        if not (message.is_addressed or command.approval_id in self.approvals):
            return
        self.ledger.mark_handled([message.id])
        log.info("The owner says %s", command)
        if is_stale:
            self._reply(message, f"I was not running when you said `{command}`, so I let it pass.")
        elif command.approval_id:
            try:
                self.approvals.decide(command.approval_id, allow=command.verb is CommandVerb.ALLOW)
            except (InvalidInput, NotFound) as error:
                self._reply(message, str(error))
        elif command.verb is CommandVerb.CANCEL:
            if self.cancel(message.channel, message):
                self._reply(message, "Cancelled.", RequestStatus.CANCELLED)
            else:
                self._reply(message, "Nothing to cancel.")
        elif command.verb is CommandVerb.ROTATE:
            self._cancel(lambda x: x.channel == message.channel and x.state in _IN_A_TURN, message)
            self.sessions.rotate(message.channel)
            self._reply(message, "My next turn here starts a fresh session.")
        elif command.verb is CommandVerb.RESUME:
            was_held = self.scheduler.resume(message.channel, skip_delays=True)
            self._reply(message, "Going on." if was_held else "Nothing is paused here.")
        else:
            self._cancel(lambda x: x.state in _IN_A_TURN, message)
            self.scheduler.close()
            self._reply(message, _HANDING_OVER if self.term.standbys else "Shutting down.")
            self.has_shut_down = True
            self.tasks.stop()

    def cancel(self, channel: str, command: AgentRequest | None = None) -> bool:
        """Return whether anything was running or waiting there."""
        had_requests = self._cancel(lambda x: x.channel == channel, command)
        return self.background.cancel(lambda key: key.channel == channel) or had_requests

    def _cancel(self, matches: Matcher, command: AgentRequest | None) -> bool:
        """They end before the notice, so that no restart brings back what the owner has stopped."""
        requests = self.scheduler.cancel(matches)
        elsewhere = [
            x for x in requests if x.job or not command or x.answer_thread != command.answer_thread
        ]
        text = "My owner cancelled this."
        self.tasks.spawn(self.publisher.notify(elsewhere, text, RequestStatus.CANCELLED))
        return bool(requests)

    def _reply(self, command: AgentRequest, text: str, status: RequestStatus | None = None) -> None:
        self.tasks.spawn(self.publisher.notice(command, text, status))
