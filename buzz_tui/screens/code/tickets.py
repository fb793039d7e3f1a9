"""A repository's issues, pull requests and patches."""

from contextlib import suppress
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.api.repositories import RepositoryApi, TicketState
from buzz_core.client.state.relay_state import RelayState
from buzz_core.errors import Refused, Unreachable
from buzz_core.protocol.git.kept_refs import KeptRefQuery
from buzz_core.protocol.git.repos import Repo, RepoName
from buzz_tui import clock
from buzz_tui.context import Context
from buzz_tui.screens.code import shell_commands
from buzz_tui.screens.code.forms import IssueForm
from buzz_tui.screens.code.kept_refs import KeptRefList
from buzz_tui.screens.code.labels import SIGNS
from buzz_tui.screens.code.ticket import Assign, TicketScreen
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.common.reloader import Reloader
from buzz_tui.widgets.text import titles

_ROWS_AT_ONCE = 100
_NONE_OPEN = "Nothing is open. Press n to open an issue, which you can hand to an agent."
_NO_CODE = "It has no code yet. In a project's folder, run this and then push:\n"
_SOME_KEPT = "\nPress u to restore a branch or tag that was force-pushed or deleted."
_NONE_CLOSED = "Nothing has been closed or merged yet. ← shows what is open."


def place_of(state: RelayState, repo: Repo) -> str:
    if conversation := state.conversations.get(repo.channel or ""):
        return titles.heading(state, conversation)
    return "another channel" if repo.channel else "no channel"


class TicketList(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "tab(False)", priority=True),
        Binding("right,l", "tab(True)", priority=True),
        Binding("n", "new"),
        Binding("c", "copy"),
        Binding("u", "kept_refs"),
    ]
    DEFAULT_CLASSES = "code"

    def __init__(self, context: Context, assign: Assign, name: RepoName) -> None:
        self._tabs = Static(classes="tabs")
        super().__init__([], self._tabs)
        self.context, self._assign, self._repo_name = context, assign, name
        self._repo_api = RepositoryApi(context.workspace.client.http)
        self._repo: Repo | None = None
        self._ticket_states: list[TicketState] = []
        self._listed: list[TicketState] = []
        self._is_empty = self._shows_closed = self._has_kept_refs = False
        self._reloader = Reloader(self, context.workspace.state, self._load, self.show_error)

    def on_mount(self) -> None:
        self.header.show(self._repo_name.id)
        self.set_status("Loading…")
        self._reloader.watch(lambda channel: bool(self._repo and self._repo.channel == channel))

    def on_screen_resume(self) -> None:
        self._reloader.request()

    def load_more(self) -> None:
        self.extend(map(self._row, self._listed[len(self.rows) :][:_ROWS_AT_ONCE]))

    def action_tab(self, closed: bool) -> None:
        if closed != self._shows_closed:
            self._shows_closed = closed
            self.show([])
        if self._repo:
            self._draw()

    def action_new(self) -> None:
        self.app.push_screen(IssueForm(self.context, self._repo_name), self._open_ticket)

    def action_kept_refs(self) -> None:
        self.app.push_screen(KeptRefList(self.context.workspace, self._repo_name))

    async def action_copy(self) -> None:
        await self.copy(self._command)

    @property
    def _command(self) -> str:
        command = shell_commands.connect if self._is_empty else shell_commands.clone
        return command(self.context, self._repo_name)

    def _open_ticket(self, ticket: str | None) -> None:
        if ticket:
            self.app.push_screen(TicketScreen(self.context, self._assign, ticket))

    async def _load(self) -> None:
        name = self._repo_name
        repo = await self._repo_api.repo(name.id, name.owner)
        refs = await self._repo_api.refs(name)
        self._ticket_states = await self._repo_api.list_tickets(name)
        self._repo = repo
        self._is_empty = not (refs and refs.commits)
        self.header.show(name.id, repo.description, place_of(self.context.workspace.state, repo))
        self._draw()
        with suppress(Refused, Unreachable):  # Not every relay keeps them, and guests see none.
            found = await self._repo_api.kept_refs(name, KeptRefQuery(limit=1))
            self._has_kept_refs = bool(found.kept)
            self._update_status()

    def _draw(self) -> None:
        self._listed = [x for x in self._ticket_states if x.is_open != self._shows_closed]
        self.update_rows(map(self._row, self._listed[: max(len(self.rows), _ROWS_AT_ONCE)]))
        self._update_status()

    def _update_status(self) -> None:
        still_open = sum(ticket_state.is_open for ticket_state in self._ticket_states)
        selected = "bold reverse $accent"
        open_tab = (f" Open {still_open} ", "" if self._shows_closed else selected)
        closed = len(self._ticket_states) - still_open
        closed_tab = (f" Closed {closed} ", selected if self._shows_closed else "")
        self._tabs.update(Content.assemble(open_tab, closed_tab))
        lead = _NO_CODE if self._is_empty else "Clone it: "
        none = "" if self.rows else f"\n\n{_NONE_CLOSED if self._shows_closed else _NONE_OPEN}"
        kept = _SOME_KEPT if self._has_kept_refs else ""
        self.set_status(Content.assemble(lead, (self._command, "$secondary"), kept, none))
        hints = [("enter", "read")] if self.rows else []
        hints += [("n", "new issue"), ("←→", "open or closed"), ("c", "copy the command")]
        self.keys.show(*hints, ("esc", "back"))

    def _row(self, ticket_state: TicketState) -> ListRow:
        ticket = ticket_state.ticket
        sign, color = SIGNS[ticket_state.status]
        author = self.context.workspace.state.people[ticket.author].name
        age = clock.age_label(ticket_state.opened_at)
        details = f"{ticket_state.status_word} {ticket.noun} · {author} · {age}"
        content = Content.assemble(
            (f"{sign} ", color),
            (ticket.title or "(no title)", "bold"),
            (f"\n  {details}", "$quiet"),
            *((f"  {label}", "$secondary") for label in ticket.labels[:10]),
        )
        return ListRow(content, partial(self._open_ticket, ticket.id), closes=False, item=ticket.id)
