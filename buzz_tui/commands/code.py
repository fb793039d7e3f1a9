"""Repositories, issues, patches and pull requests."""

from dataclasses import dataclass
from functools import partial

from buzz_core.client.api.repositories import RepositoryApi, TicketState
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import InvalidInput
from buzz_core.protocol.git.repos import RepoLink
from buzz_core.protocol.people.profiles import Profile
from buzz_core.text import one_line
from buzz_tui.commands import Room
from buzz_tui.commands.sending import MessageSender
from buzz_tui.screens.code.repositories import RepositoryList
from buzz_tui.screens.code.ticket import TicketScreen
from buzz_tui.screens.code.tickets import TicketList
from buzz_tui.screens.common.form import PromptForm
from buzz_tui.screens.common.picker import Picker, PickerItem
from buzz_tui.settings import key_of
from buzz_tui.widgets.text import titles


def code(room: Room, _: str) -> None:
    here = room.panes.conversation
    room.app.push_screen(RepositoryList(room.context, partial(_assign, room), here))


def follow(room: Room, link: RepoLink) -> None:
    if link.kind == "repo":
        room.app.push_screen(TicketList(room.context, partial(_assign, room), link.repo))
    else:
        room.app.push_screen(TicketScreen(room.context, partial(_assign, room), link.event))


def _assign(room: Room, ticket_state: TicketState, channel: Conversation | None) -> None:
    TicketAssignment(room, ticket_state, channel or room.panes.current).begin()


@dataclass(frozen=True)
class TicketAssignment:
    """Assigns a ticket to an agent, by sending it a mention with the ticket's link."""

    room: Room
    ticket_state: TicketState
    channel: Conversation

    def begin(self) -> None:
        workspace, members = self.room.workspace, self.channel.members
        agents = [each for each in workspace.state.people.all_profiles() if each.owner]
        if not agents:
            raise InvalidInput(f"There is no agent yet. In a channel, {key_of('agent')} makes one.")
        agents.sort(key=lambda x: (x.key not in members, x.owner != workspace.me, x.name))
        items = [PickerItem(x.name, partial(self._ask, x), self._note(x)) for x in agents]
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
        where = titles.heading(self.room.state, self.channel)
        title, note = f"Hand the {noun} to {agent.name}", f"It is sent with the link, in {where}."
        submit = partial(self._submit, agent)
        self.room.app.push_screen(PromptForm(title, "Ask", request, "Send", submit, note))

    async def _submit(self, agent: Profile, request: str) -> None:
        """All that needs the relay comes first, so that a failure leaves the form open."""
        workspace = self.room.workspace
        post = await RepositoryApi(workspace.client.http).channel_post_for(self.ticket_state)
        root = post.root if post and post.channel == self.channel.id else None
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
