"""Bring events that format 1 stored under today's rules. The stores migrate only their tables."""

import logging
from collections.abc import Callable

from msgspec.structs import replace

from buzz_core.nostr import Keys
from buzz_core.protocol.kinds import UNERASED_KINDS, Kind
from relay.audit import AuditAction
from relay.effects import restrictions
from relay.read import visibility
from relay.store import Store, StoreFailure
from relay.store.tombstones import is_tombstone
from relay.write.write_context import WriteContext

log = logging.getLogger(__name__)


def finish(store: Store, keys: Callable[[], Keys]) -> None:
    with store.snapshot() as snapshot:
        if not snapshot.needs_upgrade():
            return
    with store.transaction() as transaction:
        apply(WriteContext(transaction, keys(), keys().public))
    try:
        store.compact()
    except StoreFailure as failure:
        log.warning("Cannot compact the database; the next start tries again: %s", failure)
        return
    with store.transaction() as transaction:
        transaction.mark_upgraded()


def apply(write: WriteContext) -> None:
    """It is harmless to run this again."""
    store = write.store
    for stored_event in store.of_kinds(set(Kind) - set(UNERASED_KINDS), hidden=True):
        if not is_tombstone(stored_event.event):
            write.overwrite(stored_event.event)
    for stored_event in store.of_kinds([Kind.WORKFLOW], hidden=False):
        if stored_event.readers is None and (readers := visibility.readers_of(stored_event.event)):
            store.events.restrict(replace(stored_event, readers=readers))
    if any(invite.uses for invite in store.invites()):
        for link in [x for x in store.links() if x.action == AuditAction.INVITE_CLAIMED]:
            store.put_claim(link.actor.hex(), link.subject.hex())
    for stored_event in store.of_kinds([Kind.MANAGED_AGENT], hidden=False):
        restrictions.ban_if_deleted(stored_event.event, write)
