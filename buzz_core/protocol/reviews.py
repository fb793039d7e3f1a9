"""What a reviewer says of a change: comments on lines, replies and verdicts.

`tasks/reviews.py` and `git/reviews.py` turn these into events.
"""

from enum import StrEnum
from typing import Annotated, NamedTuple

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.protocol.tags import Order

MAX_TEXT_CHARACTERS = 4000
MAX_QUOTED_LINES = 12
MAX_QUOTED_CHARACTERS = 200
MAX_PATH_CHARACTERS = 1000

LineNumber = Annotated[int, msgspec.Meta(ge=1, le=10**9)]


class Verdict(StrEnum):
    """The values are the labels that Block's desktop client gives them."""

    APPROVED = "approval"
    CHANGES_REQUESTED = "changes-requested"


class Anchor(msgspec.Struct, frozen=True, omit_defaults=True):
    """The lines that a comment is on, with enough to find them in a later version."""

    path: str
    line: LineNumber
    last_line: LineNumber
    is_old: bool = False
    """Whether they are lines of the original, which the change removes."""
    quoted: tuple[str, ...] = ()
    """The start of each of the first few."""
    base_line: int = 0
    """The line of the original that the first one is, replaces or is put before."""
    is_context: bool = False
    """Whether the change leaves the first one as it is."""

    def __str__(self) -> str:
        lines = f"{self.line}-{self.last_line}" if self.last_line > self.line else self.line
        return f"{self.path}:{lines}" + (" (removed)" if self.is_old else "")


class Remark(msgspec.Struct, frozen=True, omit_defaults=True):
    """With an anchor it is a comment, with `reply_to` a reply, and otherwise about the whole."""

    text: str = ""
    version: str = ""
    """The tree of the task, or the commit of the pull request, that its author was reading."""
    anchor: Anchor | None = None
    reply_to: str = ""
    resolves: bool | None = None
    """`False` opens a resolved comment again."""
    verdict: Verdict | None = None
    deletes: str = ""
    """The id of an earlier remark by the same author."""


class PostedRemark(NamedTuple):
    id: str
    author: str
    order: Order
    remark: Remark


def checked_text(text: str) -> str:
    if len(text := text.strip()) > MAX_TEXT_CHARACTERS:
        raise InvalidInput(f"A comment has at most {MAX_TEXT_CHARACTERS:,} characters. Shorten it.")
    return text
