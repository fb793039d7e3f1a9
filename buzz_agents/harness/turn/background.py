"""What a runtime does by itself between turns, as when a background command of its has ended.

That work belongs to the thread that started it: its requests for permission and its report go
there, and what it uses is booked.
"""

import asyncio
import math
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from buzz_agents.harness import message_dates
from buzz_agents.harness.acp.answer import AnswerChunks
from buzz_agents.harness.acp.runtime import Runtime
from buzz_agents.harness.acp.session import AcpSession, SessionWork
from buzz_agents.harness.acp.tool_calls import ToolCall
from buzz_agents.harness.acp.transcript import Transcript
from buzz_agents.harness.activity.log import ActivityLog
from buzz_agents.harness.approvals.broker import ApprovalBroker
from buzz_agents.harness.approvals.waiting import BUSY_HOLD_SECONDS
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output.observer import Observer
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import AgentRequest, ConversationKey
from buzz_agents.harness.turn.attachments import Attachments
from buzz_agents.harness.turn.session_manager import SessionManager
from buzz_agents.harness.turn.spending import SpendRecorder, TurnUsage
from buzz_core.protocol import tags
from buzz_core.protocol.agents import observer as frames

_POLL_SECONDS = 0.05
_MAX_ASKERS = 20
_QUIET_SECONDS = 3
"""ACP does not say when such work ends, so this much silence does."""
_LONG_QUIET_SECONDS = 30
"""For a runtime that does say so, but not after all that it sends. Other threads wait this long."""
_LATE_SECONDS = (0.15, 1, 5)
"""To wait for more of an answer, for one that has not begun, and at most."""
_GAVE_WAY = (
    "My background work here was waiting for my owner, and I have stopped it to answer another "
    "request. Ask me to go on if it still matters."
)


@dataclass(eq=False)
class _BackgroundTurn:
    key: ConversationKey
    runtime: Runtime
    session: AcpSession
    request: AgentRequest | None
    work: SessionWork
    id: str
    began: tags.Order
    started: float = field(default_factory=time.monotonic)
    waited: float = 0
    """For the owner, in seconds."""


@dataclass(kw_only=True)
class BackgroundWork:
    config: HarnessConfig
    activity: ActivityLog
    sessions: SessionManager
    approvals: ApprovalBroker
    spending: SpendRecorder
    attachments: Attachments
    publisher: Publisher
    observer: Observer
    background_tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self._running: set[_BackgroundTurn] = set()
        self._latest: dict[ConversationKey, tuple[AcpSession, AgentRequest]] = {}
        self._answered_at: dict[ConversationKey, float] = {}
        """When a turn ended whose model had posted its own answer."""

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def follow(
        self,
        key: ConversationKey,
        runtime: Runtime,
        session: AcpSession,
        request: AgentRequest | None,
        transcript: Transcript,
    ) -> None:
        """Call when a turn has ended. What the runtime does next is for this request's thread."""
        if request and any(call.runs_in_background for call in transcript.calls.values()):
            session.background_askers = [*session.background_askers, request][-_MAX_ASKERS:]
        if request:
            self._latest[key] = (session, request)
        session.wake = partial(self._begin, key, runtime, session, request)

    def request_in(self, key: ConversationKey) -> AgentRequest | None:
        """Return whose work a conversation's runtime, or a process of its, does between turns."""
        if running := next((x for x in self._running if x.key == key), None):
            return running.request
        if key not in self._latest:
            return None
        session, latest = self._latest[key]
        return session.background_askers[-1] if session.background_askers else latest

    def forget(self, key: ConversationKey) -> None:
        """Call when a conversation's runtime has ended."""
        self._latest.pop(key, None)
        self._answered_at.pop(key, None)

    def stop_following(self, session: AcpSession) -> None:
        """What a cancelled turn still sends is no new work, but an earlier one's may yet come."""
        if not session.background_askers:
            session.wake = None

    async def wait_for_other_threads(self, key: ConversationKey, request: AgentRequest) -> None:
        """A turn takes all that its session sends, so another thread's report must come first."""
        limit = time.monotonic() + min(self.config.settings.approval_hold, BUSY_HOLD_SECONDS)
        while others := [
            (x, x.request)
            for x in self._running
            if x.key == key and x.work.transcript.has_begun
            if x.request and x.request.answer_thread != request.answer_thread
        ]:
            for turn, asker in others:
                if turn.work.waiting and not turn.work.is_cancelled and time.monotonic() > limit:
                    self._cancel(turn)
                    self.background_tasks.spawn(self.publisher.notice(asker, _GAVE_WAY))
            await asyncio.sleep(_POLL_SECONDS)

    def drop_late_chunks(self, key: ConversationKey) -> None:
        self._answered_at[key] = time.monotonic()

    async def add_late_chunks(self, session: AcpSession, answer: AnswerChunks) -> None:
        """Some runtimes end a turn before they have sent all of its answer."""
        more, first, most = _LATE_SECONDS
        started = time.monotonic()
        deadline = started + (more if answer.text or answer.pictures else first)
        while time.monotonic() < min(deadline, started + most):
            await asyncio.sleep(_POLL_SECONDS)
            if session.work and session.work.transcript.has_begun:
                deadline = session.work.transcript.heard_at + 2 * more
        if session.work and not session.work.transcript.calls:
            late = session.work.transcript
            answer.extend(late.answer)
            late.answer = AnswerChunks()

    def cancel(self, matches: Callable[[ConversationKey], bool]) -> bool:
        """Return whether there was any such work."""
        turns = [x for x in self._running if matches(x.key) and not x.work.is_cancelled]
        for turn in turns:
            self._cancel(turn)
        return any(each.work.transcript.calls for each in turns)

    def withdraw(self, is_deleted: Callable[[AgentRequest], bool]) -> None:
        """Nothing more is asked or posted in the name of a request that is deleted."""
        for turn in list(self._running):
            if turn.request and is_deleted(turn.request):
                self._cancel(turn)
        for key, (session, request) in list(self._latest.items()):
            if any(map(is_deleted, (request, *session.background_askers))):
                session.background_askers = [
                    x for x in session.background_askers if not is_deleted(x)
                ]
                self.stop_following(session)
            if is_deleted(request):
                del self._latest[key]

    def _cancel(self, turn: _BackgroundTurn) -> None:
        turn.work.cancel()
        turn.work.transcript.is_cancelled = True
        turn.session.wake = None
        turn.session.background_askers.clear()
        if turn.session.work is turn.work:  # Else it would cancel a prompt.
            self.background_tasks.spawn(turn.runtime.interrupt(turn.session.id))

    def _begin(
        self,
        key: ConversationKey,
        runtime: Runtime,
        session: AcpSession,
        latest: AgentRequest | None,
    ) -> SessionWork:
        request = session.background_askers[-1] if session.background_askers else latest
        id_ = str(uuid.uuid4())
        channel = request.channel if request else None
        tell = partial(self.observer.tell, channel_id=channel, session_id=session.id, turn_id=id_)
        transcript = Transcript(session.spec)

        def permit(call: ToolCall) -> Awaitable[bool]:
            is_planning = self.sessions.is_held_to_planning(key, session)
            return self.approvals.permit(request, call, transcript, is_planning=is_planning)

        work = SessionWork(
            transcript,
            permit,
            partial(self.approvals.ask, request),
            lambda is_incoming, message: tell(frames.READ, message),
            partial(self.approvals.is_waiting_for, request),
        )
        began = message_dates.next_in(key.channel)
        turn = _BackgroundTurn(key, runtime, session, request, work, id_, began)
        self._running.add(turn)
        tell(frames.TURN_STARTED, {"source": "background", "triggeringEventIds": []})
        task = self.background_tasks.spawn(self._finish(turn))
        task.add_done_callback(lambda _: tell(frames.TURN_COMPLETED, {}))
        if recorder := self.activity.record(id_, key, [request] if request else []):
            recorder.follow(transcript)
            task.add_done_callback(lambda _: recorder.end(has_answer=not work.is_cancelled))
        return work

    async def _finish(self, turn: _BackgroundTurn) -> None:
        session, transcript = turn.session, turn.work.transcript
        try:
            while not self._has_ended(turn):
                before = time.monotonic()
                await asyncio.sleep(_POLL_SECONDS)
                if turn.work.waits_for_owner:
                    turn.waited += time.monotonic() - before
            is_cancelled = turn.work.is_cancelled
            if session.work is turn.work:  # Else a prompt has begun, and counts it with its own.
                session.work = None
                await self._book(turn, "cancelled" if is_cancelled else "end_turn")
            self.approvals.report_unasked(turn.request, session, transcript)
            is_report = bool(transcript.calls) or transcript.has_final_cost
            delay = turn.started - self._answered_at.get(turn.key, -math.inf)
            if not is_report and delay < _LATE_SECONDS[1]:  # The closing text of that turn.
                return
            has_more = any(call.runs_in_background for call in transcript.calls.values())
            if (
                turn.request in session.background_askers
                and (is_report or transcript.answer.text)
                and not has_more
            ):
                session.background_askers.remove(turn.request)
            if turn.request and not (is_cancelled or self.config.settings.no_final_text):
                await self._report(turn, turn.request)
        finally:
            self._running.discard(turn)
            self.attachments.remove(turn.id)

    def _has_ended(self, turn: _BackgroundTurn) -> bool:
        work, transcript, limits = turn.work, turn.work.transcript, self.config.limits
        now = time.monotonic()
        if now - turn.started - turn.waited > limits.max_turn_duration:
            self._cancel(turn)
        if work.is_cancelled or not turn.runtime.is_alive:
            work.cancel()
            return True
        if work.waiting:
            return False
        if transcript.has_final_cost or turn.session.work is not work:
            return True
        quiet = _LONG_QUIET_SECONDS if transcript.spec.ends_work_with_cost else _QUIET_SECONDS
        return not transcript.is_running_a_tool and now - transcript.heard_at > quiet

    async def _book(self, turn: _BackgroundTurn, stop_reason: str) -> None:
        session = turn.session
        measured = session.meter.measure(None, turn.work.transcript.request_number + 1)
        self.sessions.save_totals(turn.key, session)
        if measured.tokens.total_tokens or measured.cost:
            used = TurnUsage(
                key=turn.key,
                session=session,
                measured=measured,
                channel=turn.request.channel if turn.request else None,
                turn_id=turn.id,
                stop_reason=stop_reason,
                request=turn.request,
            )
            await self.spending.book(used)

    async def _report(self, turn: _BackgroundTurn, request: AgentRequest) -> None:
        chunks = turn.work.transcript.answer
        if not (chunks.text or chunks.pictures):
            return
        if turn.work.transcript.calls:  # One of them may have posted it.
            posted = await self.publisher.posted_since(request.channel, turn.began[0])
            if any(x.order >= turn.began and request.shares_thread_with(x) for x in posted):
                return
        await self.publisher.answer(request, await self.attachments.answer_of(turn.id, chunks))
