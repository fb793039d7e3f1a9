"""Sidebar, channel and thread, kept in step with the workspace."""

from collections.abc import Awaitable
from contextlib import suppress

from textual import events, on
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.notifications import SeverityLevel
from textual.screen import Screen

from buzz_core.client import notices
from buzz_core.client.conversation import Conversation
from buzz_core.errors import BuzzError, Unreachable
from buzz_core.protocol.messages import Message
from buzz_tui.actions import ON_MESSAGE, hint
from buzz_tui.context import Context
from buzz_tui.screens.search import SearchScreen
from buzz_tui.widgets.approval_card import ApprovalCard
from buzz_tui.widgets.key_bar import KeyBar
from buzz_tui.widgets.pane import Pane, Place
from buzz_tui.widgets.sidebar import Sidebar
from buzz_tui.widgets.timeline.view import Timeline

_CHANGES_LOOKS = (
    notices.PeopleChanged | notices.ChannelsChanged | notices.ApprovalsChanged | notices.LinkChanged
)


class RoomView(Screen[None]):
    HORIZONTAL_BREAKPOINTS = [(0, "-tiny"), (64, "-narrow"), (110, "-wide")]  # noqa: RUF012
    AUTO_FOCUS = "#channel Composer"

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.workspace = context.workspace
        self.sidebar = Sidebar(self.workspace, context.title)
        self.channel = Pane(context, in_thread=False)
        self.thread = Pane(context, in_thread=True)
        self._keys = KeyBar()
        self.has_arrived = False
        """Whether the first channel has been chosen."""
        self._redraw_due = False

    @property
    def conversation(self) -> Conversation | None:
        return self.channel.place.conversation if self.channel.place else None

    @property
    def front(self) -> Pane:
        return self.thread if self.thread.place else self.channel

    def compose(self) -> ComposeResult:
        yield Horizontal(self.sidebar, self.channel, self.thread)
        yield self._keys

    def watch_workspace(self) -> None:
        self._stop_listening = self.workspace.listen(self._hear)

    def on_unmount(self) -> None:
        self._stop_listening()

    def on_screen_suspend(self) -> None:
        self.app.clear_notifications()

    def open(self, conversation: Conversation | None) -> None:
        self.show_thread(None)
        if conversation:
            self.workspace.recall(conversation)
            self.context.memory.last_channel = conversation.id
            self.attempt(_if_online(self.workspace.load(conversation)))
        self.channel.open(Place(conversation) if conversation else None)

    def show_thread(self, root: str | None) -> None:
        self.thread.open(Place(self.conversation, root) if self.conversation and root else None)
        self.set_class(root is not None, "-thread")
        self.set_focus(self.front.composer)
        self.redraw_soon()

    def search(self, query: str) -> None:
        def go(hit: Message | None) -> None:
            if hit and (conversation := self.workspace.conversations.get(hit.channel)):
                self.attempt(self._go_to(conversation, hit))

        self.app.push_screen(SearchScreen(self.workspace, query), go)

    async def _go_to(self, conversation: Conversation, message: Message) -> str | None:
        await self.workspace.load_back_to(conversation, message.root)
        if not conversation.thread(message.root):
            return "The thread that held that message has been deleted."
        self.open(conversation)
        self.channel.timeline.reveal(message.root)
        if message.thread:
            self.show_thread(message.root)
            self.thread.timeline.reveal(message.id)
        self.set_focus(self.front.timeline)
        return None

    def tell(self, text: str, severity: SeverityLevel = "information") -> None:
        """Show one line of news, in place of the last."""
        self.app.clear_notifications()
        self.notify(text, severity=severity, markup=False, timeout=10)

    def attempt(self, work: Awaitable[str | None]) -> None:
        """Run work in the background, and tell the news that it returns or its failure."""
        self.run_worker(self.report(work))

    async def report(self, work: Awaitable[str | None]) -> None:
        try:
            if news := await work:
                self.tell(news)
        except BuzzError as error:
            self.tell(str(error), "error")

    def action_back(self) -> None:
        self.app.clear_notifications()
        if self.focused in (self.thread.composer, self.channel.composer):
            if self.thread.place is None:
                self.channel.timeline.follow()
            self.show_thread(None)
        else:
            self.front.composer.focus()

    def on_descendant_focus(self) -> None:
        if isinstance(self.focused, ApprovalCard):
            hints = [("y", "allow"), ("n", "deny"), ("↑↓", "scroll"), ("esc", "later")]
        elif isinstance(self.focused, Timeline):
            hints = [*((each.key, each.name) for each in ON_MESSAGE), ("esc", "write")]
        elif isinstance(self.focused, Sidebar):
            hints = [("↑↓", "move"), ("enter", "open"), ("esc", "write")]
        else:
            hints = [
                *map(hint, ("jump", "thread", "canvas", "commands")),
                ("^j", "new line"),
                hint("search"),
            ]
        self._keys.show(*hints, hint("help"), hint("quit"))

    @on(Sidebar.ChannelChosen)
    def _channel_chosen(self, event: Sidebar.ChannelChosen) -> None:
        self.open(event.conversation)

    @on(Timeline.ReachedTop)
    def _load_older(self) -> None:
        if self.conversation and not self.conversation.complete:
            self.attempt(_if_online(self.workspace.load_older(self.conversation)))

    def _hear(self, notice: notices.Notice) -> None:
        if isinstance(notice, _CHANGES_LOOKS):
            self.channel.timeline.forget_looks()
            self.thread.timeline.forget_looks()
        came_online = isinstance(notice, notices.LinkChanged) and not self.workspace.offline_reason
        if (
            came_online
            and self.conversation
            and self.conversation.id in self.workspace.conversations
        ):
            self.attempt(_if_online(self.workspace.load(self.conversation)))
        if isinstance(notice, notices.MessageArrived) and self._calls_for_me(notice.message):
            self.app.bell()
        self.redraw_soon()

    def _calls_for_me(self, message: Message) -> bool:
        is_in_view = self.conversation and self.conversation.id == message.channel
        me = self.workspace.me
        return (
            me in message.mentions
            and message.author != me
            and not (is_in_view and self.app.app_focus)
        )

    @on(Timeline.ReachedBottom)
    @on(events.ScreenResume)
    def redraw_soon(self) -> None:
        if not self._redraw_due:
            self._redraw_due = True
            self.call_later(self._redraw)

    def _redraw(self) -> None:
        self._redraw_due = False
        if self.conversation not in self.workspace.conversations.values():
            instead = next(iter(self.workspace.active_conversations()), None)
            if self.conversation:
                self.tell(
                    f"#{self.conversation.channel.label} is gone, or you are no longer in it."
                )
            if self.conversation or (instead and self.has_arrived):
                self.open(instead)
        thread = self.thread.place
        if thread and not thread.conversation.thread(thread.thread_root or ""):
            self.show_thread(None)
        waiting = next(iter(self.workspace.pending_approvals()), None)
        for pane in (self.channel, self.thread):
            pane.redraw()
            pane.card.show(waiting if pane is self.front else None)
        shown = self.conversation if self.is_active and self.channel.timeline.is_following else None
        if shown and (shown.is_current or self.workspace.offline_reason):
            self.workspace.mark_read(shown)
        self.sidebar.show(self.conversation)


async def _if_online(work: Awaitable[None]) -> None:
    """The status line already says that we are offline, and the cache is on show."""
    with suppress(Unreachable):
        await work
