"""Check the audit chain, and the stored events and files against it."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.nostr import Event
from buzz_core.protocol.chat import channels
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members, roster
from relay import audit
from relay.audit import AuditAction, AuditLink
from relay.blob_store import BlobStore
from relay.read import visibility
from relay.state import GLOBAL
from relay.store import Snapshot
from relay.store.snapshot import EventRow
from relay.store.tombstones import is_tombstone

_REMOVALS = (AuditAction.EVENT_REPLACED, AuditAction.EVENT_ERASED, AuditAction.MEDIA_ERASED)


class Tampered(BuzzError):
    def __init__(self, finding: str) -> None:
        super().__init__(f"The audit failed: {finding}. Restore a backup that passes.")


class VerifiedChain(NamedTuple):
    links: int
    head: str


def verify(
    store: Snapshot,
    blob_store: BlobStore,
    earlier_head: bytes | None,
    advance: Callable[[int], object],
) -> VerifiedChain:
    last, hidden, removed = _check_chain(store, earlier_head)
    if last is None:
        raise Tampered("the database holds no history at all")
    rows = store.rows()
    for link in store.links():
        if link.seq < removed.get(link.subject, 0):
            continue
        if link.action == AuditAction.EVENT_CREATED:
            _check_state(_checked(next(rows, None), link, link.subject in hidden), store)
            advance(1)
        elif link.action == AuditAction.MEDIA_UPLOADED:
            _check_file(blob_store, link.subject.hex())
    if extra := next(rows, None):
        raise Tampered(f"event {extra.id.hex()} is stored, but was never accepted")
    return VerifiedChain(last.seq, last.hash.hex())


def _check_chain(
    store: Snapshot, earlier_head: bytes | None
) -> tuple[AuditLink | None, set[bytes], dict[bytes, int]]:
    """Return the last link, the deleted events, and where each event or file was last removed."""
    last = None
    hidden = set()
    removed = {}
    head_found = earlier_head in (None, audit.ORIGIN)
    for link in store.links():
        if not audit.follows(last, link):
            raise Tampered(f"link {last.seq + 1 if last else 1} was changed or removed")
        if link.action == AuditAction.EVENT_DELETED:
            hidden.add(link.subject)
        elif link.action in _REMOVALS:
            removed[link.subject] = link.seq
            hidden.discard(link.subject)
        head_found = head_found or link.hash == earlier_head
        last = link
    if not head_found:
        raise Tampered("that head is not in the chain, so it was cut short or rewritten")
    return last, hidden, removed


def _checked(row: EventRow | None, link: AuditLink, is_deleted: bool) -> Event:
    name = f"event {link.subject.hex()}"
    if row is None or row.id != link.subject:
        raise Tampered(f"{name} is missing or out of place")
    try:
        event = Event.from_json(row.json)
    except InvalidInput:
        raise Tampered(f"{name} is damaged") from None
    is_erased = is_deleted and is_tombstone(event)
    if event.id != link.subject.hex() or not (is_erased or event.is_authentic()):
        raise Tampered(f"{name} was altered")
    if (row.channel, bool(row.hidden)) != (link.detail, is_deleted):
        raise Tampered(f"{name} was moved, hidden or brought back")
    readers = None if is_erased else visibility.readers_of(event)
    if readers is not None and (row.readers is None or tuple(row.readers.split()) != readers):
        raise Tampered(f"{name} was opened to other readers")
    return event


def _check_state(record: Event, store: Snapshot) -> None:
    """Check that the state that the relay acts on matches the record that it signed."""
    if record.kind == Kind.ROSTER:
        signed = store.with_member_changes(GLOBAL, roster.parse(record))
        if store.roster() != signed:
            raise Tampered("the roster differs from its signed record")
    if record.kind in (Kind.CHANNEL, Kind.MEMBERS):
        id_ = channels.id_of_record(record)
        state = store.channel(id_)
        if record.kind == Kind.MEMBERS:
            agrees = state and state.members == store.with_member_changes(
                id_, members.parse(record)
            )
        else:
            agrees = state and state.info == channels.Channel.parse(record)
        if not agrees:
            raise Tampered(f"channel {id_} differs from its signed record")


def _check_file(blob_store: BlobStore, sha256: str) -> None:
    try:
        with blob_store.path(sha256).open("rb") as file:
            is_intact = hashlib.file_digest(file, "sha256").hexdigest() == sha256
    except OSError:
        is_intact = False
    if not is_intact:
        raise Tampered(f"file {sha256} is missing or altered")
