"""Which request the card shows, what an answer does, and going on to the next request."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from textual.screen import Screen

from buzz_core.client.workspace import Workspace
from buzz_core.errors import BuzzError, Unreachable
from buzz_core.protocol.agents.approvals import Approval, ApprovalKind, Scope
from buzz_core.protocol.agents.questions import AnswerValue
from buzz_core.protocol.workflows import WorkflowApproval
from buzz_core.text import one_line, printable
from buzz_tui.settings import key_of
from buzz_tui.updates import Notifier
from buzz_tui.widgets.room.approval_card import Answer
from buzz_tui.widgets.room.approval_text import Request
from buzz_tui.widgets.room.pane import Pane, Place
from buzz_tui.widgets.text import origins

_FOLLOW_SECONDS = 120
_SCOPES = {Answer.THREAD: Scope.THREAD, Answer.ALWAYS: Scope.ALWAYS}
_OVER = "That request is no longer waiting."


class _Following(NamedTuple):
    """After an answer, the next card takes the keys if the user has stayed as they were."""

    answered: Request
    others: list[Request]
    """What else was waiting then."""
    place: Place | None
    until: float

    def leads_to(self, request: Request) -> bool:
        return request in self.others or _turn_of(request) == _turn_of(self.answered)


class ApprovalFlow:
    def __init__(
        self,
        screen: Screen[None],
        workspace: Workspace,
        notifier: Notifier,
        active: Callable[[], Pane],
        redraw: Callable[[], None],
    ) -> None:
        self._screen, self._workspace, self._notifier = screen, workspace, notifier
        self._state = workspace.state
        self._active, self._redraw = active, redraw
        self._following: _Following | None = None
        self._answered: list[Request] = []
        """The relay may not have said so yet."""
        self._notes: dict[str, str] = {}
        self._unsent_answers: dict[str, dict[str, AnswerValue]] = {}
        """By question. They may be private, so they are not saved as drafts are."""

    def show(self, channel: Pane, thread: Pane, thread_root: str | None) -> None:
        """Put a request on the active pane's card, and keep both panes from repeating it."""
        active, waiting = self._active(), self._waiting()
        request = self._request_to_show(waiting, thread_root)
        shown = (x for x in (request, *self._answered) if isinstance(x, Approval))
        on_card = frozenset((x.agent, x.thread_root) for x in shown)
        for pane in (channel, thread):
            self._offer(pane, request if pane is active else None)
            pane.on_card = on_card
            is_said_here = pane is active and waiting and not request
            pane.elsewhere = self._describe(waiting[0]) if is_said_here else ""
        if active is thread and isinstance(request, Approval) and request.changes:
            thread.add_class("-with-code")  # It stays, or the panes would jump at each card.
        self._follow(request)

    def begin(self, request: Request) -> None:
        """Show this request on the card, and focus the card. A question opens its form."""
        self.stop_following()
        if request not in self._waiting():
            self._notifier.show(_OVER)
        elif isinstance(request, Approval) and request.kind is ApprovalKind.QUESTION:
            from buzz_tui.screens.agents.question_form import QuestionForm  # Late, as all forms.

            kept = self._unsent_answers.setdefault(request.id, {})
            form = QuestionForm(self._workspace, request, kept)
            self._screen.app.push_screen(form, partial(self._form_closed, request))
        else:
            self._offer(self._active(), request)
            self._active().card.review()
            self._redraw()

    def answer(self, request: Request, answer: Answer) -> None:
        async def send() -> str | None:
            try:
                return await self._send(request, answer, self._note_on(request))
            except BuzzError:
                self._answered = [each for each in self._answered if each != request]
                self.stop_following()
                self._redraw()
                raise

        self._answered.append(request)
        self._notifier.run(send())
        self._go_on(request)

    def ask_for_note(self, request: Request) -> None:
        from buzz_tui.screens.common.form import PromptForm  # Late, as above.

        async def submit(text: str) -> bool:
            if isinstance(request, Approval):
                await self._send(request, Answer.DENY, text)
            else:
                self._notes[request.token] = text.strip()
            return True

        if isinstance(request, Approval):
            title = f"Tell {self._state.people[request.agent].name} why not"
            form = PromptForm(title, "Reason", "", "Deny", submit, "Its model gets these words.")
        else:
            about = "It goes with your answer, and the channel can read it."
            form = PromptForm("Add a note", "Note", self._note_on(request), "Keep", submit, about)
        self._screen.app.push_screen(form, partial(self._form_closed, request))

    def leave(self, typed: str) -> None:
        pane = self._active()
        if typed or not pane.card.is_under_review:
            self._screen.set_focus(pane.composer)
        if typed:
            pane.composer.insert(printable(typed))

    def stop_following(self) -> None:
        self._following = None

    def _offer(self, pane: Pane, request: Request | None) -> None:
        place = pane.place
        channel, root = (place.conversation.id, place.thread_root) if place else ("", None)
        pane.card.offer(request, self._note_on(request), channel, root)

    def _form_closed(self, request: Request, _: object) -> None:
        if request not in self._waiting():
            self._screen.call_later(self._go_on, request)

    def _go_on(self, answered: Request) -> None:
        pane = self._active()
        pane.card.end_review()
        self._screen.set_focus(pane.composer)
        until = time.monotonic() + _FOLLOW_SECONDS
        self._following = _Following(answered, self._waiting(), pane.place, until)
        self._redraw()

    def _follow(self, request: Request | None) -> None:
        following, pane = self._following, self._active()
        if following is None:
            return
        has_stayed = self._screen.focused is pane.composer and pane.place == following.place
        if not (has_stayed and self._screen.is_active) or time.monotonic() > following.until:
            self.stop_following()
        elif request and following.leads_to(request):
            self.stop_following()
            pane.card.review()

    async def _send(self, request: Request, answer: Answer, note: str) -> str | None:
        if self._state.offline_reason:
            raise Unreachable("You are offline, so it still waits. Answer it once you are back.")
        allow = answer is not Answer.DENY
        if not isinstance(request, Approval):
            from buzz_core.client.api.workflows import WorkflowApi  # Late: it loads YAML.

            api = WorkflowApi(self._workspace.client.http)
            await api.decide(request.token, note, approved=allow)
            return None
        scope = _SCOPES.get(answer, Scope.ONCE)
        await self._workspace.decide(request, allow=allow, scope=scope, reason=note)
        place = self._state.conversations.get(request.channel)
        has_line = place and place.first_marked(request.thread_root, request.agent)
        if has_line or self._state.people.is_present(request.agent):
            return None
        return f"{self._state.people[request.agent].name} is offline. It goes on when it starts."

    def _waiting(self) -> list[Request]:
        state = self._state
        waiting: list[Request] = [*state.pending_approvals(), *state.workflow_approvals.waiting()]
        self._answered = [each for each in self._answered if each in waiting]
        return [each for each in waiting if each not in self._answered]

    def _request_to_show(self, waiting: list[Request], thread_root: str | None) -> Request | None:
        """The one under review stays. Else it is this channel's, this thread's if possible."""
        card, place = self._active().card, self._active().place
        if card.is_under_review and card.request in waiting:
            return card.request
        here = [x for x in waiting if place and x.channel == place.conversation.id]
        root = place.thread_root if place else None
        if place and root and self._state.tasks.in_place(place.conversation.id, root):
            # Another thread's card would pass for the task's own.
            here = [each for each in here if each.thread_root == root]

        def rank(each: Request) -> tuple[bool, bool]:
            return (thread_root not in (None, each.thread_root), each != card.request)

        return min(here, key=rank, default=None)

    def _note_on(self, request: Request | None) -> str:
        return self._notes.get(request.token, "") if isinstance(request, WorkflowApproval) else ""

    def _describe(self, request: Request) -> str:
        if isinstance(request, Approval):
            who = self._state.people[request.agent].name
        else:
            who = one_line(request.workflow_name, 20)
        place = self._active().place
        is_near = place and place.conversation.id == request.channel
        where = "another thread" if is_near else origins.place(self._state, request.channel)
        return f"! {who} asks in {where}  {key_of('inbox')} inbox"


def _turn_of(request: Request) -> tuple[str, ...]:
    if isinstance(request, Approval):
        return (request.agent, request.thread_root)
    return (request.run_id,)
