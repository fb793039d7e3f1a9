"""Make the parts of a harness, and give each the others that it needs."""

from random import Random
from typing import TYPE_CHECKING

from buzz_agents.config.settings import Handling
from buzz_agents.harness.acp.pool import RuntimePool
from buzz_agents.harness.activity.log import ActivityLog
from buzz_agents.harness.approvals.broker import ApprovalBroker
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.events.classifier import EventClassifier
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
from buzz_agents.harness.output.outcomes import OutcomePublisher
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.output.replaceable import ReplaceablePublisher
from buzz_agents.harness.output.status_reactions import StatusReactions
from buzz_agents.harness.pipeline.dispatcher import TurnDispatcher
from buzz_agents.harness.pipeline.event_handler import EventHandler
from buzz_agents.harness.pipeline.notification_handler import NotificationHandler
from buzz_agents.harness.pipeline.turns import RunningTurns
from buzz_agents.harness.review.service import ReviewService
from buzz_agents.harness.sandboxing.sandbox import SandboxContext
from buzz_agents.harness.sandboxing.unfinished_watch import RenamedFile
from buzz_agents.harness.scheduling.request import AgentRequest, ConversationKey
from buzz_agents.harness.scheduling.scheduler import Scheduler, SchedulerPolicy
from buzz_agents.harness.state.checkpoint_sync import CheckpointSync
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.state.post_tags import RequestTagger
from buzz_agents.harness.state.term import LeaseTerm
from buzz_agents.harness.tasks.job_tasks import JobTasks
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.tasks.service import TaskService
from buzz_agents.harness.turn.attachments import Attachments
from buzz_agents.harness.turn.background import BackgroundWork
from buzz_agents.harness.turn.progress import TurnProgress
from buzz_agents.harness.turn.runner import TurnRunner
from buzz_agents.harness.turn.session_manager import SessionManager
from buzz_agents.harness.turn.spending import SpendRecorder
from buzz_agents.harness.verification.verifier import Verifier
from buzz_core.client.live_client import LiveClient
from buzz_core.protocol import tags
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.agents.usage import Spend

if TYPE_CHECKING:
    from buzz_agents.harness.jobs.routing import JobRouter


class HarnessParts:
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
        self.config = config
        self.client = client
        self.ledger = ledger
        self.checkpoint_sync = checkpoint_sync
        self.term = term
        self.background_tasks = BackgroundTasks()
        chains = {id_: ledger.channel(id_).agent_turns for id_ in ledger.channels()}
        self.scheduler = Scheduler(_policy(config), chains=chains, random=Random())
        self.registry = TaskRegistry(config=config, state=client.state, ledger=ledger)
        self._make_output()
        self._make_turn_parts(renamed_at_start)
        self._make_task_parts()
        self._make_input(started)
        self._make_pipeline()

    def _make_output(self) -> None:
        config, client, ledger, term = self.config, self.client, self.ledger, self.term
        self.moderation = ModerationWait(config.settings.poll_interval, self._on_moderation)
        self.post_tags = RequestTagger(ledger)
        self.publisher = Publisher(
            client=client,
            term=term,
            inherited=self.checkpoint_sync.dated_ahead,
            tag_post=self.post_tags.add_to,
            moderation=self.moderation,
        )
        self.replaceable = ReplaceablePublisher(client=client, publisher=self.publisher)
        self.reactions = StatusReactions(
            client=client, ledger=ledger, term=term, moderation=self.moderation
        )
        self.observer = Observer(config=config, client=client, publisher=self.publisher, term=term)
        self.outcomes = OutcomePublisher(
            config=config,
            ledger=ledger,
            publisher=self.publisher,
            reactions=self.reactions,
            background_tasks=self.background_tasks,
        )

    def _make_turn_parts(self, renamed_at_start: list[RenamedFile]) -> None:
        config, client, ledger, term = self.config, self.client, self.ledger, self.term
        self.approvals = ApprovalBroker(
            config=config,
            client=client,
            ledger=ledger,
            scheduler=self.scheduler,
            publisher=self.publisher,
            term=term,
            background_tasks=self.background_tasks,
            schedule=self._schedule,
            steer=lambda *args: self.turns.tell(*args),
            keep_session=lambda scheduled: self.runner.keep_session(self.turns.active[scheduled]),
            is_planning=self._is_held_to_planning,
            checkout_of=self.registry.checkout_of,
        )
        sandbox_context = SandboxContext(
            config=config,
            client=client,
            term=term,
            approvals=self.approvals,
            tag_post=self.post_tags.add_to,
            renamed_at_start=renamed_at_start,
        )
        self.pool = RuntimePool(
            sandbox_context=sandbox_context,
            ledger=ledger,
            request_in=self.request_in,
            checkout_of=self.registry.checkout_of,
            on_excess=self.outcomes.tell_excess,
        )
        self.sessions = SessionManager(
            config=config,
            client=client,
            ledger=ledger,
            pool=self.pool,
            publisher=self.publisher,
            observer=self.observer,
        )
        self.spending = SpendRecorder(
            config=config,
            ledger=ledger,
            publisher=self.publisher,
            background_tasks=self.background_tasks,
            on_booked=lambda key, spend: self.task_service.turns.book(key, spend),
        )
        attachments = Attachments(client.http, config.attachments)
        self.activity = ActivityLog(
            config=config,
            client=client,
            publisher=self.publisher,
            replaceable=self.replaceable,
            background_tasks=self.background_tasks,
            granted=self.approvals.granted,
        )
        self.background = BackgroundWork(
            config=config,
            activity=self.activity,
            sessions=self.sessions,
            approvals=self.approvals,
            spending=self.spending,
            attachments=attachments,
            publisher=self.publisher,
            observer=self.observer,
            background_tasks=self.background_tasks,
        )
        self.progress = TurnProgress(
            config=config,
            client=client,
            publisher=self.publisher,
            observer=self.observer,
            activity=self.activity,
        )
        self.runner = TurnRunner(
            config=config,
            sandbox_context=sandbox_context,
            client=client,
            ledger=ledger,
            sessions=self.sessions,
            approvals=self.approvals,
            background=self.background,
            spending=self.spending,
            attachments=attachments,
            publisher=self.publisher,
            progress=self.progress,
            term=term,
            huddle_sections=lambda requests: self.huddles.prompt_sections(requests),
        )

    def _make_task_parts(self) -> None:
        self.task_service: TaskService = TaskService(
            registry=self.registry,
            pool=self.pool,
            scheduler=self.scheduler,
            cards=self.approvals.waiting,
            activity=self.activity,
            publisher=self.publisher,
            replaceable=self.replaceable,
            background_tasks=self.background_tasks,
            cancel=lambda key: self.notifications.cancel_for_discard(key),
            on_use=lambda: self.idle.note_activity(),
        )
        self.review = ReviewService(
            self.task_service,
            self.publisher,
            self.background_tasks,
            lambda: self.idle.note_activity(),
        )
        turns = self.task_service.turns
        self.job_tasks = JobTasks(
            pool=self.pool,
            registry=self.registry,
            reporter=self.task_service.reporter,
            turns=turns,
            cancel=lambda key: self.notifications.cancel(key),
        )
        self.task_service.idle.on_released = self.background.forget
        self.delegation = Delegation(
            client=self.client,
            ledger=self.ledger,
            publisher=self.publisher,
            checkouts=turns.jobs,
            cancels=JobCancels(turns.jobs.lookups),
        )
        self.router = self._load_router()

    def _make_input(self, started: tags.Order) -> None:
        config, client, ledger, term = self.config, self.client, self.ledger, self.term
        self.classifier = EventClassifier(
            config=config,
            client=client,
            ledger=ledger,
            registry=self.registry,
            left_open=self.checkpoint_sync.left_open,
        )
        self.verifier = Verifier(client=client, ledger=ledger)
        self.lookups = EventLookups(
            client=client,
            ledger=ledger,
            classifier=self.classifier,
            verifier=self.verifier,
            background_tasks=self.background_tasks,
        )
        self.reader = ChannelReader(
            client=client,
            ledger=ledger,
            lookups=self.lookups,
            started=started,
            left_open=self.checkpoint_sync.left_open,
            poll_seconds=config.settings.poll_interval,
            receive=lambda *args: self.events.receive(*args),
            on_up_to_date=self._schedule,
        )
        self.owner_commands = OwnerCommands(
            ledger=ledger,
            registry=self.registry,
            scheduler=self.scheduler,
            sessions=self.sessions,
            approvals=self.approvals,
            publisher=self.publisher,
            background=self.background,
            job_cancels=self.delegation.cancels,
            term=term,
            background_tasks=self.background_tasks,
        )
        self.owner_controls = OwnerControls(
            config=config,
            state=client.state,
            ledger=ledger,
            commands=self.owner_commands,
            registry=self.registry,
            task_controls=self.review,
            sessions=self.sessions,
            observer=self.observer,
            background_tasks=self.background_tasks,
        )
        self.idle: IdleMonitor = IdleMonitor(
            config=config,
            client=client,
            scheduler=self.scheduler,
            pool=self.pool,
            reader=self.reader,
            background=self.background,
            delegation=self.delegation,
            background_tasks=self.background_tasks,
        )
        links = HarnessLinks(
            config=config,
            client=client,
            ledger=ledger,
            classifier=self.classifier,
            publisher=self.publisher,
            background_tasks=self.background_tasks,
            handle=lambda classified: self.events.handle(classified),
            is_open=lambda id_: any(x.id == id_ for x in self.scheduler.open_requests()),
            note_activity=self.idle.note_activity,
        )
        self.huddles: HuddleService = HuddleService(links)

    def _make_pipeline(self) -> None:
        config, client, ledger, term = self.config, self.client, self.ledger, self.term
        self.turns: RunningTurns = RunningTurns(
            state=client.state,
            ledger=ledger,
            term=term,
            scheduler=self.scheduler,
            pool=self.pool,
            runner=self.runner,
            progress=self.progress,
            outcomes=self.outcomes,
            moderation=self.moderation,
            task_service=self.task_service,
            delegation=self.delegation,
            router=self.router,
            idle=self.idle,
            background_tasks=self.background_tasks,
            schedule=self._schedule,
        )
        self.dispatcher: TurnDispatcher = TurnDispatcher(
            config=config,
            state=client.state,
            ledger=ledger,
            scheduler=self.scheduler,
            turns=self.turns,
            reader=self.reader,
            approvals=self.approvals,
            sessions=self.sessions,
            publisher=self.publisher,
            reactions=self.reactions,
            observer=self.observer,
            outcomes=self.outcomes,
            moderation=self.moderation,
            post_tags=self.post_tags,
            delegation=self.delegation,
            task_service=self.task_service,
            background_tasks=self.background_tasks,
        )
        self.events: EventHandler = EventHandler(
            state=client.state,
            ledger=ledger,
            checkpoint_sync=self.checkpoint_sync,
            classifier=self.classifier,
            lookups=self.lookups,
            verifier=self.verifier,
            scheduler=self.scheduler,
            dispatcher=self.dispatcher,
            turns=self.turns,
            owner_commands=self.owner_commands,
            approvals=self.approvals,
            background=self.background,
            activity=self.activity,
            outcomes=self.outcomes,
            post_tags=self.post_tags,
            delegation=self.delegation,
            job_tasks=self.job_tasks,
            task_service=self.task_service,
            huddles=self.huddles,
            background_tasks=self.background_tasks,
        )
        self.notifications: NotificationHandler = NotificationHandler(
            state=client.state,
            ledger=ledger,
            scheduler=self.scheduler,
            dispatcher=self.dispatcher,
            owner_commands=self.owner_commands,
            owner_controls=self.owner_controls,
            approvals=self.approvals,
            pool=self.pool,
            reactions=self.reactions,
            delegation=self.delegation,
            job_tasks=self.job_tasks,
            huddles=self.huddles,
            idle=self.idle,
            background_tasks=self.background_tasks,
        )

    def _load_router(self) -> "JobRouter | None":
        if self.config.route_team is None:
            return None
        # Late: few agents are routers.
        from buzz_agents.harness.jobs.route_choice import RouteChooser
        from buzz_agents.harness.jobs.routing import JobRouter

        return JobRouter(
            config=self.config,
            client=self.client,
            ledger=self.ledger,
            publisher=self.publisher,
            delegation=self.delegation,
            chooser=RouteChooser(config=self.config, ledger=self.ledger, spending=self.spending),
        )

    # Callbacks into parts that are made later than their callers.

    def _schedule(self) -> None:
        self.dispatcher.schedule()

    def _on_moderation(self) -> None:
        if not self.background_tasks.stopped.done():
            self._schedule()

    def request_in(self, key: ConversationKey) -> AgentRequest | None:
        """Return the request that a conversation's turn, or else its background work, is for."""
        if scheduled := self.scheduler.turns.get(key):
            return self.turns.active[scheduled].asker
        return self.background.request_in(key)

    def _is_held_to_planning(self, key: ConversationKey) -> bool:
        if session := self.pool.session_of(key):
            return self.sessions.is_held_to_planning(key, session)
        return OptionKind.MODE in self.ledger.choices_in(key)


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
