"""One row of the wizard: a field's label, what edits it, and its error and its help."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalGroup
from textual.content import Content
from textual.message import Message
from textual.suggester import SuggestFromList
from textual.widget import Widget
from textual.widgets import Collapsible, Input, Label, Static, TextArea

from buzz_core.personas.project.loader import Project
from buzz_core.personas.project.skill_registry import ProjectSkill
from buzz_core.text import counted, one_line, printable
from buzz_tui.screens.common.form import SafeInput
from buzz_tui.screens.studio.field_values import WHEN, FieldInput, parse_capability
from buzz_tui.screens.studio.steps import FieldKind, WizardField
from buzz_tui.widgets.common.list_editor import ListEditor
from buzz_tui.widgets.common.option_grid import OptionCards, OptionGrid
from buzz_tui.widgets.room.composer import SafeTextArea

_Editor = tuple[Widget, Callable[[], FieldInput]]
"""A widget, and the function that reads it."""

_LEVEL_COLORS = {
    "safe": "$success",
    "moderate": "$quiet",
    "elevated": "$warning",
    "critical": "$error",
}


class FieldRow(VerticalGroup):
    @dataclass
    class Changed(Message):
        row: "FieldRow"

    class Confirmed(Message):
        pass

    def __init__(self, field: WizardField, typed: FieldInput, project: Project) -> None:
        super().__init__(classes="" if isinstance(typed, str) else "-list")
        self.field = field
        self._editor, self.read = _editor_for(field, typed, project)
        self._error = Static(classes="problem")
        self.help = Static(classes="help")

    def compose(self) -> ComposeResult:
        yield HorizontalGroup(Label(self.field.label), VerticalGroup(self._editor))
        yield from (self._error, self.help)

    def show_notes(self, help_: str, error: str) -> None:
        self.help.update(Content(help_))
        self._error.update(Content(error))
        self._error.display = bool(error)

    def show_proposed(self, typed: FieldInput) -> None:
        """Only a line of text is on the same step as what it is proposed from."""
        if isinstance(self._editor, Input) and isinstance(typed, str):
            self._editor.value = typed

    @on(Input.Changed)
    @on(TextArea.Changed)
    @on(OptionGrid.Changed)
    @on(ListEditor.Changed)
    def _changed(self, event: Message) -> None:
        event.stop()
        self.post_message(self.Changed(self))

    @on(Input.Submitted)
    @on(OptionGrid.Confirmed)
    @on(ListEditor.Confirmed)
    def _confirmed(self, event: Message) -> None:
        event.stop()
        self.post_message(self.Confirmed())


class ProseEditor(SafeTextArea):
    """Enter goes on, as it does in every other field, and ctrl+j starts a new line."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "confirm", priority=True)]

    def action_confirm(self) -> None:
        self.post_message(ListEditor.Confirmed())

    def action_cursor_up(self, select: bool = False) -> None:
        if self.navigator.is_first_wrapped_line(self.cursor_location) and not select:
            self.screen.focus_previous()
        else:
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if self.navigator.is_last_wrapped_line(self.cursor_location) and not select:
            self.screen.focus_next()
        else:
            super().action_cursor_down(select)


class CapabilityEditor(VerticalGroup):
    """Tools or skills to tick. Below them are rows for any others, and for when to use one."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("w", "edit_when")]

    def __init__(self, grid: OptionGrid, typed: Sequence[str], box: Input) -> None:
        super().__init__()
        self._grid = grid
        self._order = [parse_capability(line).name for line in typed]
        grid.chosen = [name for name in self._order if name in grid.labels]
        self._rows = ListEditor([line for line in typed if line not in grid.labels], box)

    def compose(self) -> ComposeResult:
        yield from (self._grid, self._rows)

    def read(self) -> list[str]:
        lines = {name: name for name in self._grid.chosen}
        for line in self._rows.value:
            lines[parse_capability(line).name] = line.removesuffix(WHEN).strip()
        return [lines[name] for name in dict.fromkeys([*self._order, *lines]) if name in lines]

    def action_edit_when(self) -> None:
        if name := self._grid.current:
            if name not in self._grid.chosen:
                self._grid.action_toggle_one()
            known = (line for line in self._rows.value if parse_capability(line).name == name)
            self._rows.edit(next(known, f"{name} {WHEN} "))

    @on(OptionGrid.Changed)
    def _drop_unticked(self) -> None:
        if (name := self._grid.current) not in self._grid.chosen:
            self._rows.start_from([x for x in self._rows.value if parse_capability(x).name != name])


class ServerEditor(Collapsible):
    def __init__(self, items: ListEditor, count: int) -> None:
        super().__init__(items, title=self._title_for(count), collapsed=not count)
        self._items = items

    @on(Collapsible.Expanded)
    def _begin_typing(self) -> None:
        if self.has_focus_within:
            self.screen.set_focus(self.query_one(Input))

    @on(ListEditor.Changed)
    def _recount(self) -> None:
        self.title = self._title_for(len(self._items.value))

    @staticmethod
    def _title_for(count: int) -> str:
        return counted(count, "server") if count else "none; enter adds one"


class _ItemInput(SafeInput):
    def _on_paste(self, event: events.Paste) -> None:
        """Each of several lines is an item."""
        lines = printable(event.text).strip().splitlines()
        if len(lines) > 1:
            event.stop().prevent_default()
            self.query_ancestor(ListEditor).add(lines)


def _editor_for(field: WizardField, typed: FieldInput, project: Project) -> _Editor:
    box_class = SafeInput if isinstance(typed, str) else _ItemInput
    box = box_class("", f"e.g. {field.example}" if field.example else "")
    kind = field.kind
    if field.options and kind in (FieldKind.TEXT, FieldKind.TAGS):
        agents = project.specs if kind is FieldKind.TAGS else ()
        box.suggester = SuggestFromList([*agents, *field.options])
    if isinstance(typed, str):
        return _for_one_value(field, typed, box)
    if kind in (FieldKind.TOOLS, FieldKind.SKILLS):
        grid = OptionGrid(field.options, ()) if kind is FieldKind.TOOLS else _cards(project.skills)
        capabilities = CapabilityEditor(grid, typed, box)
        return capabilities, capabilities.read
    if kind in (FieldKind.CHECKS, FieldKind.TOGGLE, FieldKind.PERMISSIONS):
        labels = dict(field.options or {name: name for name in project.context})
        labels |= {x: x for x in (each.removeprefix("!") for each in typed) if x not in labels}
        if not labels:
            return Static("This project has no context packs.", classes="note"), list
        checks = OptionGrid(labels, typed, refusable=kind is FieldKind.PERMISSIONS)
        return checks, lambda: checks.chosen
    items = ListEditor(typed, box, as_tags=kind is FieldKind.TAGS, numbered=kind is FieldKind.STEPS)
    editor = ServerEditor(items, len(typed)) if kind is FieldKind.SERVERS else items
    return editor, lambda: items.value


def _for_one_value(field: WizardField, typed: str, box: Input) -> _Editor:
    if field.kind is FieldKind.CHOICE:
        labels = {**field.options, typed: field.options.get(typed, typed)}
        choice = OptionGrid(labels, [typed], single=True)
        return choice, lambda: choice.chosen[0]
    safe = printable(typed)
    if field.kind is FieldKind.PROSE:
        (prose := ProseEditor()).set_draft(safe)
        return prose, lambda: typed if prose.text == safe else prose.text
    box.value = safe
    return box, lambda: typed if box.value == safe else box.value


def _cards(skills: Mapping[str, ProjectSkill]) -> OptionGrid:
    titles = {id_: skill.title for id_, skill in skills.items()}
    return OptionCards(titles, (), {id_: _details(skill) for id_, skill in skills.items()})


def _details(skill: ProjectSkill) -> Content:
    details = [
        (skill.security_level, _LEVEL_COLORS.get(skill.security_level, "")),
        (skill.category.replace("_", " "), "$quiet"),
        (f"for {', '.join(skill.roles)}" if skill.roles else "", "$quiet"),
    ]
    details = [each for each in details if each[0]] or [(skill.description, "$quiet")]
    if skill.is_deprecated:
        details.insert(0, ("deprecated", "$warning"))
    parts = (Content.styled(one_line(text), style) for text, style in details)
    return Content.styled(" · ", "$quiet").join(parts)
