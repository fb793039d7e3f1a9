"""Set and delete a workflow's secrets. No value is ever shown."""

from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.api.workflows import WorkflowApi
from buzz_core.errors import BuzzError
from buzz_core.protocol import workflow_secrets
from buzz_core.protocol.workflows import Workflow
from buzz_core.text import one_line
from buzz_core.workflows.definition import secrets_used_by
from buzz_tui.screens.common.form import Confirm, Form, field, focus_on_error, text_input
from buzz_tui.screens.common.listing import Listing, ListRow

_NEW = ("n", "new")
_HINTS = (("enter", "set"), _NEW, ("d", "delete"))
_NONE = "No secret yet. Press n to set one, and write {{secrets.NAME}} in a call."
_SOME = "Only this workflow's calls can use them. A value is never shown."


class SecretForm(Form[None]):
    ENTER_VISITS_EVERY_FIELD = True

    def __init__(self, workflow_api: WorkflowApi, workflow: Workflow, name: str = "") -> None:
        title = f"Set {one_line(name, 40)}" if name else "New secret"
        super().__init__(title, "Save", f"enter {'save' if name else 'next'}  esc cancel")
        self._workflow_api = workflow_api
        self._workflow = workflow
        self._is_new = not name
        self._name_input = text_input("API_TOKEN", name)
        self._value_input = text_input("Paste it here")
        self._value_input.password = True

    def fields(self) -> ComposeResult:
        if self._is_new:
            yield field("Name", self._name_input)
        yield field("Value", self._value_input)
        yield Static("It cannot be shown again, even to you.", classes="note")

    async def submit(self) -> None:
        with focus_on_error(self._name_input if self._is_new else self._value_input):
            name = workflow_secrets.checked_name(self._name_input.value.strip())
        await self._workflow_api.set_secret(self._workflow, name, self._value_input.value)


class SecretList(Listing):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("n", "set"), Binding("d", "delete")]

    def __init__(self, workflow_api: WorkflowApi, workflow: Workflow, name: str) -> None:
        super().__init__([])
        self._workflow_api, self._workflow, self._title = workflow_api, workflow, name
        self._names: list[str] = []
        self._usable: dict[str, bool] = {}

    def on_mount(self) -> None:
        self.header.show(f"Secrets of {self._title}")

    def on_screen_resume(self) -> None:
        self.run_worker(self._load(), exclusive=True)

    def action_set(self, name: str = "") -> None:
        self.app.push_screen(SecretForm(self._workflow_api, self._workflow, name))

    def action_delete(self) -> None:
        name = "" if self.list.highlighted is None else self._names[self.list.highlighted]

        async def delete() -> None:
            await self._workflow_api.delete_secret(self._workflow, name)

        if name in self._usable:
            words = "A call that uses it fails until you set it again."
            self.app.push_screen(Confirm(f"Delete {one_line(name, 40)}?", words, "Delete", delete))

    async def _load(self) -> None:
        try:
            self._usable = {
                x.name: x.usable for x in await self._workflow_api.secrets(self._workflow)
            }
        except BuzzError as error:
            self.set_status(str(error), is_problem=True)
            return
        used = secrets_used_by(self._workflow.text, self._workflow.channel)
        self._names = sorted({*used, *self._usable})
        self.show((self._row(name, name in used) for name in self._names), keep_place=True)
        self.set_status(_SOME if self._names else _NONE)
        self.keys.show(*(_HINTS if self._names else [_NEW]), ("esc", "back"))

    def _row(self, name: str, is_used: bool) -> ListRow:
        if name not in self._usable:
            state = ("not set", "$warning")
        elif not self._usable[name]:
            state = ("set on another relay; set it again", "$warning")
        else:
            state = ("set" if is_used else "set, but no call uses it", "$quiet")
        label = one_line(name, 64).ljust(min(max(map(len, self._names)), 30))
        content = Content.assemble((label, "bold"), "  ", state)
        return ListRow(content, partial(self.action_set, name), closes=False)
