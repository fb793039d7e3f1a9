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
from buzz_tui.screens.agents.summary import agent_details, agent_row
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.common.picker import Picker, PickerItem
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
    ("w", "who"),
    ("b", "limits"),
    ("r", "fresh session"),
    ("enter", "all actions"),
)
_ACTIONS = {
    "s": "Start or stop it",
    "c": "Cancel its turn, and what waits",
    "r": "Give it a fresh session",
    "l": "Show its log, or its activity",
    "m": "Read its memory",
    "w": "Choose who may talk to it",
    "b": "Set its budgets and permissions",
    "e": "Edit its name, job, runtime and place",
    "x": "Export it",
    "a": "Add it to a channel",
    "d": "Delete it",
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
        actions = self._actions
        by_key: dict[str, Callable[[Profile], None]] = {
            "s": actions.start_or_stop,
            "c": actions.cancel,
            "r": actions.rotate,
            "l": self._toggle_log,
            "m": actions.show_memory,
            "w": actions.edit_gate,
            "b": actions.set_limits,
            "e": actions.edit,
            "x": actions.export,
            "a": actions.add_to_channel,
            "d": actions.delete,
        }
        try:
            self.set_status("")
            if agent := self._chosen:
                by_key[key](agent)
        except BuzzError as error:
            self.set_status(str(error), is_problem=True)

    @property
    def _chosen(self) -> Profile | None:
        return self._agents[self.list.highlighted or 0] if self._agents else None

    def _menu(self) -> None:
        items = [
            PickerItem(words, partial(self.action_do, key), key) for key, words in _ACTIONS.items()
        ]
        self.app.push_screen(
            Picker(self._chosen.name if self._chosen else "", items, filters=False)
        )

    def _toggle_log(self, _: Profile) -> None:
        self._shows_log = not self._shows_log
        self._show_detail()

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
            self._spend[agent] = (
                turns_ended,
                await self._workspace.agent_activity.spend_today(agent),
            )
            self._redraws.request()

    def _on_notification(self, notification: notifications.Notification) -> None:
        if not isinstance(
            notification, notifications.MessageArrived | notifications.ConversationChanged
        ):
            self._redraws.request()

    def _redraw(self) -> None:
        workspace = self._workspace
        self._agents = [
            each for each in workspace.state.people.agents() if each.owner == workspace.me
        ]
        for agent in self._agents:
            ended = workspace.agent_activity.activity[agent.key].turns_ended
            counted_at, spend = self._spend.get(agent.key, (-1, Spend()))
            if counted_at != ended:
                self._spend[agent.key] = (ended, spend)
                self._count_spend(agent.key, ended)
        places = {each.key: each.place for each in self._host.all()}
        rows = [
            ListRow(
                agent_row(workspace, each, self._spend[each.key][1], places.get(each.key)),
                self._menu,
                closes=False,
            )
            for each in self._agents
        ]
        if not self.is_showing(rows):
            self.show(rows, keep_place=True)
        self._show_detail()

    @on(OptionList.OptionHighlighted)
    def _show_detail(self) -> None:
        agent = self._chosen
        if agent is None:
            self._details.update(
                f"You have no agent yet. In a channel, {key_of('agent')} creates one."
            )
            self._reader.show(lambda _: [])
            return
        hosted = self._host.get(agent.key)
        steps = self._workspace.agent_activity.activity[agent.key].steps
        self._details.update(agent_details(self._workspace, agent, self._host))
        log = self._host.log_tail(hosted, _LOG_LINES) if hosted and self._shows_log else ""
        shown = [*steps][-_STEPS_SHOWN:]
        state = (agent.key, self._shows_log, log, repr(shown))
        if state != self._shown_state:
            self._shown_state = state
            if self._shows_log or not shown:
                none = "Its log is empty." if hosted else "Its log is on the machine that runs it."
                text = Text(log or (none if self._shows_log else _NO_ACTIVITY), palette().quiet)
                self._reader.show(partial(wrapped, text), follow=True)
            else:
                self._reader.show(
                    partial(activity_lines, self._workspace.state, shown), follow=True
                )
