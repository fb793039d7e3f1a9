"""Where and when the user is told that something needs them, while no window is in use."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Label, Static

from buzz_agents.watcher import autostart, control, delivery, notice
from buzz_agents.watcher.notifier import DeliveryLog
from buzz_agents.watcher.settings import Destination, Method, NotifySettings, QuietHours
from buzz_agents.watcher.window_use import IDLE_SECONDS
from buzz_tui.screens.common.form import Form, PromptForm, field, focus_on_error, text_input
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.updates import Notifier
from buzz_tui.widgets.common.choice import Choice

_METHODS = {
    Method.TMUX: ("tmux", "in its status line"),
    Method.DESKTOP: ("Desktop", "of this machine, so not over SSH"),
    Method.APPRISE: ("Phone or chat", "ntfy, Telegram, Slack, email and more"),
    Method.COMMAND: ("Command", "a shell command of yours"),
}
_TARGETS = {
    Method.APPRISE: ("URL", "ntfys://TOPIC", "Any Apprise URL, such as tgram://TOKEN/CHAT."),
    Method.COMMAND: ("Command", "", "It reads stdin, or $BUZZ_TITLE and $BUZZ_BODY."),
}
_WHEN = f"They are sent when no window has the focus, or after {IDLE_SECONDS // 60} idle minutes."
_AFTER_A_REBOOT = "After a reboot they need a window once, or buzz-tui --autostart login."


class NotifyScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("x,backspace,delete", "remove")]

    def __init__(self, home: Path) -> None:
        super().__init__([("↑↓", "move"), ("enter", "test or change"), ("x", "remove")])
        self._home = home

    def on_mount(self) -> None:
        self.header.show("Notifications")
        self._redraw()

    def action_remove(self) -> None:
        row = self.highlighted_in(self.rows)
        if row and isinstance(row.item, Destination):
            with self.showing_errors():
                control.remove(self._home, row.item.id)
                self._redraw()

    def _redraw(self) -> None:
        with self.showing_errors():
            self.update_rows(list(self._rows()))
            self.set_status(_WHEN if autostart.is_on(self._home) else f"{_WHEN}\n{_AFTER_A_REBOOT}")

    def _rows(self) -> Iterator[ListRow]:
        settings, problems = NotifySettings.of(self._home), DeliveryLog.of(self._home).problems
        for each in settings.destinations:
            problem = (f"\n{problems[each.id]}" if each.id in problems else "", "$error")
            content = Content.assemble(
                f"{each.label:<18} ", (f"gets {each.what_it_gets}", "$quiet"), problem
            )
            test = partial(Notifier(self).in_background(_test), each)
            yield ListRow(content, test, closes=False, item=each)
        yield ListRow(Content("+ Add a destination"), self._add, closes=False, item="add")
        quiet = Content.assemble(f"{'Quiet hours':<19}", (str(settings.quiet or "off"), "$accent"))
        yield ListRow(quiet, partial(self._ask_quiet, settings.quiet), closes=False, item="quiet")

    def _add(self) -> None:
        def added(destination: Destination | None) -> None:
            self._redraw()
            if destination:
                Notifier(self).show(_sent(destination))

        self.app.push_screen(_DestinationForm(self._home), added)

    def _ask_quiet(self, now: QuietHours | None) -> None:
        async def save(text: str) -> None:
            with NotifySettings.editing(self._home) as settings:
                settings.quiet = QuietHours.parse(text)

        note = "Such as 22:00-08:00, or off. What still needs you is sent at their end."
        form = PromptForm("Quiet hours", "From-to", str(now or ""), "Save", save, note)
        self.app.push_screen(form, lambda _: self._redraw())


class _DestinationForm(Form[Destination]):
    ENTER_VISITS_EVERY_FIELD = True
    AUTO_FOCUS = "Choice"

    def __init__(self, home: Path) -> None:
        super().__init__("Where shall you be told?", "Send a test", "enter next  esc cancel")
        self._home = home
        self._method = Choice(_METHODS)
        self._target = text_input("")
        self._with_text = Choice({False: "", True: ""}, in_a_row=True)
        self._note = Static(classes="note")

    def fields(self) -> ComposeResult:
        yield field("By", self._method)
        yield field("", self._target, "target")
        yield field("It gets", self._with_text)
        yield self._note

    def on_mount(self) -> None:
        self._show_method()

    async def submit(self) -> Destination:
        method, with_text = self._method.value, self._with_text.value
        with focus_on_error(self._target if method in _TARGETS else self._method):
            return await control.add(self._home, method, self._target.value, with_text=with_text)

    @on(Choice.Changed)
    def _choice_changed(self, event: Choice.Changed) -> None:
        if event.choice is self._method:
            self._show_method()

    def _show_method(self) -> None:
        method = self._method.value
        label, example, note = _TARGETS.get(method, ("", "", ""))
        self.query_one("#target").display = self._note.display = bool(label)
        self.query_one("#target Label", Label).update(label)
        self._target.placeholder = example
        self._note.update(Content(note))
        words = {x: Destination(method, with_text=x).what_it_gets for x in (False, True)}
        self._with_text.offer({x: text.capitalize() for x, text in words.items()}, False)


async def _test(destination: Destination) -> str:
    await delivery.deliver(destination, notice.TEST)
    return _sent(destination)


def _sent(destination: Destination) -> str:
    return f"Sent a test message to {destination.label}."
