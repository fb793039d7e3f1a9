"""The rules that let my agents act unasked: list, revoke and add them."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.api.approvals import ApprovalApi
from buzz_core.client.api.permit_targets import permit_from
from buzz_core.client.state import notifications
from buzz_core.protocol.agents.approval_words import in_words
from buzz_core.protocol.agents.permits import PermitKind, PermitRule
from buzz_tui import clock
from buzz_tui.context import Context
from buzz_tui.screens.common.form import Form, field, focus_on_error, text_input
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.settings import key_of
from buzz_tui.widgets.common.choice import Choice
from buzz_tui.widgets.text import origins

_NEW = ("n", "new")
_NONE = (
    "No rules yet. Answer a request with t or a to make one, or press n to permit a host, "
    "a path or a variable ahead of time."
)
_SOME = "What may be done without asking you."
_KINDS = {
    PermitKind.HOST: ("Reach a host", "example.org, *.example.org or localhost:5432"),
    PermitKind.READ: ("Read a path", "A file or a folder, such as ~/notes"),
    PermitKind.WRITE: ("Change a path", "A file or a folder, such as ~/notes"),
    PermitKind.VARIABLE: ("Read a variable", "Its name, such as NPM_TOKEN"),
}


class RuleList(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "new"),
        Binding("d", "revoke"),
        Binding("u", "undo"),
    ]

    def __init__(self, context: Context, agent: str | None = None) -> None:
        super().__init__([_NEW])
        self.context, self._state, self._agent = context, context.workspace.state, agent
        self._api = ApprovalApi(context.workspace.client.http)
        self._rules: list[PermitRule] = []
        self._revoked: list[PermitRule] = []
        self._is_busy = False

    def on_mount(self) -> None:
        whose = self._state.people[self._agent].name if self._agent else "your agents"
        self.header.show(f"Rules of {whose}")
        self.listen_to(self._state, self._on_notification)
        self._reload()

    def action_new(self) -> None:
        if agents := [self._agent] if self._agent else self._state.own_agents():
            self.app.push_screen(RuleForm(self.context, agents))
        else:
            self.show_error(f"You have no agent yet. In a channel, {key_of('agent')} creates one.")

    def action_revoke(self) -> None:
        if (rule := self.highlighted_in(self._rules)) and not self._is_busy:
            self._is_busy = True
            self.run_worker(self._revoke(rule))

    def action_undo(self) -> None:
        if self._revoked and not self._is_busy:
            self._is_busy = True
            self.run_worker(self._restore(self._revoked[-1]))

    async def _revoke(self, rule: PermitRule) -> None:
        with self.showing_errors():
            await self._api.revoke(rule)
            self._revoked.append(rule)
            self._show([each for each in self._rules if each != rule])
        self._is_busy = False

    async def _restore(self, rule: PermitRule) -> None:
        with self.showing_errors():
            place = (rule.channel, rule.thread_root)
            await self._api.add_rule(PermitRule.new(rule.agent, rule.permits, *place))
            self._revoked.remove(rule)
            self._reload()
        self._is_busy = False

    def _on_notification(self, notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.RulesChanged | notifications.ConnectionChanged):
            self._reload()

    def _reload(self) -> None:
        self.run_worker(self._load, group="load", exclusive=True)  # type: ignore[arg-type]

    async def _load(self) -> None:
        with self.showing_errors():
            rules, people = await self._api.rules(self._agent), self._state.people
            kept = (x for x in rules if not (people.is_deleted(x.agent) or x in self._revoked))
            self._show(sorted(kept, key=lambda rule: people[rule.agent].name.casefold()))

    def _show(self, rules: list[PermitRule]) -> None:
        self._rules = rules
        self.update_rows(map(self._row, rules))
        if self._revoked:
            self.set_status(f"Revoked: {self._sentence(self._revoked[-1]).plain}")
        else:
            self.set_status(_SOME if rules else _NONE)
        hints = [("↑↓", "move"), ("d", "revoke")] if rules else []
        self.keys.show(*hints, *([("u", "undo")] if self._revoked else []), _NEW, ("esc", "back"))

    def _sentence(self, rule: PermitRule) -> Content:
        name = self._state.people[rule.agent].name
        return Content.assemble((name, "bold"), f" may {in_words(rule.permits)}")

    def _row(self, rule: PermitRule) -> ListRow:
        where = "everywhere"
        if rule.channel:
            where = f"in {origins.place(self._state, rule.channel, rule.thread_root)}"
        about = f"\n  {where} · since {clock.moment_label(rule.made_at)}"
        content = self._sentence(rule) + Content.styled(about, "$quiet")
        return ListRow(content, lambda: None, closes=False, item=rule.id)


class RuleForm(Form[None]):
    AUTO_FOCUS = "Choice"
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(self, context: Context, agents: list[str]) -> None:
        names = {key: context.workspace.state.people[key].name for key in agents}
        self._has_several = len(agents) > 1
        who = "an agent" if self._has_several else names[agents[0]]
        super().__init__(f"Always permit {who}", "Permit", "↑↓ choose  enter next  esc cancel")
        self.context = context
        self._agent = Choice(names)
        self._kind = Choice({kind: label for kind, (label, _) in _KINDS.items()})
        self._target = text_input(_KINDS[self._kind.value][1])

    def fields(self) -> ComposeResult:
        if self._has_several:
            yield field("Agent", self._agent)
        yield field("To", self._kind)
        yield field("Which", self._target)
        yield Static("It holds in every thread, until you revoke it.", classes="note")

    @on(Choice.Changed)
    def _show_example(self) -> None:
        self._target.placeholder = _KINDS[self._kind.value][1]

    async def submit(self) -> None:
        agent, workspace = self._agent.value, self.context.workspace
        hosted = self.context.agents.get(agent)
        with focus_on_error(self._target):
            is_here = hosted is not None and not hosted.place
            permit = permit_from(self._kind.value, self._target.value, is_here=is_here)
        await ApprovalApi(workspace.client.http).permit(agent, [permit])
