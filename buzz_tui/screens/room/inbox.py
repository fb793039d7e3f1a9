"""What needs me, and my mentions, replies and agents' messages, from every workspace."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

from textual import on
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList, Static

from buzz_agents.hosting.workspaces import JoinedWorkspace, Workspaces
from buzz_core.client.state.inbox import InboxItem, InboxReason
from buzz_core.client.state.needs import Need, NeedKind, Subject
from buzz_core.client.state.tasks import Task
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.workflows import WorkflowApproval
from buzz_core.text import counted, one_line
from buzz_core.visible import visible
from buzz_tui import clock
from buzz_tui.screens.common.listing import Listing, ListRow, byline
from buzz_tui.settings import hint, key_of
from buzz_tui.updates import ThrottledCall
from buzz_tui.widgets.common.bars import Hint
from buzz_tui.widgets.text import origins
from buzz_tui.widgets.text.markdown import preview_of
from buzz_tui.widgets.text.task_words import quoted

_MAX_ROWS = 100
_START_CHARACTERS = 200
_REFRESH_SECONDS = 0.5
_NEEDS, _LATER = "Needs you", "Later"
# What each tab says when it is empty.
_TABS = {
    _NEEDS: "Nothing needs you. /notify sets how you are told while you are away.",
    "Mentions": "Nobody has mentioned you, or written to you directly.",
    "Replies": "Nobody has answered in a thread that you wrote in.",
    "Agents": "Your agents have written nothing. {agent} creates one.",
    _LATER: "No reminder is set. {later} on a message sets one, and so does /remind.",
}
_REASONS = {
    "Mentions": (InboxReason.MENTION, "mentioned you"),
    "Replies": (InboxReason.REPLY, "replied"),
    "Agents": (InboxReason.AGENT, "wrote"),
}
_SIGNS = {
    NeedKind.APPROVAL: ("!", "$warning"),
    NeedKind.QUESTION: ("?", "$warning"),
    NeedKind.FAILURE: ("✗", "$error"),
    NeedKind.REVIEW: ("✓", "$success"),
    NeedKind.REMINDER: ("◷", "$accent"),
    NeedKind.MENTION: ("●", "$accent"),
}


@dataclass(frozen=True)
class InboxRow:
    """It stays equal as its subject changes, so that the highlight stays on it."""

    joined: JoinedWorkspace
    id: str
    subject: Subject = field(compare=False)
    need: Need | None = field(default=None, compare=False)


class InboxScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h,shift+tab", "tab(-1)", priority=True),
        Binding("right,l,tab", "tab(1)", priority=True),
        Binding("m", "mark_read"),
        Binding("x", "act('dismiss')"),
        Binding("z", "act('later')", id="later"),
        Binding("d", "act('diff')", id="diff"),
        Binding("L", "act('land')", id="land"),
    ]

    def __init__(self, workspaces: Workspaces, act: Callable[[InboxRow, str], object]) -> None:
        """`act` is given a row, and "open" or the name of one of its keys' actions."""
        self._tabs = Static(classes="tabs")
        super().__init__([], self._tabs)
        self._workspaces, self._act = workspaces, act
        self._tab = _NEEDS
        self._redraws = ThrottledCall(self, self._redraw, _REFRESH_SECONDS)

    def on_mount(self) -> None:
        self.listen_to(self._workspaces, lambda *_: self._redraws.request())
        self.header.show("Inbox")
        self._redraw()

    def action_tab(self, step: int) -> None:
        names = list(_TABS)
        self._tab = names[(names.index(self._tab) + step) % len(names)]
        self.show([])
        self._redraw()

    def action_mark_read(self) -> None:
        for workspace in (each.workspace for each in self._workspaces.all()):
            for conversation in workspace.state.joined():
                if workspace.inbox.unread_counts(conversation).for_me:
                    workspace.mark_read(conversation)
        self._redraw()

    def action_act(self, name: str) -> None:
        if (row := self._chosen) and name in _actions(row):
            self._act(row, name)
            self._redraw()

    @property
    def _chosen(self) -> InboxRow | None:
        row = self.highlighted_in(self.rows)
        return row.item if row and isinstance(row.item, InboxRow) else None

    @on(OptionList.OptionHighlighted)
    def _show_keys(self) -> None:
        about_row = list(_actions(row).values()) if (row := self._chosen) else []
        self.keys.show(*about_row, ("m", "mark all read"), ("←→", "filter"), ("esc", "back"))

    def _redraw(self) -> None:
        if self._tab in _REASONS:
            rows, status = self._message_rows()
        else:
            needs = self._workspaces.needs() if self._tab == _NEEDS else list(self._to_come())
            rows = [self._need_row(*each) for each in needs[:_MAX_ROWS]]
            status = counted(len(needs), "item")
        self.update_rows(rows)
        if not rows:
            status = _TABS[self._tab].format(agent=key_of("agent"), later=key_of("later"))
        offline = ", ".join(self._workspaces.offline())
        self.set_status(Content.assemble(status, (offline and f"  Offline: {offline}", "$warning")))
        tabs = ((f" {x} ", "bold reverse $accent" if x == self._tab else "") for x in _TABS)
        self._tabs.update(Content.assemble(*tabs))
        self._show_keys()

    def _to_come(self) -> Iterator[tuple[JoinedWorkspace, Need]]:
        every = [
            (joined, joined.workspace.needs.of_reminder(reminder))
            for joined in self._workspaces.all()
            for reminder in joined.workspace.state.reminders.to_come(time.time())
        ]
        return iter(sorted(every, key=lambda pair: pair[1].at))

    def _message_rows(self) -> tuple[list[ListRow], str]:
        reason, note = _REASONS[self._tab]
        found = [
            (joined, item)
            for joined in self._workspaces.all()
            for item in joined.workspace.inbox.items()
            if reason in item.reasons
        ]
        found = sorted(found, key=lambda pair: pair[1].message.order, reverse=True)[:_MAX_ROWS]
        new = sum(item.is_unread for _, item in found)
        rows = [self._message_row(joined, item, note) for joined, item in found]
        return rows, f"{counted(len(rows), 'item')}, {new} new"

    def _message_row(self, joined: JoinedWorkspace, item: InboxItem, note: str) -> ListRow:
        message = item.message
        first = byline(joined.workspace.state, message.channel, message, note)
        mark = ("●" if item.is_unread else " ", "$accent")
        return self._row(InboxRow(joined, message.id, message), mark, first, _start_of(message))

    def _need_row(self, joined: JoinedWorkspace, need: Need) -> ListRow:
        sign = _SIGNS[need.kind]
        what = (need.what and f" {quoted(need.what)}", sign[1] if sign[0] in "!?✗" else "")
        first = Content.assemble((need.who, "bold"), what, (f"  {_origin(joined, need)}", "$quiet"))
        row = InboxRow(joined, need.id, need.subject, need)
        return self._row(row, sign, first, _start_of(need.subject, need.text))

    def _row(self, row: InboxRow, mark: tuple[str, str], first: Content, second: str) -> ListRow:
        """The workspace leads the second line, since the first may be cut."""
        has_others = len(self._workspaces.all()) > 1
        where = (f"{row.joined.title} · " if has_others else "", "$quiet")
        content = Content.assemble(mark, " ", first, "\n  ", where, second)
        return ListRow(content, partial(self._act, row, "open"), item=row)


def _actions(row: InboxRow) -> dict[str, Hint]:
    subject, need = row.subject, row.need
    if isinstance(subject, AgentDraft):
        return {"open": ("enter", "review"), "dismiss": ("x", "discard")}
    if isinstance(subject, Approval | WorkflowApproval):
        return {"open": ("enter", "decide")}
    actions = {"open": ("enter", "go there")} if need is None or need.channel else {}
    if need and need.kind is NeedKind.REVIEW and isinstance(subject, Task):
        actions["diff"] = hint("diff", "review")
        actions |= {"land": hint("land")} if subject.owner == row.joined.workspace.me else {}
    if need and need.can_be_dismissed:
        actions |= {"dismiss": ("x", "done"), "later": hint("later")}
    return actions


def _origin(joined: JoinedWorkspace, need: Need) -> str:
    state = joined.workspace.state
    if isinstance(need.subject, Approval):
        return origins.of_approval(state, need.subject)
    if isinstance(need.subject, WorkflowApproval):
        return origins.of_workflow_approval(state, need.subject)
    where = origins.place(state, need.channel) if need.channel else ""
    return f"{where}  {clock.moment_label(need.at)}".strip()


def _start_of(subject: Subject, text: str = "") -> str:
    """What would be allowed is shown exactly, with its hidden characters marked."""
    if isinstance(subject, Message):
        return one_line(preview_of(subject))
    start, is_cut = text[:_START_CHARACTERS], bool(text[_START_CHARACTERS:])
    is_action = isinstance(subject, Approval) and subject.kind is ApprovalKind.ACTION
    if is_action or isinstance(subject, WorkflowApproval):
        return visible(start) + ("…" if is_cut else "")
    return quoted(visible(" ".join(start.split()), is_prose=True))
