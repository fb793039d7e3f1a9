"""The part of an agent's form that says where it runs, with the fields that a provider asks for."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from textual import events, on, work
from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input, Static

from buzz_agents.hosting.agents import AgentHost, check_folder
from buzz_agents.hosting.deployments import RemoteTarget, Scalar
from buzz_agents.hosting.remote import discovery, payload
from buzz_agents.hosting.remote.schema import ConfigField, text_of
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.text import one_line
from buzz_tui import paths
from buzz_tui.screens.common.form import field, focus_on_error, text_input
from buzz_tui.widgets.common.choice import Choice

if TYPE_CHECKING:
    from buzz_agents.hosting.remote.provider import ProviderInfo

_HERE, _UNSET = "This machine", "Not set"
_ROW_CELLS = 45
_RELAY_HINT = "The relay's address as seen from there. For a tunnel, the address at its far end."
_VARIABLES_HINT = "Variables of yours that the runtime needs there. They are read at each launch."


class PlaceFields(VerticalGroup):
    class Moved(Message):
        """Another place was chosen."""

    class Confirmed(Message):
        """Enter was pressed in the folder's box."""

    def __init__(self, host: AgentHost, place: RemoteTarget | None, folder: Path) -> None:
        super().__init__()
        self._host, self._before = host, place
        names = [_HERE, *sorted({*discovery.installed(), *([place.provider] if place else [])})]
        self._has_choice = len(names) > 1
        self._where = _choice({x: x for x in names}, place.provider if place else _HERE)
        self._where.add_class("aside")
        self._folder = text_input("Where it works", paths.display(folder))
        self._relay = text_input("", place.relay if place else "")
        variables = ", ".join(place.variables) if place else ""
        self._variables = text_input("e.g. ANTHROPIC_API_KEY", variables)
        self._settings = VerticalGroup()
        self._hint = Static(classes="hint")
        self._boxes: dict[Input | Choice[str], ConfigField] = {}
        self._info: ProviderInfo | None = None
        self._status = ""
        """Why there are no fields yet."""

    @property
    def is_remote(self) -> bool:
        return self._where.value != _HERE

    @property
    def folder(self) -> Path | None:
        """What is typed so far, which may not exist. A remote agent has none."""
        with suppress(BuzzError):
            return None if self.is_remote else paths.parse(self._folder.value).absolute()
        return None

    def compose(self) -> ComposeResult:
        if self._has_choice:
            yield field("Where", self._where).add_class("tight")
        yield field("Folder", self._folder, "folder").add_class("tight")
        with VerticalGroup(id="remote"):
            yield self._settings
            yield field("Relay", self._relay).add_class("tight")
            yield field("Pass variables", self._variables).add_class("tight")
            yield self._hint

    def on_mount(self) -> None:
        self._show_place()

    def read(self) -> tuple[Path, RemoteTarget | None]:
        if not self.is_remote:
            with focus_on_error(self._folder):
                check_folder(folder := paths.parse(self._folder.value).absolute())
            return folder, None
        if self._info is None:
            self._where.focus()
            raise InvalidInput(self._status)
        config: dict[str, Scalar] = {}
        for box, setting in self._boxes.items():
            with focus_on_error(box):
                if (value := setting.read(box.value)) is not None:
                    config[setting.name] = value
        with focus_on_error(self._relay):
            self._host.relay_for_remote_agents(relay := self._relay.value.strip())
        with focus_on_error(self._variables):
            payload.check_variables(names := self._variables.value.replace(",", " ").split())
        return Path(), RemoteTarget(self._where.value, config, relay, tuple(names))

    @on(Input.Submitted)
    def _folder_submitted(self, event: Input.Submitted) -> None:
        if event.input is self._folder:
            event.stop()
            self.post_message(self.Confirmed())

    @on(Choice.Changed)
    def _choice_changed(self, event: Choice.Changed) -> None:
        if event.choice is self._where:
            self._show_place()

    def _show_place(self) -> None:
        self.query_one("#folder").display = not self.is_remote
        self.query_one("#remote").display = self.is_remote
        self.post_message(self.Moved())
        self.workers.cancel_node(self)
        self._info = None
        self._boxes = {}
        self._settings.remove_children()
        if self.is_remote:
            self._relay.placeholder = "Needed: from here, the relay is on loopback"
            with suppress(BuzzError):
                self._relay.placeholder = str(self._host.relay_for_remote_agents())
            self._status = f"Asking {self._where.value} for its settings…"
            self._show_hint(self._status)
            self._load_provider_fields(self._where.value)

    @work
    async def _load_provider_fields(self, provider: str) -> None:
        from buzz_agents.hosting.remote.provider import info_of  # Late: most agents are local.

        try:
            info = await info_of(provider)
        except BuzzError as error:
            self._status = str(error)
            self._show_hint(self._status, "$error")
            return
        if provider != self._where.value:  # A cancel that came too late must not mix two forms.
            return
        kept = self._before.config if self._before and self._before.provider == provider else {}
        self._info = info
        self._boxes = {_box(x, kept.get(x.name, x.default)): x for x in info.fields}
        await self._settings.mount_all(
            field(f"{x.title}*" if x.is_required else x.title, box).add_class("tight")
            for box, x in self._boxes.items()
        )
        self._show_hint(info.description)

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if self._info:
            hints: dict[Widget, str] = {box: x.description for box, x in self._boxes.items()}
            hints |= {self._relay: _RELAY_HINT, self._variables: _VARIABLES_HINT}
            self._show_hint(hints.get(event.widget, self._info.description))

    def _show_hint(self, text: str, color: str = "$quiet") -> None:
        self._hint.update(Content.styled(text, color))
        if self.has_focus_within:  # In a short window the hint would lie below the edge.
            self.call_after_refresh(self._keep_in_view)

    def _keep_in_view(self) -> None:
        self._hint.scroll_visible(animate=False, immediate=True)
        if focused := self.screen.focused:
            self.call_after_refresh(focused.scroll_visible, animate=False)


def _choice(labels: dict[str, str], value: str) -> Choice[str]:
    fits = sum(len(label) + 4 for label in labels.values()) <= _ROW_CELLS
    return Choice(labels, value, in_a_row=fits)


def _box(setting: ConfigField, value: Scalar | None) -> Input | Choice[str]:
    labels = {text_of(x): one_line(text_of(x), 40) for x in setting.options}
    if setting.type == "boolean" and not labels:
        labels = {"false": "No", "true": "Yes"}
    if labels:
        may_be_unset = setting.default is None and not setting.is_required
        return _choice(({"": _UNSET} if may_be_unset else {}) | labels, text_of(value))
    if setting.default == 0:  # It stands for none, as with a port. An empty box is the default.
        return text_input(_UNSET, one_line(text_of(value or None), 4096))
    return text_input(one_line(setting.description, _ROW_CELLS), one_line(text_of(value), 4096))
