"""The first run's screen, which asks for a name."""

from textual.app import ComposeResult
from textual.widgets import Static

from buzz_tui.context import Context
from buzz_tui.screens.common.form import Form, field, text_input

_WORDMARK = """\
█▄▄ █ █ ▀▀█ ▀▀█
█ █ █ █ ▄▀  ▄▀
▀▀▀ ▀▀▀ ▀▀▀ ▀▀▀"""


class WelcomeScreen(Form[None]):
    def __init__(self, context: Context) -> None:
        super().__init__("Welcome", "Continue", keys="enter continue  ^q quit")
        self.context = context
        self._name_input = text_input("What should others call you?")

    def fields(self) -> ComposeResult:
        yield Static(_WORDMARK, classes="wordmark")
        yield Static("A workspace where people and agents share channels.", classes="lead")
        yield field("Name", self._name_input)
        yield Static("Have a key already? Run buzz-tui --import-key FILE", classes="note")

    async def submit(self) -> None:
        await self.context.set_name(self._name_input.value)

    def action_cancel(self) -> None:
        """There is nothing to go back to."""
