"""The one rule for who sees what. History, counts, search, media and live delivery all ask it."""

from collections.abc import Callable, Collection, Sequence

from buzz_core.nostr import Event, Filter
from buzz_core.protocol import agent_records, tags
from buzz_core.protocol.kinds import ADDRESSED_KINDS, CHANNEL_KINDS, DM_COMMAND_KINDS, Kind
from relay.refusal import restricted
from relay.state import GLOBAL, Blob, ChannelState, Directory, Filed
from relay.store import Scope, Snapshot


def readers_of(event: Event) -> tuple[str, ...] | None:
    """Return the only keys that may see an event, or `None` if its channel alone decides."""
    if event.kind in ADDRESSED_KINDS:
        return tuple(tags.people_of(event))
    if event.kind == Kind.MEMORY:
        return (event.pubkey, *tags.people_of(event))
    if event.kind == Kind.RUN_WORKFLOW:  # Its inputs may be private.
        return (event.pubkey,)
    is_definition = event.kind in (Kind.PERSONA, Kind.TEAM_CATALOG)
    if event.kind in DM_COMMAND_KINDS or (is_definition and not agent_records.is_shared(event)):
        return (event.pubkey,)
    return None


def can_enter(reader: str, channel: ChannelState | None) -> bool:
    if channel is None or channel.deleted:
        return False
    return reader in channel.members or not channel.info.is_private


def can_see(reader: str, filed: Filed, channel: Callable[[str], ChannelState | None]) -> bool:
    if filed.readers is not None and reader not in filed.readers:
        return False
    return filed.channel == GLOBAL or can_enter(reader, channel(filed.channel))


def fetchable(reader: str, sha256: str, store: Snapshot) -> Blob | None:
    """Return a file if the reader uploaded it, or can see an event that links to it."""
    blob = store.blob(sha256)
    if blob is None or reader in blob.uploaders:
        return blob
    seen = any(can_see(reader, filed, store.channel) for filed in store.linking_to(sha256))
    return blob if seen else None


def scope(reader: str, wanted: Filter, directory: Directory) -> Scope:
    """Say `can_see` in a form that a store can query by."""
    named = tags.channels_wanted(wanted)
    candidates: Collection[str] = directory.channels if named is None else named
    if wanted.kinds and CHANNEL_KINDS.isdisjoint(wanted.kinds) and not wanted.extensions:
        candidates = ()
    readable = [id_ for id_ in candidates if can_enter(reader, directory.channels.get(id_))]
    return Scope([GLOBAL, *readable] if named is None else readable, reader)


def narrowed(scope: Scope, store: Snapshot) -> Scope:
    """Leave out the channels that the reader cannot enter in this snapshot."""
    kept = (
        id_
        for id_ in scope.channels
        if id_ == GLOBAL or can_enter(scope.reader, store.channel(id_))
    )
    return Scope(list(kept), scope.reader)


def check_gates(reader: str, filters: Sequence[Filter]) -> None:
    """Refuse, as Buzz does, a filter that asks for what is private to someone else."""
    for wanted in filters:
        kinds = wanted.kinds
        if wanted.ids and Kind.HIDDEN_DMS not in (kinds or ()):
            continue
        if set(tags.people_wanted(wanted) or ()) == {reader}:
            continue
        if kinds is None or not ADDRESSED_KINDS.isdisjoint(kinds):
            raise restricted("p-gated events require #p matching your pubkey")
        if Kind.MEMORY in kinds and set(wanted.authors or ()) != {reader}:
            raise restricted("agent-engram reads require authors=[self] or #p=[self]")
