"""Approve or deny a step of a workflow."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.api.workflows import WorkflowApi
from buzz_core.client.workspace import Workspace
from buzz_core.errors import InvalidInput
from buzz_core.protocol.workflows import WorkflowApproval
from buzz_core.text import one_line
from buzz_tui import clock
from buzz_tui.screens.common.form import Form, field, text_input
from buzz_tui.updates import Notifier
from buzz_tui.widgets.common.consent_text import ConsentText, TextSection
from buzz_tui.widgets.text import origins

_KEYS = "enter send  esc later"


class WorkflowApprovalForm(Form[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("pagedown", "page(True)", priority=True),
        Binding("pageup", "page(False)", priority=True),
    ]

    def __init__(
        self, workspace: Workspace, notifier: Notifier, approval: WorkflowApproval
    ) -> None:
        super().__init__(
            f"{one_line(approval.workflow_name, 40)} needs your approval", "Send", _KEYS
        )
        self._workspace, self._notifier, self._approval = workspace, notifier, approval
        self._request = ConsentText([TextSection("", approval.message or " ")])
        self._request.can_focus = False
        self._answer = text_input("y approves, n denies")
        self._note = text_input("Optional; the channel can read it")

    def fields(self) -> ComposeResult:
        origin = origins.of_workflow_approval(self._workspace.state, self._approval)
        expiry = clock.moment_label(self._approval.expires_at)
        yield self._request
        yield field("Approve?", self._answer)
        yield field("Note", self._note)
        yield Static(Content(f"{origin} Expires {expiry}."), classes="note")

    def action_page(self, is_down: bool) -> None:
        self._request.scroll_visible(animate=False)
        if is_down:
            self._request.action_page_down()
        else:
            self._request.scroll_page_up(animate=False)

    async def submit(self) -> None:
        answer = self._answer.value.strip().lower()
        if answer not in ("y", "yes", "n", "no"):
            raise InvalidInput("Type y to approve, or n to deny.")
        approved = answer.startswith("y")
        workflow_api = WorkflowApi(self._workspace.client.http)
        if approved and not self._request.is_seen:
            raise InvalidInput("Read all of the request first. pgdn shows the rest.")
        await workflow_api.decide(self._approval.token, self._note.value, approved=approved)
        self._notifier.show(
            "Approved. The run goes on." if approved else "Denied. The run is over."
        )

    @on(ConsentText.Progressed)
    def _show_keys(self) -> None:
        more = "" if self._request.is_seen else f"pgdn: {self._request.more}  "
        self.query_one(".dialog").border_subtitle = Content(more + _KEYS)
