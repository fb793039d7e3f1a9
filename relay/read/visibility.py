"""The one rule for who sees what. History, counts, search, media and live delivery all ask it."""

from collections.abc import Collection, Iterable, Sequence

from buzz_core.nostr import Event, Filter
from buzz_core.protocol import tags
from buzz_core.protocol.agents import owner_events
from buzz_core.protocol.kinds import (
    ADDRESSED_KINDS,
    AMENDING_KINDS,
    AUTHOR_ONLY_KINDS,
    CHANNEL_KINDS,
    DM_COMMAND_KINDS,
    GIT_KINDS,
    MESSAGE_KINDS,
    Kind,
)
from buzz_core.protocol.people.members import ADMIN_ROLES, Role
from buzz_core.protocol.workflows import Workflow
from buzz_core.workflows import privacy
from relay.git.permissions import RepoPermissions
from relay.refusal import restricted
from relay.state import (
    GLOBAL,
    AccessLookup,
    Blob,
    ChannelState,
    Directory,
    Principal,
    StoredEvent,
    is_repo,
)
from relay.store import Scope, Snapshot

_IN_REPOS = GIT_KINDS | {Kind.DELETE, Kind.REACTION}
_ONLY_PAGING = {"page", "search_mode"}
_ADMINS_OF = "admins:"
_SEEN_BY_GROUPS = {Kind.WORKFLOW, *AMENDING_KINDS}


def readers_of(event: Event) -> tuple[str, ...] | None:
    """Return the only keys and groups that may see an event, or `None` if its channel decides."""
    if event.kind in MESSAGE_KINDS:  # Most events are, and this spares them the tests below.
        return None
    if event.kind in ADDRESSED_KINDS:
        return tuple(tags.people_of(event))
    if event.kind == Kind.MEMORY:
        return (event.pubkey, *tags.people_of(event))
    if event.kind in AUTHOR_ONLY_KINDS or event.kind == Kind.RUN_WORKFLOW:
        return (event.pubkey,)  # A run's inputs may be private.
    if event.kind == Kind.WORKFLOW:
        return _readers_of_workflow(Workflow.parse(event))
    is_definition = event.kind in (Kind.PERSONA, Kind.TEAM_CATALOG)
    if event.kind in DM_COMMAND_KINDS or (is_definition and not owner_events.is_shared(event)):
        return (event.pubkey,)
    return None


def _readers_of_workflow(workflow: Workflow) -> tuple[str, ...] | None:
    if not privacy.may_hold_tokens(workflow.text, workflow.channel):
        return None
    return (workflow.author, _ADMINS_OF + workflow.channel)


def groups_of(reader: str, channels: Iterable[str], lookup: AccessLookup) -> list[str]:
    """Return the groups that a key is in now, as far as they matter in these channels."""
    states = filter(None, map(lookup.channel, channels))
    return [_ADMINS_OF + x.info.id for x in states if x.members.get(reader) in ADMIN_ROLES]


def is_among_readers(reader: str, stored_event: StoredEvent, lookup: AccessLookup) -> bool:
    if stored_event.readers is None or reader in stored_event.readers:
        return True
    groups = groups_of(reader, [stored_event.channel], lookup)
    return not set(stored_event.readers).isdisjoint(groups)


def can_enter(reader: str, channel: ChannelState | None) -> bool:
    if channel is None or channel.deleted:
        return False
    return reader in channel.members or not channel.info.is_private


def belongs_in_room(key: str, parent: str, lookup: AccessLookup, *, is_added: bool) -> bool:
    """Whether a key may be a member of a huddle's room: whoever can post in its parent.

    An agent that was added may stay for as long as its owner can, since a DM cannot take it in.
    """
    channel, owner = lookup.channel(parent), lookup.owner_of(key) if is_added else None
    return channel is not None and any(
        can_enter(each, channel)
        and channel.members.get(each, channel.info.join_role) is not Role.GUEST
        for each in filter(None, (key, owner))
    )


def can_read(reader: Principal, place: str, lookup: AccessLookup) -> bool:
    if is_repo(place):
        repo = lookup.repo(place)
        return repo is not None and RepoPermissions.of(reader, repo, lookup).can_read
    return place == GLOBAL or can_enter(reader.key, lookup.channel(place))


def can_see(reader: Principal, stored_event: StoredEvent, lookup: AccessLookup) -> bool:
    return is_among_readers(reader.key, stored_event, lookup) and can_read(
        reader, stored_event.channel, lookup
    )


def fetchable(reader: str, sha256: str, store: Snapshot) -> Blob | None:
    """Return a file if the reader uploaded it, or can see an event that links to it."""
    blob = store.blob(sha256)
    if blob is None or reader in blob.uploaders:
        return blob
    seen = any(can_see(Principal(reader, None), x, store) for x in store.linking_to(sha256))
    return blob if seen else None


def scope(reader: Principal, wanted: Filter, directory: Directory) -> Scope:
    """Express `can_see` as a scope that a store can query by."""
    named = tags.channels_wanted(wanted)
    candidates: Collection[str] = directory.channels if named is None else named
    is_view = not _ONLY_PAGING.issuperset(wanted.extensions)  # It may read other kinds.
    if wanted.kinds and CHANNEL_KINDS.isdisjoint(wanted.kinds) and not is_view:
        candidates = ()
    readable = [id_ for id_ in candidates if can_enter(reader.key, directory.channel(id_))]
    needs_groups = wanted.kinds is None or not _SEEN_BY_GROUPS.isdisjoint(wanted.kinds)
    groups = groups_of(reader.key, readable, directory) if needs_groups else []
    if named is not None:
        return Scope(readable, reader.key, groups)
    if wanted.kinds is None or not _IN_REPOS.isdisjoint(wanted.kinds):
        readable += (place for place in directory.repos if can_read(reader, place, directory))
    return Scope([GLOBAL, *readable], reader.key, groups)


def narrowed(reader: Principal, scope: Scope, store: Snapshot) -> Scope:
    """Leave out the places that the reader cannot enter in this snapshot."""
    readable = [place for place in scope.channels if can_read(reader, place, store)]
    groups = groups_of(reader.key, readable, store) if scope.groups else []
    return Scope(readable, reader.key, groups)


def check_private_filters(reader: str, filters: Sequence[Filter]) -> None:
    """Refuse, as Buzz does, a filter that asks for what is private to someone else."""
    for wanted in filters:
        kinds = wanted.kinds
        if wanted.ids and Kind.HIDDEN_DMS not in (kinds or ()):
            continue
        if kinds and AUTHOR_ONLY_KINDS.issuperset(kinds) and set(wanted.authors or ()) != {reader}:
            raise restricted("author-only kinds require authors=[self]")
        if set(tags.people_wanted(wanted) or ()) == {reader}:
            continue
        if kinds is None or not ADDRESSED_KINDS.isdisjoint(kinds):
            raise restricted("p-gated events require #p matching your pubkey")
        if Kind.MEMORY in kinds and set(wanted.authors or ()) != {reader}:
            raise restricted("agent-engram reads require authors=[self] or #p=[self]")
