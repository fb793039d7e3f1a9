"""Mentions, replies, what waits for my decision, and what my agents write."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual import on
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList, Static

from buzz_core.client.state.inbox import InboxItem, InboxReason
from buzz_core.client.storage.outbox import OutboxEntry
from buzz_core.protocol.agents.approvals import Approval
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_core.protocol.workflows import WorkflowApproval
from buzz_core.text import counted, one_line
from buzz_core.visible import visible
from buzz_tui.screens.common.listing import Listing, ListRow, byline
from buzz_tui.screens.room import draft_review
from buzz_tui.screens.room.parts import Room
from buzz_tui.screens.workflows.approval_form import WorkflowApprovalForm
from buzz_tui.settings import key_of
from buzz_tui.updates import ThrottledCall
from buzz_tui.widgets.text import origins
from buzz_tui.widgets.text.markdown import preview_of

_MAX_ROWS = 100
_START_CHARACTERS = 200
_REFRESH_SECONDS = 0.5
_WAITING = "Needs you"
# Each tab's reason, and what it says when empty.
_TABS: dict[str, tuple[InboxReason | None, str]] = {
    "All": (None, "Nothing yet. Mentions, replies and your agents' work gather here."),
    "Mentions": (InboxReason.MENTION, "Nobody has mentioned you, or written to you directly."),
    "Replies": (InboxReason.REPLY, "Nobody has answered in a thread that you wrote in."),
    _WAITING: (None, "No approval or draft waits for you, and no message was refused."),
    "Agents": (InboxReason.AGENT, "Your agents have written nothing. {agent} creates one."),
}
_NOTES = {
    InboxReason.MENTION: "mentioned you",
    InboxReason.REPLY: "replied",
    InboxReason.AGENT: "wrote",
}


_Waiting = AgentDraft | Approval | WorkflowApproval | OutboxEntry


class InboxScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h,shift+tab", "tab(-1)", priority=True),
        Binding("right,l,tab", "tab(1)", priority=True),
        Binding("m", "mark_read"),
        Binding("x", "discard"),
    ]

    def __init__(self, room: Room) -> None:
        self._tabs = Static(classes="tabs")
        super().__init__([], self._tabs)
        self._waiting: list[_Waiting] = []
        """What the first rows stand for."""
        self._room = room
        self._workspace = room.workspace
        self._tab = "All"
        self._redraws = ThrottledCall(self, self._redraw, _REFRESH_SECONDS)

    def on_mount(self) -> None:
        self.listen_to(self._workspace.state, lambda _: self._redraws.request())
        self.header.show("Inbox")
        self._redraw(keep_place=False)

    def action_tab(self, step: int) -> None:
        names = list(_TABS)
        self._tab = names[(names.index(self._tab) + step) % len(names)]
        self._redraw(keep_place=False)

    def action_mark_read(self) -> None:
        for conversation in self._workspace.state.joined():
            if self._workspace.inbox.unread_counts(conversation).for_me:
                self._workspace.mark_read(conversation)
        self._redraw()

    def action_discard(self) -> None:
        if isinstance(chosen := self._chosen, AgentDraft):
            draft_review.discard(self._room, chosen)

    @property
    def _chosen(self) -> _Waiting | None:
        index = self.list.highlighted
        return self._waiting[index] if index is not None and index < len(self._waiting) else None

    @on(OptionList.OptionHighlighted)
    def _show_keys(self) -> None:
        if isinstance(self._chosen, AgentDraft):
            about_row = [("enter", "review"), ("x", "discard")]
        elif isinstance(self._chosen, WorkflowApproval):
            about_row = [("enter", "decide")]
        else:
            about_row = [("enter", "go there")]
        self.keys.show(
            ("←→", "filter"), ("↑↓", "move"), *about_row, ("m", "mark all read"), ("esc", "back")
        )

    def _redraw(self, keep_place: bool = True) -> None:
        reason, empty = _TABS[self._tab]
        items = [] if self._tab == _WAITING else self._workspace.inbox.items()
        items = [item for item in items if reason is None or reason in item.reasons][:_MAX_ROWS]
        self._waiting = [] if reason else self._all_waiting()
        rows = [*map(self._waiting_row, self._waiting), *map(self._row, items)]
        if not self.is_showing(rows) or not keep_place:
            self.show(rows, keep_place=keep_place)
        new = len(rows) - sum(not item.is_unread for item in items)
        self.set_status(
            f"{counted(len(rows), 'item')}, {new} new"
            if rows
            else empty.format(agent=key_of("agent"))
        )
        tabs = ((f" {x} ", "bold reverse $accent" if x == self._tab else "") for x in _TABS)
        self._tabs.update(Content.assemble(*tabs))
        self._show_keys()

    def _row(self, item: InboxItem) -> ListRow:
        note = next((words for reason, words in _NOTES.items() if reason in item.reasons), "")
        first = byline(self._workspace.state, item.message.channel, item.message, note)
        go_to = partial(self._room.panes.go_to, item.message)
        return _two_lines("●" if item.is_unread else "", first, preview_of(item.message), go_to)

    def _all_waiting(self) -> list[_Waiting]:
        state = self._workspace.state
        refused = [entry for entry in state.outbox_entries if entry.refusal]
        return [
            *state.pending_drafts(),
            *state.pending_approvals(),
            *state.workflow_approvals.waiting(),
            *refused,
        ]

    def _waiting_row(self, item: _Waiting) -> ListRow:
        state, panes = self._workspace.state, self._room.panes
        if isinstance(item, AgentDraft):
            first = _headline(state.people[item.author].name, draft_review.headline_of(item))
            start = draft_review.summary_of(item)[:_START_CHARACTERS].replace("\n", " ")
            review = partial(draft_review.review, self._room, item)
            return _two_lines("!", first, visible(start, is_prose=True), review)
        if isinstance(item, Approval):
            request = f"wants to {one_line(item.title, 60)}"
            origin = origins.of_approval(state, item)
            first = _headline(state.people[item.agent].name, request, origin)
            return _request(first, item.action, partial(panes.go_to_review, item))
        if isinstance(item, WorkflowApproval):
            origin = origins.of_workflow_approval(state, item)
            first = _headline(one_line(item.workflow_name, 40), "needs your approval", origin)
            return _request(first, item.message, partial(self._decide, item))
        first = Content.assemble(("Not sent", "bold"), (f"  {item.refusal}", "$error"))
        return _two_lines("!", first, item.text, partial(panes.recover_unsent, item))

    def _decide(self, approval: WorkflowApproval) -> None:
        self._room.app.push_screen(
            WorkflowApprovalForm(self._workspace, self._room.notifier, approval)
        )


def _headline(name: str, request: str, origin: str = "") -> Content:
    line = Content.assemble((name, "bold"), (f"  {request}", "$warning"))
    return line + Content.styled(f"  {origin}", "$quiet") if origin else line


def _request(first: Content, text: str, pick: Callable[[], object]) -> ListRow:
    start = visible(text[:_START_CHARACTERS]) + ("…" if text[_START_CHARACTERS:] else "")
    return ListRow(Content.assemble(("! ", "$accent"), first, f"\n  {start}"), pick)


def _two_lines(mark: str, first: Content, text: str, pick: Callable[[], object]) -> ListRow:
    return ListRow(
        Content.assemble((f"{mark:<2}", "$accent"), first, f"\n  {one_line(text)}"), pick
    )
