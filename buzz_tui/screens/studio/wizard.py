"""The six-step wizard that creates or edits a spec, with a live preview."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.style import Style
from textual.widget import Widget
from textual.widgets import Static
from textual.widgets.collapsible import CollapsibleTitle

from buzz_core.errors import BuzzError
from buzz_core.personas.project.loader import SpecFile
from buzz_core.text import counted, one_line
from buzz_tui.screens.common.form import Confirm
from buzz_tui.screens.common.overlay import Overlay
from buzz_tui.screens.studio import abilities, skill_forms
from buzz_tui.screens.studio.field_editors import FieldRow
from buzz_tui.screens.studio.spec_draft import PREVIEWS, SpecDraft, draft_of
from buzz_tui.screens.studio.steps import FIELDS, STEPS, TASK, FieldKind, WizardField
from buzz_tui.storage.window_state import DRAFT_KEPT, Draft, WindowState
from buzz_tui.updates import ThrottledCall
from buzz_tui.widgets.common.bars import KeyBar, TitleBar
from buzz_tui.widgets.common.reader import Reader
from buzz_tui.widgets.text.markdown import code_lines

_PREVIEW_SECONDS = 0.15
_NARROW_CELLS = 110
LAST_STEP = len(STEPS) - 1


@dataclass(frozen=True)
class SavedSpec:
    spec: SpecFile
    task: str
    """To try it on, if one was typed."""
    draft_key: str
    """Where the task is kept until it is given, so that editing the agent brings it back."""


class _Steps(VerticalScroll, can_focus=False, inherit_bindings=False):
    """With no keys of its own, so that the arrows go from field to field."""


class Wizard(Overlay[SavedSpec]):
    AUTO_FOCUS = None
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back"),
        Binding("ctrl+s", "save"),
        Binding("ctrl+r", "start_over"),
        Binding("pagedown,ctrl+n", "change_step(1)", priority=True),
        Binding("pageup,ctrl+p", "change_step(-1)", priority=True),
        Binding("down", "app.focus_next"),
        Binding("up", "app.focus_previous"),
        Binding("f2", "unfold"),
        Binding("f3", "next_preview"),
        Binding("f4", "widen"),
        Binding("i", "add_skill(False)"),
        Binding("c", "add_skill(True)"),
    ]

    def __init__(
        self,
        spec_draft: SpecDraft,
        window_state: WindowState,
        subject: str = "",
        note: str = "",
        step: int = 0,
    ) -> None:
        """`subject` keeps the draft apart from that of a plain new agent."""
        super().__init__()
        self._spec_draft, self._window_state = spec_draft, window_state
        edited = spec_draft.edited
        self._draft_key = self._key_for(edited.file if edited else subject)
        spec_draft.restore(window_state.draft(self._draft_key).text)
        self._note = "your draft; ctrl+r starts over" if spec_draft.draft else note
        self._index = step
        self._is_unfolded = False
        self._kept_open: set[str] = set()
        self._preview = next(iter(PREVIEWS))
        self._visited: set[str] = {x.name for x in FIELDS if subject}
        self._current: FieldRow | None = None
        self._warned_of = ""
        self._header = TitleBar()
        self._keys = KeyBar()
        self._form = _Steps()
        self._reader = Reader()
        self._bar = Static(classes="steps")
        self._tabs = Static(classes="tabs")
        self._verdict = Static(classes="verdict")
        self._card = Static(classes="card")
        self._fold = Static(classes="fold")
        self._reader.can_focus = False
        self._previews = ThrottledCall(self, self._show_preview, _PREVIEW_SECONDS)

    def compose(self) -> ComposeResult:
        yield from (self._header, self._bar)
        yield Horizontal(self._form, Vertical(self._tabs, self._reader, classes="preview"))
        yield from (self._verdict, self._keys)

    async def on_mount(self) -> None:
        await self._mount_step(self._index)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "add_skill":
            return bool(self._current and self._current.field.kind is FieldKind.SKILLS)
        return action != "change_step" or not self.has_class("-wide")

    async def action_go(self, index: int, field: str = "") -> None:
        if self._spec_draft.shows_step(STEPS[index]):
            self._read_rows()
            await self._mount_step(index, field)

    async def action_change_step(self, step: int) -> None:
        beyond = range(self._index + step, len(STEPS) if step > 0 else -1, step)
        shown = (n for n in beyond if self._spec_draft.shows_step(STEPS[n]))
        await self.action_go(next(shown, self._index))

    def action_unfold(self) -> None:
        self._is_unfolded = not self._is_unfolded
        self._keep_unusual_open()
        self._show_state()
        if self._current and not self._current.display:
            self._focus_on(self._form.query(FieldRow).first())

    def action_next_preview(self) -> None:
        names = list(PREVIEWS)
        self._preview = names[(names.index(self._preview) + 1) % len(names)]
        self._show_preview()
        self._reader.scroll_home(animate=False, immediate=True)

    def action_widen(self) -> None:
        self.toggle_class("-wide")
        self._reader.can_focus = is_wide = self.has_class("-wide")
        self.set_focus(self._reader if is_wide else None)
        if not is_wide:
            self._focus_on(self._current)
        self._show_state()

    def action_back(self) -> None:
        if self.has_class("-wide"):
            self.action_widen()
            return
        self._read_rows()
        if self.leave() and self._spec_draft.draft:
            self.notify(DRAFT_KEPT, timeout=3)

    async def action_save(self) -> None:
        self._read_rows()
        self._visited |= {field.name for field in FIELDS}
        errors = self._spec_draft.result()[1]
        for index, step in enumerate(STEPS):
            if faulty := next((field.name for field in step.fields if field.name in errors), None):
                self.remove_class("-wide")
                await self.action_go(index, faulty)
                return
        try:
            if (warning := self._spec_draft.warning()) not in ("", self._warned_of):
                self._warned_of = warning
                self.remove_class("-wide")
                self._verdict.update(
                    Content.styled(f"{warning} ctrl+s saves it anyway.", "$warning")
                )
                return
            spec = self._spec_draft.save()
        except BuzzError as error:
            self._verdict.update(Content.styled(str(error), "$error"))
        else:
            self._window_state.keep_draft(self._draft_key, Draft())
            task, key = self._spec_draft.task.strip(), self._key_for(spec.file)
            self._window_state.keep_draft(key, Draft(draft_of({}, task)))
            self.leave(SavedSpec(spec, task, key))

    def action_start_over(self) -> None:
        async def forget() -> None:
            self._spec_draft.restore("")
            self._note, self._visited = "", set()
            await self._mount_step(0)

        self.app.push_screen(
            Confirm("Start over?", "What you have typed here is dropped.", "Drop it", forget)
        )

    def action_add_skill(self, from_catalogue: bool) -> None:
        async def tick(id_: str) -> None:
            self._read_rows()
            self._spec_draft.enter({"skills": [*self._spec_draft.typed["skills"], id_]})
            await self._mount_step(self._index)

        ask = skill_forms.from_catalogue if from_catalogue else skill_forms.from_source
        ask(self, self._spec_draft.project, tick)

    async def on_click(self, click: events.Click) -> None:
        if "step" in click.style.meta:
            await self.action_go(click.style.meta["step"])
        elif "unfold" in click.style.meta:
            self.action_unfold()

    def on_resize(self) -> None:
        self.set_class(self.size.width < _NARROW_CELLS, "-narrow")
        self._previews.request()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        row = _row_of(event.widget)
        if row and row is not self._current:
            if self._current:
                self._visited.add(self._current.field.name)
                self._current.remove_class("-current")
            self._current = row.add_class("-current")
            self._show_state()

    @on(FieldRow.Changed)
    def _changed(self) -> None:
        self._read_rows()
        self._show_state()

    @on(FieldRow.Confirmed)
    async def _advance(self) -> None:
        self._changed()
        if self._enter_hint == "try it" and self._spec_draft.task.strip():
            await self.action_save()
        elif self._enter_hint == "last step":
            self._visited |= {"name", "description"}
            wrong = [x for x in ("name", "description") if x in self._spec_draft.result()[1]]
            await (self.action_go(0, wrong[0]) if wrong else self.action_go(LAST_STEP))
        elif self.focused is self.focus_chain[-1]:
            await self.action_change_step(1)
        else:
            self.focus_next()

    @property
    def _enter_hint(self) -> str:
        """A name and a sentence are enough, so from there enter goes to the last step."""
        row = _row_of(self.focused)  # Not `_current`, which a fast typist is ahead of.
        name = row.field.name if row else ""
        if name == "description" and self._spec_draft.proposes and not self._is_unfolded:
            return "last step"
        return "try it" if name == TASK.name else "next"

    async def _mount_step(self, index: int, field: str = "") -> None:
        self._index, spec_draft = index, self._spec_draft
        typed, project = spec_draft.typed, spec_draft.project
        rows = [FieldRow(each, typed[each.name], project) for each in STEPS[index].fields]
        self._card, self._fold = Static(classes="card"), Static(classes="fold")
        parts: list[Widget] = [*rows, self._fold]
        if index == LAST_STEP:
            rows.insert(0, FieldRow(TASK, spec_draft.task, project))
            parts[:0] = rows[0], self._card
        elif index == 0:
            parts.insert(2, self._card)
        async with self.batch():
            await self._form.remove_children()
            await self._form.mount_all(parts)
        self._window_state.keep_draft(self._draft_key, Draft(spec_draft.draft))
        self._keep_unusual_open(field)
        self._show_state()
        asked = (row for row in rows if row.field.name == field)
        self._focus_on(next(asked, None) or next(row for row in rows if row.display))

    def _key_for(self, subject: str) -> str:
        return f"wizard:{self._spec_draft.project.root}:{subject}"

    def _keep_unusual_open(self, *more: str) -> None:
        """Settled now and not with each key, or a field would vanish as it is emptied."""
        spec_draft = self._spec_draft
        wrong = self._visited & spec_draft.result()[1].keys()
        self._kept_open = {*more, *wrong, *(x.name for x in FIELDS if spec_draft.is_unusual(x))}

    def _is_foldable(self, field: WizardField) -> bool:
        return self._spec_draft.role not in field.open_for and field.name not in self._kept_open

    def _focus_on(self, row: FieldRow | None) -> None:
        within = [each for each in self.focus_chain if row in each.ancestors]
        within.sort(key=lambda each: isinstance(each, CollapsibleTitle))
        self.set_focus(next(iter(within), None))

    def _scroll_to_focus(self) -> None:
        """Show the whole row or, if it is too tall, the focused part and the help."""
        for widget in (self._current, self._current and self._current.help, self.focused):
            if widget and widget in self._form.walk_children():
                self._form.scroll_to_widget(widget, animate=False, immediate=True)

    def _read_rows(self) -> None:
        read = {row: row.read() for row in self._form.query(FieldRow)}
        self._spec_draft.enter({row.field.name: typed for row, typed in read.items()})
        for row, typed in read.items():
            if (proposed := self._spec_draft.typed.get(row.field.name, typed)) != typed:
                row.show_proposed(proposed)
        self._window_state.keep_draft(self._draft_key, Draft(self._spec_draft.draft))

    def _show_state(self) -> None:
        spec_draft, edited = self._spec_draft, self._spec_draft.edited
        persona, errors = spec_draft.result()
        errors = {name: x for name, x in errors.items() if name in self._visited}
        for row in self._form.query(FieldRow):
            is_open = self._is_unfolded or not self._is_foldable(row.field)
            row.display = is_open and spec_draft.shows(row.field)
            row.show_notes(row.field.help_for(spec_draft.role), errors.get(row.field.name, ""))
        self._show_fold()
        self._card.display = bool(persona.description)
        reasons = spec_draft.reasons if spec_draft.proposes else None
        self._card.update(abilities.card(spec_draft.project.resolved(persona), reasons))
        title = f"Edit {one_line(edited.persona.name, 40)}" if edited else "New agent"
        self._header.show(title, STEPS[self._index].title, self._note)
        self._bar.update(Content(" ").join(self._step_label(n, errors) for n in range(len(STEPS))))
        self._verdict.update("")
        is_wide = self.has_class("-wide")
        self._keys.show(
            ("↑↓", "scroll") if is_wide else ("pgup pgdn", "step"),
            ("enter", self._enter_hint),
            ("f3", "preview"),
            ("f4", "narrow" if is_wide else "widen"),
            ("^s", "save" if edited else "create"),
            ("esc", "back"),
        )
        self._previews.request()
        self.call_after_refresh(self._scroll_to_focus)

    def _show_fold(self) -> None:
        fields = STEPS[self._index].fields
        count = sum(self._spec_draft.shows(x) and self._is_foldable(x) for x in fields)
        self._fold.display = bool(count)
        words = "folds {} away" if self._is_unfolded else "shows {} that few agents need"
        text = words.format(counted(count, "field"))
        line = Content.assemble(("f2 ", "bold $accent"), (text, "$quiet"))
        self._fold.update(line.stylize(Style.from_meta({"unfold": True})))

    def _step_label(self, index: int, errors: dict[str, str]) -> Content:
        step = STEPS[index]
        is_faulty = any(field.name in errors for field in step.fields)
        style = "bold reverse $accent" if index == self._index else "$error" if is_faulty else ""
        label = Content(f" {'!' if is_faulty else index + 1} {step.short} ")
        if not self._spec_draft.shows_step(step):
            return label.stylize("strike $quiet")
        return label.stylize(style or "$foreground").stylize(Style.from_meta({"step": index}))

    def _show_preview(self) -> None:
        self._reader.show_change(partial(code_lines, *self._spec_draft.preview(self._preview)))
        tabs = Content(" ").join(
            Content.styled(x, "bold $accent" if x == self._preview else "$quiet") for x in PREVIEWS
        )
        if tabs.cell_length > self._tabs.size.width:
            place = f"  {list(PREVIEWS).index(self._preview) + 1} of {len(PREVIEWS)}"
            tabs = Content.assemble((self._preview, "bold $accent"), (place, "$quiet"))
        self._tabs.update(tabs)


def _row_of(widget: Widget | None) -> FieldRow | None:
    return next((x for x in widget.ancestors if isinstance(x, FieldRow)), None) if widget else None
