"""What a deletion erases, by one rule for the relay and for its clients' caches."""

from buzz_core.nostr import Event
from buzz_core.protocol.kinds import Kind

KEPT_KINDS = (Kind.REACTION, Kind.VOTE, Kind.REPO)
"""Hidden when deleted, but not erased. A repository's announcement goes with the repository."""


def deletes(deletion: Event, target: Event) -> bool:
    """The relay has checked who may moderate."""
    return deletion.kind == Kind.MODERATE or deletion.pubkey == target.pubkey
