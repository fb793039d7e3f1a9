"""One issue, patch or pull request."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.api.repositories import RepositoryApi, TicketState, TicketUpdate
from buzz_core.client.api.review import ChangeSet, changes_of
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.relay_state import RelayState
from buzz_core.errors import BuzzError, NotFound
from buzz_core.protocol.git.tickets import TicketStatus
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import counted, one_line
from buzz_tui import clock
from buzz_tui.context import Context
from buzz_tui.screens.code import labels, shell_commands
from buzz_tui.screens.code.forms import CommentForm, MergeForm, StatusForm
from buzz_tui.screens.code.subject import TicketSubject
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.common.reloader import Reloader
from buzz_tui.screens.review.screen import ReviewScreen
from buzz_tui.screens.review.session import ReviewSession
from buzz_tui.screens.review.subject import FinalAction
from buzz_tui.theme import palette
from buzz_tui.widgets.common.bars import KeyBar, TitleBar
from buzz_tui.widgets.common.reader import Reader
from buzz_tui.widgets.review.file_list import change_size
from buzz_tui.widgets.text import review_words
from buzz_tui.widgets.text.markdown import Markdown, rule, wrapped

Assign = Callable[[TicketState, Conversation | None], None]
"""Asks which agent is to take a ticket, given the channel of its repository."""

_GONE = "It has been deleted, or its repository is closed to you. Ask whoever sent the link."
_MAX_WIDTH = 110
_MAX_FILES = 12
_MAX_STEPS = 200
_HISTORY_CHARACTERS = 150_000


class TicketScreen(Overlay[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "leave"),
        Binding("d,enter", "diff"),
        Binding("r", "comment"),
        Binding("a", "assign"),
        Binding("m", "mark"),
        Binding("x", "close"),
        Binding("c", "copy"),
    ]

    def __init__(self, context: Context, assign: Assign, ticket: str) -> None:
        super().__init__()
        self.context, self._workspace = context, context.workspace
        self._assign, self._ticket = assign, ticket
        self._repo_api = RepositoryApi(context.workspace.client.http)
        self._ticket_state: TicketState | None = None
        self._channel: Conversation | None = None
        self._changes: ChangeSet | None = None
        self._fetch_problem = ""
        self._wants_diff = self._can_merge = False
        self._page: TicketPage | None = None
        self._header = TitleBar("Loading…")
        self._reader = Reader()
        self._keys = KeyBar(("esc", "back"))
        self._problem = Static(classes="problem")
        self._reloader = Reloader(self, context.workspace.state, self._load, self._show_error)

    def compose(self) -> ComposeResult:
        yield from (self._header, self._reader, self._problem, self._keys)

    def on_mount(self) -> None:
        self._reloader.watch(lambda channel: bool(self._channel and self._channel.id == channel))

    def on_screen_resume(self) -> None:
        self._reloader.request()

    def action_diff(self) -> None:
        ticket_state, changes = self._ticket_state, self._changes
        self._wants_diff = bool(ticket_state and ticket_state.has_changes and changes is None)
        if ticket_state and changes and changes.files:
            self.run_worker(self._review(ticket_state, changes), exclusive=True, group="review")
        elif ticket_state and self._fetch_problem:
            self._fetch(ticket_state)

    def action_comment(self) -> None:
        if self._ticket_state:
            self.app.push_screen(CommentForm(self.context, self._ticket_state, self._channel))

    def action_assign(self) -> None:
        try:
            if self._ticket_state:
                self._assign(self._ticket_state, self._channel)
        except BuzzError as error:
            self.notify(str(error), severity="warning", markup=False)

    def action_mark(self) -> None:
        if self._ticket_state and self._ticket_state.is_open:
            self._mark(self._ticket_state)

    def action_close(self) -> None:
        if ticket_state := self._ticket_state:
            status = TicketStatus.CLOSED if ticket_state.is_open else TicketStatus.OPEN
            self.app.push_screen(StatusForm(self.context, ticket_state, status))

    def action_copy(self) -> None:
        if (ticket_state := self._ticket_state) is None:
            return
        is_patch = ticket_state.has_changes and not ticket_state.tip
        texts = {
            "The link": ticket_state.ticket.link,
            "Clone": shell_commands.clone(self.context, ticket_state.ticket.repo),
            "Check it out": shell_commands.check_out(self.context, ticket_state),
            "Merge it": shell_commands.merge(self.context, ticket_state),
            "The patch" if is_patch else "The text": ticket_state.ticket.event.content,
        }
        items = [
            PickerItem(label, partial(self._copy, text), one_line(text[:200]))
            for label, text in texts.items()
            if text
        ]
        self.app.push_screen(Picker("Copy", items, filters=False))

    def _copy(self, text: str) -> None:
        self.run_worker(self.copy(text))

    def _mark(self, ticket_state: TicketState) -> None:
        if self._can_merge:
            self.app.push_screen(MergeForm(self.context, ticket_state))
        else:
            self.app.push_screen(StatusForm(self.context, ticket_state, TicketStatus.DONE))

    async def _review(self, ticket_state: TicketState, changes: ChangeSet) -> None:
        subject = TicketSubject(self.context, ticket_state, changes)
        if self._can_merge:
            subject.finish = FinalAction("merge", lambda: self._mark(subject.ticket_state))
        try:
            session = await ReviewSession.open(subject)
        except BuzzError as error:
            self._show_error(str(error))
            return
        if self.is_active:
            self.app.push_screen(ReviewScreen(session))

    def _show_error(self, words: str) -> None:
        self._problem.update(Content(words))
        self._problem.display = bool(words)
        if self._ticket_state is None:
            self._header.show("Code")

    async def _load(self) -> None:
        try:
            ticket_state = await self._repo_api.get_ticket(self._ticket)
        except NotFound:
            raise NotFound(_GONE) from None
        with suppress(NotFound):
            name = ticket_state.ticket.repo
            repo = await self._repo_api.repo(name.id, name.owner)
            self._channel = self._workspace.state.conversations.get(repo.channel or "")
        self._can_merge = await self._repo_api.can_merge(ticket_state)
        before, self._ticket_state = self._ticket_state, ticket_state
        self._show_error("")
        if ticket_state.has_changes and (before is None or before.tip != ticket_state.tip):
            self._fetch(ticket_state)
        self._draw(ticket_state)
        added = ticket_state.steps[len(before.history) :] if before else []
        if any(step.author == self._workspace.me for step in added):
            self._reader.place(lambda: self._reader.virtual_size.height)

    @work(exclusive=True, group="changes")
    async def _fetch(self, ticket_state: TicketState) -> None:
        self._changes, self._fetch_problem = None, ""
        self._draw(ticket_state)
        try:
            self._changes = await changes_of(ticket_state, self._repo_api.http, self.context.folder)
        except BuzzError as error:
            self._fetch_problem = str(error)
            self._wants_diff = False
        self._draw(self._ticket_state or ticket_state)
        if self._wants_diff and self.is_active:
            self.action_diff()

    def _draw(self, ticket_state: TicketState) -> None:
        ticket, state = ticket_state.ticket, self._workspace.state
        members = state.members_of(self._channel) if self._channel else []
        page = TicketPage(state, ticket_state, members, self._changes, self._fetch_problem)
        if page != self._page:
            self._page = page
            self._reader.show(page.lines)
        title = f"{ticket.noun.capitalize()} in {ticket.repo.id}"
        self._header.show(title, ticket.title, ticket_state.status_word)
        hints = [("d", "review")] if ticket_state.has_changes else []
        hints += [("r", "comment"), ("a", "hand to agent")]
        if ticket_state.is_open:
            done = TicketStatus.DONE.word_for(ticket.event.kind)
            hints += [("m", "merge" if self._can_merge else f"mark {done}"), ("x", "close")]
        elif not ticket_state.has_a_merge_commit:
            hints.append(("x", "reopen"))
        self._keys.show(*hints, ("c", "copy"), ("esc", "back"))


@dataclass(frozen=True)
class TicketPage:
    """Renders a ticket: its heading, text, changed files and history."""

    state: RelayState = field(compare=False)
    ticket_state: TicketState
    members: Sequence[Profile]
    changes: ChangeSet | None
    problem: str
    """Why there are no changes to show, if they could not be fetched."""

    def lines(self, width: int) -> list[Text]:
        width = min(width, _MAX_WIDTH)
        text = self._markdown(self.ticket_state.text, width)
        parts = (self._heading(width), text, [*self._files(width)], [*self._history(width)])
        return [line for part in parts if part for line in (*part, Text())][:-1]

    def _heading(self, width: int) -> list[Text]:
        ticket_state, ticket, colors = self.ticket_state, self.ticket_state.ticket, palette()
        sign, color = labels.SIGNS[ticket_state.status]
        commit = ticket_state.tip.commit[:10] if ticket_state.tip else ""
        details = (clock.age_label(ticket_state.opened_at), f"{ticket.branch} {commit}".strip())
        byline = Text.assemble(
            (f"{sign} {ticket_state.status_word}", colors.of_variable(color)),
            "  ",
            self._name(ticket.author),
            ("".join(f" · {detail}" for detail in details if detail), colors.quiet),
            *((f"  {label}", colors.link) for label in ticket.labels[:20]),
        )
        title = Text(ticket.title or "(no title)", Style(bold=True))
        discussion = review_words.discussion_of(self.state, ticket_state)
        verdicts = Text("   ").join(review_words.verdicts_of(self.state, discussion))
        return [line for each in (title, byline, verdicts) if each for line in wrapped(each, width)]

    def _files(self, width: int) -> Iterator[Text]:
        if not self.ticket_state.has_changes:
            return
        colors = palette()
        files = self.changes.files if self.changes else []
        yield rule(f"{counted(len(files), 'file')} changed" if self.changes else "Changes", width)
        if self.changes is None:
            words = f"{self.problem} d tries again." if self.problem else "Fetching…"
            yield from wrapped(Text(words, colors.bad if self.problem else colors.quiet), width)
            return
        if self.changes.remark:
            yield from wrapped(Text(self.changes.remark, colors.warning), width)
        shown = files[:_MAX_FILES]
        column = max((len(x.path) + change_size(x).cell_len + 4 for x in shown), default=0)
        yield from (labels.file_line(each, min(column, width)) for each in shown)
        if rest := len(files) - len(shown):
            yield Text(f"and {rest:,} more; d shows them all", colors.quiet)

    def _history(self, width: int) -> Iterator[Text]:
        steps, quiet = self.ticket_state.steps, palette().quiet
        shown = steps[-_MAX_STEPS:]
        size = sum(len(x.text) for x in shown)
        while size > _HISTORY_CHARACTERS and shown[1:]:
            size -= len(shown.pop(0).text)
        yield rule("History", width)
        if not steps:
            yield Text("No comment yet. Press r to write one.", quiet)
        if left_out := len(steps) - len(shown):
            yield Text(f"{counted(left_out, 'earlier entry', 'earlier entries')} left out", quiet)
        for number, step in enumerate(shown):
            if number:
                yield Text()
            yield from self._step(step, width)

    def _step(self, step: TicketUpdate, width: int) -> list[Text]:
        when = (f"  {clock.moment_label(step.created_at)}", palette().quiet)
        heading = Text.assemble(self._name(step.author), f" {step.action}".rstrip(), when)
        return [*wrapped(heading, width), *self._markdown(step.text, width)]

    def _markdown(self, text: str, width: int) -> list[Text]:
        return Markdown(text, self.members).lines(width) if text else []

    def _name(self, key: str) -> tuple[str, Style]:
        return self.state.people[key].name, palette().author(key, self.state.me)
