"""The owner's commands. None reaches the model, and each is confirmed."""

import logging
from dataclasses import dataclass
from functools import partial

from buzz_agents.harness.approvals.broker import ApprovalBroker
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.events.classifier import ReceivedCommand
from buzz_agents.harness.jobs.cancels import BY_OWNER, JobCancels
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import (
    AgentRequest,
    ConversationKey,
    RequestState,
    conversation_of,
)
from buzz_agents.harness.scheduling.scheduler import Matcher, Scheduler
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.term import LeaseTerm
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.turn.background import BackgroundWork
from buzz_agents.harness.turn.session_manager import SessionManager
from buzz_core.errors import InvalidInput, NotFound
from buzz_core.protocol import tags
from buzz_core.protocol.agents.directory import CommandVerb, without_command
from buzz_core.protocol.chat.messages import RequestStatus

log = logging.getLogger(__name__)

_HANDING_OVER = "Shutting down here. A standby takes over; say it again to stop that one too."
_IN_A_TURN = (RequestState.RUNNING, RequestState.STEERING)


@dataclass(kw_only=True)
class OwnerCommands:
    """The caller carries out the scheduler's commands after `obey` and `cancel`."""

    ledger: Ledger
    registry: TaskRegistry
    scheduler: Scheduler
    sessions: SessionManager
    approvals: ApprovalBroker
    publisher: Publisher
    background: BackgroundWork
    job_cancels: JobCancels
    term: LeaseTerm
    background_tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self.has_shut_down = False

    def obey(self, order: ReceivedCommand, *, is_stale: bool) -> None:
        """A stale command was meant for the moment at which it was given, which has passed."""
        command = order.command
        message, answers = order.request, self.approvals.answers
        if not (message.is_addressed or command.approval_id in answers):
            if command.verb is CommandVerb.CANCEL and not is_stale and _is_for_thread(message):
                self.ledger.mark_handled([message.id])
                had_work = self._cancel(partial(_is_job_in_thread_of, message), message)
                self._cancel_jobs(message, had_work)
            return
        self.ledger.mark_handled([message.id])
        log.info("The owner says %s", command)
        # At the top level it is about the whole channel.
        thread = None if message.is_top_level else conversation_of(message).thread
        place = ConversationKey(message.channel, thread)
        if is_stale and command.approval_id not in answers:  # An approval waits for its answer.
            self._reply(message, f"I was not running when you said `{command}`, so I let it pass.")
        elif command.approval_id:
            try:
                answers.decide(command.approval_id, allow=command.verb is CommandVerb.ALLOW)
            except (InvalidInput, NotFound) as error:
                self._reply(message, str(error))
        elif command.verb is CommandVerb.CANCEL:
            self._cancel_jobs(message, self.cancel(place, message))
        elif command.verb is CommandVerb.ROTATE:
            self._rotate(place, message)
        elif command.verb is CommandVerb.RESUME:
            was_held = self.scheduler.resume(message.channel, skip_delays=True)
            self._reply(message, "Going on." if was_held else "Nothing is paused here.")
        else:
            self.scheduler.stop_starting()
            self.approvals.waiting.put_all_aside()
            self._cancel(lambda x: x.state in _IN_A_TURN, message)
            self.scheduler.close()
            self._reply(message, _HANDING_OVER if self.term.standbys else "Shutting down.")
            self.has_shut_down = True
            self.background_tasks.stop()

    def _cancel_jobs(self, command: AgentRequest, had_work: bool) -> None:
        """Cancel those that the agent gave out, and confirm the command."""
        thread = None if command.is_top_level else command.root
        had_jobs = self.job_cancels.cancel(command.channel, thread, tags.order_of(command.event))

        async def confirm() -> None:
            if await had_jobs or had_work:
                await self.publisher.notice(command, "Cancelled.", RequestStatus.CANCELLED)
            elif command.is_addressed:
                await self.publisher.notice(command, "Nothing to cancel.")

        self.background_tasks.spawn(confirm())

    def _rotate(self, place: ConversationKey, command: AgentRequest) -> None:
        if place.thread is None and self.registry.start_another(place.channel):
            self._reply(command, "Your next message here starts a new task.")
            return
        self._cancel(lambda x: _is_in(place, x) and x.state in _IN_A_TURN, command)
        self.sessions.rotate(place)
        self._reply(command, "My next turn here starts a fresh session.")

    def cancel(self, place: ConversationKey, command: AgentRequest | None = None) -> bool:
        """Return whether anything was running or waiting there."""
        had_requests = self._cancel(partial(_is_in, place), command)
        had_cards = self.approvals.waiting.withdraw(partial(_is_in, place))
        had_work = self.background.cancel(place.includes)
        had_processes = self.sessions.pool.end_detached(place)
        return had_requests or had_cards or had_work or had_processes

    def _cancel(self, matches: Matcher, command: AgentRequest | None) -> bool:
        """They end before the notice, so that no restart brings back what the owner has stopped."""
        requests = self.scheduler.cancel(matches)
        elsewhere = [
            x for x in requests if x.job or not command or x.answer_thread != command.answer_thread
        ]
        self.background_tasks.spawn(
            self.publisher.notify(elsewhere, BY_OWNER, RequestStatus.CANCELLED)
        )
        return bool(requests)

    def _reply(self, command: AgentRequest, text: str, status: RequestStatus | None = None) -> None:
        self.background_tasks.spawn(self.publisher.notice(command, text, status))


def _is_for_thread(command: AgentRequest) -> bool:
    """Whether it names nobody. An agent does not follow a thread in which it has only a job."""
    names_anyone = without_command(command.text).strip() or tags.people_of(command.event)
    return not (command.is_top_level or names_anyone)


def _is_job_in_thread_of(command: AgentRequest, request: AgentRequest) -> bool:
    return (request.channel, request.job_thread) == (command.channel, command.root)


def _is_in(place: ConversationKey, request: AgentRequest) -> bool:
    """A job has a task of its own, and is still in its thread."""
    is_its_job = (place.channel, place.thread) == (request.channel, request.job_thread)
    return place.includes(conversation_of(request)) or is_its_job
