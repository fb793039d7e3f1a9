"""The parts that serve a harness's tasks, put together."""

from collections.abc import Callable

from buzz_agents.harness.acp.pool import RuntimePool
from buzz_agents.harness.activity.log import ActivityLog
from buzz_agents.harness.approvals.waiting import WaitingCards
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.output.replaceable import ReplaceablePublisher
from buzz_agents.harness.scheduling.request import ConversationKey
from buzz_agents.harness.scheduling.scheduler import Scheduler
from buzz_agents.harness.tasks.controls import TaskControls
from buzz_agents.harness.tasks.idle import IdleTasks
from buzz_agents.harness.tasks.ports import TaskPorts
from buzz_agents.harness.tasks.recovery import TaskRecovery
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.tasks.reporting import TaskReporter
from buzz_agents.harness.tasks.shells import TaskShells
from buzz_agents.harness.tasks.turns import TaskTurns


class TaskService:
    def __init__(
        self,
        *,
        registry: TaskRegistry,
        pool: RuntimePool,
        scheduler: Scheduler,
        cards: WaitingCards,
        activity: ActivityLog,
        publisher: Publisher,
        replaceable: ReplaceablePublisher,
        background_tasks: BackgroundTasks,
        cancel: Callable[[ConversationKey], object],
        on_use: Callable[[], None],
    ) -> None:
        config, client, ledger = pool.config, pool.sandbox_context.client, pool.ledger
        self.reporter = reporter = TaskReporter(
            config=config,
            state=client.state,
            ledger=ledger,
            registry=registry,
            scheduler=scheduler,
            cards=cards,
            replaceable=replaceable,
        )
        self.turns = turns = TaskTurns(
            config=config,
            people=client.state.people,
            sandbox_context=pool.sandbox_context,
            registry=registry,
            reporter=reporter,
            activity=activity,
            publisher=publisher,
            background_tasks=background_tasks,
        )
        cards.on_allowed = turns.note_allowed
        self.ports = ports = TaskPorts(
            pool=pool, registry=registry, reporter=reporter, on_use=on_use
        )
        self.idle = IdleTasks(
            config=config, pool=pool, registry=registry, reporter=reporter, turns=turns, ports=ports
        )
        self.shells = TaskShells(
            pool=pool,
            registry=registry,
            reporter=reporter,
            turns=turns,
            idle=self.idle,
            ports=ports,
            background_tasks=background_tasks,
        )
        self.controls = TaskControls(
            state=client.state,
            pool=pool,
            registry=registry,
            reporter=reporter,
            turns=turns,
            ports=ports,
            shells=self.shells,
            activity=activity,
            cancel=cancel,
        )
        self.recovery = TaskRecovery(
            client=client,
            publisher=publisher,
            registry=registry,
            reporter=reporter,
            idle=self.idle,
        )

    def stop(self) -> None:
        """End the shells, and take the ports out of the records, while these can still be sent."""
        self.shells.stop()
        self.ports.stop()
