"""What the relay keeps about workflows besides their events. Only the relay reads it."""

from dataclasses import dataclass, field

import msgspec

from buzz_core.protocol.workflow_secrets import EncryptedSecret
from buzz_core.protocol.workflows import (
    Value,
    Workflow,
    WorkflowApproval,
    WorkflowOrigin,
    WorkflowRun,
)
from buzz_core.workflows.calls import WebhookCall
from buzz_core.workflows.definition import (
    WorkflowDefinition,
    WorkflowStep,
    if_enabled,
    parse,
    why_unreadable,
)


class StoredWorkflow(msgspec.Struct):
    workflow: Workflow
    secret_digest: str = ""
    due_at: float | None = None
    active: list[str] = []
    """The runs that have not ended."""
    minute: int = 0
    starts: int = 0
    """How many runs started in that minute."""
    secrets: dict[str, EncryptedSecret] = {}
    copies: dict[str, int] = {}
    """The slots of its evidence records, and until when each is needed."""

    def without_secrets(self) -> "StoredWorkflow":
        """Return a copy for the feed, whose posts are kept for a while and must hold no secret."""
        return msgspec.structs.replace(self, secrets={}, copies={})

    @property
    def definition(self) -> WorkflowDefinition | None:
        """`None` while it is disabled."""
        return if_enabled(self.workflow.text, self.workflow.channel)

    @property
    def fault(self) -> str | None:
        return why_unreadable(self.workflow.text, self.workflow.channel)


class RunState(msgspec.Struct):
    """A run that has not ended. It keeps the definition that it started with."""

    run: WorkflowRun
    workflow: Workflow
    values: dict[str, Value]
    message_id: str
    """The message that set it off, if one did."""
    due_at: float = 0
    has_begun: bool = False
    """Whether the present step is waiting: for its time, a decision or a call's answer."""
    approval: WorkflowApproval | None = msgspec.field(default=None, name="gate")
    trigger_id: str | None = None
    """The signed event that began it, or empty if none did. Format 1 did not record it."""

    @property
    def definition(self) -> WorkflowDefinition:
        return parse(self.workflow.text, self.workflow.channel)

    @property
    def step(self) -> WorkflowStep:
        return self.definition.steps[len(self.run.execution_trace)]

    @property
    def step_id(self) -> str:
        """Known without the definition, so that a run whose text no longer parses can end."""
        return self.run.steps[len(self.run.execution_trace)]

    @property
    def origin(self) -> WorkflowOrigin:
        return WorkflowOrigin(self.workflow.id, self.workflow.author, self.run.set_off_by)


@dataclass(slots=True)
class WorkflowUpdates:
    """What one write leaves for the engine to do. `None` means that the thing is gone."""

    workflows: dict[str, StoredWorkflow | None] = field(default_factory=dict)
    runs: dict[str, float | None] = field(default_factory=dict)
    calls: dict[str, tuple[WebhookCall, int]] = field(default_factory=dict)
