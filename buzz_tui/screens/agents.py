"""My agents: what each is doing and has spent, and all that I can do about it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.cells import set_cell_size
from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList, Static

from buzz_agents.hosting.agents import SHARED_WARNING, Agent
from buzz_core.client import notices
from buzz_core.client.conversation import Conversation
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.protocol.agents import Verb
from buzz_core.protocol.members import Role
from buzz_core.protocol.observer import Report
from buzz_core.protocol.profiles import Profile
from buzz_core.protocol.usage import Spend
from buzz_core.text import counted, one_line
from buzz_tui import paths
from buzz_tui.listening import Throttle, listen
from buzz_tui.screens.agent_forms import GATE_NAMES, EditAgentForm, GateForm, LimitsForm
from buzz_tui.screens.form import Confirm
from buzz_tui.screens.listing import Listing, Row
from buzz_tui.screens.picker import Item, Picker
from buzz_tui.screens.room.view import RoomView
from buzz_tui.settings import key_of
from buzz_tui.theme import palette
from buzz_tui.widgets import titles
from buzz_tui.widgets.activity import activity_lines
from buzz_tui.widgets.markdown import wrapped
from buzz_tui.widgets.reader import Reader

_REFRESH_SECONDS = 0.3
_LOG_LINES = 300
_STEPS_SHOWN = 60
_ROLES = {Role.BOT: "reads and writes", Role.GUEST: "only reads", Role.ADMIN: "also manages it"}
_NO_ACTIVITY = "Its plan, thoughts, commands and diffs show here while it works."
_ACTIONS = (
    ("s", "toggle", "Start or stop it"),
    ("c", "cancel", "Cancel its turn, and what waits"),
    ("r", "rotate", "Give it a fresh session"),
    ("l", "log", "Show its log, or its activity"),
    ("w", "who", "Choose who may talk to it"),
    ("b", "limits", "Set its budgets and permissions"),
    ("e", "edit", "Edit its name, job, runtime and folder"),
    ("a", "add", "Add it to a channel"),
    ("d", "delete", "Delete it"),
)


class AgentsScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(key, f"do({name!r})") for key, name, _ in _ACTIONS
    ]

    def __init__(self, room: RoomView, first: str = "") -> None:
        hints = [("s", "start/stop"), ("c", "cancel"), ("l", "log"), ("w", "who"), ("e", "edit")]
        super().__init__([*hints, ("b", "limits"), ("r", "rotate"), ("enter", "all actions")])
        self._room, self._workspace, self._host = room, room.workspace, room.context.agents
        self.list.add_class("few")
        self._first = first
        self._agents: list[Profile] = []
        self._spend: dict[str, tuple[int, Spend]] = {}
        self._facts, self._reader = Static(classes="facts"), Reader()
        self._shows_log = False
        self._detail: object = None
        self._redraws = Throttle(self, self._redraw, _REFRESH_SECONDS)

    def compose(self) -> ComposeResult:
        header, status, rows, keys = super().compose()
        yield from (header, rows, self._facts, self._reader, status, keys)

    def on_mount(self) -> None:
        self._stop_listening = listen(self._workspace, self._hear)
        self.header.show("Your agents")
        self._redraw()
        keys = [agent.key for agent in self._agents]
        self.list.highlighted = keys.index(self._first) if self._first in keys else 0
        self._ask_for_reports()
        self.set_interval(1, lambda: self._redraws.request() if self._shows_log else None)

    def on_unmount(self) -> None:
        self._stop_listening()

    def on_screen_resume(self) -> None:
        self._redraws.request()

    def action_do(self, name: str) -> None:
        try:
            self.say("")
            if agent := self._chosen:
                getattr(self, f"_{name}")(agent)
        except BuzzError as error:
            self.say(str(error), is_problem=True)

    @property
    def _chosen(self) -> Profile | None:
        return self._agents[self.list.highlighted or 0] if self._agents else None

    def _menu(self) -> None:
        items = [Item(words, partial(self.action_do, name), key) for key, name, words in _ACTIONS]
        self.app.push_screen(
            Picker(self._chosen.name if self._chosen else "", items, filters=False)
        )

    def _toggle(self, agent: Profile) -> None:
        hosted = self._host.get(agent.key)
        if hosted is None and self._workspace.people.is_present(agent.key):
            self._command(agent, Verb.SHUTDOWN, self._channels_of(agent)[:1])
        elif self._host.is_running(hosted := self._hosted(agent)):
            self._attempt(f"Stopping {agent.name}…", self._host.stop(hosted))
        else:
            self._attempt(f"Starting {agent.name}…", self._host.start(hosted))

    def _cancel(self, agent: Profile) -> None:
        report = self._report_of(agent)
        busy = [
            x for x in self._channels_of(agent) if x.id in {*report.working_since, *report.waiting}
        ]
        if not busy:
            raise InvalidInput(f"{agent.name} has nothing in hand.")
        self._command(agent, Verb.CANCEL, busy)

    def _rotate(self, agent: Profile) -> None:
        self._command(agent, Verb.ROTATE, self._channels_of(agent))

    def _log(self, _: Profile) -> None:
        self._shows_log = not self._shows_log
        self._show_detail()

    def _who(self, agent: Profile) -> None:
        self.app.push_screen(GateForm(self._host, self._hosted(agent)))

    def _limits(self, agent: Profile) -> None:
        self.app.push_screen(LimitsForm(self._host, self._hosted(agent)))

    def _edit(self, agent: Profile) -> None:
        self.app.push_screen(EditAgentForm(self._host, self._hosted(agent)))

    def _add(self, agent: Profile) -> None:
        def add(conversation: Conversation, role: Role) -> None:
            self._attempt("Adding…", self._workspace.add_member(conversation, agent.key, role))

        def ask_role(conversation: Conversation) -> None:
            roles = [
                Item(x.value, partial(add, conversation, x), note) for x, note in _ROLES.items()
            ]
            self.app.push_screen(Picker(f"{agent.name}'s role there", roles, filters=False))

        open_to_it = [
            x for x in self._workspace.joined() if not (x.is_direct or agent.key in x.members)
        ]
        self._choose(f"Add {agent.name} to", open_to_it, ask_role, "It is in all of your channels.")

    def _delete(self, agent: Profile) -> None:
        words = "It stops, leaves its channels and loses its key. Its messages and folder stay."
        delete = partial(self._host.delete, self._hosted(agent))
        self.app.push_screen(Confirm(f"Delete {agent.name}?", words, "Delete", delete, agent.name))

    def _command(self, agent: Profile, verb: Verb, among: list[Conversation]) -> None:
        """As a message, so that it works from any machine and the channel sees why it stopped."""

        def send(conversation: Conversation) -> None:
            self._attempt("", self._workspace.command(conversation.id, agent.key, verb))

        if not self._workspace.people.is_present(agent.key):
            raise InvalidInput(f"{agent.name} is not running.")
        if len(among) == 1:
            send(among[0])
        else:
            self._choose(f"{verb.title()} where?", among, send, "It is in none of your channels.")

    def _choose(
        self, title: str, among: list[Conversation], take: Callable[[Conversation], None], none: str
    ) -> None:
        items = [Item(titles.heading(self._workspace, each), partial(take, each)) for each in among]
        self.app.push_screen(Picker(title, items, empty="Nothing matches." if items else none))

    def _hosted(self, agent: Profile) -> Agent:
        if hosted := self._host.get(agent.key):
            return hosted
        raise InvalidInput(f"{agent.name} is kept on another machine, so do that there.")

    def _channels_of(self, agent: Profile) -> list[Conversation]:
        return [x for x in self._workspace.active_conversations() if agent.key in x.members]

    def _report_of(self, agent: Profile) -> Report:
        report = self._workspace.watch.activity[agent.key].report
        return report if report and self._workspace.people.is_present(agent.key) else Report()

    @work
    async def _attempt(self, meanwhile: str, doing: Awaitable[None]) -> None:
        self.say(meanwhile)
        try:
            await doing
            self.say("")
        except BuzzError as error:
            self.say(str(error), is_problem=True)
        self._redraws.request()

    @work
    async def _ask_for_reports(self) -> None:
        for agent in self._agents:
            await self._workspace.watch.ask_for_report(agent.key)

    @work
    async def _count_spend(self, agent: str, turns_ended: int) -> None:
        with suppress(BuzzError):
            self._spend[agent] = (turns_ended, await self._workspace.watch.spend_today(agent))
            self._redraws.request()

    def _hear(self, notice: notices.Notice) -> None:
        if not isinstance(notice, notices.MessageArrived | notices.ConversationChanged):
            self._redraws.request()

    def _redraw(self) -> None:
        workspace = self._workspace
        self._agents = [each for each in workspace.people.agents() if each.owner == workspace.me]
        for agent in self._agents:
            ended = workspace.watch.activity[agent.key].turns_ended
            counted_at, spend = self._spend.get(agent.key, (-1, Spend()))
            if counted_at != ended:
                self._spend[agent.key] = (ended, spend)
                self._count_spend(agent.key, ended)
        rows = [Row(self._summary(agent), self._menu, closes=False) for agent in self._agents]
        if [row.content for row in rows] != [row.content for row in self.rows]:
            self.show(rows, keep_place=True)
        self._show_detail()

    def _summary(self, agent: Profile) -> Content:
        report, spend = self._report_of(agent), self._spend[agent.key][1]
        state = titles.agent_state(self._workspace, agent.key, is_busy=bool(report.working_since))
        notes = [
            f"{sum(report.waiting.values())} queued" * bool(report.waiting),
            "paused" * bool(report.paused),
            f"today {counted(spend.turns, 'turn')}",
            f"{spend.tokens:,} tokens" * bool(spend.tokens),
            f"${spend.cost:,.2f}" * bool(spend.cost),
        ]
        return Content.assemble(
            (f"{state.glyph} ", state.color),
            (set_cell_size(one_line(agent.name, 18), 19), "bold"),
            (f"{state.word or 'idle':<6}", state.color),
            (" · ".join(filter(None, notes)), "$quiet"),
        )

    @on(OptionList.OptionHighlighted)
    def _show_detail(self) -> None:
        agent = self._chosen
        if agent is None:
            self._facts.update(
                f"You have no agent yet. In a channel, {key_of('agent')} creates one."
            )
            self._reader.show(lambda _: [])
            return
        self._facts.update(self._describe(agent))
        hosted, steps = self._host.get(agent.key), self._workspace.watch.activity[agent.key].steps
        log = self._host.log_tail(hosted, _LOG_LINES) if hosted and self._shows_log else ""
        shown = [*steps][-_STEPS_SHOWN:]
        state = (agent.key, self._shows_log, log, repr(shown))
        if state != self._detail:
            self._detail = state
            if self._shows_log or not shown:
                none = "Its log is empty." if hosted else "Its log is on the machine that runs it."
                text = Text(log or (none if self._shows_log else _NO_ACTIVITY), palette().quiet)
                self._reader.show(partial(wrapped, text), follow=True)
            else:
                self._reader.show(partial(activity_lines, self._workspace, shown), follow=True)

    def _describe(self, agent: Profile) -> Content:
        workspace, hosted, report = (
            self._workspace,
            self._host.get(agent.key),
            self._report_of(agent),
        )
        places = []
        for each in self._channels_of(agent):
            waiting = report.waiting.get(each.id, 0)
            notes = [
                "working" * (each.id in report.working_since),
                f"{waiting} queued" * bool(waiting),
            ]
            doing = ", ".join(filter(None, notes))
            places.append(titles.heading(workspace, each) + f" ({doing})" * bool(doing))
        gate = hosted.gate if hosted else workspace.people.gate_of(agent.key)
        guests = (
            ", ".join(workspace.people[key].name for key in sorted(gate.allowlist)) if gate else ""
        )
        facts = {
            "Channels": "  ".join(places) or "none",
            "Hears": GATE_NAMES.get(gate.mode, "Nobody") + f": {guests}" * bool(guests)
            if gate
            else "",
            "Budget": _budget(hosted) if hosted else "",
            "Folder": paths.shown(Path(hosted.folder)) if hosted else "on another machine",
        }
        warnings = hosted.warnings() if hosted else [SHARED_WARNING] * bool(gate and gate.is_shared)
        lines = [
            Content.assemble((f"{k:<10}", "$quiet"), one_line(v, 140))
            for k, v in facts.items()
            if v
        ]
        return Content("\n").join(
            [*lines, *(Content.styled(f"! {x}", "$warning") for x in warnings)]
        )


def _budget(agent: Agent) -> str:
    limits = agent.limits
    parts = (
        counted(limits.daily_turns, "turn") * bool(limits.daily_turns),
        f"{limits.daily_tokens:,} tokens" * bool(limits.daily_tokens),
        f"${limits.daily_cost:,.2f}" * bool(limits.daily_cost),
    )
    return ", ".join(filter(None, parts)) + " a day" if any(parts) else ""
