"""The room's keys and messages, each handed to the command that deals with it."""

import asyncio
import re
from contextlib import suppress
from typing import ClassVar

from textual import on
from textual.binding import Binding, BindingType
from textual.widget import Widget

from buzz_core.client import review_copies
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import BuzzError
from buzz_core.protocol.profiles import Profile
from buzz_tui import actions, commands, terminal
from buzz_tui.context import Context
from buzz_tui.screens.room.arrival import arrive
from buzz_tui.screens.room.view import RoomView
from buzz_tui.storage.window_state import split_attached
from buzz_tui.widgets.room.approval_card import ApprovalCard
from buzz_tui.widgets.room.pane import Pane
from buzz_tui.widgets.room.sidebar import ActionRow, Sidebar
from buzz_tui.widgets.timeline.view import Timeline

_SLASH_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL)
_PRUNE_SECONDS = 20
_EXPOSED = (
    "This relay has no TLS, so others on the network can read and change what you send. "
    "Ask its operator for a wss:// URL or an invite link."
)


def binding_for(name: str, action: str) -> Binding:
    # With priority, since the composer has its own ideas about several of these keys.
    return Binding(actions.BY_NAME[name].key or f"no-key-{name}", action, id=name, priority=True)


class RoomScreen(RoomView):
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            binding_for(name, f"perform({name!r})")
            for name in actions.BY_NAME
            if name not in (*actions.IN_ANY_TEXT_BOX, "quit")
        ),
        Binding("escape", "back"),
        Binding("i", "write"),
        Binding("h,left", "sideways(-1)"),
        Binding("l,right", "sideways(1)"),
        Binding("slash", "perform('search')"),
        Binding("colon", "perform('commands')"),
        Binding("question_mark", "perform('help')"),
    ]

    def __init__(self, context: Context, news: str = "") -> None:
        super().__init__(context)
        self._news = news

    def on_mount(self) -> None:
        self.watch_workspace()
        self.watch(self.app, "app_focus", self.redraw_soon, init=False)
        self.open(self.context.remembered_channel())
        self.call_after_refresh(self._begin)

    async def action_perform(self, name: str) -> None:
        """At once if it can, so that the keys that follow reach the screen that it opens."""
        try:
            outcome = commands.function_for(name)(self, "")
        except BuzzError as error:
            self.tell(str(error), "error")
            return
        if isinstance(outcome, str):
            self.tell(outcome)
        elif outcome is not None:
            self.attempt(outcome)

    def action_back(self) -> None:
        self.app.clear_notifications()
        if self.focused in (self.thread.composer, self.channel.composer):
            if self.thread.place is None:
                self.channel.timeline.follow()
            self.show_thread(None)
        else:
            self.action_write()

    def action_write(self) -> None:
        self.set_focus(self.front.composer)

    def action_sideways(self, step: int) -> None:
        panes: list[Widget] = [self.sidebar, self.channel.timeline, self.thread.timeline]
        panes = [pane for pane in panes if pane in self.focus_chain]
        if self.focused in panes:
            self.set_focus(panes[min(max(panes.index(self.focused) + step, 0), len(panes) - 1)])

    def _begin(self) -> None:
        self.context.drawn.set()
        if self._news:
            self.tell(self._news, "error")
        if self.workspace.relay.is_exposed and not self.context.memory.last_channel:
            self.tell(_EXPOSED, "warning")
        self.attempt(arrive(self))
        self.set_interval(_PRUNE_SECONDS, lambda: self.attempt(self._prune_reviews()))

    async def _prune_reviews(self) -> None:
        """Nothing tells a client that a repository was closed to it, so it asks now and then."""
        if not self.workspace.state.offline_reason:
            with suppress(BuzzError):
                await review_copies.prune(
                    self.workspace.client.http, self.context.folder, self.context.home
                )

    @on(Pane.Submitted)
    def _submitted(self, event: Pane.Submitted) -> None:
        from buzz_tui.screens.room.sending import OutgoingMessage  # Late, like the commands.

        self.app.clear_notifications()
        attached, typed = split_attached(event.text)
        if command := _SLASH_COMMAND.fullmatch(typed.rstrip()):
            event.pane.give_back(event.place, attached)
            self.attempt(self._slash(event, typed, command[1], command[2] or ""))
        elif place := event.place or self.channel.place:
            OutgoingMessage(self, event.pane, place, event.text, event.chosen).send()
        else:
            event.pane.give_back(None, event.text)
            self.tell("No channel is open yet, so nothing was sent. Your text is kept.", "warning")

    async def _slash(
        self, event: Pane.Submitted, typed: str, name: str, argument: str
    ) -> str | None:
        try:
            return await self.perform(name, argument)
        except (BuzzError, asyncio.CancelledError):
            event.pane.give_back(event.place, typed, last=True)
            raise

    @on(Timeline.Chosen)
    def _post_chosen(self, event: Timeline.Chosen) -> None:
        from buzz_tui.commands.message import MessageActions

        pane = self.channel if event.timeline is self.channel.timeline else self.thread
        if pane.place:
            MessageActions(self, pane, pane.place.conversation, event.post).do(event.action)

    @on(Timeline.LinkClicked)
    def _link_clicked(self, event: Timeline.LinkClicked) -> None:
        from buzz_tui.commands.code import follow

        if self.is_active:  # A double click opens it once.
            follow(self, event.link)

    @on(Timeline.TextDragged)
    def _copy(self, event: Timeline.TextDragged) -> None:
        self.attempt(terminal.copy(self.app, event.text))

    @on(Sidebar.Chosen)
    async def _row_chosen(self, event: Sidebar.Chosen) -> None:
        if isinstance(event.row, Conversation):
            self.open(event.row)
        elif isinstance(event.row, ActionRow):
            await self.action_perform(event.row.name)
        elif isinstance(event.row, Profile) and event.row.owner == self.workspace.me:
            self.attempt(self.perform("agents", event.row.key))
        elif isinstance(event.row, Profile):
            self.front.composer.insert(f"@{event.row.name} ")
            self.action_write()

    @on(ApprovalCard.Decided)
    def _decided(self, event: ApprovalCard.Decided) -> None:
        self.action_write()
        self.attempt(self.workspace.decide(event.approval, allow=event.allow))
