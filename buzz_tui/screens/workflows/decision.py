"""Approve or deny a step of a workflow."""

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.workflow_desk import WorkflowDesk
from buzz_core.errors import InvalidInput
from buzz_core.protocol.workflows import Gate
from buzz_core.text import one_line, printable
from buzz_tui import clock
from buzz_tui.screens.form import Form, field, text_input
from buzz_tui.screens.room.view import RoomView
from buzz_tui.widgets import titles


class Decision(Form[None]):
    def __init__(self, room: RoomView, gate: Gate) -> None:
        title = f"{one_line(gate.workflow_name, 40)} needs your approval"
        super().__init__(title, "Send", "enter send  esc later")
        self._room, self._gate = room, gate
        self._answer = text_input("y approves, n denies")
        self._note = text_input("Optional; the channel can read it")

    def fields(self) -> ComposeResult:
        workspace, gate = self._room.workspace, self._gate
        place = workspace.conversations.get(gate.channel)
        where = f"In {titles.heading(workspace, place)}. " if place else ""
        who = f"Set off by {workspace.people[gate.set_off_by].name}. " if gate.set_off_by else ""
        yield Static(Content(printable(gate.message)), classes="lead")
        yield field("Approve?", self._answer)
        yield field("Note", self._note)
        yield Static(
            Content(f"{where}{who}Expires {clock.moment_label(gate.expires_at)}."), classes="note"
        )

    async def submit(self) -> None:
        answer = self._answer.value.strip().lower()
        if answer not in ("y", "yes", "n", "no"):
            raise InvalidInput("Type y to approve, or n to deny.")
        approved, desk = answer.startswith("y"), WorkflowDesk(self._room.workspace.lookup.bridge)
        await desk.decide(self._gate.token, self._note.value, approved=approved)
        self._room.tell("Approved. The run goes on." if approved else "Denied. The run is over.")
