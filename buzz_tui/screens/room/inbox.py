"""Mentions, replies, what waits for my decision, and what my agents write."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar

from textual import on
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList, Static

from buzz_core.client.state.inbox import InboxItem, InboxReason
from buzz_core.protocol.drafts import AgentDraft
from buzz_core.protocol.workflows import WorkflowApproval
from buzz_core.text import counted, one_line
from buzz_core.visible import visible
from buzz_tui.screens.agents import draft_review
from buzz_tui.screens.common.listing import Listing, ListRow, byline
from buzz_tui.screens.room.parts import Room
from buzz_tui.screens.workflows.approval_form import WorkflowApprovalForm
from buzz_tui.settings import key_of
from buzz_tui.updates import ThrottledCall, listen
from buzz_tui.widgets.text import origins
from buzz_tui.widgets.timeline.rows import gist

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
        self._drafts: list[AgentDraft] = []
        """Those of the first rows."""
        self._room = room
        self._workspace = room.workspace
        self._tab = "All"
        self._redraws = ThrottledCall(self, self._redraw, _REFRESH_SECONDS)

    def on_mount(self) -> None:
        self._stop_listening = listen(self._workspace.state, lambda _: self._redraws.request())
        self.header.show("Inbox")
        self._redraw(keep_place=False)

    def on_unmount(self) -> None:
        self._stop_listening()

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
        if draft := self._chosen_draft:
            draft_review.discard(self._room, draft)

    @property
    def _chosen_draft(self) -> AgentDraft | None:
        index = self.list.highlighted
        return self._drafts[index] if index is not None and index < len(self._drafts) else None

    @property
    def _is_on_gate(self) -> bool:
        index = self.list.highlighted
        return index is not None and getattr(self.rows[index].pick, "func", None) == self._decide

    @on(OptionList.OptionHighlighted)
    def _show_keys(self) -> None:
        about_row = (
            [("enter", "review"), ("x", "discard")]
            if self._chosen_draft
            else [("enter", "decide" if self._is_on_gate else "go there")]
        )
        self.keys.show(
            ("←→", "filter"), ("↑↓", "move"), *about_row, ("m", "mark all read"), ("esc", "back")
        )

    def _redraw(self, keep_place: bool = True) -> None:
        reason, empty = _TABS[self._tab]
        items = [] if self._tab == _WAITING else self._workspace.inbox.items()
        items = [item for item in items if reason is None or reason in item.reasons][:_MAX_ROWS]
        self._drafts = [] if reason else self._workspace.state.pending_drafts()
        rows = [*(() if reason else self._waiting()), *map(self._row, items)]
        if [row.content for row in rows] != [row.content for row in self.rows] or not keep_place:
            self.show(rows, keep_place=keep_place)
        new = len(rows) - sum(not item.is_unread for item in items)
        self.say(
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
        return _two_lines("●" if item.is_unread else "", first, gist(item.message), go_to)

    def _waiting(self) -> Iterator[ListRow]:
        for draft in self._drafts:
            agent = self._workspace.state.people[draft.author].name
            first = Content.assemble(
                (agent, "bold"), (f"  {draft_review.wish_of(draft)}", "$warning")
            )
            gist_ = draft_review.gist_of(draft)[:_START_CHARACTERS].replace("\n", " ")
            yield _two_lines(
                "!", first, visible(gist_, is_prose=True), partial(self._open_draft, draft)
            )
        for approval in self._workspace.state.pending_approvals():
            agent = self._workspace.state.people[approval.agent].name
            wish = f"  wants to {one_line(approval.title, 60)}"
            first = Content.assemble((agent, "bold"), (wish, "$warning"))
            first += Content.styled(
                f"  {origins.of_approval(self._workspace.state, approval)}", "$quiet"
            )
            yield _request(first, approval.action, partial(self._room.panes.go_to_review, approval))
        for gate in self._workspace.state.gates.waiting():
            name = one_line(gate.workflow_name, 40)
            first = Content.assemble((name, "bold"), ("  needs your approval", "$warning"))
            first += Content.styled(f"  {origins.of_gate(self._workspace.state, gate)}", "$quiet")
            yield _request(first, gate.message, partial(self._decide, gate))
        for outbox_entry in (each for each in self._workspace.state.outbox_entries if each.refusal):
            first = Content.assemble(("Not sent", "bold"), (f"  {outbox_entry.refusal}", "$error"))
            yield _two_lines(
                "!",
                first,
                outbox_entry.text,
                partial(self._room.panes.recover_unsent, outbox_entry),
            )

    def _open_draft(self, draft: AgentDraft) -> None:
        draft_review.review(self._room, draft)

    def _decide(self, gate: WorkflowApproval) -> None:
        self._room.app.push_screen(WorkflowApprovalForm(self._workspace, self._room.notifier, gate))


def _request(first: Content, text: str, pick: Callable[[], object]) -> ListRow:
    start = visible(text[:_START_CHARACTERS]) + ("…" if text[_START_CHARACTERS:] else "")
    return ListRow(Content.assemble(("! ", "$accent"), first, f"\n  {start}"), pick)


def _two_lines(mark: str, first: Content, text: str, pick: Callable[[], object]) -> ListRow:
    return ListRow(
        Content.assemble((f"{mark:<2}", "$accent"), first, f"\n  {one_line(text)}"), pick
    )
