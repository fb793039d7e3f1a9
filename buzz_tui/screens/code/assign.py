"""Assign a ticket to an agent, by sending it a mention with the ticket's link."""

from dataclasses import dataclass
from functools import partial

from buzz_core.client.api.repositories import RepositoryApi, TicketState
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import InvalidInput
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import one_line
from buzz_tui.screens.common.form import PromptForm
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.screens.room.parts import Room
from buzz_tui.screens.room.sending import MessageSender
from buzz_tui.settings import key_of
from buzz_tui.widgets.text import titles


@dataclass(frozen=True)
class TicketAssignment:
    room: Room
    ticket_state: TicketState
    channel: Conversation

    def begin(self) -> None:
        workspace, members = self.room.workspace, self.channel.members
        agents = [each for each in workspace.state.people.all_profiles() if each.owner]
        if not agents:
            raise InvalidInput(f"There is no agent yet. In a channel, {key_of('agent')} makes one.")
        agents.sort(key=lambda x: (x.key not in members, x.owner != workspace.me, x.name))
        items = [
            PickerItem(each.name, partial(self._ask, each), self._note(each)) for each in agents
        ]
        self.room.app.push_screen(Picker(f"Hand the {self.ticket_state.ticket.noun} to", items))

    def _note(self, agent: Profile) -> str:
        workspace = self.room.workspace
        notes = (
            "" if agent.owner == workspace.me else titles.agent_label(workspace.state, agent),
            titles.agent_state(workspace.state, agent.key).word,
            "" if agent.key in self.channel.members else "not in the channel",
            one_line(agent.about, 40),
        )
        return " · ".join(filter(None, notes))

    def _ask(self, agent: Profile) -> None:
        noun = self.ticket_state.ticket.noun
        request = f"Please review this {noun}."
        if not self.ticket_state.has_changes:
            request = f"Please take this {noun}, and open a pull request."
        where = titles.heading(self.room.workspace.state, self.channel)
        note = f"It is sent with the link, in {where}."
        submit = partial(self._submit, agent)
        prompt = PromptForm(
            f"Hand the {noun} to {agent.name}", "Ask", request, "Send", submit, note
        )
        self.room.app.push_screen(prompt)

    async def _submit(self, agent: Profile, request: str) -> None:
        """All that needs the relay comes first, so that a failure leaves the form open."""
        workspace = self.room.workspace
        announcement = await RepositoryApi(workspace.client.http).channel_post_for(
            self.ticket_state
        )
        root = (
            announcement.root if announcement and announcement.channel == self.channel.id else None
        )
        if root:
            await workspace.load_back_to(self.channel, root)
        text = f"@{agent.name} {request.strip()}\n{self.ticket_state.ticket.link}"
        self.room.app.call_later(self._send, agent, text, root)

    def _send(self, agent: Profile, text: str, root: str | None) -> None:
        room = self.room
        room.panes.close_overlays()
        room.panes.open(self.channel)
        if root and self.channel.post(root):
            room.panes.show_thread(root)
        if place := room.panes.active.place:
            MessageSender(room, room.panes.active, place, text, frozenset({agent.key})).send()
