"""The words above and below a diff: where the review stands, and the keys that matter now."""

from rich.text import Text

from buzz_core.client.api.review import ChangedFile
from buzz_core.review.sensitive import is_sensitive
from buzz_core.text import counted
from buzz_tui.screens.review.session import ReviewSession
from buzz_tui.screens.review.shown_file import ShownFile
from buzz_tui.theme import palette
from buzz_tui.widgets.common.bars import Hint
from buzz_tui.widgets.review.comment_card import CommentCard
from buzz_tui.widgets.review.diff_view import DiffView
from buzz_tui.widgets.review.file_list import change_size
from buzz_tui.widgets.text.markdown import wrapped
from buzz_tui.widgets.text.task_words import LinePart, cut, fitted, quoted

_SUMMARIES = 2


def of_file(session: ReviewSession, file: ChangedFile, shown: ShownFile | None) -> str:
    size = "" if session.is_taken_back(file) else change_size(file).plain
    if shown and session.earlier:
        added, removed = (sum(row.sign == sign for row in shown.rows) for sign in "+-")
        if shown.is_unchanged:
            size = "unchanged"
        elif added or removed:
            size = f"+{added:,} −{removed:,}"
    parts = (
        size,
        "taken back" if shown and shown.is_taken_back else "",
        "shown in part" if shown and shown.is_cut else "",
        "✓ ticked" if session.is_ticked(file) else "",
    )
    return " · ".join(filter(None, parts))


def lines(session: ReviewSession, file: ChangedFile, width: int) -> list[Text]:
    subject, colors = session.subject, palette()
    facts = [LinePart(fact, -rank) for rank, fact in enumerate(subject.facts())]
    found = [fitted(Text(quoted(subject.title), colors.quiet), facts, width)]
    discussion = subject.discussion
    current = [x for x in discussion.summaries if x.remark.version == subject.look.version]
    for each in current[-_SUMMARIES:]:
        name = (
            subject.state.people[each.author].name,
            colors.author(each.author, subject.state.me),
        )
        found.append(cut(Text.assemble(name, " ", quoted(each.remark.text, 400)), width))
    warnings = (
        subject.changes.remark,
        "It has changed since this was loaded. u shows what is new." if subject.is_outdated else "",
        "! Hooks, CI or agents act on this file." if is_sensitive(file.path) else "",
    )
    found += (
        line for text in warnings if text for line in wrapped(Text(text, colors.warning), width)
    )
    if session.earlier:
        found.append(
            cut(Text("New since your last look. w shows the whole change.", colors.link), width)
        )
    return found


def key_hints(session: ReviewSession, view: DiffView, *, has_more: bool) -> list[Hint]:
    subject, card = session.subject, view.item
    if view.is_selecting:
        rows = view.selected_rows
        count = sum(bool(row.new) for row in rows) or len(rows)
        return [("↑↓", "select"), ("r", f"comment on {counted(count, 'line')}")]
    hints = [("m", "more")] if has_more else []
    moving = [("n", "next file"), ("f", "files")] if session.files[1:] else []
    if not subject.is_open:
        return [*hints, *moving, ("e", "expand"), ("c", "copy")]
    if not isinstance(card, CommentCard):
        hints += [("r", "comment")]
    elif card.draft:
        hints += [("r", "edit"), ("x", "drop")]
    else:
        hints += [
            ("r", "reply"),
            ("x", "reopen" if card.comment and card.comment.is_resolved else "resolve"),
        ]
        if card.comment and any(x.author == subject.state.me for x in card.comment.said):
            hints += [("D", "delete")]
    drafts = len(session.progress.drafts)
    hints += [("S", f"send {counted(drafts, 'comment')}")] if drafts else [("a", "approve")]
    hints += [("L", subject.finish.verb)] if subject.finish and not drafts else []
    hints += [*moving[:1], ("space", "tick"), ("v", "select"), ("e", "expand"), *moving[1:]]
    hints += [("C", "checks")] if subject.show_checks else []
    return hints + (
        [("w", "what is new")] if session.has_earlier_look and not session.earlier else []
    )
