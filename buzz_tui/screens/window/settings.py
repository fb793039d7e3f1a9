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

from buzz_core.errors import BuzzError
from buzz_tui import actions, paths
from buzz_tui.screens.common.form import PromptForm
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.settings import CHOICES, NO_KEY, SettingsFile, downloads_folder


class SettingsScreen(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("backspace,delete", "reset")]

    def __init__(self, file: SettingsFile, apply: Callable[[], None]) -> None:
        super().__init__([("↑↓", "move"), ("enter", "change"), ("backspace", "default")])
        self._file, self._apply = file, apply
        self._names: list[str] = []

    def on_mount(self) -> None:
        self.header.show("Settings")
        self._redraw()

    def action_reset(self) -> None:
        self._change(self._names[self.list.highlighted or 0], None)

    def _change(self, name: str, value: str | None) -> None:
        try:
            self._file.change(name, value, None if name in (*CHOICES, "downloads") else "keys")
        except BuzzError as error:
            self.set_status(str(error), is_problem=True)
        else:
            self._apply()
            self._redraw()

    def _redraw(self) -> None:
        named = list(self._rows())
        self._names = [name for name, _ in named]
        self.show((row for _, row in named), keep_place=True)
        self.set_status(f"Changes are saved at once, in {paths.display(self._file.path)}")

    def _rows(self) -> Iterator[tuple[str, ListRow]]:
        values = self._file.values
        for name, notes in CHOICES.items():
            value = getattr(values, name)
            options = list(notes)
            following = options[(options.index(value) + 1) % len(options)]
            yield name, _row(name, value, notes[value], partial(self._change, name, following))
        folder = paths.display(downloads_folder())
        yield "downloads", _row("downloads", folder, "", partial(self._ask_folder, folder))
        for title, group in (("Keys", actions.ACTIONS), ("On a message", actions.ON_MESSAGE)):
            yield "", ListRow(Content.styled(f"\n{title}", "bold $foreground"))
            for each in group:
                key = values.key_of(each.name) or "·"
                ask = partial(self._ask_key, each)
                yield each.name, _row(each.name, key, each.summary, ask)

    def _ask_folder(self, now: str) -> None:
        async def save(folder: str) -> None:
            self._change("downloads", folder.strip() or None)

        self.app.push_screen(PromptForm("Where saved files go", "Folder", now, "Save", save))

    def _ask_key(self, action: actions.Action) -> None:
        def take(key: str | None) -> None:
            if key:
                self._change(action.name, key)

        self.app.push_screen(_KeyCatcher(action), take)


class _KeyCatcher(Overlay[str]):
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
    content = Content.assemble(f"{name:<11}", (f"{value:<10}", "$accent"), (note, "$quiet"))
    return ListRow(content, pick, closes=False)
