"""Send the composer's text, asking first if a mention is ambiguous or names a non-member."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.nostr import to_npub
from buzz_core.protocol.agents.directory import CommandVerb, OwnerCommand
from buzz_core.protocol.chat import huddles
from buzz_core.protocol.people import mentions
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import one_line
from buzz_tui.commands import Room
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.settings import key_of
from buzz_tui.widgets.room.approval_card import Answer
from buzz_tui.widgets.room.pane import Pane, Place
from buzz_tui.widgets.text import titles


@dataclass(frozen=True)
class MessageSender:
    room: Room
    pane: Pane
    place: Place
    text: str
    chosen: frozenset[str]
    """Who is meant, where members share a name."""
    left_out: frozenset[Profile] = frozenset()

    def send(self) -> None:
        """If it cannot be sent now, the text goes back to the composer."""
        workspace, window_state = self.room.workspace, self.room.context.window_state
        conversation = self.place.conversation
        text = window_state.with_links(self.text.rstrip())
        try:
            if self._answer_approval():
                return
            if conversation.channel.archived and conversation.is_huddle_room:
                raise InvalidInput(f"This huddle has ended. {key_of('huddle')} starts another.")
            if conversation.channel.archived:
                raise InvalidInput("This channel is archived. /archive brings it back.")
            if outsiders := self._outsiders(conversation):
                self._offer_to_add(outsiders)
                return
            files = window_state.files.values()
            root = self.place.thread_root
            call = None if root else self.room.context.huddle.call_in(conversation.id)
            tags = [huddles.TRANSCRIPT] if call else []
            workspace.post(conversation, text, root, self.chosen, files, tags)
            if call:
                call.say_typed(text)
        except mentions.AmbiguousMention as ambiguous:
            items = [
                PickerItem(each.name, self._with_chosen(each)._resume, self._describe(each))
                for each in ambiguous.candidates
            ]
            self._ask(f"Which {ambiguous.candidates[0].given_name} do you mean?", items)
        except BuzzError as error:
            self.pane.add_to_draft(self.place, self.text)
            self.room.notifier.show(str(error), "error")
        else:
            self.pane.timeline.follow()
            self.pane.redraw()
            self.room.panes.redraw_soon()

    def _answer_approval(self) -> bool:
        """`!deny ID` denies. `!allow ID` opens the card, since nothing is allowed unseen."""
        workspace = self.room.workspace
        members = workspace.state.members_of(self.place.conversation)
        mine = [each for each in members if each.owner == workspace.me]
        command = OwnerCommand.parse(self.text, mine) or OwnerCommand.parse(self.text, members)
        if command is None or not command.approval_id:
            return False
        for approval in workspace.state.pending_approvals():
            if command.approval_id in (approval.id, approval.public_id):
                if command.verb is CommandVerb.ALLOW:
                    self.room.panes.go_to_review(approval)
                else:
                    self.room.panes.approval_flow.answer(approval, Answer.DENY)
                return True
        raise InvalidInput(f"No request {command.approval_id} is waiting for you.")

    def _outsiders(self, conversation: Conversation) -> Sequence[Profile]:
        """Return who is meant by the first name that would notify nobody here."""
        if conversation.is_direct or "@" not in self.text:
            return ()
        for mention in mentions.find(self.text, self.room.state.people.all_profiles()):
            named = [x for x in mention.candidates if x.key in self.chosen] or mention.candidates
            if not any(x.key in conversation.members or x in self.left_out for x in named):
                return named
        return ()

    def _offer_to_add(self, outsiders: Sequence[Profile]) -> None:
        name = outsiders[0].given_name
        channel = self.place.conversation.channel
        add = self.room.notifier.in_background(self._add)
        adding = [
            PickerItem(f"Add {each.name}, and send", partial(add, each), self._describe(each))
            for each in outsiders
        ]
        anyway = replace(self, left_out=self.left_out | set(outsiders))._resume
        without = PickerItem(f"Send without notifying {name}", anyway)
        # A second enter, pressed by habit, must not let someone into a private channel.
        items = [without, *adding] if channel.is_private else [*adding, without]
        self._ask(f"{name} is not in #{channel.label}", items)

    async def _add(self, outsider: Profile) -> None:
        role = Role.BOT if outsider.owner else Role.MEMBER
        await self.room.workspace.client.add_member(self.place.conversation, outsider.key, role)
        self._with_chosen(outsider)._resume()

    def _with_chosen(self, member: Profile) -> Self:
        return replace(self, chosen=self.chosen | {member.key})

    def _ask(self, question: str, items: list[PickerItem]) -> None:
        self.pane.add_to_draft(self.place, self.text)
        self.room.app.push_screen(Picker(question, items, filters=False))

    def _resume(self) -> None:
        if self.pane.remove_from_draft(self.place, self.text):
            self.send()

    def _describe(self, member: Profile) -> str:
        npub = "" if member.is_marked else to_npub(member.key)[:14]
        notes = (npub, titles.agent_label(self.room.state, member), one_line(member.about, 40))
        return " · ".join(filter(None, notes))
