"""The list of repositories."""

from collections import Counter
from functools import partial
from typing import ClassVar

from textual import on
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList

from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.protocol.repos import Repo, RepoName
from buzz_core.text import counted
from buzz_tui.screens.code import shell_commands
from buzz_tui.screens.code.forms import RepositoryForm
from buzz_tui.screens.code.reloader import Reloader
from buzz_tui.screens.code.tickets import TicketList, place_of
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.room.parts import Room

_NONE = "No repository yet. Press n to create one for this channel."
_PLURALS = {"patch": "patches"}


class RepositoryList(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("n", "new"), Binding("c", "copy")]
    DEFAULT_CLASSES = "code"

    def __init__(self, room: Room) -> None:
        super().__init__([("n", "new repository")])
        self._room = room
        self._repo_api = RepositoryApi(room.workspace.client.http)
        self._repos: list[Repo] = []
        self._open: dict[RepoName, Counter[str]] = {}
        self._reloader = Reloader(self, self._load, partial(self.say, is_problem=True))

    def on_mount(self) -> None:
        self.header.show("Code")
        self.say("Loading…")
        self._reloader.watch(self._room.workspace.state, self._concerns)

    def on_unmount(self) -> None:
        self._reloader.stop()

    def on_screen_resume(self) -> None:
        self._reloader.request()

    def action_new(self) -> None:
        here = self._room.panes.conversation
        if here is None or here.is_direct:
            self.notify("A repository belongs to a channel. Open one first, and come back.")
        else:
            self.app.push_screen(RepositoryForm(self._room.workspace, here), self._enter)

    async def action_copy(self) -> None:
        if chosen := self._chosen:
            await self.copy(shell_commands.clone(self._room.context, chosen.name))

    @property
    def _chosen(self) -> Repo | None:
        return None if self.list.highlighted is None else self._repos[self.list.highlighted]

    @property
    def _here(self) -> str:
        return self._room.panes.conversation.id if self._room.panes.conversation else ""

    def _concerns(self, channel: str) -> bool:
        return channel == self._here or any(repo.channel == channel for repo in self._repos)

    def _enter(self, name: RepoName | None) -> None:
        if name:
            self.app.push_screen(TicketList(self._room, name))

    async def _load(self) -> None:
        found = sorted(await self._repo_api.repos(), key=lambda repo: repo.channel != self._here)
        self._draw(found)
        counts = await self._repo_api.open_counts()
        self._open = {repo.name: counts[repo.name] for repo in found}
        self._draw(found)

    def _draw(self, found: list[Repo]) -> None:
        chosen, rows = self._chosen, [*map(self._row, found)]
        self._repos = found
        if [row.content for row in rows] != [row.content for row in self.rows]:
            self.show(rows)
            if chosen and chosen.name in (names := [repo.name for repo in found]):
                self.list.highlighted = names.index(chosen.name)
        self._describe()

    @on(OptionList.OptionHighlighted)
    def _describe(self) -> None:
        chosen = self._chosen
        command = shell_commands.clone(self._room.context, chosen.name) if chosen else ""
        self.say(Content.assemble("Clone it: ", (command, "$secondary")) if chosen else _NONE)
        about_row = [("enter", "open"), ("c", "copy the clone command")] if chosen else []
        self.keys.show(*about_row, ("n", "new repository"), ("esc", "back"))

    def _row(self, repo: Repo) -> ListRow:
        unread_counts = self._open.get(repo.name)
        each = (
            counted(n, x, _PLURALS.get(x, "")) for x, n in sorted((unread_counts or {}).items())
        )
        state = (
            f"{', '.join(each)} open"
            if unread_counts
            else "nothing open" * (unread_counts is not None)
        )
        content = Content.assemble(
            (repo.id, "bold"),
            (f"  {place_of(self._room.workspace.state, repo)}  ", "$quiet"),
            (state, "$success" if unread_counts else "$quiet"),
            (f"\n  {repo.description or repo.title or 'No description'}", "$quiet"),
        )
        return ListRow(content, partial(self._enter, repo.name), closes=False)
