"""My name, what I say about myself, and my status."""

from textual.app import ComposeResult
from textual.widgets import Static

from buzz_core.text import one_line
from buzz_tui.context import Context
from buzz_tui.screens.common.form import Form, field, focus_on_error, text_input


class ProfileForm(Form[None]):
    def __init__(self, context: Context, *, at_status: bool = False) -> None:
        super().__init__("Your profile", "Save")
        self.context, self._at_status = context, at_status
        people, me = context.workspace.state.people, context.workspace.me
        about = one_line(people[me].about, 1000)
        self._before = (people[me].given_name, about, people.status_text(me))
        self._name_input = text_input("What others call you", self._before[0])
        self._about = text_input("What you do (optional)", self._before[1])
        self._status = text_input("e.g. Back at 3 (optional)", self._before[2])

    def fields(self) -> ComposeResult:
        yield field("Name", self._name_input)
        yield field("About", self._about)
        yield field("Status", self._status)
        yield Static(self.context.workspace.identity.keys.npub, classes="note")

    def on_mount(self) -> None:
        (self._status if self._at_status else self._name_input).focus()

    async def submit(self) -> None:
        name = self._name_input.value
        about = self._about.value.strip()
        if (name, about) != self._before[:2]:
            with focus_on_error(self._name_input):
                await self.context.set_name(name, None if about == self._before[1] else about)
        if self._status.value != self._before[2]:
            with focus_on_error(self._status):
                await self.context.workspace.client.set_status(self._status.value)
