"""The file on show: its rows, whole or since my last look, with more context and its comments."""

from collections.abc import Sequence
from typing import Self

from buzz_core.client.api.file_diffs import FileDiff
from buzz_core.client.api.review import ChangedFile
from buzz_core.diff_rows import DiffRow
from buzz_core.errors import InvalidInput
from buzz_core.protocol.reviews import MAX_PATH_CHARACTERS, MAX_QUOTED_LINES, Anchor, Remark
from buzz_core.review import versions
from buzz_core.review.anchors import FileLines
from buzz_core.review.discussion import Comment
from buzz_tui.screens.review.session import ReviewSession
from buzz_tui.widgets.review import headings
from buzz_tui.widgets.review.comment_card import CommentCard

_MORE_LINES = 20


class ShownFile:
    def __init__(
        self, session: ReviewSession, now: FileDiff | None, earlier: FileDiff | None
    ) -> None:
        """Without `now`, the change no longer touches the file."""
        diff = now or earlier
        assert diff, "it is in one of the two versions"
        self._session, self._diff, self.file, self.is_cut = session, diff, diff.file, diff.is_cut
        self.is_taken_back = now is None
        self.is_unchanged = bool(now and earlier and now.file.version == earlier.file.version)
        self._lines = now.lines if now else FileLines(diff.file.path, ())
        is_comparable = (
            earlier and earlier.old_id == diff.old_id and not (earlier.is_cut or diff.is_cut)
        )
        new = (
            versions.between(earlier.rows, now.rows if now else ())
            if earlier and is_comparable
            else None
        )
        self._earlier = earlier if new else None
        self._own_rows = diff.rows
        if new and earlier:  # A new mode or name is news too.
            seen = headings.headers_of(earlier.rows)
            headers = [x for x in headings.headers_of(now.rows if now else ()) if x not in seen]
            self._own_rows = [*headers, *new]
        self.rows = list(headings.in_plain_words(self._own_rows))
        self._wanted: set[int] = set()

    @classmethod
    async def read(cls, session: ReviewSession, file: ChangedFile, max_bytes: int) -> Self:
        if session.is_taken_back(file):
            return cls(session, None, await FileDiff.read(session.subject.changes, file, max_bytes))
        found = []
        for changes in (session.subject.changes, session.earlier):
            files = changes.files if changes else ()
            # A series of patches may change one path twice.
            same = file if file in files else next((x for x in files if x.path == file.path), None)
            found.append(
                await FileDiff.read(changes, same, max_bytes) if changes and same else None
            )
        return cls(session, *found)

    async def expand(self, around: DiffRow | None) -> None:
        """Show more lines above and below a row's hunk, or with no row the whole file."""
        original = await self._diff.original()
        if self._earlier and (original or not self._diff.old_id.strip("0")):
            original = versions.result_of(self._earlier.rows, original or ())
        if original is None:
            has_all = self._diff.old_id and not (self._diff.old_id.strip("0") and self.file.added)
            raise InvalidInput(
                "This is the whole file." if has_all else "No more of this file can be had here."
            )
        shown = {row.old for row in self.rows}
        if shown.issuperset(range(1, len(original) + 1)):
            raise InvalidInput("This is the whole file.")
        first, last = 1, len(original)
        if around:
            before = self.rows[: self.rows.index(around) + 1]
            first = last = next((x.old for x in (*before[::-1], *self.rows) if x.old), 1)
            while first - 1 in shown and first > 1:
                first -= 1
            while last + 1 in shown:
                last += 1
        self._wanted.update(range(max(first - _MORE_LINES, 1), last + _MORE_LINES + 1))
        rows = versions.with_context(self._own_rows, original, self._wanted)
        self.rows = list(headings.in_plain_words(rows))

    def anchor_for(self, selected: Sequence[DiffRow]) -> Anchor:
        """A range with lines of both sides is on the new ones."""
        is_old = not any(row.new for row in selected)
        if not selected:
            raise InvalidInput("Move to a line of code first.")
        if self.is_taken_back or (is_old and self._earlier):
            raise InvalidInput("That line is no longer in the change. Comment on another.")
        if len(self.file.path) > MAX_PATH_CHARACTERS:
            raise InvalidInput("This file's path is too long for a comment. Put it in the summary.")
        texts = {n: row.text for row in selected if (n := row.old if is_old else row.new)}
        if not texts:
            raise InvalidInput("This patch does not number its lines. Put it in the summary.")
        first, last = min(texts), max(texts)
        lines = [texts.get(number, "") for number in range(first, last + 1)[:MAX_QUOTED_LINES]]
        return self._lines.anchor(first, lines, is_old=is_old, last=last)

    def cards(self) -> list[CommentCard]:
        session, paths = self._session, (self.file.path, self.file.renamed_from)
        drafts = session.progress.drafts
        replies = {draft.reply_to: draft for draft in drafts}
        sent = [
            self._card(x.anchor, x.first.remark.version, x, replies.get(x.id))
            for x in session.subject.discussion.comments
            if x.anchor.path in paths
        ]
        return sent + [
            self._card(draft.anchor, draft.version, None, draft)
            for draft in drafts
            if draft.anchor and draft.anchor.path in paths
        ]

    def _card(
        self, anchor: Anchor, version: str, comment: Comment | None, draft: Remark | None
    ) -> CommentCard:
        subject = self._session.subject
        place = self._lines.locate(anchor, is_current=version == subject.look.version)
        # Among what is new, the old numbers are those of my last look.
        is_shown = not (place.is_old and self._earlier) and any(
            (row.old if place.is_old else row.new) == place.last_line for row in self.rows
        )
        return CommentCard(subject.state, place, comment, draft, () if is_shown else anchor.quoted)
