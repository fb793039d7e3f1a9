"""Import and export agents, in any format."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

from rich.text import Text
from textual import on
from textual.app import App, ComposeResult
from textual.content import Content
from textual.widgets import Static

from buzz_core.errors import InvalidInput
from buzz_core.personas import consent, convert, editing
from buzz_core.personas.convert import Conversion, LostField
from buzz_core.personas.formats import pack
from buzz_core.personas.model import Bundle, agent_slug
from buzz_core.personas.project.loader import Project
from buzz_core.text import counted, one_line, printable
from buzz_tui import paths
from buzz_tui.screens.common.form import Form, field, focus_on_error, text_input
from buzz_tui.screens.common.picker import FilePicker, Picker, PickerItem
from buzz_tui.screens.common.viewer import Viewer
from buzz_tui.screens.studio.context import StudioContext
from buzz_tui.screens.studio.run_form import ask_consent, offer_to_run
from buzz_tui.widgets.common.option_grid import OptionGrid
from buzz_tui.widgets.text.markdown import wrapped

Load = Callable[[bool], Awaitable[Bundle]]
"""Its argument says whether to include memory."""

_MEMORY_WARNING = "Its memory is written as plain text, for anyone who gets the file."


class ImportPicker(FilePicker):
    def choose(self, item: PickerItem) -> None:
        if (paths.parse(item.keyword) / pack.MANIFEST).is_file():
            Picker.choose(self, item)
        else:
            super().choose(item)


class ExportForm(Form[None]):
    DEFAULT_CLASSES = "centred dense"
    AUTO_FOCUS = "OptionGrid"
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(
        self, name: str, load: Load, folder: Path, *, has_memory: bool, is_team: bool = False
    ) -> None:
        title = f"Export {one_line(name, 40)}"
        super().__init__(title, "Export", "enter next  ^s export  esc cancel")
        self._load = load
        self._stem = folder / agent_slug(name)
        self._has_memory = has_memory
        self._is_team = is_team
        self._replaced: Path | None = None
        usual = "team.json" if is_team else "agent.json"
        self._format = OptionGrid({x: x for x in convert.FORMATS}, [usual], single=True)
        self._memory = OptionGrid({x: x for x in convert.MEMORY_LEVELS}, ["none"], single=True)
        self._path = text_input("", self._suggested())
        self._offered = self._path.value
        self._warning = Static(_MEMORY_WARNING, classes="warning")
        self._unlimited = OptionGrid({"drop": "Export it with every tool"}, ())
        self._limits = field("Limits", self._unlimited)
        self._limits.display = False

    def fields(self) -> ComposeResult:
        yield field("Format", self._format)
        if self._has_memory:
            yield field("Memory", self._memory)
        yield field("To", self._path)
        yield from (self._limits, self._warning)
        yield Static("No key is written, and a token in its text stops the export.", classes="note")

    def on_mount(self) -> None:
        self._follow_choices()

    async def submit(self) -> None:
        level = self._memory.chosen[0]
        out = paths.parse(self._path.value)
        result = self._converted(await self._load(level != "none"), level)
        with focus_on_error(self._path):
            if out.exists() and out != self._replaced:
                self._replaced = out
                raise InvalidInput(
                    "That exists. Export again to write over it, or change the path."
                )
            result.save(out, overwrite=True)
        self.app.call_later(_report, self.app, f"Wrote {paths.display(out)}", result.losses)

    def _converted(self, bundle: Bundle, level: str) -> Conversion:
        attempt = partial(convert.convert, bundle, self._format.chosen[0], level)
        try:
            return attempt(drop_limits=bool(self._unlimited.chosen))
        except InvalidInput:
            attempt(drop_limits=True)  # If this fails too, the limits are not the cause.
        self._limits.display = True
        raise InvalidInput(
            "This format cannot hold its limits on tools. Choose one that can, such as spec or "
            "claude, or tick the box above."
        )

    @on(OptionGrid.Changed)
    def _follow_choices(self) -> None:
        self._warning.display = self._memory.chosen != ["none"]
        if self._path.value == self._offered:
            self._path.value = self._offered = self._suggested()

    def _suggested(self) -> str:
        format_ = self._format.chosen[0]
        is_folder = self._is_team and not format_.startswith(("team", "pack"))
        return paths.display(self._stem) + ("" if is_folder else convert.SUFFIXES[format_])


def export(app: App[object], bundle: Bundle, folder: Path) -> None:
    async def load(_: bool) -> Bundle:
        return bundle

    has_memory = any(x.memory for x in bundle.personas)
    is_team = len(bundle.personas) > 1
    app.push_screen(
        ExportForm(_title(bundle), load, folder, has_memory=has_memory, is_team=is_team)
    )


def offer_import(
    studio: StudioContext, project: Project, bundle: Bundle, added: Callable[[], object]
) -> None:
    """Ask whether to run, add or convert a bundle that was read."""

    async def add() -> None:
        if (allows_commands := await ask_consent(studio.app, bundle)) is None:
            return
        allowed = bundle if allows_commands else consent.all_without_commands(bundle)
        losses = editing.add_bundle(project, allowed)
        added()
        specs = counted(len(allowed.personas), "spec")
        _report(studio.app, f"Added {specs} to {project.folder}/agents", losses)

    def start_adding() -> None:
        studio.notifier.run(add())

    run = partial(offer_to_run, studio, bundle, project.root)
    convert_it = partial(export, studio.app, bundle, project.root)
    items = [
        PickerItem("Run it here", run, "as an agent in your channels"),
        PickerItem("Add it to the project", start_adding, "as a spec, to edit and sync"),
        PickerItem("Convert it", convert_it, "to another format"),
    ]
    lines = [one_line(f"{x.name}: {x.description or x.prompt}", 64) for x in bundle.personas[:5]]
    lines += [one_line(f"! {warning}", 120) for warning in bundle.warnings[:2]]
    intro = Content("\n".join(lines))
    studio.app.push_screen(Picker(_title(bundle), items, filters=False, intro=intro))


def _title(bundle: Bundle) -> str:
    name = bundle.name if len(bundle.personas) > 1 else bundle.personas[0].name
    return one_line(name, 40) or "Team"


def _report(app: App[object], title: str, losses: Sequence[LostField]) -> None:
    if losses:
        text = printable("\n".join(["What did not fit:", *(f"· {loss}" for loss in losses)]))
        app.push_screen(Viewer(title, "", partial(wrapped, Text(text)), text))
    else:
        app.notify(title, markup=False)
