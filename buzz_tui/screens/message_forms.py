"""Edit a message, or confirm deleting it."""

from textual import on
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Static

from buzz_core.client.conversation import Conversation
from buzz_core.client.workspace import Workspace
from buzz_core.protocol.messages import Message
from buzz_core.text import one_line, printable
from buzz_tui.screens.form import Form
from buzz_tui.widgets.composer import Composer, Suggestions


class EditForm(Form[None]):
    AUTO_FOCUS = "Composer"

    def __init__(self, workspace: Workspace, conversation: Conversation, message: Message) -> None:
        super().__init__("Edit message", "Save", "enter save  ^j new line  esc cancel")
        self._workspace, self._conversation, self._message = workspace, conversation, message
        self._suggestions = Suggestions()
        self._composer = Composer(self._suggestions, lambda: workspace.members_of(conversation))

    def fields(self) -> ComposeResult:
        yield from (self._composer, self._suggestions)

    def on_mount(self) -> None:
        self._composer.set_draft(printable(self._message.text))

    async def submit(self) -> None:
        if (text := self._composer.text.rstrip()) != self._message.text.rstrip():
            await self._workspace.edit(self._conversation, self._message, text)

    @on(Composer.Submitted)
    def _entered(self, event: Composer.Submitted) -> None:
        self._composer.set_draft(event.text)  # It stays until the relay has taken it.
        self.action_submit()


class DeleteForm(Form[None]):
    AUTO_FOCUS = "Button"

    def __init__(self, workspace: Workspace, conversation: Conversation, message: Message) -> None:
        super().__init__("Delete this message for everyone?", "Delete", "enter delete  esc keep")
        self._workspace, self._conversation, self._message = workspace, conversation, message

    def fields(self) -> ComposeResult:
        author = self._workspace.people[self._message.author].name
        yield Static(Content.assemble((f"{author}: ", "bold"), one_line(self._message.text)))

    async def submit(self) -> None:
        await self._workspace.delete(self._conversation, self._message)
