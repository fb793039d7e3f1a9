"""The owner's commands and controls. None reaches the model, and each is confirmed."""

import logging
import time
from collections.abc import Callable

from buzz_agents.harness.events.classifier import Command
from buzz_agents.harness.output.outcomes import Outcomes
from buzz_agents.harness.scheduling.dispatcher import Dispatcher
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.turn.runner import Turns
from buzz_core.nostr import Event
from buzz_core.protocol import observer
from buzz_core.protocol.agent_records import FRAME_DRIFT_SECONDS
from buzz_core.protocol.agents import CommandVerb
from buzz_core.protocol.messages import RequestStatus
from buzz_core.protocol.observer import OwnerControl

log = logging.getLogger(__name__)

_HANDING_OVER = "Shutting down here. A standby takes over; say it again to stop that one too."


class Commands:
    def __init__(
        self,
        turns: Turns,
        outcomes: Outcomes,
        dispatcher: Dispatcher,
        shut_down: Callable[[], None],
    ) -> None:
        self._turns, self._outcomes, self._dispatcher = turns, outcomes, dispatcher
        self._shut_down = shut_down
        self._started_at = int(time.time())

    def obey(self, given: Command, *, is_stale: bool) -> None:
        """A stale command was meant for the moment at which it was given, which has passed."""
        command, request, turns = given.command, given.request, self._turns
        if not (request.is_addressed or command.approval_id in turns.approvals):
            return
        turns.ledger.settle([request.id])
        log.info("The owner says %s", command)
        if is_stale:
            self._confirm(
                request, f"I was not running when you said `{command}`, so I let it pass."
            )
        elif command.approval_id:
            if not turns.approvals.decide(
                command.approval_id, allow=command.verb is CommandVerb.ALLOW
            ):
                self._confirm(request, f"No request {command.approval_id} is waiting.")
        elif command.verb is CommandVerb.CANCEL:
            was_busy = self._cancel(request.channel, request)
            self._confirm(request, "Cancelled." if was_busy else "Nothing to cancel.", was_busy)
        elif command.verb is CommandVerb.ROTATE:
            self._drop(self._dispatcher.stop_turn(request.channel), request)
            turns.forget(request.channel)
            self._confirm(request, "My next turn here starts a fresh session.")
        elif command.verb is CommandVerb.RESUME:
            was_held = self._dispatcher.resume(request.channel, hurry=True)
            self._confirm(request, "Going on." if was_held else "Nothing is paused here.")
        else:
            self._drop(self._dispatcher.close(), request)
            self._confirm(request, _HANDING_OVER if turns.term.standbys else "Shutting down.")
            self._shut_down()

    def control(self, frame: Event) -> None:
        turns, earliest = self._turns, max(self._started_at, time.time() - FRAME_DRIFT_SECONDS)
        if frame.pubkey != turns.settings.owner or frame.id in turns.ledger:
            return
        order = observer.decrypt(frame, turns.settings.identity.keys, OwnerControl)
        if order and order.type == observer.REPORT:
            self._dispatcher.report()
        elif order and order.channel_id and frame.created_at >= earliest:
            turns.ledger.settle([frame.id])
            if order.type == "cancel_turn":
                status = "sent" if self._cancel(order.channel_id, None) else "no_active_turn"
            elif order.type == "switch_model" and order.model_id:
                turns.models[order.channel_id], status = order.model_id, "switched"
                turns.pool.drop_session(order.channel_id)
            else:
                return
            result = {"type": order.type, "status": status, "requestId": order.request_id}
            turns.observer.tell("control_result", result, channel_id=order.channel_id)

    def _cancel(self, channel: str, command: AgentRequest | None) -> bool:
        self._drop(requests := self._dispatcher.clear(channel), command)
        return bool(requests)

    def _drop(self, requests: list[AgentRequest], command: AgentRequest | None) -> None:
        """They are settled at once, so that no restart brings back what the owner has stopped."""
        self._outcomes.settle(requests)
        elsewhere = [
            x for x in requests if x.job or not command or x.answer_thread != command.answer_thread
        ]
        self._turns.spawn(
            self._outcomes.explain(elsewhere, "My owner cancelled this.", RequestStatus.CANCELLED)
        )

    def _confirm(self, command: AgentRequest, words: str, has_cancelled: bool = False) -> None:
        standing = RequestStatus.CANCELLED if has_cancelled else None
        self._turns.spawn(self._turns.voice.notice(command, words, standing))
