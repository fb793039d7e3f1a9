"""An agent's request for permission, its plan or its question, shown to its owner."""

from dataclasses import dataclass
from typing import ClassVar

from textual import events, on
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message

from buzz_core.client.workspace import Workspace
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind
from buzz_tui import settings
from buzz_tui.widgets.common.consent_text import ConsentText, TextSection
from buzz_tui.widgets.text import origins

_OWN_LETTERS = "ynjkgG ?"


class ApprovalCard(ConsentText, can_focus=False):
    """Only `review` gives it the focus: a `y` in the middle of a word must not approve."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "decide(True)"),
        Binding("n", "decide(False)"),
    ]

    @dataclass
    class Decided(Message):
        approval: Approval
        allow: bool

    @dataclass
    class Clicked(Message):
        approval: Approval

    @dataclass
    class Left(Message):
        """The request under review is gone, or the user is typing something else."""

        typed: str = ""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.approval: Approval | None = None
        self.is_under_review = False

    @property
    def verbs(self) -> tuple[str, str]:
        """What `y` and `n` do."""
        return ("approve", "reject") if self.has_class("-plan") else ("allow", "deny")

    def offer(self, approval: Approval | None) -> None:
        if approval != self.approval:
            if self.is_under_review:
                self.post_message(self.Left())
            self.approval, self.is_under_review = approval, False
            self.display = approval is not None
            self.set_class(bool(approval and approval.kind is ApprovalKind.PLAN), "-plan")
            self.present(_parts(approval) if approval else ())
        if approval:
            agent = self._workspace.state.people[approval.agent].name
            self.border_title = Content(f"{agent} {origins.wish_of(approval)}")
            self.set_intro(origins.of_approval(self._workspace.state, approval))
            self.check_seen()
            self._update_keys()

    def review(self) -> None:
        self.can_focus = self.is_under_review = True
        self.screen.set_focus(self)
        self._update_keys()

    def on_click(self) -> None:
        if self.approval:
            self.post_message(self.Clicked(self.approval))

    def on_blur(self) -> None:
        if self.screen.focused not in (None, self):  # Not for another window.
            self.can_focus = self.is_under_review = False
            self._update_keys()

    def on_key(self, event: events.Key) -> None:
        if event.is_printable and event.character and event.character not in _OWN_LETTERS:
            event.stop()
            self.is_under_review = False
            self.post_message(self.Left(event.character))

    def action_decide(self, allow: bool) -> None:
        if self.approval and self.is_under_review and (self.can_agree or not allow):
            self.is_under_review = False
            self.post_message(self.Decided(self.approval, allow))

    @on(ConsentText.Progressed)
    def _update_keys(self) -> None:
        yes, no = self.verbs
        if not self.is_under_review:
            is_question = self.approval and self.approval.kind is ApprovalKind.QUESTION
            verb = "answer" if is_question else "review"
            key, _ = settings.hint("review")
            more = "" if self.is_seen or not self.max_scroll_y else f"↓ {self.more}  "
            keys = more + (f"{key} {verb}" if key else "/review")
        elif self.can_agree:
            keys = f"y {yes}  n {no}"
        else:
            keys = f"n {no}" if self.is_seen else f"space: {self.more}  n {no}"
        self.border_subtitle = Content(keys)


def _parts(approval: Approval) -> list[TextSection]:
    arguments = (
        [TextSection("Its other arguments", approval.arguments)] if approval.arguments else []
    )
    is_markdown = approval.kind is not ApprovalKind.ACTION
    return [TextSection("", approval.action, is_markdown=is_markdown), *arguments]
