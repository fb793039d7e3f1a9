"""What a receipt says of this agent's part in a task."""

from collections import Counter
from collections.abc import Iterable

from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.tasks.task import AgentTask
from buzz_agents.harness.turn.active_turn import ActiveTurn
from buzz_core.protocol.agents.permits import Permit
from buzz_core.protocol.tasks.receipts import Contribution


def note_grants(task: AgentTask, permits: Iterable[Permit]) -> None:
    task.stored.granted = tuple(sorted({*task.stored.granted, *permits}))


def of_turn(config: HarnessConfig, task: AgentTask, turn: ActiveTurn) -> Contribution:
    # The command of a runtime that we do not know may be private.
    runtime = (turn.prompted.prompt.session.spec.id or "other") if turn.prompted else ""
    sandbox = (
        config.sandbox.name if config.sandbox else "container" if config.is_sandboxed else "none"
    )
    return Contribution(
        agent=task.record.agent,
        asked_by=tuple(dict.fromkeys((x.job or x.event).pubkey for x in turn.requests)),
        runtimes=(runtime,) if runtime else (),
        models=_models(task),
        sandboxes=(sandbox,),
        granted=dict(Counter(permit.kind for permit in task.stored.granted)),
    )


def from_record(task: AgentTask) -> Contribution:
    """For work that was done on another disk. What was granted there is not known."""
    return Contribution(task.record.agent, task.record.askers, models=_models(task))


def _models(task: AgentTask) -> tuple[str, ...]:
    """A local model may be named by its path."""
    name = task.record.model
    is_a_path = name.startswith(("/", "~", "."))
    return (name.rpartition("/")[2] if is_a_path else name,) if name else ()
