"""Every channel that I can see, the archived ones too."""

from collections.abc import Callable
from functools import partial

from textual import on
from textual.content import Content
from textual.widgets import Input

from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.relay_state import RelayState
from buzz_core.text import counted, one_line
from buzz_tui import fuzzy
from buzz_tui.screens.common.form import text_input
from buzz_tui.screens.common.listing import Listing, ListRow
from buzz_tui.widgets.text import titles


class ChannelBrowser(Listing):
    def __init__(self, state: RelayState, open_: Callable[[Conversation], None]) -> None:
        self._query = text_input("Filter by name or topic")
        hints = [("↑↓", "move"), ("enter", "look in; writing there joins it")]
        super().__init__(hints, self._query)
        self._state, self._open = state, open_
        self._filtered_by: str | None = None

    def on_mount(self) -> None:
        self.header.show("Channels")
        self._filter()

    @on(Input.Changed)
    def _filter(self) -> None:
        if (query := self._query.value) == self._filtered_by:
            return
        self._filtered_by, state = query, self._state
        everything = sorted(
            (each for each in state.conversations.values() if not each.is_direct),
            key=lambda x: (x.channel.archived, state.is_member(x), x.channel.label.casefold()),
        )
        by_name = fuzzy.best_first(query, everything, lambda each: each.channel.label)
        by_topic = (each for each in everything if query.casefold() in _about(each).casefold())
        self.show(map(self._row, dict.fromkeys([*by_name, *by_topic])))
        self.set_status(counted(len(self.rows), "channel") if self.rows else "No channel matches.")

    @on(Input.Submitted)
    def _enter(self) -> None:
        self._filter()
        self.pick()

    def _row(self, conversation: Conversation) -> ListRow:
        state, channel = self._state, conversation.channel
        notes = [
            counted(len(conversation.members), "member"),
            "forum" if channel.is_forum else "",
            "private" if channel.is_private else "",
            "archived" if channel.archived else "",
        ]
        about = _about(conversation)
        content = Content.assemble(
            (titles.heading(state, conversation), "bold"),
            ("  " + " · ".join(filter(None, notes)), "$quiet"),
            ("  joined" if state.is_member(conversation) else "", "$success"),
            f"\n  {about}" if about else "",
        )
        return ListRow(content, partial(self._open, conversation))


def _about(conversation: Conversation) -> str:
    channel = conversation.channel
    return one_line(" · ".join(filter(None, (channel.about or channel.purpose, channel.topic))))
