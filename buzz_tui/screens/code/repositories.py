"""The list of repositories."""

from collections import Counter
from functools import partial
from typing import ClassVar

from textual import on
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList

from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.client.state.conversation import Conversation
from buzz_core.protocol.git.repos import Repo, RepoName
from buzz_core.text import counted
from buzz_tui.context import Context
from buzz_tui.screens.code import shell_commands
from buzz_tui.screens.code.forms import RepositoryForm
from buzz_tui.screens.code.ticket import Assign
from buzz_tui.screens.code.tickets import TicketList, place_of
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.common.reloader import Reloader

_NONE = "No repository yet. Press n to create one for this channel."
_PLURALS = {"patch": "patches"}


class RepositoryList(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("n", "new"), Binding("c", "copy")]
    DEFAULT_CLASSES = "code"

    def __init__(self, context: Context, assign: Assign, here: Conversation | None) -> None:
        super().__init__([("n", "new repository")])
        self.context, self._assign, self._here = context, assign, here
        self._repo_api = RepositoryApi(context.workspace.client.http)
        self._repos: list[Repo] = []
        self._open: dict[RepoName, Counter[str]] = {}
        self._reloader = Reloader(self, context.workspace.state, self._load, self.show_error)

    def on_mount(self) -> None:
        self.header.show("Code")
        self.set_status("Loading…")
        self._reloader.watch(self._is_relevant)

    def on_screen_resume(self) -> None:
        self._reloader.request()

    def action_new(self) -> None:
        if (here := self._here) is None or here.is_direct:
            self.notify("A repository belongs to a channel. Open one first, and come back.")
        else:
            form = RepositoryForm(self.context.workspace, here)
            self.app.push_screen(form, self._open_repository)

    async def action_copy(self) -> None:
        if chosen := self.highlighted_in(self._repos):
            await self.copy(shell_commands.clone(self.context, chosen.name))

    def _is_here(self, channel: str | None) -> bool:
        return self._here is not None and channel == self._here.id

    def _is_relevant(self, channel: str) -> bool:
        return self._is_here(channel) or any(repo.channel == channel for repo in self._repos)

    def _open_repository(self, name: RepoName | None) -> None:
        if name:
            self.app.push_screen(TicketList(self.context, self._assign, name))

    async def _load(self) -> None:
        found = sorted(await self._repo_api.repos(), key=lambda x: not self._is_here(x.channel))
        self._draw(found)
        counts = await self._repo_api.open_counts()
        self._open = {repo.name: counts[repo.name] for repo in found}
        self._draw(found)

    def _draw(self, found: list[Repo]) -> None:
        self._repos = found
        self.update_rows(map(self._row, found))
        self._update_status()

    @on(OptionList.OptionHighlighted)
    def _update_status(self) -> None:
        chosen = self.highlighted_in(self._repos)
        command = shell_commands.clone(self.context, chosen.name) if chosen else ""
        status = Content.assemble("Clone it: ", (command, "$secondary"))
        self.set_status(status if chosen else _NONE)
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
            (f"  {place_of(self.context.workspace.state, repo)}  ", "$quiet"),
            (state, "$success" if counts else "$quiet"),
            (f"\n  {repo.description or repo.title or 'No description'}", "$quiet"),
        )
        pick = partial(self._open_repository, repo.name)
        return ListRow(content, pick, closes=False, item=repo.name)
