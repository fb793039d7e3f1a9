"""The parts of a harness, put together: events go in through `Intake`, and turns come out."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from buzz_agents.harness import idleness, processes
from buzz_agents.harness.approvals import Approvals
from buzz_agents.harness.commands import Commands
from buzz_agents.harness.delegation import Delegation
from buzz_agents.harness.dispatcher import Dispatcher, Route
from buzz_agents.harness.intake import Command, Intake, Refusal
from buzz_agents.harness.keeper import Keeper
from buzz_agents.harness.ledger import Ledger
from buzz_agents.harness.marks import Marks
from buzz_agents.harness.observer import Observer
from buzz_agents.harness.outcomes import Outcomes
from buzz_agents.harness.pool import Pool
from buzz_agents.harness.recall import Recall
from buzz_agents.harness.request import Request
from buzz_agents.harness.settings import Settings
from buzz_agents.harness.sweeper import Sweeper
from buzz_agents.harness.turns import HEARTBEAT, Turns
from buzz_agents.harness.voice import Voice
from buzz_core.client import notices
from buzz_core.client.conversation import Conversation
from buzz_core.client.member import Member
from buzz_core.errors import Refused
from buzz_core.nostr import Event
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import jobs, mentions, messages, reactions, tags
from buzz_core.protocol.agents import QUEUED
from buzz_core.protocol.kinds import DELETE_KINDS, MESSAGE_KINDS, Kind
from buzz_core.protocol.messages import Standing

log = logging.getLogger(__name__)

_GOODBYE_SECONDS = 8
_TICK_SECONDS = 1
_JOB_CHECK_SECONDS = 60
_REFUSALS_PER_MINUTE = 10


class Harness:
    def __init__(
        self,
        settings: Settings,
        member: Member,
        ledger: Ledger,
        keeper: Keeper,
        started: tags.Order,
    ) -> None:
        self.shut_down_by_owner = False
        self._settings, self._member, self._ledger = settings, member, ledger
        self._keeper, self._started = keeper, started
        self._is_leaving_idle = False
        self._tasks: set[asyncio.Task[object]] = set()
        self._ending: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._refusals: deque[tuple[float, object]] = deque(maxlen=_REFUSALS_PER_MINUTE)
        voice = Voice(member)
        approvals = Approvals(settings, member, voice, self._spawn)
        parts = (Pool(settings, ledger), voice, approvals, Observer(settings, member, voice))
        recall = Recall(settings, member.lookup.bridge)
        self._turns = Turns(settings, member, ledger, *parts, recall, self._spawn)
        self._outcomes = Outcomes(settings, ledger, voice, Marks(member, voice, ledger))
        self._delegation = Delegation(member, ledger, voice)
        self._dispatcher = Dispatcher(self._turns, self._outcomes, self._delegation, self._router())
        self._commands = Commands(self._turns, self._outcomes, self._dispatcher, self._shut_down)
        self._intake = Intake(settings, member, ledger)
        self._sweeper = Sweeper(
            member,
            ledger,
            self._dispatcher,
            settings.poll_interval,
            partial(self._take, is_live=False),
        )
        self._notices: asyncio.Queue[notices.Notice] = asyncio.Queue()

    async def run(self) -> None:
        self._member.listen(self._notices.put_nowait)
        pulse = self._delegation.keep_alive(self._dispatcher.held)
        chores = (self._keeper.run(self._sweeper.caught_up), processes.reap_orphans())
        listening = [
            self._job(job)
            for job in (self._listen(), self._sweeper.run(), self._keep_time(), pulse, *chores)
        ]
        speaking = [
            self._job(job) for job in (self._outcomes.marks.run(), self._turns.observer.run())
        ]
        self._turns.observer.tell("harness_started", {})
        self._spawn(self._turns.approvals.withdraw_leftovers())
        self._dispatcher.dispatch()
        try:
            await self._ending
        finally:
            for job in listening:
                job.cancel()
            await self._wind_down()
            for job in (*speaking, *self._tasks):
                job.cancel()

    def stop(self) -> None:
        if not self._ending.done():
            self._ending.set_result(None)

    def _router(self) -> Route | None:
        if self._settings.route_team is None:
            return None
        from buzz_agents.harness.routing import Routing  # Late: few agents are routers.

        return Routing(self._settings.route_team, self._turns, self._delegation).handle

    def _shut_down(self) -> None:
        self.shut_down_by_owner = True
        self.stop()

    async def _wind_down(self) -> None:
        """A turn that is cut short stays open in the ledger, so the next start takes it up."""
        self._outcomes.marks.set(self._dispatcher.close(), QUEUED)
        with suppress(TimeoutError):
            async with asyncio.timeout(_GOODBYE_SECONDS):
                while self._tasks:
                    await asyncio.wait(self._tasks)
                await self._outcomes.marks.is_done.wait()
        settings = self._settings
        try:
            if self._is_leaving_idle and settings.owner:
                seconds = settings.exit_after_inactivity
                await idleness.say_goodbye(self._member, settings.owner, seconds)
            await self._keeper.flush()
        finally:
            await self._turns.pool.stop(even_if_busy=True)

    def _job(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
        """A part that fails ends the harness. Limping on would leave mentions unanswered."""

        def ended(task: asyncio.Task[object]) -> None:
            failure = None if task.cancelled() else task.exception()
            if isinstance(failure, Refused):
                log.warning("%s", failure)
            elif failure and not self._ending.done():
                self._ending.set_exception(failure)

        task = asyncio.create_task(work)
        task.add_done_callback(ended)
        return task

    def _spawn(self, work: Coroutine[Any, Any, object]) -> None:
        self._tasks.add(task := self._job(work))
        task.add_done_callback(self._tasks.discard)

    async def _listen(self) -> None:
        self._leave_lost_channels()
        while True:
            match await self._notices.get():
                case notices.Heard(channel, event):
                    self._take(channel, event, is_live=True)
                case notices.FrameArrived(event):
                    self._commands.control(event)
                case notices.ChannelFollowed(channel):
                    self._sweeper.note_gap(channel)
                case notices.ChannelsChanged():
                    self._leave_lost_channels()
                    self._outcomes.marks.thaw()
                    self._dispatcher.dispatch()
                case notices.LinkChanged():
                    log.info("%s", self._member.offline_reason or "Connected again")
                    self._dispatcher.dispatch()

    async def _keep_time(self) -> None:
        settings, beat_at = self._settings, time.monotonic() + self._settings.heartbeat_interval
        check_at = 0.0
        while (
            settings.heartbeat_interval
            or settings.idle_pool_sleep
            or settings.exit_after_inactivity
        ):
            await asyncio.sleep(_TICK_SECONDS)
            now = time.monotonic()
            if self._may_leave and now >= check_at:
                if await idleness.awaits_jobs(self._member):
                    check_at = now + min(settings.exit_after_inactivity, _JOB_CHECK_SECONDS)
                elif self._may_leave:  # Work may have come while it asked.
                    log.info("It has had nothing to do for %d seconds, so it exits", self._idle_for)
                    self._is_leaving_idle = True
                    self.stop()
                    return
            if settings.heartbeat_interval and settings.owner and now >= beat_at:
                beat_at = now + settings.heartbeat_interval
                self._dispatcher.beat()
            elif 0 < settings.idle_pool_sleep <= self._idle_for:
                await self._turns.pool.stop()

    @property
    def _idle_for(self) -> float:
        return time.monotonic() - self._dispatcher.last_active if self._dispatcher.is_idle else 0

    @property
    def _may_leave(self) -> bool:
        """What it has yet to read may be work, unless there is no relay to read it from."""
        is_reading = bool(self._dispatcher.behind or self._delegation.endings_in_hand)
        is_due = 0 < self._settings.exit_after_inactivity <= self._idle_for
        return is_due and not (is_reading and not self._member.offline_reason)

    def _submit(self, request: Request) -> None:
        if self._keeper.is_owed(request):
            self._dispatcher.submit(request)

    def _leave_lost_channels(self) -> None:
        known = self._member.conversations
        for channel in self._ledger.channels():
            if channel != HEARTBEAT and not (
                channel in known and self._member.is_member(known[channel])
            ):
                waiting = self._dispatcher.take_waiting(lambda x, lost=channel: x.channel == lost)  # type: ignore[misc]
                self._outcomes.settle([*(self._dispatcher.stop_turn(channel) or ()), *waiting])
                self._turns.pool.drop_session(channel)
                self._ledger.forget_channel(channel)

    def _take(self, channel: str, event: Event, *, is_live: bool) -> None:
        conversation = self._member.conversations.get(channel)
        if conversation is None or not self._member.is_member(conversation):
            return
        if event.kind == Kind.JOB_REQUEST:
            self._delegation.note_request(event)
        if event.kind in DELETE_KINDS:
            self._take_deletion(event)
        elif event.id in self._ledger:
            return
        elif event.kind in jobs.ENDINGS:
            dispatcher = self._dispatcher
            if event.pubkey != self._member.me:
                self._outcomes.settle(dispatcher.drop_job(jobs.id_in(event)))
            self._spawn(self._delegation.gather(event, self._submit, dispatcher.turn_over))
        elif event.kind == Kind.EDIT:
            self._take_edit(conversation, event)
        else:
            is_stale = not is_live and self._predates_start(event)
            self._act_on(conversation, event, event.content, is_stale=is_stale)

    def _predates_start(self, event: Event) -> bool:
        """A sender whose clock is ahead must not stop a new launch with an old `!shutdown`."""
        is_ahead = event.created_at > time.time() and not self._sweeper.caught_up.is_set()
        return is_ahead or tags.order_of(event) < self._started

    def _act_on(
        self, conversation: Conversation, event: Event, text: str, *, is_stale: bool
    ) -> None:
        intake, is_job = self._intake, event.kind == Kind.JOB_REQUEST
        match (
            intake.read_job(conversation, event)
            if is_job
            else intake.read(conversation, event, text)
        ):
            case Command() as command:
                if not is_stale or self._keeper.is_owed(command.request):
                    self._commands.obey(command, is_stale=is_stale)
                return
            case Refusal(why, request):
                if self._keeper.is_owed(request):
                    self._refuse(request, why)
                return
            case Request() as request:
                self._submit(request)
        notes = self._ledger.notes(conversation.id)
        if notes.agent_turns and tags.order_of(event) > notes.last_turn_at:  # noqa: SIM102
            if self._intake.is_person(conversation, event) and not self._intake.why_refused(
                conversation, event
            ):
                self._dispatcher.resume(conversation.id)

    def _refuse(self, request: Request, why: str) -> None:
        """Say why, but not so often that a stranger could make the agent flood a channel."""
        if request.job:  # Whoever waits for it must always be told.
            self._spawn(self._outcomes.end([request], why, Standing.REFUSED))
            return
        self._ledger.settle([request.id])
        now, place = time.monotonic(), (request.author, request.answer_thread, why)
        recent = [where for at, where in self._refusals if now - at < 60]
        if place not in recent and len(recent) < _REFUSALS_PER_MINUTE:
            self._refusals.append((now, place))
            self._spawn(self._turns.voice.notice(request, why, Standing.REFUSED))

    def _take_deletion(self, deletion: Event) -> None:
        targets, is_moderated = tags.targets_of(deletion), deletion.kind == Kind.MODERATE
        if deletion.pubkey != self._member.me:
            self._outcomes.settle(
                self._dispatcher.take_waiting(
                    lambda x: x.id in targets and (is_moderated or x.author == deletion.pubkey)
                )
            )

    def _take_edit(self, conversation: Conversation, edit: Event) -> None:
        """A request that waits gets the new text. A message that now names the agent is one."""

        async def reconsider(target: str) -> None:
            fetch = partial(self._member.lookup.bridge.query, messages.by_id(target))
            for event in await self._turns.voice.insist(fetch):
                is_same = (event.id, event.pubkey, tags.channel_of(event)) == (
                    target,
                    edit.pubkey,
                    conversation.id,
                )
                # The ledger forgets old requests, and mending a typo in one does not ask it again.
                was_request = me.key in tags.people_of(event) or any(
                    mentions.find(event.content, [me])
                )
                is_new = target not in self._ledger and not was_request
                if is_same and is_new and event.kind in MESSAGE_KINDS:
                    self._act_on(conversation, event, edit.content, is_stale=True)
            if target not in self._ledger:  # Else a new disk needs the edit to find the request.
                self._ledger.settle([edit.id])

        target, me = reactions.target_of(edit) or "", self._member.people[self._member.me]
        if target in self._ledger:
            if not self._intake.command_in(conversation, edit.content):
                self._dispatcher.amend(target, edit.pubkey, edit.content)
        elif is_hex_id(target) and any(mentions.find(edit.content, [me])):
            self._spawn(reconsider(target))
