"""Mentions, replies, what waits for my decision, and what my agents write."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual import on
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList, Static

from buzz_core.client.state.inbox import InboxItem, InboxReason
from buzz_core.client.state.relay_state import RelayState
from buzz_core.client.storage.outbox import OutboxEntry
from buzz_core.client.workspace import Workspace
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.workflows import WorkflowApproval
from buzz_core.text import counted, one_line
from buzz_core.visible import visible
from buzz_tui.screens.agents.draft import headline_of, summary_of
from buzz_tui.screens.common.listing import Listing, ListRow, byline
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

Waiting = AgentDraft | Approval | WorkflowApproval | OutboxEntry


class InboxScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h,shift+tab", "tab(-1)", priority=True),
        Binding("right,l,tab", "tab(1)", priority=True),
        Binding("m", "mark_read"),
        Binding("x", "discard"),
    ]

    def __init__(
        self,
        workspace: Workspace,
        open_: Callable[[Waiting | Message], None],
        discard: Callable[[AgentDraft], None],
    ) -> None:
        self._tabs = Static(classes="tabs")
        super().__init__([], self._tabs)
        self._workspace, self._open, self._discard = workspace, open_, discard
        self._tab = "All"
        self._redraws = ThrottledCall(self, self._redraw, _REFRESH_SECONDS)

    def on_mount(self) -> None:
        self.listen_to(self._workspace.state, lambda _: self._redraws.request())
        self.header.show("Inbox")
        self._redraw()

    def action_tab(self, step: int) -> None:
        names = list(_TABS)
        self._tab = names[(names.index(self._tab) + step) % len(names)]
        self.show([])
        self._redraw()

    def action_mark_read(self) -> None:
        for conversation in self._workspace.state.joined():
            if self._workspace.inbox.unread_counts(conversation).for_me:
                self._workspace.mark_read(conversation)
        self._redraw()

    def action_discard(self) -> None:
        if isinstance(chosen := self._chosen, AgentDraft):
            self._discard(chosen)

    @property
    def _chosen(self) -> object:
        row = self.highlighted_in(self.rows)
        return row.item if row else None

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

    def _redraw(self) -> None:
        reason, empty = _TABS[self._tab]
        items = [] if self._tab == _WAITING else self._workspace.inbox.items()
        items = [item for item in items if reason is None or reason in item.reasons][:_MAX_ROWS]
        waiting = [] if reason else _all_waiting(self._workspace.state)
        self.update_rows([*map(self._waiting_row, waiting), *map(self._message_row, items)])
        new = len(waiting) + sum(item.is_unread for item in items)
        count = f"{counted(len(self.rows), 'item')}, {new} new"
        self.set_status(count if self.rows else empty.format(agent=key_of("agent")))
        tabs = ((f" {x} ", "bold reverse $accent" if x == self._tab else "") for x in _TABS)
        self._tabs.update(Content.assemble(*tabs))
        self._show_keys()

    def _message_row(self, item: InboxItem) -> ListRow:
        message = item.message
        note = next((words for reason, words in _NOTES.items() if reason in item.reasons), "")
        first = byline(self._workspace.state, message.channel, message, note)
        content = _two_lines("●" if item.is_unread else "", first, one_line(preview_of(message)))
        return ListRow(content, partial(self._open, message), item=message.id)

    def _waiting_row(self, item: Waiting) -> ListRow:
        content = _two_lines("!", *_describe(self._workspace.state, item))
        return ListRow(content, partial(self._open, item), item=item)


def _all_waiting(state: RelayState) -> list[Waiting]:
    refused = [entry for entry in state.outbox_entries if entry.refusal]
    workflows = state.workflow_approvals.waiting()
    return [*state.pending_drafts(), *state.pending_approvals(), *workflows, *refused]


def _describe(state: RelayState, item: Waiting) -> tuple[Content, str]:
    """Return a headline, and the start of the item's text."""
    if isinstance(item, AgentDraft):
        start = summary_of(item)[:_START_CHARACTERS].replace("\n", " ")
        first = _headline(state.people[item.author].name, headline_of(item))
        return first, one_line(visible(start, is_prose=True))
    if isinstance(item, Approval):
        request, origin = origins.wish_of(item), origins.of_approval(state, item)
        first = _headline(state.people[item.agent].name, request, origin)
        if item.kind is ApprovalKind.ACTION:
            return first, _start_of(item.action)
        return first, visible(one_line(item.action, _START_CHARACTERS), is_prose=True)
    if isinstance(item, WorkflowApproval):
        name, origin = one_line(item.workflow_name, 40), origins.of_workflow_approval(state, item)
        return _headline(name, "needs your approval", origin), _start_of(item.message)
    first = Content.assemble(("Not sent", "bold"), (f"  {item.refusal}", "$error"))
    return first, one_line(item.text)


def _headline(name: str, request: str, origin: str = "") -> Content:
    line = Content.assemble((name, "bold"), (f"  {request}", "$warning"))
    return line + Content.styled(f"  {origin}", "$quiet") if origin else line


def _start_of(request: str) -> str:
    return visible(request[:_START_CHARACTERS]) + ("…" if request[_START_CHARACTERS:] else "")


def _two_lines(mark: str, first: Content, second: str) -> Content:
    return Content.assemble((f"{mark:<2}", "$accent"), first, f"\n  {second}")
