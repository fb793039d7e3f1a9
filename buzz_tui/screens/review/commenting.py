"""Write, drop, delete and resolve a comment on what the cursor is on."""

from collections.abc import Sequence

from msgspec.structs import replace

from buzz_core.diff_rows import DiffRow
from buzz_core.errors import InvalidInput
from buzz_core.protocol.reviews import PostedRemark, Remark
from buzz_core.review.discussion import Comment
from buzz_core.text import one_line
from buzz_tui.screens.common.form import Confirm
from buzz_tui.screens.review.forms import LineCommentForm
from buzz_tui.screens.review.session import ReviewSession
from buzz_tui.screens.review.shown_file import ShownFile
from buzz_tui.storage.window_state import FormDraft
from buzz_tui.widgets.review.comment_card import CommentCard
from buzz_tui.widgets.text.changes import shorten_path


def form_for_lines(
    session: ReviewSession, shown: ShownFile | None, rows: Sequence[DiffRow]
) -> LineCommentForm:
    _require_open(session)
    if shown is None:
        raise InvalidInput("This file has not loaded yet. Comment once its lines show.")
    anchor = shown.anchor_for(rows)
    return _form(session, Remark(version=session.subject.look.version, anchor=anchor))


def form_for_card(session: ReviewSession, card: CommentCard) -> LineCommentForm:
    """It edits what I have not sent yet, or else replies."""
    _require_open(session)
    remark = card.draft or Remark(version=session.subject.look.version, reply_to=card.id)
    last_said = [card.comment.said[-1].remark.text] if card.comment else []
    return _form(session, remark, card.draft, last_said)


def form_for_dropping(session: ReviewSession, draft: Remark) -> Confirm:
    """It asks first, since the same key resolves, and this cannot be undone."""

    async def drop() -> None:
        session.redraft(draft, None)

    words = one_line(draft.text, 200)
    return Confirm("Drop this unsent comment?", words, "Drop", drop, cancel_label="keep it")


def mine_among(session: ReviewSession, item: object) -> list[PostedRemark]:
    """Return what I have sent in the comment under the cursor, or else in the whole review."""
    mine = session.subject.discussion.written_by(session.subject.state.me)
    here = item.comment.said if isinstance(item, CommentCard) and item.comment else []
    return [each for each in mine if each in here] or mine


def form_for_deleting(session: ReviewSession, posted: PostedRemark) -> Confirm:
    subject = session.subject

    async def delete() -> None:
        await subject.send(subject.discussion.deletions_for(posted.id, subject.state.me))

    words = [one_line(posted.remark.text, 200)]
    if any(x.id == posted.id and x.said[1:] for x in subject.discussion.comments):
        words.append("Its replies will no longer show.")
    if posted.remark.verdict:
        words.append("The verdict that you gave with it is withdrawn.")
    question = "Delete this comment for everyone?"
    return Confirm(question, "\n\n".join(words), "Delete", delete, cancel_label="keep it")


async def resolve_or_reopen(session: ReviewSession, comment: Comment) -> None:
    _require_open(session)
    version = session.subject.look.version
    await session.subject.send([Remark("", version, None, comment.id, not comment.is_resolved)])


def _require_open(session: ReviewSession) -> None:
    if not session.subject.is_open:
        raise InvalidInput("This is closed, so it takes no comments.")


def _form(
    session: ReviewSession, remark: Remark, old: Remark | None = None, quoted: Sequence[str] = ()
) -> LineCommentForm:
    subject, title = session.subject, "Reply"
    if remark.anchor:
        title, quoted = f"Comment on {shorten_path(str(remark.anchor), 56)}", remark.anchor.quoted
    place = f"line:{subject.id}:{remark.anchor or remark.reply_to}"
    draft = FormDraft(subject.context.window_state, place, remark.text)

    def keep(text: str) -> None:
        session.redraft(old, replace(remark, text=text))

    return LineCommentForm(session, title, quoted, draft, keep)
