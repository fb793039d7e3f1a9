"""List a workflow's runs step by step, and start one by hand."""

import json
from collections.abc import Callable
from functools import partial
from itertools import zip_longest

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.api.workflows import WorkflowApi
from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError
from buzz_core.protocol.workflows import (
    ApprovalDecision,
    RunStatus,
    Workflow,
    WorkflowApproval,
    WorkflowRun,
)
from buzz_core.text import counted, one_line
from buzz_core.workflows.definition import ANYONE
from buzz_core.workflows.templates import inputs_read_by
from buzz_tui import clock
from buzz_tui.screens.common.form import Form, field, text_input
from buzz_tui.screens.common.listing import Listing, ListRow

_RUNS = 30
_REFRESH_SECONDS = 1
_STATUS_LABELS = {
    RunStatus.RUNNING: ("◐", "running", "$accent"),
    RunStatus.WAITING: ("!", "waits for approval", "$warning"),
    RunStatus.COMPLETED: ("✓", "completed", "$success"),
    RunStatus.SKIPPED: ("–", "skipped", "$quiet"),
    RunStatus.FAILED: ("✗", "failed", "$error"),
    RunStatus.CANCELLED: ("✗", "cancelled", "$warning"),
}
_MOST_INPUTS = 30


class RunHistory(Listing):
    def __init__(
        self,
        workspace: Workspace,
        review: Callable[[WorkflowApproval], None],
        workflow: Workflow,
        name: str,
    ) -> None:
        super().__init__([("↑↓", "move"), ("enter", "review")])
        self._workspace, self._review = workspace, review
        self._workflow, self._title = workflow, name
        self._workflow_api = WorkflowApi(workspace.client.http)
        self._runs: list[WorkflowRun] = []
        self._is_loading = False

    def on_mount(self) -> None:
        self.header.show(f"Runs of {self._title}")
        self._refresh_runs()
        self.set_interval(_REFRESH_SECONDS, self._refresh_runs)

    def _refresh_runs(self) -> None:
        if not self._is_loading:
            self._is_loading = True
            self.run_worker(self._load())

    async def _load(self) -> None:
        try:
            runs = await self._workflow_api.runs(self._workflow.id, _RUNS)
        except BuzzError as error:
            self.set_status(str(error), is_problem=True)
        else:
            if runs != self._runs:
                self._show(runs)
            self.set_status(
                counted(len(runs), "run")
                if runs
                else "No run yet. Go back, and press t to start one."
            )
        self._is_loading = False

    def _show(self, runs: list[WorkflowRun]) -> None:
        """Keep the same run selected when a new one comes in at the top."""
        chosen = None if self.list.highlighted is None else self._runs[self.list.highlighted].id
        self._runs = runs
        self.show(
            ListRow(self._content_of(x), partial(self._decide, x), closes=False) for x in runs
        )
        self.list.highlighted = next((n for n, x in enumerate(runs) if x.id == chosen), 0)

    def _decide(self, run: WorkflowRun) -> None:
        waiting = self._workspace.state.workflow_approvals.waiting()
        if approval := next((each for each in waiting if each.run_id == run.id), None):
            self.leave_for(partial(self._review, approval))
        else:
            self.notify("This run does not wait for you.")

    def _content_of(self, run: WorkflowRun) -> Content:
        who = self._workspace.state.people[run.set_off_by].name
        when = int(run.created_at)
        lines = [Content.assemble((clock.moment_label(when), "bold"), (f"  by {who}", "$quiet"))]
        statuses = [each.status for each in run.execution_trace]
        if not run.completed_at:
            statuses.append(run.status)
        width = max(map(len, run.steps))
        for index, (step, status) in enumerate(zip_longest(run.steps, statuses)):
            mark, words, style = _STATUS_LABELS.get(
                status, ("·", "not run" if run.completed_at else "", "")
            )
            words = self._outcome(run, index, status) or words
            style = style or "$quiet"
            name = (step.ljust(width), "" if status else style)
            lines.append(Content.assemble((f"  {mark} ", style), name, (f"  {words}", style)))
        return Content("\n").join(lines)

    def _outcome(self, run: WorkflowRun, index: int, status: RunStatus | None) -> str:
        """What there is to say of a step beyond its status."""
        people = self._workspace.state.people
        asked = next((each for each in run.approvals if each.step_index == index), None)
        if asked and asked.approver_pubkey:
            verb = "approved" if asked.status is ApprovalDecision.GRANTED else "denied"
            note = f": {one_line(asked.note)}" if asked.note else ""
            return f"{verb} by {people[asked.approver_pubkey].name}{note}"
        if asked and status is RunStatus.WAITING and asked.approver_spec != ANYONE:
            return f"waits for approval by {people[asked.approver_spec].name}"
        if run.error_message and status is run.status:
            return f"{_STATUS_LABELS[status][1]}: {one_line(run.error_message, 500)}"
        if status is RunStatus.COMPLETED and (
            code := run.execution_trace[index].output.get("status")
        ):
            return f"answered {one_line(str(code))}"
        return ""


class StartRunForm(Form[bool]):
    AUTO_FOCUS = "Input, Button"
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(self, workflow_api: WorkflowApi, workflow: Workflow, name: str) -> None:
        self._workflow_api, self._workflow = workflow_api, workflow
        self._inputs = {
            each: text_input(f"Stands for trigger.{one_line(each, 40)}")
            for each in inputs_read_by(workflow.text)[:_MOST_INPUTS]
        }
        enter = "next" if len(self._inputs) > 1 else "run"
        super().__init__(f"Run {name}", "Run", f"enter {enter}  esc cancel")

    def fields(self) -> ComposeResult:
        yield Static("Its steps run now, for real, whatever its trigger.", classes="lead")
        for name, widget in self._inputs.items():
            yield field(Content(one_line(name, 8)).markup, widget)

    async def submit(self) -> bool:
        given = {name: widget.value for name, widget in self._inputs.items()}
        await self._workflow_api.trigger(self._workflow.id, json.dumps(given, ensure_ascii=False))
        return True
