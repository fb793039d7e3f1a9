"""The main screen: its layout, its start, and the command that each key or click runs."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widget import Widget

from buzz_agents.hosting.workspaces import JoinedWorkspace
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.notifications import Notification
from buzz_core.errors import BuzzError
from buzz_core.protocol import workflows
from buzz_core.protocol.people.profiles import Profile
from buzz_tui import actions, commands
from buzz_tui.commands import Room
from buzz_tui.context import Context, Options
from buzz_tui.screens.room.alerts import Alerts
from buzz_tui.screens.room.panes import Panes
from buzz_tui.settings import key_of
from buzz_tui.storage.window_state import split_attached
from buzz_tui.updates import Notifier, ThrottledCall, listen
from buzz_tui.widgets.common.consent_text import ConsentText
from buzz_tui.widgets.room.approval_card import ApprovalCard
from buzz_tui.widgets.room.composer import Composer
from buzz_tui.widgets.room.pane import Pane
from buzz_tui.widgets.room.sidebar import ActionRow, Sidebar, TaskRow
from buzz_tui.widgets.timeline.view import Timeline

_SLASH_COMMAND = re.compile(r"/(\S+)(?:\s+(.*))?", re.DOTALL)
_PRUNE_SECONDS = 20
_OTHERS_SECONDS = 0.5
_ON_SHOW_SECONDS = 0.5
_NO_CHANNEL = "No channel is open yet, so nothing was sent. Your text is kept."
_EXPOSED = (
    "This relay has no TLS, so others on the network can read and change what you send. "
    "Ask its operator for a wss:// URL or an invite link."
)


def binding_for(name: str, action: str) -> Binding:
    # With priority, since the composer has its own ideas about several of these keys.
    return Binding(actions.BY_NAME[name].key or f"no-key-{name}", action, id=name, priority=True)


class RoomScreen(Screen[None]):
    HORIZONTAL_BREAKPOINTS = [(0, "-tiny"), (64, "-narrow"), (110, "-wide")]  # noqa: RUF012
    AUTO_FOCUS = "#channel Composer"
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            binding_for(each.name, f"perform({each.name!r})")
            for each in actions.ANYWHERE
            if each.name not in (*actions.IN_ANY_TEXT_BOX, *actions.ON_ANY_SCREEN)
        ),
        Binding("escape", "back"),
        Binding("i", "write"),
        Binding("h,left", "sideways(-1)"),
        Binding("l,right", "sideways(1)"),
        Binding("slash", "perform('search')"),
        Binding("colon", "perform('commands')"),
        Binding("question_mark", "perform('help')"),
    ]

    def __init__(
        self,
        context: Context,
        leave: Callable[[Options | None], None],
        switch: commands.Switch,
        apply_settings: Callable[[], None],
        startup_error: str = "",
        then: Callable[[Room], object] | None = None,
    ) -> None:
        """`then` is called once it is drawn."""
        super().__init__()
        # Before the first layout, which would otherwise be done twice.
        width = self.app.size.width
        fitting = [name for least, name in self.HORIZONTAL_BREAKPOINTS if width >= least]
        self.add_class(fitting[-1], update=False)
        self.context = context
        self.workspace = context.workspace
        self.notifier = Notifier(self)
        self.panes = Panes(self, context, self.notifier)
        self._sidebar_redraws = ThrottledCall(self, self.panes.sidebar.redraw, _OTHERS_SECONDS)
        self.room = Room(
            self.app, context, self.panes, self.notifier, leave, switch, apply_settings
        )
        self._startup_error, self._then = startup_error, then

    def compose(self) -> ComposeResult:
        yield Horizontal(self.panes.sidebar, self.panes.channel, self.panes.thread)
        yield from (self.panes.huddle_bar, self.panes.key_bar)

    def on_mount(self) -> None:
        alerts = Alerts(self.app, self.context, self.panes.is_visible)
        self._unsubscribes = [
            listen(self.workspace.state, self.panes.on_notification),
            listen(self.context.workspaces, alerts.on_notification),
            listen(self.context.workspaces, self._on_notification_anywhere),
            listen(self.context.huddle, self.panes.on_huddle_change),
        ]
        self.app.app_resume_signal.subscribe(self, lambda _: self.panes.restyle())
        self.watch(self.app, "app_focus", self._redraw_soon, init=False)
        self.panes.open(self.context.remembered_channel())
        self.call_after_refresh(self._after_first_frame)

    def on_unmount(self) -> None:
        for unsubscribe in self._unsubscribes:
            unsubscribe()

    def _on_notification_anywhere(self, joined: JoinedWorkspace, _: Notification) -> None:
        if joined is not self.context.joined:
            self._sidebar_redraws.request()

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        event.refresh_styles &= bool(self.stack_updates)  # At first they have just been applied.

    def on_screen_suspend(self) -> None:
        self.panes.approval_flow.stop_following()
        self.app.clear_notifications()

    async def action_perform(self, name: str) -> None:
        """Run it synchronously if possible, so the next keys reach the screen that it opens."""
        self.notifier.call(lambda: commands.function_for(name)(self.room, ""))

    def action_back(self) -> None:
        self.panes.approval_flow.stop_following()
        self.app.clear_notifications()
        if self.focused in (self.panes.thread.composer, self.panes.channel.composer):
            if self.panes.thread.place is None:
                self.panes.channel.timeline.follow()
            self.panes.show_thread(None)
        else:
            self.action_write()

    def action_write(self) -> None:
        self.set_focus(self.panes.active.composer)

    def action_sideways(self, step: int) -> None:
        every = (self.panes.sidebar, self.panes.channel.timeline, self.panes.thread.timeline)
        panes: list[Widget] = [pane for pane in every if pane in self.focus_chain]
        if self.focused in panes:
            self.set_focus(panes[min(max(panes.index(self.focused) + step, 0), len(panes) - 1)])

    def _after_first_frame(self) -> None:
        self.context.drawn.set()
        if self._startup_error:
            self.notifier.show(self._startup_error, "error")
        if self.workspace.relay.is_exposed and not self.context.window_state.last_channel:
            self.notifier.show(_EXPOSED, "warning")
        self.notifier.run(self._finish_startup())
        if self._then:
            self._then(self.room)
        self.set_interval(_PRUNE_SECONDS, lambda: self.notifier.run(self._prune_reviews()))

    async def _finish_startup(self) -> None:
        """Do the part of opening a workspace that needs the relay. The cache is already shown."""
        workspace, context = self.workspace, self.context
        await self._catch_up_on_show()
        context.caught_up_on_show.set()
        await workspace.count_unread()
        await workspace.wait_for_first_sync()
        former = workspace.state.conversations.keys() & context.window_state.former_mutes
        workspace.preferences.import_mutes(former)
        if workspace.state.offline_reason:
            self._set_ready()
            await workspace.state.online()
        if context.needs_name:  # The relay at this address is a new one.
            await context.set_name(context.window_state.name)
        await self.notifier.report(self._open_first_channel())
        self._set_ready()
        self.notifier.run(self._watch_reports())
        starts = map(context.agents.start, context.agents.to_resume())
        results = await asyncio.gather(*starts, return_exceptions=True)
        failures = [str(result) for result in results if result is not None]
        failures += map(str, context.agents.unreadable())
        await self.notifier.report(self._resume_watcher())
        await self._publish_masked_workflows()
        if failures:
            raise BuzzError("\n".join(failures))

    async def _catch_up_on_show(self) -> None:
        """Before any work on the other channels, unless the relay is slow to answer."""
        panes, workspace, usual = self.panes, self.workspace, None
        with suppress(TimeoutError):
            async with asyncio.timeout(_ON_SHOW_SECONDS):
                if panes.conversation:
                    await panes.has_loaded.wait()
                elif not self.context.wanted_channel:
                    await workspace.client.wait_for_first_sync()
                    usual = self.context.usual_channel()
        if usual:
            with suppress(BuzzError):  # Opening it tries again, and reports the cause.
                await workspace.load(usual)
            if panes.conversation is None:
                panes.open(usual)

    async def _watch_reports(self) -> None:
        from buzz_tui.screens.moderation.reminder import watch_reports  # Late, like the commands.

        await watch_reports(self.workspace, self.notify)

    async def _resume_watcher(self) -> None:
        from buzz_agents.watcher import control  # Late: the first frame does not need it.

        try:
            await asyncio.to_thread(control.resume, self.context.home)
        except BuzzError as error:
            raise BuzzError(f"You will not be notified while away. {error}") from None

    async def _publish_masked_workflows(self) -> None:
        client = self.workspace.client
        with suppress(BuzzError):  # The next start tries again.
            if await client.queries.current(workflows.with_masked_copies(client.me)):
                from buzz_core.client.api.workflows import WorkflowApi  # Late: it loads YAML.

                await WorkflowApi(client.http).publish_missing_masked_copies()

    async def _open_first_channel(self) -> str | None:
        wanted, own = self.context.wanted_channel, self.context.own
        state, shown = self.workspace.state, self.panes.conversation
        if shown is None or (wanted and not state.is_member(shown)):
            self.panes.open(await self.context.first_channel())
        if wanted and not state.named(wanted):
            return f"There is no #{wanted} here. {key_of('channel')} creates it."
        if own and own.sharing.has_lost_its_address:
            where = own.sharing.where
            return f"This machine is no longer {where}, so guests are cut off. See /share."
        return None

    def _set_ready(self) -> None:
        self.panes.is_ready = True
        self.panes.redraw_soon()

    async def _prune_reviews(self) -> None:
        """Nothing tells a client that a repository was closed to it, so it asks now and then."""
        from buzz_core.client.storage import review_copies  # Late: the start needs no git.
        from buzz_tui.storage import review_progress

        context = self.context
        review_progress.prune(context.folder)
        if not self.workspace.state.offline_reason:
            with suppress(BuzzError):
                await review_copies.prune(self.workspace.client.http, context.folder, context.home)

    @on(Timeline.Moved)
    @on(ConsentText.Progressed)
    @on(events.ScreenResume)
    @on(events.DescendantFocus)
    def _redraw_soon(self) -> None:
        self.panes.redraw_soon()

    @on(Timeline.NearedTop)
    def _load_older(self) -> None:
        self.panes.load_older()

    @on(Pane.Submitted)
    def _submitted(self, event: Pane.Submitted) -> None:
        from buzz_tui.commands.sending import MessageSender  # Late, like the commands.

        self.app.clear_notifications()
        attached, typed = split_attached(event.text)
        command = _SLASH_COMMAND.fullmatch(typed.rstrip())
        if command and (re.fullmatch("[a-z]+", command[1]) or event.pane.has_command(command[1])):
            event.pane.add_to_draft(event.place, attached)
            self.notifier.run(self._run_slash_command(event, typed, command[1], command[2] or ""))
        elif place := event.place or self.panes.channel.place:
            MessageSender(self.room, event.pane, place, event.text, event.chosen).send()
        else:
            event.pane.add_to_draft(None, event.text)
            self.notifier.show(_NO_CHANNEL, "warning")

    async def _run_slash_command(
        self, event: Pane.Submitted, typed: str, name: str, argument: str
    ) -> str | None:
        try:
            place = event.place
            if name not in actions.BY_NAME and place and place.listening_agents(self.room.state):
                from buzz_tui.commands.sessions import run_in_runtime

                await run_in_runtime(self.room, event.pane, place, typed.rstrip())
                return None
            return await commands.run(self.room, name, argument)
        except (BuzzError, asyncio.CancelledError):
            event.pane.add_to_draft(event.place, typed, last=True)
            raise

    @on(Timeline.Chosen)
    def _post_chosen(self, event: Timeline.Chosen) -> None:
        from buzz_tui.commands.message import MessageActions

        pane = event.timeline.query_ancestor(Pane)
        if pane.place:
            MessageActions(self.room, pane.place.conversation, event.post).do(event.action)

    @on(Timeline.LinkClicked)
    def _link_clicked(self, event: Timeline.LinkClicked) -> None:
        from buzz_tui.commands.code import follow

        if self.is_active:  # A double click opens it once.
            follow(self.room, event.link)

    @on(Timeline.TaskKeyPressed)
    async def _task_key_pressed(self, event: Timeline.TaskKeyPressed) -> None:
        await self.action_perform(event.action)

    @on(Timeline.TextChosen)
    def _copy(self, event: Timeline.TextChosen) -> None:
        self.room.copy(event.text)

    @on(Sidebar.Chosen)
    async def _row_chosen(self, event: Sidebar.Chosen) -> None:
        if isinstance(event.row, Conversation):
            self.panes.open(event.row)
        elif isinstance(event.row, JoinedWorkspace):
            self.room.switch(event.row, None)
        elif isinstance(event.row, TaskRow):
            self.panes.go_to_task(event.row.task)
        elif isinstance(event.row, ActionRow):
            await self.action_perform(event.row.name)
        elif isinstance(event.row, Profile) and event.row.owner == self.workspace.me:
            self.notifier.run(commands.run(self.room, "agents", event.row.key))
        elif isinstance(event.row, Profile):
            self.panes.active.composer.insert(f"@{event.row.name} ")
            self.action_write()

    @on(ApprovalCard.Opened)
    def _card_opened(self, event: ApprovalCard.Opened) -> None:
        if self.is_active:  # A double click opens a form once.
            self.panes.approval_flow.begin(event.request)

    @on(ApprovalCard.Answered)
    def _card_answered(self, event: ApprovalCard.Answered) -> None:
        self.panes.approval_flow.answer(event.request, event.answer)

    @on(ApprovalCard.NoteWanted)
    def _card_wants_note(self, event: ApprovalCard.NoteWanted) -> None:
        self.panes.approval_flow.ask_for_note(event.request)

    @on(ApprovalCard.Left)
    def _card_left(self, event: ApprovalCard.Left) -> None:
        self.panes.approval_flow.leave(event.typed)

    @on(Composer.Changed)
    def _stop_following(self) -> None:
        self.panes.approval_flow.stop_following()
