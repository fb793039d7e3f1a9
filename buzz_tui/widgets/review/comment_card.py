"""A comment with its replies, as it stands under its lines in a diff."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text

from buzz_core.client.state.relay_state import RelayState
from buzz_core.protocol.reviews import Remark
from buzz_core.review.anchors import Location
from buzz_core.review.discussion import Comment
from buzz_core.text import one_line
from buzz_tui.theme import palette
from buzz_tui.widgets.text.markdown import NO_BADGE, Markdown
from buzz_tui.widgets.text.task_words import cut

_MAX_WIDTH, _MAX_NAME_CELLS, _QUOTED_LINES = 100, 12, 3


@dataclass(frozen=True)
class CommentCard:
    state: RelayState
    location: Location
    comment: Comment | None
    draft: Remark | None
    """Mine, and not sent yet: the comment itself, or a reply to it."""
    quoted: Sequence[str] = ()
    """The lines that it was written on, if they are not on show above it."""

    @property
    def id(self) -> str:
        return self.comment.id if self.comment else f"draft {self.location}"

    def lines(self, width: int) -> list[Text]:
        colors, width = palette(), min(width, _MAX_WIDTH)
        said = [(x.author, x.remark.text) for x in self.comment.said] if self.comment else []
        if self.comment and self.comment.is_resolved and not self.draft:
            name, text = (
                self.state.people[said[0][0]].name,
                one_line(said[0][1]).translate(NO_BADGE),
            )
            return [cut(Text(f"✓ Resolved · {name}: {text}", colors.quiet), width)]
        said += [(self.state.me, self.draft.text)] if self.draft else []
        body = [
            Text(f"“{one_line(x, width - 4)}”", colors.quiet) for x in self.quoted[:_QUOTED_LINES]
        ]
        body += [line for author, text in said for line in self._said(author, text, width - 2)]
        edge = colors.accent if self.draft else colors.link
        return [
            cut(Text.assemble(("╭ ", edge), self._heading()), width),
            *(
                Text.assemble(("│ " if n < len(body) else "╰ ", edge), x)
                for n, x in enumerate(body, 1)
            ),
        ]

    def _heading(self) -> Text:
        colors, (first, last, is_old, has_changed) = palette(), self.location
        lines = f"lines {first}–{last}" if last > first else f"line {first}"
        unsent = " · reply not sent yet" if self.comment else " · not sent yet"
        return Text.assemble(
            (f"old {lines}" if is_old else lines, colors.quiet),
            (" · changed since" if has_changed else "", colors.quiet),
            (unsent if self.draft else "", colors.accent),
        )

    def _said(self, author: str, text: str, width: int) -> list[Text]:
        """Later lines are indented, so that none can pass for another's reply."""
        name = Text.assemble(
            (self.state.people[author].name, palette().author(author, self.state.me))
        )
        is_long = name.cell_len > _MAX_NAME_CELLS
        indent = 2 if is_long else name.cell_len + 1
        rows = Markdown(text.translate(NO_BADGE)).lines(width - indent)
        first = cut(name, width) if is_long else Text.assemble(name, " ", *rows[:1])
        return [first, *(Text.assemble(" " * indent, row) for row in rows[not is_long :])]
