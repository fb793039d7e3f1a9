"""The entries of a timeline: posts, system lines, answers to approvals, steps and captions."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

import msgspec

from buzz_core.client.state.huddles import Huddle
from buzz_core.client.storage.outbox import OutboxEntry
from buzz_core.protocol.agents.approvals import Approval, ApprovalStatus, Scope
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.chat.system import SystemLine
from buzz_core.protocol.tags import Order
from buzz_core.protocol.tasks.activity import Step, StepStatus

BY_ORDER = attrgetter("order")


class Post(msgspec.Struct, frozen=True):
    """A message with its edits, reactions and replies applied."""

    message: Message
    reactions: tuple[tuple[str, int], ...] = ()
    reply_count: int = 0
    last_reply: Message | None = None
    typists: tuple[str, ...] = ()
    """Who is writing in its thread."""
    agent_reactions: tuple[tuple[str, str], ...] = ()
    """Each agent's key with its queued or working reaction."""
    score: int = 0
    my_vote: int = 0
    """1, -1, or 0 for none."""
    open_jobs: int = 0
    """How many jobs in its thread have not ended."""
    huddle: Huddle | None = None
    """The one that it starts."""
    outbox_entry: OutboxEntry | None = None
    """Set while it is in my outbox and not yet on the relay."""
    is_late: bool = False
    """Whether it has waited there long enough to be shown as late."""

    @property
    def id(self) -> str:
        return self.message.id

    @property
    def created_at(self) -> int:
        return self.message.created_at

    @property
    def order(self) -> Order:
        return self.message.order


class AnswerLine(msgspec.Struct, frozen=True):
    """How a request of my agent's was answered. Only I see it."""

    approval: Approval
    outcome: ApprovalStatus
    scope: Scope
    reason: str
    """Why it was denied, or what was answered."""
    order: Order

    @property
    def id(self) -> str:
        return f"{self.approval.agent}:{self.approval.id}"

    @property
    def created_at(self) -> int:
        return self.order[0]


class StepLine(msgspec.Struct, frozen=True):
    """A step of an agent's turn, or a run of its reads and searches."""

    id: str
    agent: str
    steps: tuple[Step, ...]
    order: Order
    running_as: StepStatus = StepStatus.UNFINISHED
    """What has become of a step that says it runs. `PENDING` while it, or our connection, waits."""
    is_latest_failure: bool = False

    @property
    def created_at(self) -> int:
        return self.order[0]


class Caption(msgspec.Struct, frozen=True):
    """What someone said in a huddle. It is only in this program's memory."""

    author: str
    text: str
    order: Order

    @property
    def id(self) -> str:
        return self.order[2]

    @property
    def created_at(self) -> int:
        return self.order[0]


Entry = Post | SystemLine | AnswerLine | StepLine | Caption
StoredEntry = Message | SystemLine | AnswerLine | StepLine | Caption


class EntryList(msgspec.Struct, frozen=True):
    """A timeline or thread that builds only the entries asked for, so its length costs nothing."""

    stored: Sequence[StoredEntry]
    unsent: Sequence[Post]
    to_post: Callable[[Message], Post]
    actors: frozenset[str] = frozenset()
    """The agents whose steps it has."""

    def __len__(self) -> int:
        return len(self.stored) + len(self.unsent)

    def __getitem__(self, index: int) -> Entry:
        index = range(len(self))[index]
        if index >= len(self.stored):
            return self.unsent[index - len(self.stored)]
        item = self.stored[index]
        return self.to_post(item) if isinstance(item, Message) else item

    def __iter__(self) -> Iterator[Entry]:
        return (self[index] for index in range(len(self)))

    def index_of(self, entry: Entry) -> int:
        """Return an entry's index or, if it has gone, that of the one after it."""
        if isinstance(entry, Post) and entry.outbox_entry:
            ids = [post.id for post in self.unsent]
            return len(self.stored) + ids.index(entry.id) if entry.id in ids else len(self)
        if self.stored and self.stored[0].id == entry.id:
            return 0  # A thread's root is first, even if its clock ran ahead of a reply's.
        return bisect_left(self.stored, entry.order, lo=min(len(self.stored), 1), key=BY_ORDER)

    @property
    def post_count(self) -> int:
        return len(self.unsent) + sum(isinstance(x, Message) for x in self.stored)

    @property
    def has_posts(self) -> bool:
        return bool(self.unsent) or any(isinstance(x, Message) for x in reversed(self.stored))
