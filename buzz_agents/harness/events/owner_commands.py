"""The owner's commands and control frames. None reaches the model, and each is confirmed."""

import logging
import time
from dataclasses import dataclass

from buzz_agents.harness.approvals.broker import ApprovalBroker
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.events.classifier import ReceivedCommand
from buzz_agents.harness.output.observer import Observer
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import AgentRequest, RequestState
from buzz_agents.harness.scheduling.scheduler import Matcher, Scheduler
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import LeaseTerm
from buzz_agents.harness.tasks import BackgroundTasks
from buzz_agents.harness.turn.session_manager import SessionManager
from buzz_core.nostr import Event, nip44
from buzz_core.protocol.agents import observer as frames
from buzz_core.protocol.agents.directory import CommandVerb
from buzz_core.protocol.agents.observer import OwnerControl
from buzz_core.protocol.agents.owner_events import FRAME_DRIFT_SECONDS
from buzz_core.protocol.chat.messages import RequestStatus

log = logging.getLogger(__name__)

_HANDING_OVER = "Shutting down here. A standby takes over; say it again to stop that one too."
_IN_A_TURN = (RequestState.RUNNING, RequestState.STEERING)


@dataclass(kw_only=True)
class OwnerCommands:
    """The caller carries out the scheduler's commands after `obey` and `control`."""

    config: HarnessConfig
    ledger: Ledger
    scheduler: Scheduler
    sessions: SessionManager
    approvals: ApprovalBroker
    publisher: Publisher
    observer: Observer
    term: LeaseTerm
    tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self._started_at = int(time.time())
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
            allow = command.verb is CommandVerb.ALLOW
            if why_not := self.approvals.decide(command.approval_id, allow=allow):
                self._reply(message, why_not)
        elif command.verb is CommandVerb.CANCEL:
            if self._cancel(lambda x: x.channel == message.channel, message):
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

    def control(self, frame: Event) -> None:
        """A frame that asks for a report needs nothing here: one follows every frame."""
        earliest = max(self._started_at, time.time() - FRAME_DRIFT_SECONDS)
        is_fresh = frame.created_at >= earliest and frame.id not in self.ledger
        if frame.pubkey != self.config.owner or not is_fresh:
            return
        order = nip44.decrypt_json(frame, self.config.identity.keys, OwnerControl)
        if not order or order.type == frames.REPORT or not (channel := order.channel_id):
            return
        self.ledger.mark_handled([frame.id])
        if order.type == "cancel_turn":
            was_busy = self._cancel(lambda x: x.channel == channel, None)
            status = "sent" if was_busy else "no_active_turn"
        elif order.type == "switch_model" and order.model_id:
            self.sessions.switch_model(channel, order.model_id)
            status = "switched"
        else:
            return
        result = {"type": order.type, "status": status, "requestId": order.request_id}
        self.observer.tell("control_result", result, channel_id=channel)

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
