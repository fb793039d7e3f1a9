"""The main screen: sidebar, channel and thread."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen

from buzz_agents.hosting.agents import Agent
from buzz_core.client import notices
from buzz_core.client.conversation import Conversation, Post
from buzz_core.errors import BuzzError
from buzz_tui import actions, commands
from buzz_tui.actions import hint
from buzz_tui.context import Context
from buzz_tui.screens.agent_form import AgentForm
from buzz_tui.screens.canvas import CanvasScreen
from buzz_tui.screens.channel_form import ChannelForm
from buzz_tui.screens.help import HelpScreen
from buzz_tui.screens.picker import Item, Picker
from buzz_tui.widgets.approval_card import ApprovalCard
from buzz_tui.widgets.key_bar import KeyBar
from buzz_tui.widgets.pane import Pane, Place
from buzz_tui.widgets.sidebar import Sidebar, sigil
from buzz_tui.widgets.timeline.view import Timeline

_SLASH_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL)


class RoomScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [*actions.bindings(), Binding("escape", "back")]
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
        self._sending = asyncio.Lock()
        self._redraw_due = False

    @property
    def conversation(self) -> Conversation | None:
        return self.channel.place.conversation if self.channel.place else None

    def compose(self) -> ComposeResult:
        yield Horizontal(self.sidebar, self.channel, self.thread)
        yield self._keys

    async def on_mount(self) -> None:
        self._stop_listening = self.workspace.listen(self._hear)
        await self._report(self._land())
        self._attempt(self._resume_agents())

    def on_unmount(self) -> None:
        self._stop_listening()

    def open(self, conversation: Conversation | None) -> None:
        self._show_thread(None)
        self.channel.open(Place(conversation) if conversation else None)
        if conversation:
            self.context.memory.last_channel = conversation.id
            self._attempt(self.workspace.load(conversation))
        self._redraw()

    # Actions, as listed in `actions.ACTIONS`. A slash command passes on what follows it.

    def action_jump(self, _: str = "") -> None:
        items = [
            Item(f"{sigil(each)} {each.channel.label}", partial(self.open, each))
            for each in self.workspace.active_conversations()
        ]
        self.app.push_screen(Picker("Jump to a channel", items))

    def action_commands(self, _: str = "") -> None:
        items = [
            Item(each.summary, partial(self._run, each, ""), f"{each.key:<8}{each.usage}")
            for each in actions.ACTIONS
        ]
        self.app.push_screen(Picker("Commands", items))

    def action_thread(self, _: str = "") -> None:
        entries = self.conversation.timeline() if self.conversation else []
        posts = [entry for entry in entries if isinstance(entry, Post)]
        latest = max(posts, key=lambda post: (post.last_reply or post.message).order, default=None)
        if post := self.channel.timeline.selected or latest:
            self._show_thread(post.message.root)
        else:
            self.notify("There is no message to reply to yet.")

    def action_canvas(self, _: str = "") -> None:
        if self.conversation:
            self.app.push_screen(CanvasScreen(self.context, self.conversation))

    def action_channel(self, name: str = "") -> None:
        form = ChannelForm(self.workspace, name)
        self.app.push_screen(form, lambda created: self.open(created) if created else None)

    def action_agent(self, name: str = "") -> None:
        def start(agent: Agent | None) -> None:
            if agent:
                self._attempt(self._introduce(agent))

        if self.conversation:
            self.app.push_screen(AgentForm(self.context.agents, self.conversation, name), start)

    def action_review(self, _: str = "") -> None:
        if self._front.card.display:
            self._front.card.focus()
        else:
            self.notify("No agent is waiting for your approval.")

    def action_topic(self, topic: str) -> None:
        self._in_channel(lambda channel: self.workspace.set_topic(channel, topic))

    def action_add(self, who: str) -> None:
        self._in_channel(lambda channel: commands.add(self.workspace, channel, who))

    def action_leave(self, _: str = "") -> None:
        self._in_channel(self.workspace.leave)

    def action_start(self, name: str) -> None:
        self._attempt(commands.start(self.context, name))

    def action_stop(self, name: str) -> None:
        self._attempt(commands.stop(self.context, name))

    def action_help(self, _: str = "") -> None:
        self.app.push_screen(HelpScreen(self.workspace.identity.keys.npub))

    def action_quit(self, _: str = "") -> None:
        self.app.exit()

    def action_back(self) -> None:
        if self.focused is self.thread.composer or self.focused is self.channel.composer:
            self._show_thread(None)
        else:
            self._front.composer.focus()

    # What the widgets report.

    @on(Pane.Submitted)
    def _submitted(self, event: Pane.Submitted) -> None:
        command = _SLASH_COMMAND.fullmatch(event.text.rstrip())
        if command is None:
            self._attempt(self._send(event))
        elif action := actions.BY_NAME.get(command[1]):
            self._run(action, command[2] or "")
        else:
            event.pane.give_back(event.place, event.text)
            self._warn(f"There is no /{command[1]}. To send it as text, put a space before it.")

    @on(Sidebar.ChannelChosen)
    def _channel_chosen(self, event: Sidebar.ChannelChosen) -> None:
        self.open(event.conversation)

    @on(Sidebar.AgentChosen)
    def _agent_chosen(self, event: Sidebar.AgentChosen) -> None:
        self._front.composer.insert(f"@{event.agent.name} ")
        self._front.composer.focus()

    @on(Sidebar.ActionChosen)
    def _action_chosen(self, event: Sidebar.ActionChosen) -> None:
        self._run(actions.BY_NAME[event.name], "")

    @on(Timeline.Chosen)
    def _post_chosen(self, event: Timeline.Chosen) -> None:
        self._show_thread(event.post.message.root)

    @on(Timeline.ReachedTop)
    def _load_older(self) -> None:
        if self.conversation and not self.conversation.complete:
            self._attempt(self.workspace.load_older(self.conversation))

    @on(ApprovalCard.Decided)
    def _decided(self, event: ApprovalCard.Decided) -> None:
        self._front.composer.focus()
        self._attempt(self.workspace.decide(event.approval, allow=event.allow))

    def on_descendant_focus(self) -> None:
        if isinstance(self.focused, ApprovalCard):
            hints = [("y", "allow"), ("n", "deny"), ("↑↓", "scroll"), ("esc", "later")]
        elif isinstance(self.focused, Timeline):
            hints = [("↑↓", "select"), ("enter", "reply in thread"), ("esc", "write")]
        elif isinstance(self.focused, Sidebar):
            hints = [("↑↓", "move"), ("enter", "open"), ("esc", "write")]
        else:
            hints = [*map(hint, ("jump", "thread", "canvas", "commands")), ("^j", "new line")]
        self._keys.show(*hints, hint("help"), hint("quit"))

    # Keeping the widgets in step with the workspace.

    @property
    def _front(self) -> Pane:
        return self.thread if self.thread.place else self.channel

    def _hear(self, notice: notices.Notice) -> None:
        if isinstance(
            notice, notices.PeopleChanged | notices.ChannelsChanged | notices.ApprovalsChanged
        ):
            self.channel.timeline.forget_looks()
            self.thread.timeline.forget_looks()
        if not self._redraw_due:
            self._redraw_due = True
            self.call_later(self._redraw)

    def _redraw(self) -> None:
        self._redraw_due = False
        conversation, thread = self.conversation, self.thread.place
        if (
            self.workspace.conversations.get(conversation.id if conversation else "")
            is not conversation
        ):
            self.open(next(iter(self.workspace.active_conversations()), None))
            return
        if thread and not thread.conversation.thread(thread.thread_root or ""):
            self._show_thread(None)
        if conversation:
            self.workspace.mark_read(conversation)
        self.sidebar.show(conversation)
        waiting = next(iter(self.workspace.pending_approvals()), None)
        for pane in (self.channel, self.thread):
            pane.redraw()
            pane.card.show(waiting if pane is self._front else None)

    def _show_thread(self, root: str | None) -> None:
        self.thread.open(Place(self.conversation, root) if self.conversation and root else None)
        self.set_class(root is not None, "-thread")
        self.set_focus(self._front.composer)
        self._hear(notices.LinkChanged())

    # Work that waits for the relay or a process.

    def _run(self, action: actions.Action, argument: str) -> None:
        if action.argument and not argument:
            self._front.give_back(self._front.place, f"/{action.name} ")
            self.notify(f"{action.summary}: {action.usage}", markup=False)
        else:
            getattr(self, f"action_{action.name}")(argument.strip())

    async def _land(self) -> str | None:
        self.open(await self.context.landing())
        wanted = self.context.wanted_channel
        return (
            f"There is no #{wanted} here." if wanted and not self.workspace.named(wanted) else None
        )

    async def _resume_agents(self) -> None:
        agents = self.context.agents
        await asyncio.gather(*(self._report(agents.start(each)) for each in agents.to_resume()))

    async def _introduce(self, agent: Agent) -> str:
        await self.context.agents.start(agent)
        return f"{agent.name} is ready. Mention it with @{agent.name}."

    async def _send(self, event: Pane.Submitted) -> None:
        place = event.place
        try:
            if place is None:
                raise BuzzError("Make a channel first, with ctrl+n.")
            async with self._sending:
                sent = await self.workspace.send(
                    place.conversation, event.text.rstrip(), place.thread_root, event.chosen
                )
        except (BuzzError, asyncio.CancelledError):
            event.pane.give_back(place, event.text)
            raise
        for reason in commands.why_unanswered(self.workspace, place.conversation, sent):
            self._warn(reason)

    def _in_channel(self, act: Callable[[Conversation], Awaitable[None]]) -> None:
        if self.conversation:
            self._attempt(act(self.conversation))

    def _attempt(self, work: Awaitable[str | None]) -> None:
        self.run_worker(self._report(work))

    async def _report(self, work: Awaitable[str | None]) -> None:
        try:
            if news := await work:
                self.notify(news, markup=False)
        except BuzzError as error:
            self.notify(str(error), severity="error", markup=False, timeout=12)

    def _warn(self, text: str) -> None:
        self.notify(text, severity="warning", markup=False, timeout=10)
