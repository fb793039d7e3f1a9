"""A request that waits for me: an agent's action, plan or question, or a workflow's step."""

import time
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar

from textual import events, on
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.timer import Timer

from buzz_core.client.workspace import Workspace
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind
from buzz_tui import settings
from buzz_tui.key_order import OrderedKeysApp
from buzz_tui.widgets.common import consent_text
from buzz_tui.widgets.common.consent_text import ConsentText
from buzz_tui.widgets.room import approval_text
from buzz_tui.widgets.room.approval_text import Request

PAUSE_SECONDS = 0.4
"""A key answers only if no other is typed this soon before or after it. Otherwise it is part of a
word, or is held down. A key that makes a rule needs twice as long after it."""

_SCROLLING_LETTERS = "jkgG "
_WORD_SECONDS = 2
_RETRY_SECONDS = 0.05
_TITLE_MARGIN = 6
"""The corners of the border, and the line and space beside each."""


class Answer(Enum):
    ONCE = "y"
    THREAD = "t"
    ALWAYS = "a"
    DENY = "n"


_ONCE_OR_RULE = {Answer.ONCE: "allow", Answer.THREAD: "in thread", Answer.ALWAYS: "always"}
_UNDER_WAY = {
    Answer.ONCE: "Yes…",
    Answer.THREAD: "Yes, in this thread…",
    Answer.ALWAYS: "Yes, always…",
    Answer.DENY: "No…",
}


class ApprovalCard(ConsentText, can_focus=False):
    """Only `review` gives it the focus, and it hands whatever is typing to the composer."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("tab", "note"), Binding("enter", "open")]

    @dataclass
    class Answered(Message):
        request: Request
        answer: Answer

    @dataclass
    class Opened(Message):
        request: Request

    @dataclass
    class NoteWanted(Message):
        request: Request

    @dataclass
    class Left(Message):
        """The request under review is gone, or the user is typing something else."""

        typed: str = ""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._state = workspace.state
        self.request: Request | None = None
        self.is_under_review = False
        self._offered_at = self._typed_at = 0.0
        self._typed = ""
        """The last keys, in case they turn out to begin a word."""
        self._under_way: tuple[Answer, Timer] | None = None

    def offer(self, request: Request | None, note: str, channel: str, root: str | None) -> None:
        """The card stands in `channel`, and in the thread of `root` if there is one."""
        if request != self.request:
            if self.is_under_review:
                self._leave("" if self._under_way else self._word_so_far)
            self.request, self._offered_at = request, time.monotonic()
            self.display = request is not None
            self.present([*approval_text.sections_of(self._state, request)] if request else ())
        if request:
            self._update_title()
            self.set_intro(approval_text.intro_of(self._state, request, note, channel, root))
            self.check_seen()
            self._update_keys()

    def review(self) -> None:
        self.can_focus = self.is_under_review = True
        self.screen.set_focus(self)
        self._update_keys()

    def end_review(self) -> None:
        self._call_off()
        self.is_under_review, self._typed = False, ""
        self._update_keys()

    def on_click(self) -> None:
        if self.request:
            self.post_message(self.Opened(self.request))

    def on_blur(self) -> None:
        if self.screen.focused not in (None, self):  # Not for another window.
            self.can_focus = False
            self.end_review()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        self._leave(self._word_so_far + event.text)

    def on_key(self, event: events.Key) -> None:
        key = event.character if event.is_printable else None
        if key is None:
            if event.key in ("escape", "backspace"):
                self._call_off()
            if not self._under_way:
                self._typed = ""
            return
        is_alone = not self._typed[-1:].strip() or time.monotonic() - self._typed_at > PAUSE_SECONDS
        answer = next((each for each in self._answers if each.value == key), None)
        self._typed, self._typed_at = self._word_so_far + key, time.monotonic()
        if self.is_under_review and not self._under_way:
            if key in _SCROLLING_LETTERS or self._typed.strip() == "?":
                return
            if answer and is_alone and self._take(answer):
                event.stop()
                return
        event.stop()
        self._leave(self._typed)

    def action_note(self) -> None:
        if self.request and self.is_under_review:
            self._call_off()
            self.post_message(self.NoteWanted(self.request))

    def action_open(self) -> None:
        if self.request and self._kind is ApprovalKind.QUESTION and not self._is_new:
            self._call_off()
            self.post_message(self.Opened(self.request))

    @property
    def _kind(self) -> ApprovalKind | None:
        return self.request.kind if isinstance(self.request, Approval) else None

    @property
    def _is_new(self) -> bool:
        return time.monotonic() - self._offered_at < consent_text.REACTION_SECONDS

    @property
    def _word_so_far(self) -> str:
        is_recent = time.monotonic() - self._typed_at < _WORD_SECONDS
        return self._typed.lstrip() if is_recent else ""

    @property
    def _answers(self) -> dict[Answer, str]:
        request = self.request
        if not isinstance(request, Approval):
            return {Answer.ONCE: "approve", Answer.DENY: "deny"}
        if request.kind is ApprovalKind.QUESTION:
            return {Answer.DENY: "decline"}
        if request.kind is ApprovalKind.PLAN:
            return {Answer.ONCE: "approve", Answer.DENY: "reject"}
        return (_ONCE_OR_RULE if request.permits else {Answer.ONCE: "allow"}) | {
            Answer.DENY: "deny"
        }

    def _take(self, answer: Answer) -> bool:
        """Return whether the key was meant for this card."""
        if self._is_new:
            return False
        if self.can_agree or answer is Answer.DENY:
            wait = PAUSE_SECONDS * (2 if answer in (Answer.THREAD, Answer.ALWAYS) else 1)
            self._under_way = (answer, self.set_timer(wait, self._answer))
            self._update_keys()
        return True

    def _answer(self) -> None:
        if self._under_way and isinstance(self.app, OrderedKeysApp) and self.app.has_pending_keys:
            # On a busy machine the rest of the word may be typed, but not handled yet.
            self._under_way = (self._under_way[0], self.set_timer(_RETRY_SECONDS, self._answer))
            return
        if self._under_way and self.request:
            self.post_message(self.Answered(self.request, self._under_way[0]))
            self.end_review()
        self._call_off()

    def _call_off(self) -> None:
        if self._under_way:
            self._under_way[1].stop()
            self._under_way, self._typed = None, ""
            self._update_keys()

    def _leave(self, typed: str) -> None:
        self.end_review()
        self.post_message(self.Left(typed))

    @on(events.Resize)
    def _update_title(self) -> None:
        if self.request:
            width = (self.outer_size.width or self.screen.size.width) - _TITLE_MARGIN
            self.border_title = Content(approval_text.title_of(self._state, self.request, width))

    @on(ConsentText.Progressed)
    def _update_keys(self) -> None:
        is_question = self._kind is ApprovalKind.QUESTION
        if self._under_way:
            self.border_subtitle = Content(f"{_UNDER_WAY[self._under_way[0]]}  esc takes it back")
            return
        if not self.is_under_review:
            key, _ = settings.hint("review")
            keys = [] if self.is_seen or not self.max_scroll_y else [f"↓ {self.more}"]
            keys.append(f"{key} {'answer' if is_question else 'review'}" if key else "/review")
        else:
            keys = [] if self.is_seen or is_question else [f"space: {self.more}"]
            keys += ["enter answer"] if is_question else []
            offered = (x for x in self._answers.items() if self.can_agree or x[0] is Answer.DENY)
            keys += [f"{answer.value} {words}" for answer, words in offered]
            keys.append("tab reason" if self._kind else "tab note")
        self.border_subtitle = Content("  ".join(keys))
