"""An agent's request for permission, shown to its owner."""

from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from buzz_core.client.workspace import Workspace
from buzz_core.protocol.approvals import Approval
from buzz_core.text import one_line, printable
from buzz_tui import settings


class ApprovalCard(VerticalScroll):
    """It never takes the focus by itself: a `y` in the middle of a word must not approve."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "decide(True)"),
        Binding("n", "decide(False)"),
    ]

    @dataclass
    class Decided(Message):
        approval: Approval
        allow: bool

    class Withdrawn(Message):
        """The request under review is gone, so the focus must not stay for the next one."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._approval: Approval | None = None
        self._action = Static()

    def compose(self) -> ComposeResult:
        yield self._action

    def show(self, approval: Approval | None) -> None:
        if approval == self._approval:
            return
        if self.has_focus:
            self.post_message(self.Withdrawn())
        self._approval = approval
        self.display = approval is not None
        if approval:
            agent = self._workspace.people[approval.agent].name
            self.border_title = Content(f"{agent} wants to {one_line(approval.title, 40)}")
            self._action.update(Content(printable(approval.action).expandtabs(4)))
            self.scroll_home(animate=False)
            self._label()

    def on_mount(self) -> None:
        self.watch(self, "has_focus", self._label)

    def watch_virtual_size(self) -> None:
        self.call_after_refresh(self._label)

    def action_decide(self, allow: bool) -> None:
        if self._approval:
            self.post_message(self.Decided(self._approval, allow))

    def _label(self) -> None:
        key, _ = settings.hint("review")
        keys = "y allow  n deny" if self.has_focus else f"{key} review" if key else "/review"
        more = f"↓ {self.virtual_size.height} lines  " if self.max_scroll_y else ""
        self.border_subtitle = Content(more + keys)
