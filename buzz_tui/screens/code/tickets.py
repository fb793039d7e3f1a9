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
from buzz_core.protocol.kept_refs import KeptRefQuery
from buzz_core.protocol.repos import Repo, RepoName
from buzz_tui import clock
from buzz_tui.screens.code import shell_commands
from buzz_tui.screens.code.forms import IssueForm
from buzz_tui.screens.code.kept_refs import KeptRefList
from buzz_tui.screens.code.labels import SIGNS
from buzz_tui.screens.code.reloader import Reloader
from buzz_tui.screens.code.ticket import TicketScreen
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.room.parts import Room
from buzz_tui.widgets.text import titles

_ROWS_AT_ONCE = 100
_NONE_OPEN = "Nothing is open. Press n to open an issue, which you can hand to an agent."
_SOME_KEPT = "\nPress u to restore a branch or tag that was force-pushed or deleted."
_NONE_CLOSED = "Nothing has been closed or merged yet. ← shows what is open."


def place_of(model: RelayState, repo: Repo) -> str:
    if conversation := model.conversations.get(repo.channel or ""):
        return titles.heading(model, conversation)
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

    def __init__(self, room: Room, name: RepoName) -> None:
        self._tabs = Static(classes="tabs")
        super().__init__([], self._tabs)
        self._room, self._repo_name = room, name
        self._repo_api = RepositoryApi(room.workspace.client.http)
        self._repo: Repo | None = None
        self._cases: list[TicketState] = []
        self._listed: list[TicketState] = []
        self._is_empty = self._shows_closed = self._has_kept_refs = False
        self._reloader = Reloader(self, self._load, partial(self.say, is_problem=True))

    def on_mount(self) -> None:
        self.header.show(self._repo_name.id)
        self.say("Loading…")
        self._reloader.watch(
            self._room.workspace.state,
            lambda channel: bool(self._repo and self._repo.channel == channel),
        )

    def on_unmount(self) -> None:
        self._reloader.stop()

    def on_screen_resume(self) -> None:
        self._reloader.request()

    def near_the_end(self) -> None:
        self.extend(map(self._row, self._listed[len(self.rows) :][:_ROWS_AT_ONCE]))

    def action_tab(self, closed: bool) -> None:
        self._shows_closed = closed
        if self._repo:
            self._draw()

    def action_new(self) -> None:
        self.app.push_screen(IssueForm(self._room.context, self._repo_name), self._enter)

    def action_kept_refs(self) -> None:
        self.app.push_screen(KeptRefList(self._room.workspace, self._repo_name))

    async def action_copy(self) -> None:
        await self.copy(self._command)

    @property
    def _command(self) -> str:
        command = shell_commands.connect if self._is_empty else shell_commands.clone
        return command(self._room.context, self._repo_name)

    def _enter(self, ticket: str | None) -> None:
        if ticket:
            self.app.push_screen(TicketScreen(self._room, ticket))

    async def _load(self) -> None:
        name = self._repo_name
        repo, refs = await self._repo_api.repo(name.id, name.owner), await self._repo_api.refs(name)
        self._cases = await self._repo_api.cases(name)
        self._repo, self._is_empty = repo, not (refs and refs.commits)
        self.header.show(name.id, repo.description, place_of(self._room.workspace.state, repo))
        self._draw()
        with suppress(Refused, Unreachable):  # Not every relay keeps them, and guests see none.
            self._has_kept_refs = bool(
                (await self._repo_api.kept_refs(name, KeptRefQuery(limit=1))).kept
            )
            self._describe()

    def _draw(self) -> None:
        place = self.list.highlighted
        chosen = None if place is None else self._listed[place].ticket.id
        self._listed = [case for case in self._cases if case.is_open != self._shows_closed]
        rows = [*map(self._row, self._listed[: max(len(self.rows), _ROWS_AT_ONCE)])]
        if [row.content for row in rows] != [row.content for row in self.rows]:
            self.show(rows)
            ids = [case.ticket.id for case in self._listed[: len(rows)]]
            if chosen in ids:  # A new one must not slip under a finger that is on enter.
                self.list.highlighted = ids.index(chosen)
        self._describe()

    def _describe(self) -> None:
        still_open = sum(case.is_open for case in self._cases)
        labels = (f" Open {still_open} ", f" Closed {len(self._cases) - still_open} ")
        looks = ("bold reverse $accent", "")[:: -1 if self._shows_closed else 1]
        self._tabs.update(Content.assemble(*zip(labels, looks, strict=True)))
        lead = "It has no code yet. In a project's folder, run this and then push:\n"
        none = "" if self.rows else f"\n\n{_NONE_CLOSED if self._shows_closed else _NONE_OPEN}"
        command = (self._command, "$secondary")
        kept = _SOME_KEPT if self._has_kept_refs else ""
        self.say(Content.assemble(lead if self._is_empty else "Clone it: ", command, kept, none))
        self.keys.show(
            *[("enter", "read")] * bool(self.rows),
            ("n", "new issue"),
            ("←→", "open or closed"),
            ("c", "copy the command"),
            ("esc", "back"),
        )

    def _row(self, case: TicketState) -> ListRow:
        ticket, (sign, color) = case.ticket, SIGNS[case.status]
        author = self._room.workspace.state.people[ticket.author].name
        facts = f"{case.status_word} {ticket.noun} · {author} · {clock.age_label(case.opened_at)}"
        content = Content.assemble(
            (f"{sign} ", color),
            (ticket.title or "(no title)", "bold"),
            (f"\n  {facts}", "$quiet"),
            *((f"  {label}", "$secondary") for label in ticket.labels[:10]),
        )
        return ListRow(content, partial(self._enter, ticket.id), closes=False)
