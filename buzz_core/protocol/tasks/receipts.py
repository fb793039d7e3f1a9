"""The signed record that a landed commit carries. It holds keys, hashes and names, and no prose.

It is three kinds of statement, each a Nostr event that is never published by itself.
"""

from collections import Counter
from typing import Annotated, ClassVar, NamedTuple, Self, TypeVar

import msgspec
from msgspec.structs import astuple

from buzz_core import json_text
from buzz_core.errors import BuzzError, NewerFormat
from buzz_core.nostr import Event, Keys, Template
from buzz_core.nostr.event import HexId
from buzz_core.protocol.agents.permits import PermitKind
from buzz_core.protocol.kinds import Kind

FORMAT = 1
HEADER = b"buzz-receipt"
PART_HEADER = b"buzz-receipt-part"
MAX_APPROVALS = 20

ObjectId = Annotated[str, msgspec.Meta(pattern=r"\A(|[0-9a-f]{40}|[0-9a-f]{64})\Z")]
S = TypeVar("S", bound="Statement")


class InvalidReceipt(BuzzError):
    """A commit has no receipt, or one that does not hold."""


class Statement(msgspec.Struct, frozen=True):
    SLOT: ClassVar[str]

    def sign(self, keys: Keys) -> Event:
        return Template(Kind.APP_DATA, json_text.encode(self), (("d", self.SLOT),)).sign(keys)

    @classmethod
    def signed_in(cls, event: Event) -> Self | None:
        is_one = (event.kind, event.value("d")) == (Kind.APP_DATA, cls.SLOT)
        return (
            json_text.decode_or_none(event.content, cls)
            if is_one and event.is_authentic()
            else None
        )


class Contribution(msgspec.Struct, frozen=True):
    """One agent's part in a task."""

    agent: HexId
    asked_by: tuple[HexId, ...] = ()
    runtimes: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    sandboxes: tuple[str, ...] = ()
    granted: dict[PermitKind, int] = {}
    """How many of each kind. A host's name, a path or a command may be private."""

    def joined(self, earlier: "Contribution | None") -> "Contribution":
        if earlier is None:
            return self
        lists = zip(astuple(earlier)[1:-1], astuple(self)[1:-1], strict=True)
        asked_by, runtimes, models, sandboxes = (tuple(dict.fromkeys(x + y)) for x, y in lists)
        granted = dict(Counter(earlier.granted) | Counter(self.granted))
        return Contribution(self.agent, asked_by, runtimes, models, sandboxes, granted)


class WorkStatement(Statement, frozen=True):
    """The harness signs it. No sandbox can have an event of this kind signed."""

    SLOT: ClassVar[str] = "buzz-tui:receipt:work"
    owner: HexId
    tree: ObjectId
    """The commit's, on which the checks ran."""
    task_tree: ObjectId
    """The snapshot that reviewers read. It differs if the branch has moved."""
    contributions: tuple[Contribution, ...]
    checks: dict[str, bool | None]
    """Whether each of the project's checks passed. One that was not run has `None`."""
    follows: ObjectId = ""
    """The last commit of the pull request that this one is added to."""


class ApprovalStatement(Statement, frozen=True):
    SLOT: ClassVar[str] = "buzz-tui:receipt:approval"
    task_tree: ObjectId
    change: HexId
    """The digest of the diff, as the reviewer's own client worked it out."""


class LandingStatement(Statement, frozen=True):
    SLOT: ClassVar[str] = "buzz-tui:receipt:landing"
    tree: ObjectId
    onto: ObjectId
    """The commit that the change was put on. Empty for a repository's first."""
    work: HexId
    approvals: tuple[HexId, ...]


class ReceiptFacts(NamedTuple):
    landed_by: str
    landed_at: int
    landing: LandingStatement
    harness: str
    work: WorkStatement
    approvals: dict[str, ApprovalStatement]
    """By reviewer."""


class _Header(msgspec.Struct):
    format: int


class Receipt(msgspec.Struct, frozen=True):
    format: int
    landing: Event
    work: Event
    approvals: Annotated[tuple[Event, ...], msgspec.Meta(max_length=MAX_APPROVALS)]

    @classmethod
    def issue(
        cls, owner: Keys, tree: str, onto: str, work: Event, approvals: tuple[Event, ...]
    ) -> Self:
        landing = LandingStatement(tree, onto, work.id, tuple(each.id for each in approvals))
        return cls(FORMAT, landing.sign(owner), work, approvals)

    @classmethod
    def in_commit(cls, commit: bytes) -> Self:
        """`commit` is the object, as `git cat-file commit` prints it."""
        headers = (line.partition(b" ") for line in commit.partition(b"\n\n")[0].split(b"\n"))
        if (text := next((value for name, _, value in headers if name == HEADER), None)) is None:
            raise InvalidReceipt(
                "It has no receipt. Only a commit that was landed from a task has one, and a "
                "rebase or a squash drops it."
            )
        if (header := json_text.decode_or_none(text, _Header)) and header.format > FORMAT:
            raise NewerFormat("A newer buzz-tui wrote its receipt. Upgrade buzz-tui.")
        if (receipt := json_text.decode_or_none(text, cls)) is None:
            raise InvalidReceipt("Its receipt is damaged.")
        return receipt

    def as_header(self) -> bytes:
        return HEADER + b" " + msgspec.json.encode(self) + b"\n"

    def as_part_header(self) -> bytes:
        """For each of the agent's commits that is kept before the one with the receipt."""
        return PART_HEADER + b" " + self.landing.id.encode() + b"\n"

    def facts_for(self, tree: str) -> ReceiptFacts:
        """Raise unless every signature is good, and all of it is about this tree."""
        landing, work = _read(LandingStatement, self.landing), _read(WorkStatement, self.work)
        approvals = {each.pubkey: _read(ApprovalStatement, each) for each in self.approvals}
        listed = (self.work.id, tuple(each.id for each in self.approvals), self.landing.pubkey)
        if listed != (landing.work, landing.approvals, work.owner) or any(
            each.task_tree != work.task_tree for each in approvals.values()
        ):
            raise InvalidReceipt("The parts of its receipt do not belong together.")
        if {landing.tree, work.tree} != {tree}:
            raise InvalidReceipt("Its receipt is for other files. It was changed after it landed.")
        by, at = self.landing.pubkey, self.landing.created_at
        return ReceiptFacts(by, at, landing, self.work.pubkey, work, approvals)


def _read(shape: type[S], event: Event) -> S:
    if (statement := shape.signed_in(event)) is None:
        raise InvalidReceipt("A signature in its receipt is wrong, so that has been altered.")
    return statement
