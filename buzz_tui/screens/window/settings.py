"""The settings, each applied and saved as it is changed."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Static

from buzz_tui import actions, paths
from buzz_tui.screens.common.form import PromptForm
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.settings import CHOICES, NO_KEY, SettingsFile, downloads_folder

_GROUPS = {
    "Keys": actions.ANYWHERE,
    "On a message": actions.ON_MESSAGE,
    "In a task": actions.ON_TASK,
}


class SettingsScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("backspace,delete", "reset")]

    def __init__(self, file: SettingsFile, apply: Callable[[], None]) -> None:
        super().__init__([("↑↓", "move"), ("enter", "change"), ("backspace", "default")])
        self._file, self._apply = file, apply

    def on_mount(self) -> None:
        self.header.show("Settings")
        self._redraw()

    def action_reset(self) -> None:
        if row := self.highlighted_in(self.rows):
            self._change(str(row.item), None)

    def _change(self, name: str, value: str | None) -> None:
        with self.showing_errors():
            self._file.change(name, value, None if name in (*CHOICES, "downloads") else "keys")
            self._apply()
            self._redraw()

    def _redraw(self) -> None:
        self.update_rows(self._rows())
        self.set_status(f"Changes are saved at once, in {paths.display(self._file.path)}")

    def _rows(self) -> Iterator[ListRow]:
        values = self._file.values
        for name, notes in CHOICES.items():
            value = getattr(values, name)
            options = list(notes)
            following = options[(options.index(value) + 1) % len(options)]
            yield _row(name, value, notes[value], partial(self._change, name, following))
        folder = paths.display(downloads_folder())
        yield _row("downloads", folder, "", partial(self._ask_folder, folder))
        for title, group in _GROUPS.items():
            yield ListRow(Content.styled(f"\n{title}", "bold $foreground"))
            for each in group:
                key = values.key_of(each.name) or "·"
                yield _row(each.name, key, each.summary, partial(self._ask_key, each))

    def _ask_folder(self, now: str) -> None:
        async def save(folder: str) -> None:
            self._change("downloads", folder.strip() or None)

        self.app.push_screen(PromptForm("Where saved files go", "Folder", now, "Save", save))

    def _ask_key(self, action: actions.Action) -> None:
        def take(key: str | None) -> None:
            if key:
                self._change(action.name, key)

        self.app.push_screen(_KeyPrompt(action), take)


class _KeyPrompt(Overlay[str]):
    DEFAULT_CLASSES = "centred"

    def __init__(self, action: actions.Action) -> None:
        super().__init__()
        self._action = action

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = self._action.summary
            dialog.border_subtitle = "backspace no key  esc cancel"
            yield Static("Press the key that you want.", classes="lead")

    def on_key(self, event: events.Key) -> None:
        event.stop()
        event.prevent_default()
        special = {"escape": None, "backspace": NO_KEY}
        self.leave(special.get(event.key, event.character if event.is_printable else event.key))


def _row(name: str, value: str, note: str, pick: Callable[[], object]) -> ListRow:
    content = Content.assemble(f"{name:<11}", (f"{value:<9} ", "$accent"), (note, "$quiet"))
    return ListRow(content, pick, closes=False, item=name)
