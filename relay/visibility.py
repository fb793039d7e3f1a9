"""The one rule for who sees what. History, counts, search and live delivery all ask it."""

from collections.abc import Collection, Sequence

from buzz_core.nostr import Filter
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import ADDRESSED_KINDS, Kind
from relay.refusal import restricted
from relay.state import GLOBAL, ChannelState, Directory, Filed
from relay.store import Scope


def can_enter(reader: str, channel: ChannelState | None) -> bool:
    if channel is None or channel.deleted:
        return False
    return not channel.info.is_private or reader in channel.members


def can_see(reader: str, filed: Filed, directory: Directory) -> bool:
    if filed.event.kind in ADDRESSED_KINDS and reader not in tags.people_of(filed.event):
        return False
    return filed.channel == GLOBAL or can_enter(reader, directory.channels.get(filed.channel))


def scope(reader: str, wanted: Filter, directory: Directory) -> Scope:
    """Say `can_see` in a form that a store can query by."""
    named = tags.channels_wanted(wanted)
    candidates: Collection[str] = directory.channels if named is None else named
    readable = [id_ for id_ in candidates if can_enter(reader, directory.channels.get(id_))]
    return Scope([GLOBAL, *readable] if named is None else readable, reader, ADDRESSED_KINDS)


def check_addressed(reader: str, filters: Sequence[Filter]) -> None:
    """Refuse, as Buzz does, a filter that could match events addressed to someone else."""
    for wanted in filters:
        if wanted.kinds is not None and ADDRESSED_KINDS.isdisjoint(wanted.kinds):
            continue
        if wanted.ids and Kind.HIDDEN_DMS not in (wanted.kinds or ()):
            continue
        if set(tags.people_wanted(wanted) or ()) != {reader}:
            raise restricted("p-gated events require #p matching your pubkey")
