"""The admins' screen: open reports, who is banned or timed out, and the log."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList, Static

from buzz_core.client.api.moderation import ModerationApi, ReportGroup
from buzz_core.client.workspace import Workspace
from buzz_core.nostr import Template
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.people import members, moderation
from buzz_core.protocol.people.moderation import LogEntry, Resolution
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import counted, one_line
from buzz_tui.screens.common.form import Form, PromptForm
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.common.reloader import Reloader
from buzz_tui.screens.common.viewer import Viewer
from buzz_tui.screens.moderation import words
from buzz_tui.screens.moderation.forms import RestrictForm, checked_text
from buzz_tui.screens.moderation.words import Restricted
from buzz_tui.settings import key_of
from buzz_tui.updates import Notifier
from buzz_tui.widgets.common.bars import Hint
from buzz_tui.widgets.text import titles
from buzz_tui.widgets.text.markdown import wrapped

_MARGIN_CELLS = 6
_LOG_ENTRIES = 200
_GAP = ListRow(Content(" "))


class ModerationTab(StrEnum):
    REPORTS = "Reports"
    RESTRICTED = "Banned or timed out"
    LOG = "Log"


class ModerationScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h,shift+tab", "tab(-1)", priority=True),
        Binding("right,l,tab", "tab(1)", priority=True),
        Binding("d", "delete"),
        Binding("r", "remove"),
        Binding("t", "restrict(False)"),
        Binding("b", "restrict(True)"),
        Binding("x", "dismiss_report"),
        Binding("o", "go_there"),
        Binding("u", "lift"),
    ]

    def __init__(
        self,
        workspace: Workspace,
        cases: list[ReportGroup],
        go_to: Callable[[Message], None],
        notifier: Notifier,
    ) -> None:
        self._tabs = Static(classes="tabs")
        super().__init__([], self._tabs)
        self._workspace, self._state = workspace, workspace.state
        self._go_to, self._notifier = go_to, notifier
        self._api = ModerationApi(workspace.client.http)
        self._tab = ModerationTab.REPORTS
        self._cases = cases
        self._restricted: list[Restricted] = []
        self._log: list[LogEntry] = []
        self._is_loaded = False
        self._reloader = Reloader(self, workspace.state, self._load, self.show_error)

    def on_mount(self) -> None:
        self.header.show("Moderation")
        self._reloader.watch(lambda _: False)
        self._draw()

    def on_screen_resume(self) -> None:
        self._reloader.request()

    def on_resize(self) -> None:
        self._draw()

    def action_tab(self, step: int) -> None:
        tabs = list(ModerationTab)
        self._tab = tabs[(tabs.index(self._tab) + step) % len(tabs)]
        self.show([])
        self._draw()

    def action_delete(self) -> None:
        if (case := self._case) and self._can_delete(case):
            command, title = None, "Close these reports? The message is deleted already"
            if message := case.message:
                command = partial(messages.moderate, message.channel, message.id)
                title = f"Delete {words.subject(self._state, case)}'s message for everyone?"
            self._decide(case, Resolution.DELETE, title, "Delete" if message else "Close", command)

    def action_remove(self) -> None:
        if (case := self._case) and (message := case.message) and self._can_remove(case):
            where = titles.heading(self._state, self._state.conversations[message.channel])
            title = f"Remove {words.subject(self._state, case)} from {where}?"
            command = partial(members.remove, message.channel, message.author)
            self._decide(case, Resolution.KICK, title, "Remove", command)

    def action_restrict(self, bans: bool) -> None:
        def ask(member: Profile, case: ReportGroup | None = None) -> None:
            self._ask(RestrictForm(self._workspace, member, bans=bans, case=case))

        if case := self._case:
            if bans and self._is_banned(case):  # Another ban would replace its terms.
                title = f"Close these reports? {words.subject(self._state, case)} is banned already"
                self._decide(case, Resolution.BAN, title, "Close")
            elif case.person and self._can_restrict(case):
                ask(self._state.people[case.person], case)
        else:
            ours = (self._state.me, self._workspace.client.relay_key)
            others = (x for x in self._state.people.all_profiles() if x.key not in ours)
            items = [
                PickerItem(x.name, partial(ask, x), titles.agent_label(self._state, x))
                for x in sorted(others, key=lambda x: x.name.casefold())
            ]
            self.app.push_screen(Picker("Ban whom?" if bans else "Time out whom?", items))

    def action_dismiss_report(self) -> None:
        if case := self._case:
            title = f"Dismiss {counted(len(case.reports), 'report')}, and do nothing?"
            self._decide(case, Resolution.DISMISS, title, "Dismiss")

    def action_go_there(self) -> None:
        if (case := self._case) and case.message and case.channel in self._state.conversations:
            self.leave_for(partial(self._go_to, case.message))

    def action_lift(self) -> None:
        if self._tab is ModerationTab.RESTRICTED and (
            each := self.highlighted_in(self._restricted)
        ):
            self._notifier.run(self._lift(each))

    @property
    def _case(self) -> ReportGroup | None:
        row = self.highlighted_in(self.rows) if self._tab is ModerationTab.REPORTS else None
        return next((x for x in self._cases if row and (x.kind, x.target) == row.item), None)

    def _held(self, case: ReportGroup) -> Restricted | None:
        """A ban comes before a timeout."""
        return next((each for each in self._restricted if each.key == case.person), None)

    def _is_banned(self, case: ReportGroup) -> bool:
        return (held := self._held(case)) is not None and held.is_ban

    def _can_delete(self, case: ReportGroup) -> bool:
        return bool(case.message and case.channel) or words.is_deleted(self._state, case)

    def _can_remove(self, case: ReportGroup) -> bool:
        place = self._state.conversations.get(case.channel or "")
        is_there = place is not None and not place.is_direct and case.person in place.members
        return is_there and self._can_restrict(case)

    def _can_restrict(self, case: ReportGroup) -> bool:
        return case.person not in (None, self._state.me, self._workspace.client.relay_key)

    def _decide(
        self,
        case: ReportGroup,
        resolution: Resolution,
        title: str,
        verb: str,
        command: Callable[[], Template] | None = None,
    ) -> None:
        async def carry_out(text: str) -> str:
            reason = checked_text(self._workspace, text)
            if command:
                await self._api.in_channel(command())
            await self._api.close(case, resolution, reason)
            return ""

        note = "Optional. Those who reported it are told the outcome, and this."
        self._ask(PromptForm(one_line(title, 70), "Reason", "", verb, carry_out, note), case)

    def _ask(self, form: Form[str], case: ReportGroup | None = None) -> None:
        case = case or self._case

        def done(said: str | None) -> None:
            if said is not None and case:  # At once, so that the next key is not for it again.
                self._cases = [each for each in self._cases if each.target != case.target]
                self._draw()
            if said:
                self._notifier.show(said)

        self.app.push_screen(form, done)

    async def _lift(self, each: Restricted) -> str:
        lift = moderation.unban if each.is_ban else moderation.end_timeout
        try:
            await self._api.http.publish(lift(each.key))
        finally:
            self._reloader.request()
        name = self._state.people[each.key].name
        return f"Lifted the {'ban on' if each.is_ban else 'timeout of'} {name}."

    def _read(self, case: ReportGroup) -> None:
        text, title = words.case_text(self._state, case), words.subject(self._state, case)
        lines = partial(wrapped, Text(text))
        self.app.push_screen(Viewer(title, words.place(self._state, case), lines, text))

    async def _load(self) -> None:
        restrictions = await self._api.restrictions()
        log = await self._api.log(_LOG_ENTRIES)
        self._cases = await self._api.open_cases()
        self._restricted = [each for row in restrictions for each in Restricted.all_in(row)]
        self._log, self._is_loaded = log, True
        self._draw()

    def _draw(self) -> None:
        counts = {
            ModerationTab.REPORTS: self._open_reports,
            ModerationTab.RESTRICTED: len(self._restricted),
        }
        labels = {x: f" {x} {counts[x]} " if counts.get(x) else f" {x} " for x in ModerationTab}
        tabs = (
            (labels[x], "bold reverse $accent" if x is self._tab else "") for x in ModerationTab
        )
        self._tabs.update(Content.assemble(*tabs))
        self.update_rows(self._rows())
        self._show_keys()

    @property
    def _open_reports(self) -> int:
        return sum(len(case.reports) for case in self._cases)

    def _rows(self) -> list[ListRow]:
        state = self._state
        if self._tab is ModerationTab.REPORTS:
            width = max(self.app.size.width - _MARGIN_CELLS, 20)
            rows = []
            for x in self._cases:
                content = words.case_row(state, x, self._held(x), width)
                rows += [_GAP, ListRow(content, partial(self._read, x), False, (x.kind, x.target))]
            return rows[1:]
        if self._tab is ModerationTab.RESTRICTED:
            return [
                ListRow(words.restricted_row(state, x), _nothing, False, (x.key, x.is_ban))
                for x in self._restricted
            ]
        runs = words.runs_in(self._log)
        return [ListRow(words.log_row(state, x), _nothing, False, x[0].id) for x in runs]

    def _status_text(self) -> str:
        if self._tab is ModerationTab.REPORTS:
            if self._open_reports >= moderation.MAX_ROWS:
                return "These are the newest. Older reports show as you close these."
            if case := self._case:
                return words.advice(self._state, case)
            how = f"{key_of('flag')} on a message, or /report for a person"
            return f"No report is open. Anyone can make one: {how}."
        if self.rows:
            is_cut = self._tab is ModerationTab.LOG and len(self._log) >= _LOG_ENTRIES
            return (
                f"The newest {_LOG_ENTRIES}. `buzz moderation audit` lists more." if is_cut else ""
            )
        if not self._is_loaded:
            return "Loading…"
        if self._tab is ModerationTab.RESTRICTED:
            return "Nobody is banned or timed out. Press t or b to choose someone."
        return "Nothing yet. Bans, timeouts and decisions on reports are listed here."

    @on(OptionList.OptionHighlighted)
    def _show_keys(self) -> None:
        self.set_status(self._status_text())
        hints: list[Hint] = [("t", "time out someone"), ("b", "ban someone")]
        if case := self._case:
            offered = {
                ("d", "delete" if case.message else "close as deleted"): self._can_delete(case),
                ("r", "remove"): self._can_remove(case),
                ("t", "time out"): self._can_restrict(case) and not self._is_banned(case),
                ("b", "close as banned" if self._is_banned(case) else "ban"): self._can_restrict(
                    case
                ),
                ("x", "dismiss"): True,
                ("enter", "read"): True,
                ("o", "go there"): case.message and case.channel in self._state.conversations,
            }
            hints = [hint for hint, applies in offered.items() if applies]
        elif self._tab is ModerationTab.RESTRICTED and self.rows:
            hints.insert(0, ("u", "lift it"))
        self.keys.show(*hints, ("←→", "tab"), ("esc", "back"))


def _nothing() -> None:
    """A row needs something to pick for the highlight to stop on it."""
