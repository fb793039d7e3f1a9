"""The list of my agents, with each one's activity, spend and actions."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import OptionList, Static

from buzz_agents.hosting.agent_config import AgentConfig
from buzz_core.client.state import notifications
from buzz_core.errors import BuzzError
from buzz_core.protocol.agents.usage import Spend
from buzz_core.protocol.people.profiles import Profile
from buzz_tui.context import Context
from buzz_tui.screens.agents.actions import AgentActions
from buzz_tui.screens.agents.activity import activity_lines
from buzz_tui.screens.agents.summary import agent_details, agent_row, channels_of
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.common.picker import KeyMenu, PickerItem
from buzz_tui.settings import key_of
from buzz_tui.theme import palette
from buzz_tui.updates import Notifier, ThrottledCall
from buzz_tui.widgets.common.reader import Reader
from buzz_tui.widgets.text.markdown import wrapped

_REFRESH_SECONDS = 0.3
_LOG_LINES = 300
_STEPS_SHOWN = 60
_NO_ACTIVITY = "Its plan, thoughts, commands and diffs show here while it works."
_HINTS = (
    ("s", "start/stop"),
    ("c", "cancel"),
    ("l", "log"),
    ("m", "memory"),
    ("e", "edit"),
    ("p", "rules"),
    ("w", "who"),
    ("b", "limits"),
    ("r", "fresh session"),
    ("enter", "all actions"),
)
# By key: the method of `AgentActions`, and its row in the menu.
_ACTIONS = {
    "s": (AgentActions.start_or_stop, "Start or stop it"),
    "c": (AgentActions.cancel, "Cancel its turn, and what waits"),
    "r": (AgentActions.rotate, "Give it a fresh session"),
    "l": (None, "Show its log, or its activity"),
    "m": (AgentActions.show_memory, "Read its memory"),
    "w": (AgentActions.edit_gate, "Choose who may talk to it"),
    "b": (AgentActions.set_limits, "Set its budgets and permissions"),
    "p": (AgentActions.show_rules, "List and revoke what it may do without asking"),
    "e": (AgentActions.edit, "Edit its name, job, runtime and place"),
    "x": (AgentActions.export, "Export it"),
    "a": (AgentActions.add_to_channel, "Add it to a channel"),
    "d": (AgentActions.delete, "Delete it"),
}


class AgentsScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [Binding(key, f"do({key!r})") for key in _ACTIONS]

    def __init__(
        self,
        context: Context,
        notifier: Notifier,
        export: Callable[[AgentConfig], None],
        first: str,
    ) -> None:
        super().__init__(_HINTS)
        self._workspace, self._host, self._notifier = context.workspace, context.agents, notifier
        self._actions = AgentActions(self.app, context, self._run, export)
        self.list.add_class("few")
        self._first = first
        self._agents: list[Profile] = []
        self._spend: dict[str, tuple[int, Spend]] = {}
        self._details = Static(classes="details")
        self._reader = Reader()
        self._shows_log = False
        self._shown_state: object = None
        self._redraws = ThrottledCall(self, self._redraw, _REFRESH_SECONDS)

    def compose(self) -> ComposeResult:
        header, status, rows, keys = super().compose()
        yield from (header, rows, self._details, self._reader, status, keys)

    def on_mount(self) -> None:
        self.listen_to(self._workspace.state, self._on_notification)
        self.header.show("Your agents")
        self._redraw()
        keys = [agent.key for agent in self._agents]
        self.list.highlighted = keys.index(self._first) if self._first in keys else 0
        self._ask_for_reports()
        self.set_interval(1, lambda: self._redraws.request() if self._shows_log else None)

    def on_screen_resume(self) -> None:
        self._redraws.request()

    def action_do(self, key: str) -> None:
        self.set_status("")
        method, _ = _ACTIONS[key]
        if method is None:  # Only this screen changes.
            self._shows_log = not self._shows_log
            self._show_detail()
        elif agent := self.highlighted_in(self._agents):
            with self.showing_errors():
                method(self._actions, agent)

    def _menu(self, agent: Profile) -> None:
        items = [
            PickerItem(label, partial(self.action_do, key), key)
            for key, (_, label) in _ACTIONS.items()
        ]
        self.app.push_screen(KeyMenu(agent.name, items))

    def _run(self, status: str, action: Awaitable[None]) -> None:
        """The main screen runs it, so that leaving this screen does not cut a deploy short."""
        self.set_status(status)
        self._notifier.run(self._report(action))

    async def _report(self, action: Awaitable[None]) -> None:
        problem = ""
        try:
            await action
        except BuzzError as error:
            if not self.is_running:
                raise
            problem = str(error)
        if self.is_running:
            self.set_status(problem, is_problem=bool(problem))
            self._redraws.request()

    @work
    async def _ask_for_reports(self) -> None:
        for agent in self._agents:
            await self._workspace.agent_activity.ask_for_report(agent.key)

    @work
    async def _count_spend(self, agent: str, turns_ended: int) -> None:
        with suppress(BuzzError):
            spend = await self._workspace.agent_activity.spend_today(agent)
            self._spend[agent] = (turns_ended, spend)
            self._redraws.request()

    def _on_notification(self, notification: notifications.Notification) -> None:
        if not isinstance(
            notification, notifications.MessageArrived | notifications.ConversationChanged
        ):
            self._redraws.request()

    def _redraw(self) -> None:
        workspace = self._workspace
        self._agents = [x for x in workspace.state.people.agents() if x.owner == workspace.me]
        places = {each.key: each.place for each in self._host.all()}
        rows = []
        for agent in self._agents:
            ended = workspace.agent_activity.activity[agent.key].turns_ended
            counted_at, spend = self._spend.get(agent.key, (-1, Spend()))
            if counted_at != ended:
                self._spend[agent.key] = (ended, spend)
                self._count_spend(agent.key, ended)
            content = agent_row(workspace, agent, spend, places.get(agent.key))
            rows.append(ListRow(content, partial(self._menu, agent), closes=False, item=agent.key))
        self.update_rows(rows)
        self._show_detail()

    @on(OptionList.OptionHighlighted)
    def _show_detail(self) -> None:
        if (agent := self.highlighted_in(self._agents)) is None:
            none = f"You have no agent yet. In a channel, {key_of('agent')} creates one."
            self._details.update(none)
            self._reader.show(lambda _: [])
            return
        sessions = self._workspace.agent_activity.sessions
        for channel in channels_of(self._workspace, agent):
            if sessions.should_look(agent.key, channel.id):
                self._notifier.run(sessions.look(agent.key, channel.id))
        hosted = self._host.get(agent.key)
        steps = self._workspace.agent_activity.activity[agent.key].steps
        self._details.update(agent_details(self._workspace, agent, self._host))
        log = self._host.log_tail(hosted, _LOG_LINES) if hosted and self._shows_log else ""
        shown = [*steps][-_STEPS_SHOWN:]
        state = (agent.key, self._shows_log, log, repr(shown))
        if state == self._shown_state:
            return
        self._shown_state = state
        if self._shows_log or not shown:
            none = "Its log is empty." if hosted else "Its log is on the machine that runs it."
            text = Text(log or (none if self._shows_log else _NO_ACTIVITY), palette().quiet)
            self._reader.show(partial(wrapped, text), follow=True)
        else:
            folder = hosted.folder if hosted else ""
            lines = partial(activity_lines, self._workspace.state, shown, folder=folder)
            self._reader.show(lines, follow=True)
