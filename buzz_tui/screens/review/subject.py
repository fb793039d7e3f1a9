"""What the review screen needs of a task, a pull request or a patch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from buzz_core.client.api.review import ChangeSet
from buzz_core.protocol.reviews import Remark
from buzz_core.review.discussion import Discussion
from buzz_tui.context import Context
from buzz_tui.storage.review_progress import SeenVersion
from buzz_tui.widgets.text import review_words


class FinalAction(NamedTuple):
    """What comes after the review, such as landing."""

    verb: str
    start: Callable[[], object]


class WholeChange(NamedTuple):
    """How to get all of a change, outside the app."""

    to_copy: str
    name: str
    """What that text is, such as “the patch, for git am”."""


class ReviewSubject(ABC):
    """`changes` and `look` are of the version that was loaded. The rest follows the relay."""

    id: str
    title: str
    changes: ChangeSet
    look: SeenVersion
    whole: WholeChange
    finish: FinalAction | None = None
    show_checks: Callable[[], object] | None = None

    def __init__(self, context: Context) -> None:
        self.context, self.state = context, context.workspace.state

    @property
    @abstractmethod
    def discussion(self) -> Discussion: ...

    @property
    @abstractmethod
    def is_open(self) -> bool: ...

    @property
    @abstractmethod
    def reader(self) -> str:
        """Who gets my comments."""

    @property
    def is_outdated(self) -> bool:
        return self.discussion.version != self.look.version

    def facts(self) -> Iterator[Text]:
        return review_words.verdicts_of(self.state, self.discussion)

    @abstractmethod
    async def load(self) -> None:
        """Fetch its latest version."""

    @abstractmethod
    async def refresh(self) -> None:
        """Fetch what has been said."""

    @abstractmethod
    async def changes_at(self, look: SeenVersion) -> ChangeSet: ...

    @abstractmethod
    async def send(self, remarks: Sequence[Remark]) -> None: ...

    async def announce(self, remarks: Sequence[Remark]) -> str:
        """Tell whoever must act on what was sent. Return that in words."""
        return "Sent."
