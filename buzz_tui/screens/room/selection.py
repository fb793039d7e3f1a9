"""What can be done to the selected message: one method for each row of `actions.ON_MESSAGE`."""

from dataclasses import dataclass
from functools import partial

from buzz_core.client.conversation import Conversation, Post
from buzz_core.client.outbox import Letter
from buzz_core.errors import BuzzError
from buzz_core.nostr import to_npub
from buzz_core.protocol.members import ADMIN_ROLES
from buzz_core.text import printable
from buzz_tui import clipboard, emoji
from buzz_tui.screens.message_forms import DeleteForm, EditForm
from buzz_tui.screens.picker import Item, Picker
from buzz_tui.screens.room.view import RoomView
from buzz_tui.widgets.pane import Pane

_NOT_SENT = "That message is not on the relay yet."


@dataclass(frozen=True)
class Selection:
    room: RoomView
    pane: Pane
    conversation: Conversation
    post: Post

    def reply(self) -> None:
        if self.post.letter:
            self.room.tell(_NOT_SENT)
        else:
            self.room.show_thread(self.post.message.root)

    def react(self) -> None:
        def toggle(glyph: str) -> None:
            workspace = self.room.workspace
            self.room.attempt(
                workspace.toggle_reaction(self.conversation, self.post.message, glyph)
            )

        if self.post.letter:
            self.room.tell(_NOT_SENT)
            return
        items = [Item(name, partial(toggle, glyph), glyph) for name, glyph in emoji.matching("")]
        self.room.app.push_screen(Picker("React, or take a reaction back", items))

    def edit(self) -> None:
        workspace, message = self.room.workspace, self.post.message
        if letter := self.post.letter:
            if self._withdraw(letter):
                self.pane.give_back(self.pane.place, letter.text)
        elif message.author == workspace.me:
            self.room.app.push_screen(EditForm(workspace, self.conversation, message))
        else:
            self.room.tell("You can edit only your own messages.")

    def delete(self) -> None:
        workspace, message = self.room.workspace, self.post.message
        is_admin = self.conversation.members.get(workspace.me) in ADMIN_ROLES
        if self.post.letter:
            self._withdraw(self.post.letter)
        elif message.author == workspace.me or is_admin:
            self.room.app.push_screen(DeleteForm(workspace, self.conversation, message))
        else:
            self.room.tell("Only its author, or the channel's owner or an admin, can delete it.")

    def author(self) -> None:
        people, key = self.room.workspace.people, self.post.message.author
        name = people[key].name
        is_unique = [k for k in people.records if people[k].name.casefold() == name.casefold()] == [
            key
        ]
        self.room.search(
            f'from:"{name}"' if is_unique and '"' not in name else f"from:{to_npub(key)}"
        )

    def copy(self) -> None:
        self.room.attempt(clipboard.copy(self.room.app, printable(self.post.message.text)))
        self.room.tell("Copied.")

    def _withdraw(self, letter: Letter) -> bool:
        try:
            self.room.workspace.withdraw(letter)
        except BuzzError as error:
            self.room.tell(str(error), "warning")
            return False
        self.pane.composer.focus()
        return True
