"""From a mention to its reply, in four steps that this file holds in order.

- Classify the event: a request, an owner's command, a refusal, an edit or a deletion.
- Schedule: tell the `Scheduler`, and carry out the commands that it returns.
- Run the turn: prompt the runtime, which posts its answer with `buzz`.
- Publish the outcome: the closing text, or why there is no answer.
"""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress
from datetime import date
from functools import partial
from random import Random
from typing import TYPE_CHECKING

from buzz_agents.config.settings import Handling
from buzz_agents.harness import message_dates, processes
from buzz_agents.harness.acp.failures import CutShort
from buzz_agents.harness.acp.pool import RuntimePool
from buzz_agents.harness.activity.log import ActivityLog
from buzz_agents.harness.approvals.broker import ApprovalBroker
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.events.classifier import (
    Classified,
    EditedMention,
    EventClassifier,
    HumanMessage,
    JobEnding,
    MessageDeletion,
    MessageEdit,
    ReceivedCommand,
    RefusedRequest,
    UnverifiedPost,
)
from buzz_agents.harness.events.lookups import EventLookups
from buzz_agents.harness.events.owner_commands import OwnerCommands
from buzz_agents.harness.events.owner_controls import OwnerControls
from buzz_agents.harness.events.reader import ChannelReader
from buzz_agents.harness.huddles.links import HarnessLinks
from buzz_agents.harness.huddles.service import HuddleService
from buzz_agents.harness.idle import IdleMonitor
from buzz_agents.harness.jobs.cancels import JobCancels
from buzz_agents.harness.jobs.delegation import Delegation
from buzz_agents.harness.output.moderation_wait import ModerationWait
from buzz_agents.harness.output.observer import Observer
from buzz_agents.harness.output.outcomes import OutcomePublisher, describe_failure
from buzz_agents.harness.output.publisher import ClosingAnswer, Publisher
from buzz_agents.harness.output.replaceable import ReplaceablePublisher
from buzz_agents.harness.output.status_reactions import StatusReactions
from buzz_agents.harness.review.service import ReviewService
from buzz_agents.harness.sandboxing.sandbox import SandboxContext
from buzz_agents.harness.sandboxing.unfinished_watch import RenamedFile
from buzz_agents.harness.scheduling import commands
from buzz_agents.harness.scheduling.commands import ScheduledTurn, TurnState
from buzz_agents.harness.scheduling.request import (
    HEARTBEAT,
    AgentRequest,
    ConversationKey,
    RequestState,
)
from buzz_agents.harness.scheduling.scheduler import (
    Scheduler,
    SchedulerInputs,
    SchedulerPolicy,
    TurnResult,
)
from buzz_agents.harness.state.checkpoint_sync import CheckpointSync
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.post_tags import PostTags
from buzz_agents.harness.state.term import LeaseTerm
from buzz_agents.harness.tasks import erasing
from buzz_agents.harness.tasks.job_tasks import JobTasks
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.tasks.service import TaskService
from buzz_agents.harness.turn.active_turn import ActiveTurn
from buzz_agents.harness.turn.attachments import Attachments
from buzz_agents.harness.turn.background import BackgroundWork
from buzz_agents.harness.turn.progress import TurnProgress
from buzz_agents.harness.turn.runner import TurnRunner
from buzz_agents.harness.turn.session_manager import SessionManager
from buzz_agents.harness.turn.spending import SpendRecorder
from buzz_agents.harness.verification.verifier import Verifier
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.errors import StorageError
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.agents.observer import HARNESS_STARTED, HarnessReport
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.agents.usage import Spend

if TYPE_CHECKING:
    from buzz_agents.harness.jobs.routing import JobRouter

log = logging.getLogger(__name__)

_WIND_DOWN_SECONDS = 8
_NO_DISK = (
    "I cannot write to my disk, which may be full, so I am stopping. I will take this up when my "
    "owner has made room and started me again."
)


class Harness:
    def __init__(
        self,
        *,
        config: HarnessConfig,
        client: LiveClient,
        ledger: Ledger,
        checkpoint_sync: CheckpointSync,
        term: LeaseTerm,
        started: tags.Order,
        renamed_at_start: list[RenamedFile],
    ) -> None:
        self._config = config
        self._client = client
        self._ledger = ledger
        self._checkpoint_sync = checkpoint_sync
        self._term = term
        self._turns: dict[ScheduledTurn, ActiveTurn] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._background_tasks = BackgroundTasks()

        self._moderation = ModerationWait(config.settings.poll_interval, self._on_moderation)
        self._post_tags = PostTags(ledger)
        self._publisher = Publisher(
            client=client,
            term=term,
            inherited=checkpoint_sync.dated_ahead,
            tag_post=self._post_tags.add_to,
            moderation=self._moderation,
        )
        self._replaceable = ReplaceablePublisher(client=client, publisher=self._publisher)
        self._reactions = StatusReactions(
            client=client, ledger=ledger, term=term, moderation=self._moderation
        )
        self._observer = Observer(
            config=config, client=client, publisher=self._publisher, term=term
        )
        self._outcomes = OutcomePublisher(
            config=config,
            ledger=ledger,
            publisher=self._publisher,
            reactions=self._reactions,
            background_tasks=self._background_tasks,
        )

        chains = {id_: ledger.channel(id_).agent_turns for id_ in ledger.channels()}
        self._scheduler = Scheduler(_policy(config), chains=chains, random=Random())

        registry = TaskRegistry(config=config, state=client.state, ledger=ledger)
        self._approvals = ApprovalBroker(
            config=config,
            client=client,
            ledger=ledger,
            scheduler=self._scheduler,
            publisher=self._publisher,
            term=term,
            background_tasks=self._background_tasks,
            schedule=self._schedule,
            steer=self._tell,
            keep_session=lambda scheduled: self._runner.keep_session(self._turns[scheduled]),
            is_planning=self._is_held_to_planning,
            checkout_of=registry.checkout_of,
        )
        sandbox_context = SandboxContext(
            config=config,
            client=client,
            term=term,
            approvals=self._approvals,
            tag_post=self._post_tags.add_to,
            renamed_at_start=renamed_at_start,
        )
        self._pool = RuntimePool(
            sandbox_context=sandbox_context,
            ledger=ledger,
            request_in=self.request_in,
            checkout_of=registry.checkout_of,
            on_excess=self._outcomes.tell_excess,
        )
        self._sessions = SessionManager(
            config=config,
            client=client,
            ledger=ledger,
            pool=self._pool,
            publisher=self._publisher,
            observer=self._observer,
        )
        spending = SpendRecorder(
            config=config,
            ledger=ledger,
            publisher=self._publisher,
            background_tasks=self._background_tasks,
            on_booked=lambda key, spend: self._task_service.turns.book(key, spend),
        )
        attachments = Attachments(client.http, config.attachments)
        self._activity = ActivityLog(
            config=config,
            client=client,
            publisher=self._publisher,
            replaceable=self._replaceable,
            background_tasks=self._background_tasks,
            granted=self._approvals.granted,
        )
        self._background = BackgroundWork(
            config=config,
            activity=self._activity,
            sessions=self._sessions,
            approvals=self._approvals,
            spending=spending,
            attachments=attachments,
            publisher=self._publisher,
            observer=self._observer,
            background_tasks=self._background_tasks,
        )
        self._progress = TurnProgress(
            config=config,
            client=client,
            publisher=self._publisher,
            observer=self._observer,
            activity=self._activity,
        )
        self._runner = TurnRunner(
            config=config,
            sandbox_context=sandbox_context,
            client=client,
            ledger=ledger,
            sessions=self._sessions,
            approvals=self._approvals,
            background=self._background,
            spending=spending,
            attachments=attachments,
            publisher=self._publisher,
            progress=self._progress,
            term=term,
            huddle_sections=lambda requests: self._huddles.prompt_sections(requests),
        )
        self._task_service: TaskService = TaskService(
            registry=registry,
            pool=self._pool,
            scheduler=self._scheduler,
            cards=self._approvals.waiting,
            activity=self._activity,
            publisher=self._publisher,
            replaceable=self._replaceable,
            background_tasks=self._background_tasks,
            cancel=self._cancel_for_discard,
            on_use=lambda: self._idle.note_activity(),
        )
        self._review = ReviewService(
            self._task_service,
            self._publisher,
            self._background_tasks,
            lambda: self._idle.note_activity(),
        )
        turns = self._task_service.turns
        self._job_tasks = JobTasks(
            pool=self._pool,
            registry=registry,
            reporter=self._task_service.reporter,
            turns=turns,
            cancel=self._cancel,
        )
        self._task_service.idle.on_released = self._background.forget
        self._delegation = Delegation(
            client=client,
            ledger=ledger,
            publisher=self._publisher,
            checkouts=turns.jobs,
            cancels=JobCancels(turns.jobs.lookups),
        )
        self._router = self._load_router(spending)

        self._classifier = EventClassifier(
            config=config,
            client=client,
            ledger=ledger,
            registry=registry,
            left_open=checkpoint_sync.left_open,
        )
        self._verifier = Verifier(client=client, ledger=ledger)
        self._lookups = EventLookups(
            client=client,
            ledger=ledger,
            classifier=self._classifier,
            verifier=self._verifier,
            background_tasks=self._background_tasks,
        )
        self._reader = ChannelReader(
            client=client,
            ledger=ledger,
            lookups=self._lookups,
            started=started,
            left_open=checkpoint_sync.left_open,
            poll_seconds=config.settings.poll_interval,
            receive=self._receive,
            on_up_to_date=self._schedule,
        )
        self._owner_commands = OwnerCommands(
            ledger=ledger,
            registry=registry,
            scheduler=self._scheduler,
            sessions=self._sessions,
            approvals=self._approvals,
            publisher=self._publisher,
            background=self._background,
            job_cancels=self._delegation.cancels,
            term=term,
            background_tasks=self._background_tasks,
        )
        self._owner_controls = OwnerControls(
            config=config,
            state=client.state,
            ledger=ledger,
            commands=self._owner_commands,
            registry=registry,
            task_controls=self._review,
            sessions=self._sessions,
            observer=self._observer,
            background_tasks=self._background_tasks,
        )
        self._idle = IdleMonitor(
            config=config,
            client=client,
            scheduler=self._scheduler,
            pool=self._pool,
            reader=self._reader,
            background=self._background,
            delegation=self._delegation,
            background_tasks=self._background_tasks,
        )
        links = HarnessLinks(
            config=config,
            client=client,
            ledger=ledger,
            classifier=self._classifier,
            publisher=self._publisher,
            background_tasks=self._background_tasks,
            handle=self._handle,
            is_open=lambda id_: any(x.id == id_ for x in self._scheduler.open_requests()),
            note_activity=self._idle.note_activity,
        )
        self._huddles: HuddleService = HuddleService(links)

    async def run(self) -> None:
        """Pass each event to `_receive` until it is stopped, or a task fails."""
        start = self._background_tasks.start_service
        self._job_tasks.restore()
        inputs = [
            start(self._reader.subscription.run()),  # First, since it holds back unread channels.
            start(self._watch_client()),
            start(self._approvals.answers.run()),
            start(self._approvals.waiting.run()),
            start(self._start_heartbeats()),
            start(self._idle.run()),
            start(self._task_service.idle.run()),
            start(self._task_service.recovery.run()),
            start(self._job_tasks.run()),
            start(self._task_service.ports.run()),
            start(self._task_service.shells.run()),
            start(self._review.pull_requests.run()),
            start(self._review.conflicts.run()),
            start(self._delegation.keep_alive(self._scheduler.open_requests)),
            start(self._checkpoint_sync.run(self._reader.subscription.caught_up)),
            start(processes.reap_orphans()),
        ]
        outputs = [start(x.run()) for x in (self._reactions, self._observer, self._replaceable)]
        self._term.on_standbys.append(self._report)
        self._observer.tell(HARNESS_STARTED, {})
        self._activity.mend()
        left_open = self._ledger.open_requests()
        for request in left_open:
            self._classifier.assign_conversation(request)
            if request.prompted_at:
                message_dates.note(request.channel, request.prompted_at)
        self._scheduler.restore(left_open)
        self._approvals.waiting.restore(self._scheduler.waiting)
        try:
            await self._background_tasks.stopped
        except StorageError:
            self._background_tasks.spawn(
                self._publisher.notify(self._scheduler.open_requests(), _NO_DISK)
            )
            raise
        finally:
            for task in inputs:
                task.cancel()
            self._huddles.stop()
            try:
                await self._wind_down()
            finally:
                for task in outputs:
                    task.cancel()
                self._background_tasks.cancel()

    # Classify the event.

    def _receive(self, channel: str, event: Event, is_stale: bool) -> None:
        if event.pubkey == self._client.me:
            message_dates.note_own(channel, event)
        self._delegation.note_request(event)
        self._job_tasks.note(event)
        classified = self._classifier.classify(channel, event)
        if not is_stale:
            self._huddles.note(event, classified)
        if classified:
            self._handle(classified, is_stale)
        self._task_service.turns.other_work.note(event)  # Last, since it may have begun the task.

    def _handle(self, classified: Classified, is_stale: bool = True) -> None:
        """`is_stale` is for an event from before this start, or that had to be looked up."""
        is_unhandled = self._checkpoint_sync.is_unhandled
        match classified:
            case AgentRequest() as request:
                self._submit(request)
                if self._classifier.resets_agent_turns(request.channel, request.event):
                    self._scheduler.resume(request.channel)
            case ReceivedCommand() as order if not is_stale or is_unhandled(order.request):
                self._classifier.assign_conversation(order.request, is_command=True)
                self._post_tags.note_closed([order.request])
                self._owner_commands.obey(order, is_stale=is_stale)
            case RefusedRequest(request, why) if is_unhandled(request):
                self._post_tags.note_closed([request])
                self._outcomes.refuse(request, why)
            case HumanMessage(channel):
                self._scheduler.resume(channel)
            case MessageEdit() as edit:
                self._scheduler.edit(edit.edits, edit.text)
            case MessageDeletion() as deletion:
                self._scheduler.withdraw(deletion.deletes)
                self._background.withdraw(deletion.deletes)
                self._approvals.waiting.withdraw(deletion.deletes)
                self._activity.erase(deletion.event)
                reporter = self._task_service.reporter
                self._background_tasks.spawn(
                    erasing.erase(reporter, deletion.event, deletion.owner_of)
                )
            case JobEnding(event):
                self._end_job(event)
            case UnverifiedPost() | EditedMention():
                self._lookups.start(classified, then=self._handle)
        self._schedule()

    # Schedule.

    def _submit(self, request: AgentRequest) -> None:
        if not self._is_in(request.channel) or self._classifier.was_deleted(request):
            self._ledger.mark_handled([request.id])
        elif self._checkpoint_sync.is_unhandled(request):
            self._classifier.assign_conversation(request)
            self._scheduler.submit(request, self._inputs())
            self._schedule()

    def _schedule(self) -> None:
        """Call after telling the scheduler anything. It starts the turns that are now due."""
        self._carry_out_commands()  # First, since a request must be stored before it gets a turn.
        inputs = self._inputs()
        self._scheduler.dispatch(inputs)
        self._carry_out_commands()
        if self._timer:
            self._timer.cancel()
        if (due := self._scheduler.next_due(inputs.now)) is not None:
            delay = due - inputs.now
            self._timer = asyncio.get_running_loop().call_later(delay, self._schedule)
        self._delegation.wake()
        self._task_service.reporter.follow_scheduler()
        self._report()

    def _cancel(self, place: ConversationKey) -> None:
        self._owner_commands.cancel(place)
        self._schedule()

    def _cancel_for_discard(self, key: ConversationKey) -> None:
        if key.thread:
            self._background_tasks.spawn(self._delegation.cancels.cancel(key.channel, key.thread))
        self._background_tasks.spawn(self._job_tasks.keep_apart_from(key))
        self._cancel(key)

    def _inputs(self) -> SchedulerInputs:
        is_cut_off = self._client.state.offline_reason or self._moderation.reason
        return SchedulerInputs(
            now=time.time(),
            spent_today=self._ledger.spent_on(date.today()),
            is_online=self._approvals.answers.has_read and not is_cut_off,
            is_held=self._is_held,
        )

    def _is_held(self, channel: str) -> bool:
        is_closed = not self._is_in(channel) or self._is_archived(channel)
        return is_closed or channel in self._reader.behind

    def _carry_out_commands(self) -> None:
        """A full disk must not lose the other commands: the scheduler takes them as done."""
        failure = None
        for command in self._scheduler.take_commands():
            try:
                self._carry_out(command)
            except StorageError as error:
                failure = error
        if failure:
            raise failure

    def _carry_out(self, command: commands.SchedulerCommand) -> None:
        match command:
            case commands.SaveRequests(requests):
                self._ledger.save_requests(requests)
            case commands.SaveChain(channel, length):
                self._ledger.save_chain(channel, length)
            case commands.SetReaction(requests, emoji):
                self._reactions.set(requests, emoji)
            case commands.PostNotice(requests, notice):
                self._background_tasks.spawn(
                    self._publisher.notify(requests, notice.text, notice.status)
                )
            case commands.StartTurn(scheduled):
                self._turns[scheduled] = self._runner.begin(
                    scheduled, self._pool.lend(scheduled.key)
                )
                self._background_tasks.spawn(self._run_turn(self._turns[scheduled]))
            case commands.SteerTurn(scheduled, request):
                self._background_tasks.spawn(self._steer(self._turns[scheduled], request))
            case commands.CancelTurn(scheduled):
                self._turns[scheduled].cancel()
            case commands.EndRequests(requests, notice):
                self._approvals.forget(requests)
                self._post_tags.note_closed(requests)
                self._outcomes.end(requests, notice)
                self._task_service.reporter.note_end(requests, notice)
            case commands.WithdrawRequest(request):
                self._approvals.forget([request])
                self._outcomes.end([request], None)
                self._sessions.erase(request)

    # Run the turn.

    async def _run_turn(self, turn: ActiveTurn) -> None:
        try:
            await self._end_if_answered(turn)  # An earlier try may have got its answer out.
            work = None
            if turn.requests or turn.key == HEARTBEAT:
                work = turn.work = asyncio.create_task(self._work(turn))
                await asyncio.wait([work])
            result, cause = await self._publish_outcome(turn, work)
            await turn.spend()  # The next turn is checked against the budget.
        finally:
            self._runner.end(turn)
        del self._turns[turn.scheduled]
        if turn.key != HEARTBEAT:
            self._idle.note_activity()
        self._scheduler.turn_ended(turn.scheduled, result, cause, time.time())
        self._schedule()

    async def _work(self, turn: ActiveTurn) -> bool:
        """Return whether a reply is still due. A job and a router publish their own results."""

        async def answer_job() -> ClosingAnswer:
            await self._prompt_model(turn)
            return await self._runner.answer(turn)

        try:
            await self._term.confirmed()
            if self._router:
                await self._router.handle(turn.requests)
                return False
            if turn.requests and turn.requests[0].is_delegated:
                await self._delegation.work_on(turn.requests[0], answer_job, turn.spend)
                return False
            await self._prompt_model(turn)
            return True
        finally:
            self._scheduler.turn_returned(turn.scheduled)

    async def _prompt_model(self, turn: ActiveTurn) -> None:
        async with self._progress.showing(turn), self._task_service.turns.working(turn):
            prompt = await self._runner.prepare(turn)
            self._ledger.spend(prompt.day, Spend(turns=1))  # First, so a crash is not free.
            for request in turn.requests:
                if request.approvals.is_put_aside or not request.prompted_at:
                    request.prompted_at = message_dates.next_in(request.channel)
            self._scheduler.turn_prompted(turn.scheduled)
            self._schedule()
            await self._runner.send(turn, prompt)

    async def _steer(self, turn: ActiveTurn, request: AgentRequest) -> None:
        if request.state is RequestState.STEERING:
            request.prompted_at = message_dates.next_in(request.channel)
            self._ledger.save_requests([request])
            was_accepted = await self._runner.steer(turn, request)
            self._scheduler.steering_answered(turn.scheduled, request, was_accepted=was_accepted)
            self._schedule()

    async def _tell(self, scheduled: ScheduledTurn, text: str, with_rejection: bool) -> bool:
        is_prompting = scheduled.state is TurnState.PROMPTING and scheduled in self._turns
        return is_prompting and await self._runner.tell(
            self._turns[scheduled], text, with_rejection
        )

    def request_in(self, key: ConversationKey) -> AgentRequest | None:
        """Return the request that a conversation's turn, or else its background work, is for."""
        if scheduled := self._scheduler.turns.get(key):
            return self._turns[scheduled].asker
        return self._background.request_in(key)

    def _is_held_to_planning(self, key: ConversationKey) -> bool:
        if session := self._pool.session_of(key):
            return self._sessions.is_held_to_planning(key, session)
        return OptionKind.MODE in self._ledger.choices_in(key)

    # Publish the outcome.

    async def _publish_outcome(
        self, turn: ActiveTurn, work: asyncio.Task[bool] | None
    ) -> tuple[TurnResult, str]:
        """Mark the answered requests as ended. Return the result and cause for the rest."""
        if work is None or work.cancelled():
            return TurnResult.POSTPONED, ""
        failure = work.exception()
        cannot_post = self._is_archived(turn.key.channel) or self._moderation.reason
        if not turn.requests or cannot_post:
            return TurnResult.POSTPONED, ""
        if failure:
            if isinstance(failure, CutShort):
                await self._end_if_answered(turn)
            # With a full disk this stops the harness. The next start would try them again, so they
            # must not be said to have failed.
            self._ledger.save_requests(turn.requests)
            return describe_failure(failure)
        answered = turn.requests
        if work.result():
            get_answer = partial(self._runner.answer, turn)
            answered = await self._outcomes.reply(turn.scheduled, get_answer, turn.posts_from)
        self._scheduler.answered(turn.scheduled, answered)
        return TurnResult.FINISHED, ""

    async def _end_if_answered(self, turn: ActiveTurn) -> None:
        if answered := await self._outcomes.answered_before_cut_short(turn.requests):
            self._scheduler.answered(turn.scheduled, answered)
            self._schedule()

    # The end of a job, which may complete those that the agent gave out.

    def _end_job(self, ending: Event) -> None:
        if ending.pubkey != self._client.me:
            job_id = jobs.id_in(ending)
            self._scheduler.cancel(lambda x: x.job is not None and x.job.id == job_id)
        gather = self._delegation.gather(ending, self._submit_results, self._wait_for_turns)
        self._background_tasks.spawn(gather)

    def _submit_results(self, request: AgentRequest) -> None:
        if ending := self._verifier.job_ending(request.event, request.channel):
            request.event = ending
            self._submit(request)

    async def _wait_for_turns(self, published: Event) -> None:
        """Wait for the turns that may have published this event."""
        for turn in list(self._turns.values()):
            is_there = turn.key.channel == tags.channel_of(published)
            if is_there and turn.began <= tags.order_of(published):
                await turn.is_over.wait()

    def _load_router(self, spending: SpendRecorder) -> "JobRouter | None":
        if self._config.route_team is None:
            return None
        # Late: few agents are routers.
        from buzz_agents.harness.jobs.route_choice import RouteChooser
        from buzz_agents.harness.jobs.routing import JobRouter

        return JobRouter(
            config=self._config,
            client=self._client,
            ledger=self._ledger,
            publisher=self._publisher,
            delegation=self._delegation,
            chooser=RouteChooser(config=self._config, ledger=self._ledger, spending=spending),
        )

    # Changes of channels and of the connection, heartbeats, and stopping.

    async def _watch_client(self) -> None:
        queue: asyncio.Queue[notifications.Notification] = asyncio.Queue()
        channels_changed = asyncio.Event()

        def enqueue(notification: notifications.Notification) -> None:
            """Each change of channels is a look at them all, so one stands for a burst."""
            if isinstance(notification, notifications.ChannelsChanged):
                if channels_changed.is_set():
                    return
                channels_changed.set()
            queue.put_nowait(notification)

        self._client.state.listen(enqueue)
        self._forget_lost_channels()
        self._huddles.follow_channels()
        self._schedule()
        while True:
            match await queue.get():
                case notifications.FrameArrived(frame):
                    if self._owner_controls.obey(frame):
                        self._idle.note_activity()
                case notifications.DecisionArrived(event):
                    self._approvals.answers.receive(event)
                case notifications.ChannelsChanged():
                    channels_changed.clear()
                    self._forget_lost_channels()
                    self._huddles.follow_channels()
                    self._reactions.retry_deferred()
                case notifications.ConnectionChanged():
                    log.info("%s", self._client.state.offline_reason or "Connected again")
                    self._approvals.answers.note_gap()
                case _:
                    continue
            self._schedule()

    def _on_moderation(self) -> None:
        if not self._background_tasks.stopped.done():
            self._schedule()

    def _forget_lost_channels(self) -> None:
        self._approvals.waiting.withdraw(lambda request: not self._is_in(request.channel))
        with_requests = (request.channel for request in self._scheduler.open_requests())
        for channel in {*self._ledger.channels(), *with_requests} - {HEARTBEAT.channel}:
            if not self._is_in(channel):
                self._scheduler.forget_channel(channel)
                self._pool.drop_sessions(ConversationKey(channel).includes)
                self._ledger.forget_channel(channel)

    def _is_in(self, channel: str) -> bool:
        conversation = self._client.state.conversations.get(channel)
        return conversation is not None and self._client.state.is_member(conversation)

    def _is_archived(self, channel: str) -> bool:
        conversation = self._client.state.conversations.get(channel)
        return conversation is not None and conversation.channel.archived

    async def _start_heartbeats(self) -> None:
        while self._config.settings.heartbeat_interval and self._config.owner:
            await asyncio.sleep(self._config.settings.heartbeat_interval)
            self._scheduler.heartbeat(self._inputs())
            self._schedule()

    def _report(self) -> None:
        waiting = [x for x in self._scheduler.waiting if x.state is not RequestState.ASKING]
        report = HarnessReport(
            working_since={turn.key.channel: turn.began[0] for turn in self._turns.values()},
            waiting=dict(Counter(request.channel for request in waiting)),
            paused=sorted({x.channel for x in waiting if x.state is RequestState.PAUSED}),
            timed_out=self._moderation.reason,
        )
        self._observer.report(report)

    def stop(self) -> None:
        self._background_tasks.stop()

    @property
    def was_shut_down_by_owner(self) -> bool:
        return self._owner_commands.has_shut_down

    async def _wind_down(self) -> None:
        """A turn that is cut short stays open in the ledger, so the next start takes it up."""
        try:
            self._scheduler.stop_starting()
            self._task_service.stop()
            self._review.checks.stop_all()
            self._approvals.waiting.put_all_aside()
            self._scheduler.close()
            self._background.cancel(lambda key: True)
            self._carry_out_commands()
            if self._term.lost.is_set():  # Another harness may be answering, so say nothing.
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(_WIND_DOWN_SECONDS):
                    await self._background_tasks.finish()
                    await self._reactions.is_done.wait()
                    self._task_service.reporter.follow_scheduler()
                    await self._replaceable.sent()
            await self._idle.say_goodbye()
            await self._checkpoint_sync.flush()
        finally:
            await self._pool.stop(even_if_busy=True)


def _policy(config: HarnessConfig) -> SchedulerPolicy:
    return SchedulerPolicy(
        pool_size=config.turns_at_once,
        # A router's budget stops only its model, so that it still routes and passes results on.
        daily_budget=config.budget if config.route_team is None else Spend(),
        max_chain=config.limits.max_agent_turns,
        retry_delay=config.settings.retry_delay,
        handling=config.handling if config.route_team is None else Handling.QUEUE,
        drops_when_busy=config.settings.dedup == "drop",
        owner=config.owner,
    )
