"""Start a run by hand, with a field for each input that the workflow reads."""

import json

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.api.workflows import WorkflowApi
from buzz_core.protocol.workflows import Workflow
from buzz_core.text import one_line
from buzz_core.workflows.templates import inputs_read_by
from buzz_tui.screens.form import Form, field, text_input

_MOST_INPUTS = 30


class StartRun(Form[bool]):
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
