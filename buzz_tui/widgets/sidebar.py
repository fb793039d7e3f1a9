"""The channels and agents, down the left."""

from collections.abc import Iterator
from dataclasses import dataclass

from textual.content import Content
from textual.message import Message
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from buzz_core.client.conversation import MAX_UNREAD, Conversation
from buzz_core.client.workspace import Workspace
from buzz_core.protocol.profiles import Profile
from buzz_tui import actions
from buzz_tui.widgets.header import spread


class Sidebar(OptionList):
    @dataclass
    class ChannelChosen(Message):
        conversation: Conversation

    @dataclass
    class AgentChosen(Message):
        agent: Profile

    @dataclass
    class ActionChosen(Message):
        name: str

    def __init__(self, workspace: Workspace, title: str) -> None:
        super().__init__()
        self._workspace = workspace
        self._title = title
        self._current = ""

    def show(self, current: Conversation | None) -> None:
        self._current = current.id if current else ""
        highlighted = self.highlighted_option
        wanted = highlighted.id if highlighted and self.has_focus else f"channel:{self._current}"
        self.set_options(self._rows())
        ids = [option.id for option in self.options]
        self.highlighted = ids.index(wanted) if wanted in ids else None

    def on_resize(self) -> None:
        self.show(self._workspace.conversations.get(self._current))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        sort, _, id_ = (event.option.id or "").partition(":")
        if sort == "action":
            self.post_message(self.ActionChosen(id_))
        elif sort == "agent":
            self.post_message(self.AgentChosen(self._workspace.people[id_]))
        elif conversation := self._workspace.conversations.get(id_):
            self.post_message(self.ChannelChosen(conversation))

    def _rows(self) -> Iterator[Option]:
        workspace = self._workspace
        link = ("offline", "$error") if workspace.offline_reason else ("●", "$success")
        yield self._row(None, Content.styled(f" {self._title}", "bold $accent"), link)
        yield from self._heading("CHANNELS")
        listed = workspace.active_conversations()
        yield from (self._channel(each) for each in listed if not each.is_direct)
        yield self._action("channel", "New channel")
        if direct := [each for each in listed if each.is_direct]:
            yield from self._heading("DIRECT")
            yield from map(self._channel, direct)
        yield from self._heading("AGENTS")
        yield from map(self._agent, workspace.people.agents())
        yield self._action("agent", "New agent")

    def _heading(self, label: str) -> list[Option]:
        return [self._row(None, Content()), self._row(None, Content.styled(f" {label}", "$quiet"))]

    def _channel(self, conversation: Conversation) -> Option:
        is_current, joined = (
            conversation.id == self._current,
            self._workspace.is_member(conversation),
        )
        unread = conversation.unread() if joined else []
        look = "bold" if is_current or unread else "" if joined else "$quiet"
        label = Content.assemble(
            ("▌" if is_current else " ", "$accent"),
            (f"{_sigil(conversation)} ", "$quiet"),
            (self._workspace.title_of(conversation), look),
        )
        badge = ("", "")
        if unread:
            mentions = sum(self._workspace.me in message.mentions for message in unread)
            count = str(len(unread)) if len(unread) < MAX_UNREAD else f"{MAX_UNREAD - 1}+"
            badge = (f"@{mentions}", "bold $accent") if mentions else (count, "")
        return self._row(f"channel:{conversation.id}", label, badge)

    def _agent(self, agent: Profile) -> Option:
        workspace = self._workspace
        if any(approval.agent == agent.key for approval in workspace.pending_approvals()):
            glyph, state, color = "!", "asks", "$warning"
        elif not workspace.people.is_present(agent.key):
            glyph, state, color = "○", "off", "$quiet"
        elif any(agent.key in each.typing() for each in workspace.conversations.values()):
            glyph, state, color = "◐", "busy", "$warning"
        else:
            glyph, state, color = "●", "", "$success"
        label = Content.assemble((f" {glyph} ", color), agent.name)
        return self._row(f"agent:{agent.key}", label, (state, color))

    def _action(self, name: str, label: str) -> Option:
        key, _ = actions.hint(name)
        return self._row(f"action:{name}", Content.styled(f" + {label}", "$quiet"), (key, "$quiet"))

    def _row(self, id_: str | None, label: Content, aside: tuple[str, str] = ("", "")) -> Option:
        line = spread(label, Content.styled(*aside), self.scrollable_content_region.width - 1)
        return Option(line, id=id_, disabled=id_ is None)


def heading(workspace: Workspace, conversation: Conversation) -> str:
    return f"{_sigil(conversation)} {workspace.title_of(conversation)}"


def _sigil(conversation: Conversation) -> str:
    if conversation.is_direct:
        return "@"
    return "◆" if conversation.channel.is_private else "#"
