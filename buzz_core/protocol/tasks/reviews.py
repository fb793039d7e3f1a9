"""Remarks on a task. Each is signed, and then encrypted with others to the task's readers.

So whoever has one can pass it on to a new reader, and it still proves who wrote it.
"""

import secrets
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Self

import msgspec

from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Keys, Template
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.reviews import PostedRemark, Remark, Verdict
from buzz_core.protocol.tasks import encryption
from buzz_core.protocol.tasks.receipts import ApprovalStatement

LABEL = "buzz-tui:review"
_REMARK = f"{LABEL}:remark"


class _Body(msgspec.Struct, frozen=True, omit_defaults=True):
    subject: str
    remark: Remark
    approval: Event | None = None
    """What a receipt takes of it, which has no text."""


class TaskRemark(NamedTuple):
    subject: str
    """A `TaskRecord.review_subject`."""
    posted: PostedRemark
    approval: Event | None
    event: Event

    @property
    def checkout(self) -> str:
        return self.subject.partition(":")[0]

    @classmethod
    def sign(cls, keys: Keys, subject: str, remark: Remark, change: str = "") -> Self:
        """An approval needs the digest of the change that its author has read."""
        is_approval = remark.verdict is Verdict.APPROVED
        approval = ApprovalStatement(remark.version, change).sign(keys) if is_approval else None
        content = json_text.encode(_Body(subject, remark, approval))
        event = tags.stamped(Kind.APP_DATA, content, ("d", _REMARK)).sign(keys)
        return cls(subject, _posted(event, remark), approval, event)

    @classmethod
    def parse(cls, event: Event) -> Self | None:
        is_one = (event.kind, event.value("d")) == (Kind.APP_DATA, _REMARK) and event.is_authentic()
        if not (is_one and (body := json_text.decode_or_none(event.content, _Body))):
            return None
        if (body.remark.verdict is Verdict.APPROVED) != (body.approval is not None):
            return None
        if body.approval:
            said = ApprovalStatement.signed_in(body.approval)
            if not said or (body.approval.pubkey, said.task_tree) != (
                event.pubkey,
                body.remark.version,
            ):
                return None
        return cls(body.subject, _posted(event, body.remark), body.approval, event)


def encrypt(
    remarks: Sequence[TaskRemark], author: Keys, readers: Collection[str]
) -> Iterator[Template]:
    """They are all of one task."""
    for batch in _batches([each.event for each in remarks]):
        slot, label = f"{LABEL}:{secrets.token_hex(16)}", _label_of(remarks[0].checkout)
        yield encryption.encrypt(batch, author, readers, ("d", slot), ("t", LABEL), ("t", label))


def decrypt(event: Event, reader: Keys) -> list[TaskRemark]:
    """The caller checks that each author may review that task."""
    signed = encryption.decrypt(event, reader, tuple[Event, ...]) or ()
    return [*filter(None, map(TaskRemark.parse, signed))]


def without_deleted(remarks: Collection[TaskRemark]) -> list[TaskRemark]:
    """The deletions themselves stay, for whoever still has a copy of what they delete."""
    deleted = {(x.posted.author, x.posted.remark.deletes) for x in remarks}
    return [x for x in remarks if (x.posted.author, x.posted.id) not in deleted]


def is_review(event: Event) -> bool:
    return event.value("t") == LABEL


def readable_by(reader: str) -> Filter:
    return Filter(kinds=[Kind.APP_DATA], tags={tags.PERSON: [reader], "t": [LABEL]})


def of_checkouts(reader: str, checkouts: Collection[str]) -> Filter:
    wanted = {tags.PERSON: [reader], "t": [*map(_label_of, checkouts)]}
    return Filter(kinds=[Kind.APP_DATA], tags=wanted)


def _posted(event: Event, remark: Remark) -> PostedRemark:
    return PostedRemark(event.id, event.pubkey, tags.order_of(event), remark)


def _batches(events: list[Event]) -> list[list[Event]]:
    batches: list[list[Event]] = []
    room = 0
    for event in events:
        if (size := len(event.to_json()) + 2) > encryption.MAX_BYTES:
            raise InvalidInput("That comment is too large to send. Shorten it.")
        if size > room:
            batches.append([])
            room = encryption.MAX_BYTES
        batches[-1].append(event)
        room -= size
    return batches


def _label_of(checkout: str) -> str:
    return f"{LABEL}:{checkout}"
