"""A repository's overwritten and deleted refs."""

from functools import partial

from textual.content import Content

from buzz_core.client.api.repositories import RepositoryApi
from buzz_core.client.workspace import Workspace
from buzz_core.protocol.git.kept_refs import KeepReason, KeptRef, KeptRefQuery, RestoreRequest
from buzz_core.protocol.git.repos import RepoName, short_name
from buzz_tui import clock
from buzz_tui.screens.common.form import Confirm
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.common.reloader import Reloader

_CAUSES = {
    KeepReason.FORCED: "force-pushed",
    KeepReason.DELETED: "deleted",
    KeepReason.REPLACED: "replaced",
}
_SOME = "Where each ref pointed before. These are kept for 30 days."
_MORE = " `buzz repos kept list` also shows older ones."
_NONE = "Nothing is kept. A branch or tag that is force-pushed or deleted stays here for 30 days."


class KeptRefList(Listing):
    DEFAULT_CLASSES = "code"

    def __init__(self, workspace: Workspace, name: RepoName) -> None:
        super().__init__([])
        self._workspace, self._repo_name = workspace, name
        self._repo_api = RepositoryApi(workspace.client.http)
        self._reloader = Reloader(self, workspace.state, self._load, self.show_error)

    def on_mount(self) -> None:
        self.header.show(self._repo_name.id, "Overwritten and deleted refs")
        self.set_status("Loading…")
        self._reloader.watch(lambda _: False)

    def on_screen_resume(self) -> None:
        self._reloader.request()

    async def _load(self) -> None:
        found = await self._repo_api.kept_refs(self._repo_name, KeptRefQuery())
        self.update_rows(map(self._row, found.kept))
        if self.rows:
            self.set_status(_SOME + _MORE if found.cursor else _SOME)
            self.keys.show(("enter", "restore"), ("esc", "back"))
        else:
            self.set_status(_NONE)
            self.keys.show(("esc", "back"))

    def _row(self, kept: KeptRef) -> ListRow:
        who = self._workspace.state.people[kept.actor].name
        when = clock.moment_label(kept.created_at)
        content = Content.assemble(
            (short_name(kept.ref), "bold"),
            (f"  {kept.commit[:10]}", "$secondary"),
            (f"\n  {_CAUSES[kept.cause]} by {who} · {when} · id {kept.id}", "$quiet"),
        )
        return ListRow(content, partial(self._ask, kept), closes=False, item=kept.id)

    def _ask(self, kept: KeptRef) -> None:
        name = short_name(kept.ref)

        async def restore() -> None:
            await self._repo_api.restore(self._repo_name, RestoreRequest([kept.id]))
            self.notify(f"Restored {name} to {kept.commit[:10]}.", markup=False)

        words = f"It will point at {kept.commit[:10]} again. Whatever that replaces is kept too."
        self.app.push_screen(Confirm(f"Restore {name}?", words, "Restore", restore))
