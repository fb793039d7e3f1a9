"""The list of events that one member's key has signed."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType
from textual.content import Content

from buzz_core.client.api.audit_trail import AuditEntry, AuditTrail
from buzz_core.client.workspace import Workspace
from buzz_core.nostr import to_npub
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import counted
from buzz_tui import clock
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.common.viewer import Viewer
from buzz_tui.widgets.text import titles
from buzz_tui.widgets.text.markdown import preview_of

_MIN_PER_FETCH = 30


class AuditTrailScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("v", "inspect")]

    def __init__(
        self, workspace: Workspace, member: Profile, go_to: Callable[[Message], None]
    ) -> None:
        super().__init__([("↑↓", "move"), ("enter", "go there"), ("v", "signed event")])
        self._workspace, self._member, self._go_to = workspace, member, go_to
        self._trail = AuditTrail(member.key, workspace.state, workspace.client.http)
        self._entries: list[AuditEntry] = []
        self._is_fetching = False

    def on_mount(self) -> None:
        self.header.show(f"Signed by {self._member.name}", "", to_npub(self._member.key)[:20] + "…")
        self.set_status("Loading…")
        self.load_more()

    def load_more(self) -> None:
        if self._trail.has_more and not self._is_fetching:
            self._is_fetching = True
            self._fetch()

    def action_inspect(self) -> None:
        if entry := self.highlighted_in(self._entries):
            self.app.push_screen(Viewer.of_events([entry.signed_form]))

    @work
    async def _fetch(self) -> None:
        with self.showing_errors():
            wanted = len(self._entries) + _MIN_PER_FETCH
            while self._trail.has_more and len(self._entries) < wanted:
                self._entries += (page := await self._trail.next_page())
                self.extend(map(self._row, page))
            more = "; more below" if self._trail.has_more else ""
            count = counted(len(self._entries), "event")
            self.set_status(f"{count} that you may read, each verified{more}")
        self._is_fetching = False

    def _row(self, entry: AuditEntry) -> ListRow:
        workspace = self._workspace
        conversation = workspace.state.conversations.get(entry.channel or "")
        where = f"  {titles.heading(workspace.state, conversation)}" if conversation else ""
        content = Content.assemble(
            (f"{clock.moment_label(entry.created_at)}  ", "$quiet"),
            (entry.verb, "bold"),
            (where, "$quiet"),
            f"  {preview_of(entry.message) if entry.message else entry.detail}",
        )
        if entry.message and conversation:
            return ListRow(content, partial(self._go_to, entry.message))
        return ListRow(content, self.action_inspect, closes=False)
