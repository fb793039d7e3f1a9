"""Write a comment on lines, and send a review."""

from collections.abc import Callable, Sequence

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Static

from buzz_core.errors import BuzzError
from buzz_core.protocol.reviews import Verdict, checked_text
from buzz_core.text import counted, one_line
from buzz_tui.screens.common.composer_form import ComposerForm
from buzz_tui.screens.review.session import ReviewSession
from buzz_tui.storage.window_state import FormDraft
from buzz_tui.widgets.common.choice import Choice

_QUOTED_LINES, _QUOTED_CELLS = 4, 66


class LineCommentForm(ComposerForm[None]):
    def __init__(
        self,
        session: ReviewSession,
        title: str,
        quoted: Sequence[str],
        draft: FormDraft,
        keep: Callable[[str], None],
    ) -> None:
        super().__init__(title, "Add", session.subject.state, draft)
        self._quoted, self._on_written = quoted, keep

    def fields(self) -> ComposeResult:
        if lines := [one_line(text, _QUOTED_CELLS) for text in self._quoted[:_QUOTED_LINES]]:
            more = ["…"] if self._quoted[_QUOTED_LINES:] else []
            yield Static(Content("\n".join([*lines, *more])), classes="note")
        yield from self.composer_fields()

    async def submit(self) -> None:
        if text := checked_text(self.written):
            self._on_written(text)


class SendReviewForm(ComposerForm[str]):
    """Its result says who was told."""

    def __init__(self, session: ReviewSession, *, approves: bool) -> None:
        subject = session.subject
        draft = FormDraft(subject.context.window_state, f"review:{subject.id}")
        super().__init__(
            "Send your review", "Send", subject.state, draft, "Optional summary", keys="↑↓ choose"
        )
        self._session = session
        self._verdict = Choice[Verdict | str](
            {
                "": ("Comment", f"{subject.reader} is asked to answer"),
                Verdict.APPROVED: ("Approve", "signed, and only for this version"),
                Verdict.CHANGES_REQUESTED: (
                    "Request changes",
                    "signed, and says that this version is not ready",
                ),
            },
            Verdict.APPROVED if approves else "",
        )

    def fields(self) -> ComposeResult:
        session = self._session
        files, drafts = session.subject.changes.files, len(session.progress.drafts)
        facts = [f"{counted(drafts, 'comment')} to send"] if drafts else []
        facts.append(
            f"{sum(map(session.is_ticked, files))} of {counted(len(files), 'file')} ticked"
        )
        yield Static(" · ".join(facts), classes="lead note")
        yield self._verdict
        yield from self.composer_fields()

    def leave_text(self, step: int) -> None:
        if self.composer.wrapped_document.height == 1:
            self._verdict.action_move(step)
        elif step < 0:  # Moving about in a long summary must not change the verdict.
            self._verdict.focus()

    async def submit(self) -> str:
        verdict = self._verdict.value if isinstance(self._verdict.value, Verdict) else None
        sent = await self._session.send(checked_text(self.written), verdict)
        try:
            return await self._session.subject.announce(sent)
        except BuzzError as error:  # Sending again would repeat the review.
            return f"Your review is saved, but nobody was told. {error}"
