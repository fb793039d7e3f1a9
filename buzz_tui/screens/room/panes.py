"""The sidebar, channel and thread: what each shows, kept in step with the workspace."""

import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from textual.screen import Screen

from buzz_core.client.state import notifications, task_progress
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Post
from buzz_core.client.state.progress import AgentProgress, progress_of
from buzz_core.client.state.tasks import Task
from buzz_core.client.storage.outbox import OutboxEntry
from buzz_core.errors import BuzzError, InvalidInput, StorageError, Unreachable
from buzz_core.protocol.agents.approvals import Approval
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.tasks.activity import Step
from buzz_tui.context import Context
from buzz_tui.screens.room.approval_flow import ApprovalFlow
from buzz_tui.screens.room.hints import key_hints
from buzz_tui.settings import key_of
from buzz_tui.storage.window_state import Draft
from buzz_tui.updates import Notifier, ThrottledCall
from buzz_tui.widgets.common.bars import KeyBar
from buzz_tui.widgets.room.approval_text import Request
from buzz_tui.widgets.room.huddle_bar import HuddleBar
from buzz_tui.widgets.room.pane import Pane, Place
from buzz_tui.widgets.room.sidebar import Sidebar
from buzz_tui.widgets.timeline.pictures import PictureRenderer

if TYPE_CHECKING:
    from buzz_core.huddle.user_call import UserCall

# However fast messages come, keys get the time between two redraws.
_REDRAW_SECONDS = 0.1
_RECENT_ENTRIES = 50
_INVALIDATING = (
    notifications.PeopleChanged
    | notifications.ChannelsChanged
    | notifications.ApprovalsChanged
    | notifications.DraftsChanged
    | notifications.ConnectionChanged
)


class Panes:
    def __init__(self, screen: Screen[None], context: Context, notifier: Notifier) -> None:
        self._screen = screen
        self._notifier = notifier
        self._workspace = context.workspace
        self._window_state = context.window_state
        self._use = context.use
        self._pictures = PictureRenderer(screen, context.workspace, self._invalidate)
        self.sidebar = Sidebar(context)
        self.channel = Pane(context, self._pictures, in_thread=False)
        self.thread = Pane(context, self._pictures, in_thread=True)
        self.key_bar = KeyBar()
        self._huddle = context.huddle
        self._huddle_shown: object = None
        self.huddle_bar = HuddleBar(context.huddle, lambda: self._call_on_show is not None)
        self.is_ready = False
        """False until the first channel has been chosen, and while a new DM is being opened."""
        self.has_loaded = asyncio.Event()
        """Set once a channel has been fetched, or could not be."""
        self._is_loading_older = self._is_loading_root = False
        self._came_back_to: int | None = None
        """The open channel's `unread_mark` when I opened it. Any other mark is left in place."""
        self.approval_flow = ApprovalFlow(
            screen, context.workspace, notifier, lambda: self.active, self._redraw
        )
        self._redraws = ThrottledCall(screen, self._refresh, _REDRAW_SECONDS)

    # What is open

    @property
    def conversation(self) -> Conversation | None:
        return self.channel.place.conversation if self.channel.place else None

    @property
    def current(self) -> Conversation:
        """The open conversation, for a command that needs one."""
        if self.conversation is None:
            raise InvalidInput(f"Make a channel first, with {key_of('channel')}.")
        return self.conversation

    @property
    def active(self) -> Pane:
        """The thread's pane if it is open, or else the channel's."""
        return self.thread if self.thread.place else self.channel

    @property
    def selected(self) -> Post | None:
        return self.channel.timeline.selected or self.thread.timeline.selected

    @property
    def active_thread(self) -> str | None:
        """The root of the selected message's thread, or else of the open one."""
        if self.selected:
            return self.selected.message.root
        return self.thread.place.thread_root if self.thread.place else None

    @property
    def task(self) -> Task | None:
        """That of the message that is selected in the channel, or else the one on show."""
        timeline, here = self.channel.timeline, self.conversation
        # Going to a reply leaves a cursor on its root, which does not show without the focus.
        post = timeline.cursor if self._screen.focused is timeline else None
        if here and isinstance(post, Post) and not self.channel.shown_task:
            return task_progress.task_in(self._workspace.state, here, post.message.root)
        return self.channel.shown_task if post else self.active.shown_task

    @property
    def _call_on_show(self) -> "UserCall | None":
        return self._huddle.call_in(self.conversation.id) if self.conversation else None

    def is_at_rest_in(self, channel: str | None) -> bool:
        """Whether this channel is on show, and going elsewhere would disturb nothing."""
        is_there = self.conversation is not None and self.conversation.id == channel
        is_busy = self.thread.place or self.channel.composer.text or not self._screen.is_running
        return is_there and not is_busy

    def is_visible(self, message: Message) -> bool:
        if not self._has_focus or not self.conversation or self.conversation.id != message.channel:
            return False
        # In a narrow window an open thread hides its channel.
        thread = self.thread.place
        return not thread or self._screen.has_class("-wide") or thread.thread_root == message.root

    def agent_progress(self) -> Iterator[tuple[Post, AgentProgress]]:
        """Yield what agents are doing about the selected message, and then the latest ones."""
        conversation, place = self.conversation, self.active.place
        if conversation is None:
            return
        root = place.thread_root if place else None
        entries = conversation.thread(root) if root else conversation.timeline()
        recent = (entries[index] for index in reversed(range(len(entries))[-_RECENT_ENTRIES:]))
        for post in (self.selected, *recent):
            if isinstance(post, Post):
                for progress in progress_of(self._workspace.state, conversation, post):
                    yield post, progress

    # Going elsewhere

    def open(self, conversation: Conversation | None) -> None:
        previous = self.conversation
        self._set_thread(None)
        if conversation:
            self._workspace.load_cached(conversation)
            # The channel that opens by itself at the start is not one that I came back to.
            self._came_back_to = 0 if self._came_back_to is None else conversation.unread_mark
            if not conversation.is_huddle_room:
                self._window_state.last_channel = conversation.id
            self._notifier.run(self._load(conversation))
        self.channel.open(Place(conversation) if conversation else None)
        if previous and previous is not conversation:
            self._workspace.unload(previous)
        self._redraw()

    async def open_dm(self, keys: list[str]) -> None:
        state = self._workspace.state
        known = state.dm_with(keys)
        if known and (state.offline_reason or known in state.active_conversations()):
            self.open(known)
            return
        # Leave at once, so that what is typed while the relay answers cannot go to the channel.
        target = self.conversation
        self.is_ready = False
        self.open(None)
        try:
            target = await self._workspace.client.open_dm(keys)
        finally:
            self.is_ready = True
            if self.conversation is None and self._screen.is_running:
                self.open(target)

    def show_thread(self, root: str | None) -> None:
        self._set_thread(root)
        self._redraw()

    def go_to(self, message: Message) -> None:
        """Open a message's channel and thread, however far back, and select it."""
        self._notifier.run(self._go_to(message))

    def go_to_step(self, request: Message, agent: str, step: Step) -> None:
        self._notifier.run(self._go_to_step(request, agent, step))

    def go_to_task(self, task: Task) -> None:
        self._notifier.run(self._go_to_task(task))

    def go_to_review(self, request: Request) -> None:
        self.close_overlays()
        if conversation := self._workspace.state.conversations.get(request.channel):
            self.open(conversation)
            # A workflow goes on in the channel, and so does an agent in a DM.
            in_thread = isinstance(request, Approval) and not conversation.is_direct
            if in_thread and conversation.post(request.thread_root or ""):
                self.show_thread(request.thread_root)
        self.approval_flow.begin(request)

    def recover_unsent(self, entry: OutboxEntry) -> None:
        """Turn an unsent message back into a draft, where it was written if that still exists."""
        state = self._workspace.state
        conversation = state.conversations.get(entry.channel)
        if conversation and entry not in state.orphaned_outbox_entries():
            self.open(conversation)
            self.show_thread(entry.thread_root)
        pane = self.active
        text = self._window_state.with_placeholders(entry.text, entry.files)
        pane.add_to_draft(pane.place, text)
        try:
            self._window_state.save()  # The draft is on disk before the outbox drops the message.
            self._workspace.withdraw(entry)
        except BuzzError as error:
            pane.remove_from_draft(pane.place, text)
            self._notifier.show(str(error), "warning")

    def close_overlays(self) -> None:
        while not self._screen.is_active:
            self._screen.app.pop_screen()

    def load_older(self) -> None:
        async def load(conversation: Conversation) -> None:
            try:
                await _ignore_offline(self._workspace.load_older(conversation))
            finally:
                self._is_loading_older = False

        self.redraw_soon()
        if self.conversation and not (self.conversation.complete or self._is_loading_older):
            self._is_loading_older = True
            self._notifier.run(load(self.conversation))

    async def _go_to(self, message: Message) -> str | None:
        conversation = self._workspace.state.conversations.get(message.channel)
        if conversation:
            await self._workspace.load_back_to(conversation, message.root)
        if conversation is None or not conversation.post(message.root):
            return "That message, or the thread that held it, has been deleted."
        self.open(conversation)
        self.channel.timeline.reveal(conversation.post(message.root))
        if message.thread:
            self.show_thread(message.root)
            self.thread.timeline.reveal(conversation.post(message.id))
        self._screen.set_focus(self.active.timeline)
        return None

    async def _go_to_step(self, request: Message, agent: str, step: Step) -> str | None:
        root = request.root if request.thread else None
        await _ignore_offline(self._workspace.tasks.load(request.channel, root))
        if not (problem := await self._go_to(request)):
            self.active.timeline.reveal_step(agent, step)
            self.redraw_soon()
        return problem

    async def _go_to_task(self, task: Task) -> str | None:
        root = task.latest.thread_root
        conversation = self._workspace.state.conversations.get(task.channel)
        if conversation is None:
            return "That task's channel is gone, or closed to you."
        if not (conversation.loaded and conversation.post(root or task.id)):
            await self._workspace.load_back_to(conversation, root or task.id)
        if root and not conversation.post(root):
            return f"That task's thread has been deleted. {key_of('tasks')} still has its diff."
        self.open(conversation)
        if root:
            self.channel.timeline.bring_into_view(conversation.post(root))
            self.show_thread(root)
        elif (shown := self.channel.shown_task) is None or shown.key != task.key:
            self.channel.timeline.reveal(conversation.post(task.id))
            self._screen.set_focus(self.channel.timeline)
        return None

    def _set_thread(self, root: str | None) -> None:
        self.thread.open(Place(self.conversation, root) if self.conversation and root else None)
        self.thread.remove_class("-with-code")
        self._screen.set_class(root is not None, "-thread")
        self.channel.card.end_review()
        self.thread.card.end_review()
        self._screen.set_focus(self.active.composer)
        self._load_thread()

    async def _load(self, conversation: Conversation) -> None:
        try:
            await _ignore_offline(self._workspace.load(conversation))
        finally:
            self.has_loaded.set()

    def _load_thread(self) -> None:
        if (place := self.thread.place) and place.thread_root:
            loading = self._workspace.load_thread(place.conversation, place.thread_root)
            self._notifier.run(_ignore_offline(loading))

    # Redrawing

    def on_notification(self, notification: notifications.Notification) -> None:
        state = self._workspace.state
        if isinstance(notification, notifications.ConnectionChanged) and not state.offline_reason:
            self._pictures.reset()
            if self.conversation and self.conversation.id in state.conversations:
                self._notifier.run(self._load(self.conversation))
                self._load_thread()
        if isinstance(notification, _INVALIDATING):
            self._invalidate()
        elif isinstance(notification, notifications.AgentActivityChanged):
            for pane in (self.channel, self.thread):
                pane.show_session()
        elif isinstance(notification, notifications.TaskActivityChanged):
            places = (pane.place for pane in (self.channel, self.thread) if pane.place)
            where = (notification.channel, notification.thread_root)
            if where in ((x.conversation.id, x.thread_root) for x in places):
                self.redraw_soon()
        elif not isinstance(notification, notifications.FrameArrived):
            self.redraw_soon()

    def on_huddle_change(self) -> None:
        """Who speaks changes often, and only the bar shows that."""
        call = self._huddle.call
        shown = call and (call.conversation, call.has_microphone, call.transcribers, call.others)
        if shown != self._huddle_shown:
            self._huddle_shown = shown
            self.redraw_soon()

    def redraw_soon(self) -> None:
        self._redraws.request()

    def restyle(self) -> None:
        """Draw all afresh, because the settings changed or another program had the terminal."""
        self._pictures.reset()
        self._invalidate()

    @property
    def _has_focus(self) -> bool:
        return self._screen.is_active and self._screen.app.app_focus and self._use.is_recent

    def _invalidate(self) -> None:
        for widget in (self.sidebar, self.channel.timeline, self.thread.timeline):
            widget.invalidate()
        self.redraw_soon()

    def _refresh(self) -> None:
        with suppress(StorageError):
            self._move_lost_drafts_to_unsent()
        self._close_what_is_gone()
        self._keep_thread_loaded()
        self._redraw()

    def _keep_thread_loaded(self) -> None:
        """After a long gap a channel holds only its newest page, which may lack the open thread."""

        async def load(place: Place, root: str) -> None:
            try:
                await _ignore_offline(self._workspace.load_back_to(place.conversation, root))
            except BuzzError:
                if self.thread.place == place:
                    self.show_thread(None)
                raise
            finally:
                self._is_loading_root = False

        place, state = self.thread.place, self._workspace.state
        if self._is_loading_root or state.offline_reason or not (place and place.thread_root):
            return
        root, shown = place.thread_root, place.conversation
        if shown.id in state.conversations and not (shown.post(root) or _is_gone(shown, root)):
            self._is_loading_root = True
            self._notifier.run(load(place, root))

    def _move_lost_drafts_to_unsent(self) -> None:
        """A draft whose channel or thread has gone joins the refused messages under /unsent."""
        state, saved = self._workspace.state, self._window_state
        still_open = [pane.place.draft_key for pane in (self.channel, self.thread) if pane.place]
        for place in saved.places_with_drafts():
            channel, _, root = place.partition("/")
            conversation = state.conversations.get(channel)
            is_gone = conversation.was_deleted(root) if conversation else channel in state.lost
            if is_gone and place not in still_open:
                draft = saved.draft(place)
                text = saved.with_links(draft.text)
                files = tuple(draft.files.values())
                self._workspace.save_as_refused(channel, root or None, text, files)
                saved.keep_draft(place, Draft())

    def _close_what_is_gone(self) -> None:
        state, shown, thread = self._workspace.state, self.conversation, self.thread.place
        if shown and self.active.composer.text:
            return  # Or the rest of the sentence would be typed somewhere else.
        if shown is None or state.conversations.get(shown.id) is not shown:
            instead = next(iter(state.active_conversations()), None)
            if shown:
                self._notifier.show(f"#{shown.channel.label} is gone, or you are no longer in it.")
            if shown or (instead and self.is_ready):
                self.open(instead)
        elif thread and _is_gone(shown, thread.thread_root or ""):
            self.show_thread(None)

    def _redraw(self) -> None:
        self.approval_flow.show(self.channel, self.thread, self.active_thread)
        self.channel.open_thread = self.thread.place.thread_root if self.thread.place else None
        for pane in (self.channel, self.thread):
            pane.redraw()
        if self.thread.has_work != self._screen.has_class("-work"):
            self._screen.set_class(self.thread.has_work, "-work")
        self._mark_read()
        self.sidebar.show(self.conversation, self.active.shown_task)
        if self._huddle.call:
            self.huddle_bar.redraw()
        state, focused = self._workspace.state, self._screen.focused
        self.key_bar.show(*key_hints(state, focused, self.active, self._huddle))

    def _mark_read(self) -> None:
        shown = self.conversation
        is_loaded = shown and (shown.is_current or self._workspace.state.offline_reason)
        if not (shown and is_loaded and self.channel.timeline.is_following):
            return
        if shown.unread_mark not in (0, self._came_back_to):
            return
        if self._has_focus and all(map(self.is_visible, shown.unread())):
            self._workspace.mark_read(shown)


def _is_gone(conversation: Conversation, root: str) -> bool:
    return conversation.was_deleted(root) or (conversation.complete and not conversation.post(root))


async def _ignore_offline(work: Awaitable[None]) -> None:
    """The status line already says that we are offline, and the cache is on show."""
    with suppress(Unreachable):
        await work
