"""A change's remarks, as comments with their replies and as each reviewer's verdict."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from buzz_core.errors import NotFound
from buzz_core.protocol.reviews import Anchor, PostedRemark, Remark, Verdict


@dataclass
class Comment:
    first: PostedRemark
    anchor: Anchor
    replies: list[PostedRemark] = field(default_factory=list)
    is_resolved: bool = False

    @property
    def id(self) -> str:
        return self.first.id

    @property
    def said(self) -> list[PostedRemark]:
        return [self.first, *(each for each in self.replies if each.remark.text)]


@dataclass
class Discussion:
    version: str
    comments: list[Comment] = field(default_factory=list)
    verdicts: dict[str, PostedRemark] = field(default_factory=dict)
    """Each reviewer's latest."""
    summaries: list[PostedRemark] = field(default_factory=list)
    """What was said of the whole change."""

    @classmethod
    def of(
        cls, remarks: Iterable[PostedRemark], version: str, may_judge: Callable[[str], bool]
    ) -> "Discussion":
        """Only a comment's author, and those who `may_judge`, can resolve it."""
        found, ordered = cls(version), sorted(remarks, key=lambda each: each.order)
        by_id = {x.id: Comment(x, x.remark.anchor) for x in ordered if x.remark.anchor}
        found.comments = list(by_id.values())
        for posted in ordered:
            remark = posted.remark
            if comment := by_id.get(remark.reply_to):
                comment.replies.append(posted)
                may_resolve = posted.author == comment.first.author or may_judge(posted.author)
                if remark.resolves is not None and may_resolve:
                    comment.is_resolved = remark.resolves
            elif remark.text and not (remark.anchor or remark.reply_to):
                found.summaries.append(posted)
            if remark.verdict and may_judge(posted.author):
                found.verdicts[posted.author] = posted
        return found

    def comment_named(self, start: str) -> Comment:
        """By the start of its id, or of a reply's."""
        start = start.strip().lower()
        found = [
            x for x in self.comments if any(y.id.startswith(start) for y in (x.first, *x.replies))
        ]
        if len(found) != 1:
            raise NotFound(
                f"{len(found)} comments on lines have an id that starts so. `show` lists them. "
                "To answer any other comment, leave that option out."
            )
        return found[0]

    def written_by(self, author: str) -> list[PostedRemark]:
        said = (*(x for comment in self.comments for x in comment.said), *self.summaries)
        return [each for each in said if each.author == author]

    def deletions_for(self, start: str, author: str) -> list[Remark]:
        """By the start of its id. The author's replies to it go too, since they would be hidden."""
        own = self.written_by(author)
        found = [each.id for each in own if each.id.startswith(start.strip().lower())]
        if len(found) != 1:
            raise NotFound(
                f"{len(found)} comments of yours have an id that starts so. `show` lists them."
            )
        replies = [each.id for each in own if each.remark.reply_to == found[0]]
        return [Remark(deletes=id_) for id_ in (*replies, *found)]

    @property
    def unresolved(self) -> list[Comment]:
        return [each for each in self.comments if not each.is_resolved]

    @property
    def approvers(self) -> list[str]:
        """Those who have approved this very version."""
        return [x for x in self._with(Verdict.APPROVED) if not self._is_stale(x)]

    @property
    def stale_approvers(self) -> list[str]:
        return [x for x in self._with(Verdict.APPROVED) if self._is_stale(x)]

    @property
    def objectors(self) -> list[str]:
        """Those who have requested changes to this version."""
        return [x for x in self._with(Verdict.CHANGES_REQUESTED) if not self._is_stale(x)]

    def _with(self, verdict: Verdict) -> list[str]:
        return [key for key, each in self.verdicts.items() if each.remark.verdict is verdict]

    def _is_stale(self, reviewer: str) -> bool:
        return self.verdicts[reviewer].remark.version != self.version
