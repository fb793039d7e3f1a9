"""What the user can do in the room: one `action_` method for each row of `actions.ACTIONS`."""

import asyncio
import re
from collections.abc import Awaitable
from functools import partial
from inspect import isawaitable
from typing import ClassVar

from textual import on
from textual.binding import Binding, BindingType

from buzz_agents.hosting.agents import Agent
from buzz_core.client.conversation import Conversation, Post
from buzz_core.client.outbox import Letter
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.text import one_line
from buzz_tui import actions, commands
from buzz_tui.screens.agent_form import AgentForm
from buzz_tui.screens.canvas import CanvasScreen
from buzz_tui.screens.channel_form import ChannelForm
from buzz_tui.screens.help import HelpScreen
from buzz_tui.screens.picker import Item, Picker
from buzz_tui.screens.room.selection import Selection
from buzz_tui.screens.room.view import RoomView
from buzz_tui.widgets.approval_card import ApprovalCard
from buzz_tui.widgets.pane import Pane
from buzz_tui.widgets.sidebar import Sidebar, heading
from buzz_tui.widgets.timeline.view import Timeline

_SLASH_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL)


class RoomScreen(RoomView):
    BINDINGS: ClassVar[list[BindingType]] = [*actions.bindings(), Binding("escape", "back")]

    async def on_mount(self) -> None:
        self.watch_workspace()
        self.open(self.context.remembered_channel())
        self.attempt(self._arrive())

    def action_jump(self, _: str = "") -> None:
        items = [
            Item(heading(self.workspace, each), partial(self.open, each))
            for each in self.workspace.active_conversations()
        ]
        self.app.push_screen(Picker("Jump to a channel", items))

    def action_commands(self, _: str = "") -> None:
        items = [
            Item(each.summary, partial(self._pick, each), f"{each.key:<8}{each.usage}")
            for each in actions.ACTIONS
        ]
        self.app.push_screen(Picker("Commands", items))

    def action_unread(self, _: str = "") -> None:
        joined = filter(self.workspace.is_member, self.workspace.active_conversations())
        waiting = [each for each in joined if each is not self.conversation and each.unread()]
        me = self.workspace.me
        waiting.sort(key=lambda each: all(me not in message.mentions for message in each.unread()))
        if waiting:
            self.open(waiting[0])
        else:
            self.tell("You have read every other channel.")

    def action_thread(self, _: str = "") -> None:
        entries = self.conversation.timeline() if self.conversation else []
        posts = [entry for entry in entries if isinstance(entry, Post) and not entry.letter]
        latest = max(posts, key=lambda post: (post.last_reply or post.message).order, default=None)
        if (post := self.channel.timeline.selected or latest) and not post.letter:
            self.show_thread(post.message.root)
        else:
            self.tell("There is no message to reply to yet.")

    def action_search(self, query: str = "") -> None:
        self.search(query)

    async def action_dm(self, names: str) -> None:
        self.open(await commands.open_dm(self.workspace, names))

    def action_canvas(self, _: str = "") -> None:
        if self.conversation:
            self.app.push_screen(CanvasScreen(self.context, self.conversation))

    def action_channel(self, name: str = "") -> None:
        form = ChannelForm(self.workspace, name)
        self.app.push_screen(form, lambda created: self.open(created) if created else None)

    def action_agent(self, name: str = "") -> None:
        def start(agent: Agent | None) -> None:
            if agent:
                self.attempt(commands.start(self.context, agent.name))

        if self.conversation:
            self.app.push_screen(AgentForm(self.context.agents, self.conversation, name), start)

    def action_review(self, _: str = "") -> None:
        if self.front.card.display:
            self.front.card.focus()
        else:
            self.tell("No agent is waiting for your approval.")

    async def action_topic(self, topic: str) -> None:
        await self.workspace.set_topic(self._here, topic)

    async def action_add(self, who: str) -> None:
        await commands.add(self.workspace, self._here, who)

    async def action_leave(self, _: str = "") -> None:
        left = self._here
        await self.workspace.leave(left)
        joined = filter(self.workspace.is_member, self.workspace.active_conversations())
        if instead := next((each for each in joined if each is not left), None):
            self.open(instead)

    def action_unsent(self, _: str = "") -> None:
        letters = self.workspace.stranded_letters()
        items = [Item(one_line(x.text, 60), partial(self._recover, x)) for x in letters]
        self.app.push_screen(Picker("Put an unsent message in the composer", items))

    async def action_start(self, name: str) -> str:
        return await commands.start(self.context, name)

    async def action_stop(self, name: str) -> str:
        return await commands.stop(self.context, name)

    def action_help(self, _: str = "") -> None:
        self.app.push_screen(HelpScreen(self.workspace.identity.keys.npub))

    def action_quit(self, _: str = "") -> None:
        self.app.exit()

    @on(Pane.Submitted)
    def _submitted(self, event: Pane.Submitted) -> None:
        self.app.clear_notifications()
        command = _SLASH_COMMAND.fullmatch(event.text.rstrip())
        work = self._run(command[1], command[2] or "") if command else self._send(event)
        self.attempt(self._keeping_text(event, work))

    @on(Timeline.Chosen)
    def _post_chosen(self, event: Timeline.Chosen) -> None:
        pane = self.channel if event.timeline is self.channel.timeline else self.thread
        getattr(Selection(self, pane, self._here, event.post), event.action)()

    @on(Sidebar.AgentChosen)
    def _agent_chosen(self, event: Sidebar.AgentChosen) -> None:
        self.front.composer.insert(f"@{event.agent.name} ")
        self.front.composer.focus()

    @on(Sidebar.ActionChosen)
    def _action_chosen(self, event: Sidebar.ActionChosen) -> None:
        self._pick(actions.BY_NAME[event.name])

    @on(ApprovalCard.Decided)
    def _decided(self, event: ApprovalCard.Decided) -> None:
        self.front.composer.focus()
        self.attempt(self.workspace.decide(event.approval, allow=event.allow))

    @property
    def _here(self) -> Conversation:
        if self.conversation is None:
            raise InvalidInput("Make a channel first, with ctrl+n.")
        return self.conversation

    def _recover(self, letter: Letter) -> None:
        self.front.give_back(self.front.place, letter.text)
        try:
            self.context.memory.save()  # The draft is on disk before the letter leaves it.
            self.workspace.withdraw(letter)
        except BuzzError as error:
            self.tell(str(error), "error")

    def _pick(self, action: actions.Action) -> None:
        if action.argument:
            self.front.begin_command(f"/{action.name} ")
        else:
            self.attempt(self._run(action.name, ""))

    async def _run(self, name: str, argument: str) -> str | None:
        action = actions.BY_NAME.get(name)
        if action is None:
            raise InvalidInput(f"There is no /{name}. To send it as text, put a space before it.")
        if action.argument and not argument:
            raise InvalidInput(f"{action.summary}: {action.usage}")
        outcome = getattr(self, f"action_{name}")(argument)
        news: str | None = await outcome if isawaitable(outcome) else None
        return news

    async def _send(self, event: Pane.Submitted) -> None:
        conversation = event.place.conversation if event.place else self._here
        root = event.place.thread_root if event.place else None
        letter = self.workspace.post(conversation, event.text.rstrip(), root, event.chosen)
        sent = letter.as_message(self.workspace.me)
        if reasons := commands.why_unanswered(self.workspace, conversation, sent):
            self.tell("\n".join(reasons), "warning")

    async def _keeping_text(self, event: Pane.Submitted, work: Awaitable[str | None]) -> str | None:
        try:
            return await work
        except (BuzzError, asyncio.CancelledError):
            event.pane.give_back(event.place, event.text)
            raise

    async def _arrive(self) -> None:
        """What needs the relay, once the cache is already on show."""
        await self.workspace.settled()
        if self.workspace.offline_reason:
            self._finish_arriving()
            await self.workspace.online()
        if self.context.needs_name:  # The relay at this address is a new one.
            await self.context.set_name(self.context.memory.name)
        await self.report(self._land())
        self._finish_arriving()
        await self._resume_agents()

    def _finish_arriving(self) -> None:
        self.has_arrived = True
        self.redraw_soon()

    async def _land(self) -> str | None:
        if self.conversation is None or not self.workspace.is_member(self.conversation):
            self.open(await self.context.landing())
        wanted = self.context.wanted_channel
        missing = wanted and not self.workspace.named(wanted)
        return f"There is no #{wanted} here. ctrl+n creates it." if missing else None

    async def _resume_agents(self) -> None:
        agents = self.context.agents
        starts = map(agents.start, agents.to_resume())
        results = await asyncio.gather(*starts, return_exceptions=True)
        if failures := [str(result) for result in results if result is not None]:
            raise BuzzError("\n".join(failures))
