"""A channel or a thread: header, timeline, any request for approval, and composer."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual import on
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from buzz_core.client.conversation import Conversation, Entry, Post
from buzz_core.protocol.profiles import Profile
from buzz_core.text import counted, one_line
from buzz_tui.context import Context
from buzz_tui.memory import Draft
from buzz_tui.widgets.approval_card import ApprovalCard
from buzz_tui.widgets.composer import Composer, Suggestions
from buzz_tui.widgets.header import Header
from buzz_tui.widgets.sidebar import heading
from buzz_tui.widgets.timeline import rows
from buzz_tui.widgets.timeline.view import Timeline

_FIRST_STEPS = """\
**No messages yet.** Write below and press `enter`, or:

- `ctrl+g` adds an agent that you can @mention
- `ctrl+n` makes another channel
- `f1` lists every key"""
_NO_CHANNEL = "There is no channel that you can open. `ctrl+n` makes one."


@dataclass(frozen=True)
class Place:
    """Somewhere to write."""

    conversation: Conversation
    thread_root: str | None = None

    @property
    def draft_key(self) -> str:
        return f"{self.conversation.id}/{self.thread_root or ''}"


class Pane(Vertical):
    @dataclass
    class Submitted(Message):
        pane: "Pane"
        place: Place | None
        text: str
        chosen: frozenset[str]

    def __init__(self, context: Context, *, in_thread: bool) -> None:
        super().__init__(id="thread" if in_thread else "channel")
        self.place: Place | None = None
        self._was_current = False
        self._workspace = context.workspace
        self._memory = context.memory
        self._header = Header()
        self._status = Static(classes="status")
        self._suggestions = Suggestions()
        self.timeline = Timeline(self._workspace, in_thread=in_thread)
        self.card = ApprovalCard(self._workspace)
        self.composer = Composer(self._suggestions, self._others)

    def compose(self) -> ComposeResult:
        yield from (self._header, self.timeline, self._status, self.card)
        yield from (self._suggestions, self.composer)

    def open(self, place: Place | None) -> None:
        self._keep_draft()
        typed_early = self.composer.text if self.place is None else ""
        self.place = place
        self.composer.set_draft(self._memory.draft(place.draft_key).text if place else "")
        if typed_early:
            self.composer.insert(typed_early)
        self.timeline.follow()
        self.timeline.start_at(self._first_unread())
        self._was_current = bool(place and place.conversation.is_current)
        self.redraw()

    def give_back(self, place: Place | None, text: str) -> None:
        """Return text that was not sent to where it was written, ahead of anything newer."""
        if place is None or place == self.place:
            self.composer.set_draft("\n".join(filter(None, [text, self.composer.text])))
            self._keep_draft()  # At once: the app may be closing.
        else:
            newer = self._memory.draft(place.draft_key).text
            self._memory.keep_draft(place.draft_key, Draft("\n".join(filter(None, [text, newer]))))

    def begin_command(self, start: str) -> None:
        """Start a slash command, unless that would run a draft as part of it."""
        if self.composer.text:
            self.notify(f"Send or clear your draft, then type {start}", markup=False)
        else:
            self.composer.set_draft(start)
        self.composer.focus()

    def redraw(self) -> None:
        if self.place is None:
            self._header.show("")
            self.timeline.show(None, [], "" if self._workspace.conversations else _NO_CHANNEL)
            return
        conversation, root = self.place.conversation, self.place.thread_root
        has_caught_up = conversation.is_current and not self._was_current
        self._was_current = conversation.is_current
        if has_caught_up and self.timeline.is_following and (missed := self._first_unread()):
            self.timeline.start_at(missed)
        if root:
            self._header.show("Thread", heading(self._workspace, conversation), "esc")
            self.timeline.show(conversation, conversation.thread(root), "")
            self.composer.placeholder = Content("Reply")
        else:
            self._show_channel(conversation)
        offline = self._workspace.offline_reason
        activity = rows.activity(self._workspace, conversation.typists(root))
        if not root and not self.timeline.is_following and (unread := conversation.unread()):
            activity = f"↓ {counted(len(unread), 'new message')}; esc jumps there"
        if not activity and (stranded := self._workspace.stranded_letters()):
            activity = f"{counted(len(stranded), 'message')} not sent; /unsent has the text"
        self._status.update(Content(f"Offline. {offline}" if offline else activity))
        self._status.set_class(bool(offline), "-offline")

    def _show_channel(self, conversation: Conversation) -> None:
        channel, entries = conversation.channel, conversation.timeline()
        aside = counted(len(conversation.members), "member")
        self._header.show(
            heading(self._workspace, conversation),
            one_line(channel.topic or channel.about),
            f"canvas · {aside}" if conversation.canvas else aside,
        )
        self.timeline.show(conversation, entries, _intro(conversation, entries))
        verb = "Message" if self._workspace.is_member(conversation) else "Write to join"
        sign = "" if conversation.is_direct else "#"
        self.composer.placeholder = Content(
            f"{verb} {sign}{self._workspace.title_of(conversation)}"
        )

    def _first_unread(self) -> str | None:
        place = self.place
        if place is None or place.thread_root or not self._workspace.is_member(place.conversation):
            return None
        return next((each.id for each in place.conversation.unread() if each.thread is None), None)

    def _others(self) -> list[Profile]:
        members = self._workspace.members_of(self.place.conversation) if self.place else []
        return [member for member in members if member.key != self._workspace.me]

    @on(Composer.Changed)
    def _keep_draft(self) -> None:
        if self.place:
            self._memory.keep_draft(self.place.draft_key, Draft(self.composer.text))

    @on(Composer.Submitted)
    def _submit(self, event: Composer.Submitted) -> None:
        self.timeline.follow()
        self.post_message(self.Submitted(self, self.place, event.text, event.chosen))

    @on(Composer.LeftTop)
    def _select_messages(self) -> None:
        self.timeline.focus()

    @on(Composer.Scrolled)
    def _page(self, event: Composer.Scrolled) -> None:
        lines = event.pages * max(self.timeline.size.height - 2, 1)
        self.timeline.scroll_relative(y=lines, animate=False)

    @on(Timeline.LeftBottom)
    @on(ApprovalCard.Withdrawn)
    def _write(self) -> None:
        self.composer.focus()

    @on(Suggestions.OptionSelected)
    def _complete(self, event: Suggestions.OptionSelected) -> None:
        self.composer.accept(self._suggestions.offered[event.option_index])


def _intro(conversation: Conversation, entries: Sequence[Entry]) -> str:
    if not conversation.loaded:
        return "" if entries else "*Loading…*"
    if conversation.is_direct:
        return ""
    return "" if any(isinstance(entry, Post) for entry in entries) else _FIRST_STEPS
