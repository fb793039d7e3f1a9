"""The inbox, channels and agents, down the left. Only the rows in view are ever drawn."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import msgspec
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.strip import Strip

from buzz_core.client.state.conversation import MAX_UNREAD, Conversation
from buzz_core.protocol.people.profiles import Profile
from buzz_tui import settings
from buzz_tui.context import Context
from buzz_tui.theme import palette
from buzz_tui.widgets.common import vim
from buzz_tui.widgets.common.line_widget import LineWidget
from buzz_tui.widgets.text import titles

_MAX_UNJOINED = 5
_NAME_PADDING = 5  # Three cells before a name, and one on each side of what follows it.
_BOLD = Style(bold=True)
_PLAIN = Style()

Span = tuple[str, Style]


class ActionRow(msgspec.Struct, frozen=True):
    name: str
    label: str


SidebarRow = Conversation | Profile | ActionRow | str
"""A plain string is a heading, which cannot be chosen."""


class Sidebar(LineWidget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [*vim.movement(), Binding("enter", "choose")]

    @dataclass
    class Chosen(Message):
        row: SidebarRow

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self._state, self._inbox = context.workspace.state, context.workspace.inbox
        self._current: Conversation | None = None
        self._rows: list[SidebarRow] = []
        self._cursor = self._top = 0
        self._drawn: dict[tuple[object, ...], Strip] = {}

    def show(self, current: Conversation | None) -> None:
        at_cursor = self._rows[self._cursor] if self._rows and self.has_focus else current
        has_moved = current is not self._current
        self._current = current
        self._rows = list(self._listed())
        self._cursor = self._rows.index(at_cursor) if at_cursor in self._rows else 0
        self._draw(to_cursor=has_moved)

    def invalidate(self) -> None:
        self._drawn = {}

    def on_resize(self) -> None:
        self.invalidate()
        self._draw(to_cursor=True)

    def watch_has_focus(self, _has_focus: bool) -> None:
        self.show(self._current)

    def on_click(self, click: events.Click) -> None:
        if click.y == 0:
            self.post_message(self.Chosen(ActionRow("relays", "")))
        elif (index := self._top + click.y - 1) < len(self._rows):
            self._cursor = index
            self.action_choose()

    def on_mouse_scroll_up(self) -> None:
        self._top -= 2
        self._draw()

    def on_mouse_scroll_down(self) -> None:
        self._top += 2
        self._draw()

    def action_step(self, lines: int) -> None:
        stops = [index for index, row in enumerate(self._rows) if not isinstance(row, str)]
        wanted = stops.index(self._cursor) + lines if self._cursor in stops else 0
        self._cursor = stops[min(max(wanted, 0), len(stops) - 1)]
        self._draw(to_cursor=True)

    def action_page(self, fraction: float) -> None:
        self.action_step(int(fraction * self.size.height))

    def action_end(self, last: bool) -> None:
        self.action_step(len(self._rows) * (1 if last else -1))

    def action_choose(self) -> None:
        self.post_message(self.Chosen(self._rows[self._cursor]))

    def _listed(self) -> Iterator[SidebarRow]:
        listed = self._state.active_conversations()
        others = [each for each in listed if not self._state.is_member(each)]
        unlisted = set(others) - {self._current} if len(others) > _MAX_UNJOINED else set()
        yield from (ActionRow("inbox", "Inbox"), "", "CHANNELS")
        yield from (each for each in listed if not each.is_direct and each not in unlisted)
        if self._current and self._current.channel.archived:
            yield self._current
        if unlisted:
            yield ActionRow("browse", f"{len(unlisted)} more…")
        yield ActionRow("channel", "New channel")
        if len(self._state.people.records) > 1:
            yield from ("", "DIRECT")
            yield from (each for each in listed if each.is_direct)
            yield ActionRow("dm", "New message")
        yield from ("", "AGENTS")
        yield from self._state.people.agents()
        yield ActionRow("agent", "New agent")

    def _draw(self, *, to_cursor: bool = False) -> None:
        height = self.size.height - 1
        colors = palette()
        if to_cursor:
            self._top = min(max(self._top, self._cursor - height + 3), self._cursor - 2)
        self._top = max(min(self._top, len(self._rows) - height), 0)
        if height <= 0:
            return
        link = ("offline", colors.bad) if self._state.offline_reason else ("●", colors.good)
        lines = [(((f" {self.context.title}", colors.accent + _BOLD),), link, False)]
        for index, row in enumerate(self._rows[self._top : self._top + height], self._top):
            lines.append((*self._label(row), self.has_focus and index == self._cursor))  # type: ignore[arg-type]
        for y, hidden in ((1, self._rows[: self._top]), (-1, self._rows[self._top + height :])):
            if hidden:
                more = (f" {'↑' if y == 1 else '↓'} more", colors.quiet)
                lines[y] = ((more,), self._unread_badge(hidden), False)
        self._drawn = {line: self._drawn.get(line) or self._strip(*line) for line in lines}
        self.paint([self._drawn[line] for line in lines])

    def _strip(self, label: tuple[Span, ...], aside: Span, has_cursor: bool) -> Strip:
        line = Text.assemble(*label)
        line.truncate(self.size.width - len(aside[0]) - 2, overflow="ellipsis", pad=True)
        line = Text.assemble(line, " ", aside, " ")
        if has_cursor:
            line = Text(line.plain, palette().accent + Style(reverse=True))
        return self.fill(self.strip_of(line))

    def _label(self, row: SidebarRow) -> tuple[tuple[Span, ...], Span]:
        colors = palette()
        if isinstance(row, str):
            return ((f" {row}", colors.quiet),), ("", _PLAIN)
        if isinstance(row, Conversation):
            return self._channel(row)
        if isinstance(row, Profile):
            return self._agent(row)
        key = (settings.hint(row.name)[0], colors.quiet)
        if row.name != "inbox":
            return ((f" + {row.label}", colors.quiet),), key
        count = self._inbox.count()
        badge = (str(count), colors.accent + _BOLD) if count else key
        return ((f" {row.label}", _BOLD if count else _PLAIN),), badge

    def _channel(self, conversation: Conversation) -> tuple[tuple[Span, ...], Span]:
        colors = palette()
        is_current = conversation is self._current
        badge = self._unread_badge([conversation])
        is_muted = conversation.id in self.context.window_state.muted
        is_quiet = is_muted or not self._state.is_member(conversation)
        others = [key for key in conversation.channel.participants if key != self._state.me]
        mark = (titles.symbol(conversation), colors.quiet)
        if len(others) == 1 and self._state.people.is_present(others[0]):
            mark = ("●", colors.good)
        style = colors.quiet if is_quiet else _PLAIN
        if is_current or badge[0]:
            style = _BOLD
        aside = ("muted", colors.quiet) if is_muted and not badge[0] else badge
        if others:
            members = sorted((self._state.people[key] for key in others), key=lambda x: x.name)
            title = ", ".join(self._name_beside(member, aside) for member in members)
        else:
            title = self._state.title_of(conversation)
        cursor = ("▌" if is_current else " ", colors.accent)
        return (cursor, mark, (f" {title}", style)), aside

    def _name_beside(self, member: Profile, aside: Span) -> str:
        width = self.size.width - _NAME_PADDING - len(aside[0])
        return titles.fitted_name(self._state, member, width)

    def _unread_badge(self, rows: list[SidebarRow]) -> Span:
        """A muted channel counts only its mentions."""
        mentions = unread = 0
        for row in rows:
            if isinstance(row, Conversation) and self._state.is_member(row):
                unread_counts = self._inbox.unread_counts(row)
                mentions += unread_counts.mentions
                unread += 0 if row.id in self.context.window_state.muted else unread_counts.unread
        if mentions:
            return (f"@{mentions}", palette().accent + _BOLD)
        return (f"{MAX_UNREAD - 1}+" if unread >= MAX_UNREAD else str(unread or ""), _PLAIN)

    def _agent(self, agent: Profile) -> tuple[tuple[Span, ...], Span]:
        colors = palette()
        state = titles.agent_state(self._state, agent.key)
        gate = self._state.people.gate_of(agent.key)
        color = colors.of_variable(state.color)
        is_shared = agent.owner == self._state.me and gate and gate.is_shared
        aside = ("shared", colors.warning) if is_shared and not state.word else (state.word, color)
        return ((f" {state.glyph} ", color), (self._name_beside(agent, aside), _PLAIN)), aside
