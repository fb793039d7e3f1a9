"""The list of repositories."""

from collections import Counter
from functools import partial
from typing import ClassVar

from textual import on
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList

from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.protocol.git.repos import Repo, RepoName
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
        self._reloader = Reloader(self, self._load, partial(self.set_status, is_problem=True))

    def on_mount(self) -> None:
        self.header.show("Code")
        self.set_status("Loading…")
        self._reloader.watch(self._room.workspace.state, self._is_relevant)

    def on_screen_resume(self) -> None:
        self._reloader.request()

    def action_new(self) -> None:
        here = self._room.panes.conversation
        if here is None or here.is_direct:
            self.notify("A repository belongs to a channel. Open one first, and come back.")
        else:
            self.app.push_screen(RepositoryForm(self._room.workspace, here), self._open_repository)

    async def action_copy(self) -> None:
        if chosen := self._chosen:
            await self.copy(shell_commands.clone(self._room.context, chosen.name))

    @property
    def _chosen(self) -> Repo | None:
        return None if self.list.highlighted is None else self._repos[self.list.highlighted]

    @property
    def _here(self) -> str:
        return self._room.panes.conversation.id if self._room.panes.conversation else ""

    def _is_relevant(self, channel: str) -> bool:
        return channel == self._here or any(repo.channel == channel for repo in self._repos)

    def _open_repository(self, name: RepoName | None) -> None:
        if name:
            self.app.push_screen(TicketList(self._room, name))

    async def _load(self) -> None:
        found = sorted(await self._repo_api.repos(), key=lambda repo: repo.channel != self._here)
        self._draw(found)
        counts = await self._repo_api.open_counts()
        self._open = {repo.name: counts[repo.name] for repo in found}
        self._draw(found)

    def _draw(self, found: list[Repo]) -> None:
        chosen = self._chosen
        rows = [*map(self._row, found)]
        self._repos = found
        if not self.is_showing(rows):
            self.show(rows)
            if chosen and chosen.name in (names := [repo.name for repo in found]):
                self.list.highlighted = names.index(chosen.name)
        self._update_status()

    @on(OptionList.OptionHighlighted)
    def _update_status(self) -> None:
        chosen = self._chosen
        command = shell_commands.clone(self._room.context, chosen.name) if chosen else ""
        self.set_status(
            Content.assemble("Clone it: ", (command, "$secondary")) if chosen else _NONE
        )
        about_row = [("enter", "open"), ("c", "copy the clone command")] if chosen else []
        self.keys.show(*about_row, ("n", "new repository"), ("esc", "back"))

    def _row(self, repo: Repo) -> ListRow:
        counts = self._open.get(repo.name)
        if counts:
            kinds = (counted(n, noun, _PLURALS.get(noun, "")) for noun, n in sorted(counts.items()))
            state = f"{', '.join(kinds)} open"
        else:
            state = "" if counts is None else "nothing open"
        content = Content.assemble(
            (repo.id, "bold"),
            (f"  {place_of(self._room.workspace.state, repo)}  ", "$quiet"),
            (state, "$success" if counts else "$quiet"),
            (f"\n  {repo.description or repo.title or 'No description'}", "$quiet"),
        )
        return ListRow(content, partial(self._open_repository, repo.name), closes=False)
