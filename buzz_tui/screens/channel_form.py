"""Create a channel."""

from textual.app import ComposeResult

from buzz_core.client.conversation import Conversation
from buzz_core.client.workspace import Workspace
from buzz_tui.screens.form import Form, field, text_input
from buzz_tui.widgets.choice import Choice


class ChannelForm(Form[Conversation]):
    def __init__(self, workspace: Workspace, name: str = "") -> None:
        super().__init__("New channel", "Create", "enter create  tab next  esc cancel")
        self._workspace = workspace
        self._name_input = text_input("e.g. release", name)
        self._about = text_input("What it is for (optional)")
        self._access = Choice({"Open": "anyone here can join", "Private": "only those you add"})

    def fields(self) -> ComposeResult:
        yield field("Name", self._name_input)
        yield field("About", self._about)
        yield field("Access", self._access)

    async def submit(self) -> Conversation:
        private = self._access.value == "Private"
        name, about = self._name_input.value, self._about.value
        return await self._workspace.create_channel(name, about, private=private)
