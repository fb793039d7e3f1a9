"""What can be done to the selected message: one method for each row of `actions.ON_MESSAGE`."""

from dataclasses import dataclass
from functools import partial

from rich.text import Text

from buzz_core.client.api import transfers
from buzz_core.client.api.audit_trail import signed_form
from buzz_core.client.api.moderation import explaining_channel_rules
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.entries import Post
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.protocol.chat.links import MessageLink, link_to
from buzz_core.protocol.chat.media import File
from buzz_core.protocol.git.repos import RepoLink
from buzz_core.protocol.people.members import ADMIN_ROLES
from buzz_core.protocol.relay_info import ERASURE
from buzz_core.text import one_line, printable, size_label
from buzz_tui import emoji, paths, settings, terminal
from buzz_tui.commands import Room, people, writing
from buzz_tui.commands.message_links import go_to_link, label_of
from buzz_tui.screens.common.form import Confirm
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.common.viewer import Viewer
from buzz_tui.screens.room.edit_form import EditForm, unsaved_edit
from buzz_tui.widgets.text import code_links
from buzz_tui.widgets.text.markdown import Markdown, preview_of, text_without_files, wrapped

_ERASED = "The relay erases it, with its edits and any files that nothing else links to."
_MAY_BE_KEPT = "This relay may keep it on its disk, with its edits and files."
_NEED_THE_RELAY = (
    *("reply", "react", "later", "link", "mark", "inspect"),
    *("flag", "upvote", "downvote"),
)


@dataclass(frozen=True)
class MessageActions:
    room: Room
    conversation: Conversation
    post: Post

    def do(self, action: str) -> None:
        try:
            if self.post.outbox_entry and action in _NEED_THE_RELAY:
                raise InvalidInput("That message is not on the relay yet.")
            getattr(self, action)()
        except BuzzError as error:
            self.room.notifier.show(str(error), "warning")

    def reply(self) -> None:
        self.room.panes.show_thread(self.post.message.root)

    def react(self) -> None:
        toggle = self.room.notifier.in_background(self.room.workspace.toggle_reaction)
        toggle_here = partial(toggle, self.conversation, self.post.message)
        present = [glyph for glyph, _ in self.post.reactions]
        names = sorted(emoji.matching(""), key=lambda pair: pair[1] not in present)
        items = [PickerItem(name, partial(toggle_here, glyph), glyph) for name, glyph in names]
        self.room.app.push_screen(Picker("React, or take a reaction back", items))

    def edit(self) -> None:
        if self.post.outbox_entry:
            self.room.panes.recover_unsent(self.post.outbox_entry)
        elif self.post.huddle:
            raise InvalidInput("A huddle's card has no text to edit. Reply in its thread.")
        elif self.conversation.can_change(self.post.message):
            form = EditForm(self.room.context, self.conversation, self.post.message)
            self.room.app.push_screen(form)
        else:
            raise InvalidInput("You can edit only your own messages, and your agents'.")

    def delete(self) -> None:
        workspace, message = self.room.workspace, self.post.message
        if self.post.outbox_entry:
            workspace.withdraw(self.post.outbox_entry)
        elif self.conversation.can_change(message) or self.conversation.can_manage:
            self._confirm_deletion()
        else:
            self.room.notifier.run(self._delete_as_moderator())

    def copy(self) -> None:
        self.room.copy(self.post.message.text)

    def link(self) -> None:
        self.room.copy(link_to(self.post.message))

    def mark(self) -> None:
        self.room.workspace.mark_unread(self.conversation, self.post.message)
        self.room.notifier.show("Unread from there on, until you come back to this channel.")

    def links(self) -> None:
        linked = code_links.of_message(self.conversation, self.post.message)
        browser = terminal.browser()
        open_link = self.room.notifier.in_background(terminal.open_link)
        items = [
            PickerItem(f"Open {code_links.label(x)}", partial(self._follow, x)) for x in linked
        ]
        for link in (messages := MessageLink.all_in(self.post.message.text)):
            items.append(
                PickerItem(label_of(self.room, link), partial(go_to_link, self.room, link))
            )
        for url in Markdown(text_without_files(self.post.message)).links():
            if browser:
                items.append(PickerItem(f"Open {one_line(url)}", partial(open_link, browser, url)))
            items.append(PickerItem(f"Copy {one_line(url)}", partial(self.room.copy, url)))
        if not (items := items + self._files()):
            raise InvalidInput("That message has no links.")
        if len(items) == len(linked) + len(messages) == 1:
            items[0].pick()
        else:
            self.room.app.push_screen(Picker("Links", items, filters=False))

    def save(self) -> None:
        if not (items := self._files()):
            raise InvalidInput("That message has no files.")
        if len(items) == 1:
            items[0].pick()
        else:
            self.room.app.push_screen(Picker("Files", items, filters=False))

    def later(self) -> None:
        from buzz_tui.commands.inbox import remind_of  # Late: it brings the inbox's screens.

        remind_of(self.room, self.post.message)

    def author(self) -> None:
        people.show_profile(self.room, self.post.message.author)

    def trail(self) -> None:
        people.show_audit_trail(self.room, self.post.message.author)

    def whole(self) -> None:
        text = printable(self.post.message.text)
        name = self.room.state.people[self.post.message.author].name
        self.room.app.push_screen(Viewer("Message", name, partial(wrapped, Text(text)), text))

    def inspect(self) -> None:
        events = self.room.workspace.signed_events(self.conversation, self.post.message)
        self.room.app.push_screen(Viewer.of_events([signed_form(event) for event in events]))

    def flag(self) -> None:
        people.report(self.room, self.post.message.author, self.post.message)

    def upvote(self) -> None:
        self._vote(up=True)

    def downvote(self) -> None:
        self._vote(up=False)

    async def _delete_as_moderator(self) -> None:
        roles = await people.workspace_roles(self.room)
        if roles.get(self.room.workspace.me) in ADMIN_ROLES:
            self._confirm_deletion()
        else:
            who = "Only its author, an agent's owner or an admin can delete it."
            self.room.notifier.show(f"{who} {settings.key_of('flag')} reports it.", "warning")

    def _confirm_deletion(self) -> None:
        workspace, message = self.room.workspace, self.post.message
        author = workspace.state.people[message.author].name
        quote = f"{author}: {one_line(preview_of(message))}"
        can_erase = workspace.client.relay_info.supports(ERASURE)
        words = f"{quote}\n\n{_ERASED if can_erase else _MAY_BE_KEPT}"
        question = "Delete this message for everyone?"
        self.room.app.push_screen(Confirm(question, words, "Delete", self._delete))

    async def _delete(self) -> None:
        with explaining_channel_rules():
            await self.room.workspace.delete(self.conversation, self.post.message)
        unsaved_edit(self.room.context.window_state, self.post.message).finish()

    def _vote(self, *, up: bool) -> None:
        if not self.post.message.takes_votes:
            raise InvalidInput(f"Votes are for forums. Here, {settings.key_of('react')} reacts.")
        self.room.notifier.run(self.room.workspace.toggle_vote(self.conversation, self.post, up=up))

    def _follow(self, link: RepoLink) -> None:
        from buzz_tui.commands.code import follow  # Late: it brings all the screens for code.

        follow(self.room, link)

    def _files(self) -> list[PickerItem]:
        save = self.room.notifier.in_background(self._save)
        return [
            PickerItem(f"Save {file.name}", partial(save, file), size_label(file.size))
            for file in self.post.message.files
        ]

    async def _save(self, file: File) -> str:
        http, folder = self.room.workspace.client.http, settings.downloads_folder()
        with writing.showing_progress(self.room, f"Saving {file.name}") as progress:
            return f"Saved {paths.display(await transfers.save(http, file, folder, progress))}"
