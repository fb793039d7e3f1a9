"""What an agent did in a turn, in pages. It replaces a page while that grows or changes."""

from collections.abc import Collection, Iterable
from enum import StrEnum
from typing import Annotated, Self

import msgspec

from buzz_core.nostr import Event, Filter, Keys, Template
from buzz_core.nostr.event import HexId
from buzz_core.protocol import tags
from buzz_core.protocol.agents.approvals import FileChange
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.tasks import encryption
from buzz_core.protocol.tasks.numbers import Count, Milliseconds

LABEL = "buzz-tui:activity"
_RUNNING = f"{LABEL}:running"


class StepKind(StrEnum):
    NARRATION = "narration"
    """What the model says between its tool calls."""
    PLAN = "plan"
    NOTE = "note"
    """The harness's own words, such as that a turn was undone."""
    READ = "read"
    SEARCH = "search"
    EDIT = "edit"
    COMMAND = "command"
    TOOL = "tool"


class StepStatus(StrEnum):
    PENDING = "pending"
    """Only for an item of a plan."""
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    UNFINISHED = "unfinished"
    """Its turn ended first."""


class PlanItem(msgspec.Struct, frozen=True):
    text: str
    status: StepStatus


class Step(msgspec.Struct, frozen=True, omit_defaults=True):
    """Every text in it is the agent's, so show it as plain text."""

    kind: StepKind
    at: Milliseconds
    """When it began, since 1970."""
    text: str = ""
    """Narration or a note in full, a command line, a path, a pattern, or a tool's name."""
    status: StepStatus = StepStatus.DONE
    milliseconds: Milliseconds = 0
    summary: str = ""
    """A few words on its result, such as `14 passed` or `exit 2`."""
    output: str = ""
    """The middle of a long one is left out."""
    changes: tuple[FileChange, ...] = ()
    added: Count = 0
    removed: Count = 0
    plan: tuple[PlanItem, ...] = ()
    """A turn has at most one step with a plan, which is kept up to date."""


class ActivityPage(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    agent: HexId
    owner: HexId
    channel: str
    thread_root: HexId | None
    """`None` if the turn's answer is not in a thread, as in a direct message."""
    turn: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f-]{1,40}\Z")]
    number: Count
    """From 0 in each turn."""
    request: HexId | None = None
    checkout: str = ""
    """Empty if the agent works in place."""
    steps: tuple[Step, ...] = ()
    other_requests: tuple[HexId, ...] = ()
    """Those that shared the turn. Deleting any request erases its pages."""
    askers: tuple[HexId, ...] = ()
    """They read it whether or not its task is shared."""

    @property
    def requests(self) -> tuple[str, ...]:
        return (*self.other_requests, self.request) if self.request else self.other_requests

    @property
    def place(self) -> str:
        return self.thread_root or self.channel

    @classmethod
    def decrypt(cls, event: Event, reader: Keys) -> Self | None:
        """The caller checks that `owner` does own the agent."""
        page = encryption.decrypt(event, reader, cls)
        is_its_own = page and page.agent == event.pubkey
        return page if page and is_its_own and event.value("d") == page.slot else None

    def encrypt(self, agent: Keys, readers: Iterable[str]) -> Template:
        labels = [LABEL, _label_of(self.place), *map(_label_of_request, self.requests)]
        if any(step.status is StepStatus.RUNNING for step in self.steps):
            labels.append(_RUNNING)
        fields = (("d", self.slot), *(("t", label) for label in labels))
        return encryption.encrypt(self, agent, [self.owner, *readers], *fields)

    @property
    def slot(self) -> str:
        return f"{LABEL}:{self.turn}:{self.number}"


def is_page(event: Event) -> bool:
    return event.value("t") == LABEL


def readable_by(reader: str) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], tags={tags.PERSON: [reader], "t": [LABEL]})


def in_places(reader: str, places: Collection[str]) -> Filter:
    """A place is a thread's root, or a channel for what is in no thread."""
    wanted = {tags.PERSON: [reader], "t": [*map(_label_of, places)]}
    return Filter(kinds=[Kind.APP_DATA], tags=wanted)


def written_by(agent: str, places: Collection[str] = (), requests: Collection[str] = ()) -> Filter:
    """Those in any of the places, and those for any of the requests."""
    labels = [*map(_label_of, places), *map(_label_of_request, requests)]
    return Filter(kinds=[Kind.APP_DATA], authors=[agent], tags={"t": labels})


def with_running_steps(agent: str) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], authors=[agent], tags={"t": [_RUNNING]})


def _label_of_request(request: str) -> str:
    return f"{LABEL}:for:{request[:16]}"


def _label_of(place: str) -> str:
    return f"{LABEL}:{place[:16]}"
