"""Sidebar, channel and thread, kept in step with the workspace."""

from collections.abc import Awaitable
from contextlib import suppress
from inspect import isawaitable

from textual import events, on
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.notifications import SeverityLevel
from textual.screen import Screen

from buzz_core.client.state import notifications
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Post
from buzz_core.errors import BuzzError, InvalidInput, StorageError, Unreachable
from buzz_core.protocol.approvals import Approval
from buzz_core.protocol.messages import Message
from buzz_tui import commands
from buzz_tui.context import Context
from buzz_tui.screens.room.alerts import Alerts
from buzz_tui.screens.room.hints import hints_for
from buzz_tui.screens.room.orphans import rescue_drafts
from buzz_tui.settings import key_of
from buzz_tui.updates import ThrottledCall, listen
from buzz_tui.widgets.common.bars import KeyBar
from buzz_tui.widgets.common.consent_text import ConsentText
from buzz_tui.widgets.room.pane import Pane, Place
from buzz_tui.widgets.room.sidebar import Sidebar
from buzz_tui.widgets.timeline.pictures import Pictures
from buzz_tui.widgets.timeline.view import Timeline

# However fast messages come, keys get the time between two redraws.
_REDRAW_SECONDS = 0.1
_CHANGES_LOOKS = (
    notifications.PeopleChanged
    | notifications.ChannelsChanged
    | notifications.ApprovalsChanged
    | notifications.DraftsChanged
    | notifications.ConnectionChanged
)


class RoomView(Screen[None]):
    HORIZONTAL_BREAKPOINTS = [(0, "-tiny"), (64, "-narrow"), (110, "-wide")]  # noqa: RUF012
    AUTO_FOCUS = "#channel Composer"

    def __init__(self, context: Context) -> None:
        super().__init__()
        # Before the first layout, which would otherwise be done twice.
        fitting = (
            name for least, name in self.HORIZONTAL_BREAKPOINTS if self.app.size.width >= least
        )
        self.add_class([*fitting][-1], update=False)
        self.context = context
        self.workspace = context.workspace
        self._pictures = Pictures(self, self.workspace, self.forget_looks)
        self.sidebar = Sidebar(context)
        self.channel = Pane(context, self._pictures, in_thread=False)
        self.thread = Pane(context, self._pictures, in_thread=True)
        self._keys = KeyBar()
        self.has_arrived = False
        """Whether the first channel has been chosen."""
        self._is_loading_older = False
        self._redraws = ThrottledCall(self, self._catch_up, _REDRAW_SECONDS)

    @property
    def conversation(self) -> Conversation | None:
        return self.channel.place.conversation if self.channel.place else None

    @property
    def here(self) -> Conversation:
        if self.conversation is None:
            raise InvalidInput(f"Make a channel first, with {key_of('channel')}.")
        return self.conversation

    @property
    def front(self) -> Pane:
        return self.thread if self.thread.place else self.channel

    @property
    def selected(self) -> Post | None:
        return self.channel.timeline.selected or self.thread.timeline.selected

    @property
    def thread_in_front(self) -> str | None:
        """The selected message's thread, or else the open one."""
        if self.selected:
            return self.selected.message.root
        return self.thread.place.thread_root if self.thread.place else None

    def compose(self) -> ComposeResult:
        yield Horizontal(self.sidebar, self.channel, self.thread)
        yield self._keys

    def watch_workspace(self) -> None:
        alerts = Alerts(self.app, self.context, self._is_in_sight)
        self._listening = [listen(self.workspace.state, each) for each in (self._hear, alerts.hear)]
        self.app.app_resume_signal.subscribe(self, lambda _: self.restyle())

    def on_unmount(self) -> None:
        for stop in self._listening:
            stop()

    def on_screen_suspend(self) -> None:
        self.app.clear_notifications()

    def open(self, conversation: Conversation | None) -> None:
        left = self.conversation
        self._set_thread(None)
        if conversation:
            self.workspace.recall(conversation)
            self.context.memory.last_channel = conversation.id
            self.attempt(_if_online(self.workspace.load(conversation)))
        self.channel.open(Place(conversation) if conversation else None)
        if left and left is not conversation:
            self.workspace.unload(left)
        self._redraw()

    async def open_when_ready(self, opening: Awaitable[Conversation]) -> None:
        """Leave at once, so that what is typed while the relay answers cannot be sent from here."""
        here, self.has_arrived = self.conversation, False
        self.open(None)
        try:
            here = await opening
        finally:
            self.has_arrived = True
            if self.conversation is None and self.is_running:
                self.open(here)

    def show_thread(self, root: str | None) -> None:
        self._set_thread(root)
        self._redraw()

    def review(self, approval: Approval) -> None:
        """Put this request on the card, and give that the keys."""
        if approval not in self.workspace.state.pending_approvals():
            self.tell("That request is no longer waiting.")
            return
        self.front.card.offer(approval)
        self.front.card.review()
        self._redraw()

    def go_to_review(self, approval: Approval) -> None:
        if conversation := self.workspace.state.conversations.get(approval.channel):
            self.open(conversation)
            if conversation.post(approval.thread_root):
                self.show_thread(approval.thread_root)
        self.review(approval)

    async def go_to(self, message: Message) -> str | None:
        """Open a message's channel and thread, however far back, and select it."""
        conversation = self.workspace.state.conversations.get(message.channel)
        if conversation:
            await self.workspace.load_back_to(conversation, message.root)
        if conversation is None or not conversation.post(message.root):
            return "That message, or the thread that held it, has been deleted."
        self.open(conversation)
        self.channel.timeline.reveal(conversation.post(message.root))
        if message.thread:
            self.show_thread(message.root)
            self.thread.timeline.reveal(conversation.post(message.id))
        self.set_focus(self.front.timeline)
        return None

    async def perform(self, name: str, argument: str = "") -> str | None:
        """Do an action of `actions.ACTIONS`, and return its news."""
        outcome = commands.function_for(name)(self, argument.strip())
        return await outcome if isawaitable(outcome) else outcome

    def tell(self, text: str, severity: SeverityLevel = "information") -> None:
        """Show one line of news, in place of the last."""
        self.app.clear_notifications()
        self.notify(text, severity=severity, markup=False, timeout=4 + len(text) / 15)

    def attempt(self, work: Awaitable[str | None]) -> None:
        """Run work in the background, and tell the news that it returns or its failure."""
        self.run_worker(self.report(work))

    async def report(self, work: Awaitable[str | None]) -> None:
        try:
            if news := await work:
                self.tell(news)
        except BuzzError as error:
            self.tell(str(error), "error")

    def restyle(self) -> None:
        """Draw all afresh, because the settings changed or another program had the terminal."""
        self._pictures.forget()
        self.forget_looks()

    def forget_looks(self) -> None:
        for widget in (self.sidebar, self.channel.timeline, self.thread.timeline):
            widget.forget_looks()
        self.redraw_soon()

    @on(Timeline.Moved)
    @on(ConsentText.Progressed)
    @on(events.ScreenResume)
    @on(events.DescendantFocus)
    def redraw_soon(self) -> None:
        self._redraws.request()

    @on(Timeline.NearedTop)
    def _load_older(self) -> None:
        async def load(conversation: Conversation) -> None:
            try:
                await _if_online(self.workspace.load_older(conversation))
            finally:
                self._is_loading_older = False

        self.redraw_soon()
        if self.conversation and not (self.conversation.complete or self._is_loading_older):
            self._is_loading_older = True
            self.attempt(load(self.conversation))

    @property
    def _is_seen(self) -> bool:
        return self.is_active and self.app.app_focus

    def _is_in_sight(self, message: Message) -> bool:
        """In a narrow window an open thread hides its channel."""
        thread = self.thread.place
        is_hidden = thread and not self.has_class("-wide") and thread.thread_root != message.root
        is_here = self.conversation is not None and self.conversation.id == message.channel
        return self._is_seen and is_here and not is_hidden

    def _set_thread(self, root: str | None) -> None:
        self.thread.open(Place(self.conversation, root) if self.conversation and root else None)
        self.set_class(root is not None, "-thread")
        self.channel.card.is_under_review = self.thread.card.is_under_review = False
        self.set_focus(self.front.composer)

    def _hear(self, notice: notifications.Notification) -> None:
        if (
            isinstance(notice, notifications.ConnectionChanged)
            and not self.workspace.state.offline_reason
        ):
            self._pictures.forget()
            if self.conversation and self.conversation.id in self.workspace.state.conversations:
                self.attempt(_if_online(self.workspace.load(self.conversation)))
        if isinstance(notice, _CHANGES_LOOKS):
            self.forget_looks()
        elif not isinstance(notice, notifications.FrameArrived | notifications.AgentActed):
            self.redraw_soon()

    def _catch_up(self) -> None:
        self._leave_what_is_gone()
        self._redraw()

    def _leave_what_is_gone(self) -> None:
        """A pane with text in it stays, lest the rest of the sentence go somewhere else."""
        shown, thread = self.conversation, self.thread.place
        panes = (self.channel, self.thread)
        with suppress(StorageError):
            rescue_drafts(self.context, [pane.place.draft_key for pane in panes if pane.place])
        if shown and self.front.composer.text:
            return
        if shown is None or self.workspace.state.conversations.get(shown.id) is not shown:
            instead = next(iter(self.workspace.state.active_conversations()), None)
            if shown:
                self.tell(f"#{shown.channel.label} is gone, or you are no longer in it.")
            if shown or (instead and self.has_arrived):
                self.open(instead)
        elif thread and not shown.post(thread.thread_root or ""):
            self.show_thread(None)

    def _approval_in_front(self) -> Approval | None:
        """The one under review stays. Else it is this channel's, this thread's if possible."""
        waiting, card = self.workspace.state.pending_approvals(), self.front.card
        if card.is_under_review and card.approval in waiting:
            return card.approval
        here = [x for x in waiting if self.conversation and x.channel == self.conversation.id]
        root = self.thread_in_front
        return min(here, key=lambda x: (x.thread_root != root, x != card.approval), default=None)

    def _redraw(self) -> None:
        waiting = self._approval_in_front()
        for pane in (self.channel, self.thread):
            pane.card.offer(waiting if pane is self.front else None)
            pane.redraw()
        self._mark_read()
        self.sidebar.show(self.conversation)
        self._keys.show(*hints_for(self.focused, self.conversation, self.workspace.me))

    def _mark_read(self) -> None:
        shown = self.conversation
        is_whole = shown and (shown.is_current or self.workspace.state.offline_reason)
        if not (shown and is_whole and self.channel.timeline.is_following):
            return
        if self._is_seen and all(map(self._is_in_sight, shown.unread())):
            self.workspace.mark_read(shown)


async def _if_online(work: Awaitable[None]) -> None:
    """The status line already says that we are offline, and the cache is on show."""
    with suppress(Unreachable):
        await work
