"""Look up, once, all that policy and effects need to know about a submitted event."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, nipoa
from buzz_core.nostr.event import replacement_slot
from buzz_core.protocol import tags
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.agents.jobs import Job, JobRequest
from buzz_core.protocol.chat import huddles, media, messages, reactions
from buzz_core.protocol.chat.channels import id_of_record
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.git import repos, tickets
from buzz_core.protocol.git.repos import Repo, RepoName
from buzz_core.protocol.kinds import (
    AMENDING_KINDS,
    ARCHIVE_COMMAND_KINDS,
    AUTHOR_ONLY_KINDS,
    CHANNEL_KINDS,
    CHANNEL_STATE_KINDS,
    DELETE_KINDS,
    DM_COMMAND_KINDS,
    GIT_KINDS,
    JOB_KINDS,
    MEMBERSHIP_KINDS,
    MESSAGE_KINDS,
    TICKET_KINDS,
    Kind,
)
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import ADMIN_ROLES, AddPolicy, Role
from relay.git.permissions import RepoPermissions
from relay.huddle_state import Huddle
from relay.read import visibility
from relay.state import (
    GLOBAL,
    Blob,
    ChannelState,
    Principal,
    RepoState,
    StoredEvent,
    is_repo,
    repo_place,
)
from relay.store import Snapshot
from relay.store import jobs as stored_jobs

_WITH_A_SUBJECT = MEMBERSHIP_KINDS | ARCHIVE_COMMAND_KINDS | {Kind.USAGE}
_ABOUT_ROOMS = {Kind.HUDDLE_STARTED, Kind.HUDDLE_ENDED, Kind.ADD_MEMBER, Kind.EDIT_CHANNEL}
_BY_RELAY_ADMINS = ARCHIVE_COMMAND_KINDS | {Kind.MODERATE, Kind.REMOVE_MEMBER}


@dataclass(slots=True)
class EventContext:
    event: Event
    channel_id: str = GLOBAL
    """Where it would be stored."""
    channel: ChannelState | None = None
    """The channel that it acts on."""
    thread: Thread | None = None
    target: StoredEvent | None = None
    """The event that this one answers, edits, deletes or reacts to."""
    own_agent: str | None = None
    """The author's agent, if this changes or deletes a message, record or channel of its own."""
    slot: str | None = None
    """The key under which a replaceable event replaces its older version."""
    previous: Event | None = None
    """The event now in this one's slot; for a canvas, the newest revision."""
    subject: str = ""
    """The key that it adds, removes or archives, or the agent that reports usage."""
    subject_owner: str | None = None
    author_owner: str | None = None
    """Looked up only where there is a subject."""
    subject_policy: AddPolicy = AddPolicy.ANYONE
    relay_role: Role | None = None
    """The author's role on the roster. Looked up only for archiving and moderating."""
    files: dict[str, Blob] = field(default_factory=dict)
    """The files that it links to and that its author may read. A link shares only those."""

    jobs: Sequence[Job] = ()
    """The job that it updates or is part of, and those above that."""
    job_cancellers: list[str | None] = field(default_factory=list)
    """Who asked for any of these, and the owners of their agents. They may cancel the job."""

    room: ChannelState | None = None
    """The channel of the huddle that it starts or ends, if its author can enter that."""
    huddle: Huddle | None = None
    room_is_a_parent: bool = False
    is_in_room: bool = False
    """Whether the channel that it acts on is a huddle's room. Looked up only where it matters."""
    subject_belongs: bool = False
    """Whether its subject may be in that room."""

    permissions: RepoPermissions | None = None
    """The author's permissions in the repository that it belongs to."""
    proposed_permissions: RepoPermissions | None = None
    """The author's permissions once this announcement is in force."""
    repos_owned: int = 0
    """Counted only for a new repository."""

    @property
    def role(self) -> Role | None:
        return self.role_of(self.event.pubkey)

    @property
    def is_by_moderator(self) -> bool:
        """The relay's admins moderate each channel that they can read, but no DM."""
        is_dm = bool(self.channel and self.channel.info.participants)
        return self.relay_role in ADMIN_ROLES and not is_dm

    def role_of(self, key: str) -> Role | None:
        return self.channel.members.get(key) if self.channel else None

    def stored_event(self) -> StoredEvent:
        depth = self.target.depth + 1 if self.thread and self.target else 0
        # A reaction or deletion must not reveal a private event by naming it.
        inherited = self.target.readers if self.target else None
        readers = visibility.readers_of(self.event) if inherited is None else inherited
        return StoredEvent(self.event, self.channel_id, self.slot, readers, self.thread, depth)


def gather(event: Event, store: Snapshot) -> EventContext:
    if event.kind in MESSAGE_KINDS:
        return _gather_for_message(event, store)
    context = EventContext(event, slot=replacement_slot(event))
    if event.kind in AMENDING_KINDS or event.kind == Kind.VOTE:
        context.target = _target(event, store)
        if context.target and context.target.event.kind == Kind.JOB_REQUEST:
            context.jobs = stored_jobs.lineage(store, context.target.event.id)
    elif event.kind in _WITH_A_SUBJECT:
        _add_subject(context, store)
    elif event.kind in JOB_KINDS:
        _add_jobs(context, store)
    _add_channel(context, store)
    _add_own_agent(context, store)
    if event.kind in _ABOUT_ROOMS:
        _add_huddle(context, store)
    if event.kind in _BY_RELAY_ADMINS:
        context.relay_role = store.roster().get(event.pubkey)
    if event.kind in GIT_KINDS or (context.target and is_repo(context.target.channel)):
        _add_repo(context, store)
    _add_previous(context, store)
    _add_files(context, store)
    return context


def _gather_for_message(event: Event, store: Snapshot) -> EventContext:
    channel, thread = tags.channel_of(event) or GLOBAL, Thread.of(event)
    parent = store.event(thread.parent) if thread else None
    context = EventContext(event, channel, store.channel(channel), thread, parent)
    _add_files(context, store)
    return context


def deletes_nothing(context: EventContext, store: Snapshot) -> bool:
    """Whether it is a rightful deletion of an address that holds no version up to its date."""
    event, target = context.event, context.target
    address = _deleted_address(event)
    if not address or (target and target.event.created_at <= event.created_at):
        return False
    return _may_delete(event.pubkey, address, store)


def _may_delete(key: str, address: tuple[int, str, str], store: Snapshot) -> bool:
    kind, author, _ = address
    return key == author or (kind not in AUTHOR_ONLY_KINDS and store.owner_of(author) == key)


def _deleted_address(event: Event) -> tuple[int, str, str] | None:
    if event.kind == Kind.DELETE and not tags.targets_of(event):
        match [address.split(":", 2) for address in messages.addresses_deleted_by(event)]:
            case [[kind, author, slot]] if kind.isdecimal() and len(kind) <= 5:
                return int(kind), author, slot
    return None


def _target(event: Event, store: Snapshot) -> StoredEvent | None:
    found = None
    if ids := tags.targets_of(event):
        found = store.event(ids[-1])
    elif address := _deleted_address(event):
        found = store.event_in_slot(*address)
        if _may_delete(event.pubkey, address, store):
            return found
    if found and found.event.pubkey != event.pubkey:
        return found if visibility.is_among_readers(event.pubkey, found, store) else None
    return found


def _add_own_agent(context: EventContext, store: Snapshot) -> None:
    event, target = context.event, context.target
    holders = []
    if event.kind in (Kind.EDIT_CHANNEL, Kind.DELETE_CHANNEL) and context.channel:
        holders = [key for key, role in context.channel.members.items() if role is Role.OWNER]
    elif target and (event.kind == Kind.EDIT or event.kind in DELETE_KINDS):
        is_covered = target.event.kind in MESSAGE_KINDS or _deleted_address(event)
        holders = [target.event.pubkey] if is_covered else []
    for key in holders:
        if key != event.pubkey and store.owner_of(key) == event.pubkey:
            context.own_agent = key


def _add_jobs(context: EventContext, store: Snapshot) -> None:
    event = context.event
    is_request = event.kind == Kind.JOB_REQUEST
    named = JobRequest.parse(event).parent if is_request else jobs.id_in(event)
    context.jobs = stored_jobs.lineage(store, named)
    if is_request and (thread := Thread.of(event)):
        context.target = store.event(thread.root)
    for job in context.jobs:
        owners = map(store.owner_of, (job.requester, job.details.assignee))
        context.job_cancellers += [job.requester, job.details.asker, *owners]


def _add_huddle(context: EventContext, store: Snapshot) -> None:
    if around := store.huddle(context.channel_id):
        context.is_in_room = True
        context.subject_belongs = bool(context.subject) and visibility.belongs_in_room(
            context.subject, around.parent, store, is_added=True
        )
    with suppress(InvalidInput):  # Policy refuses that, and an import takes it as it was stored.
        id_ = huddles.room_of(context.event)
        if visibility.can_enter(context.event.pubkey, room := store.channel(id_)):
            context.room, context.huddle = room, store.huddle(id_)
            context.room_is_a_parent = bool(store.rooms_of(id_))


def _add_subject(context: EventContext, store: Snapshot) -> None:
    is_usage = context.event.kind == Kind.USAGE
    context.subject = context.event.pubkey if is_usage else members.subject_of(context.event)
    context.subject_owner = store.owner_of(context.subject)
    context.author_owner = store.owner_of(context.event.pubkey) or nipoa.owner_of(context.event)
    if record := store.event_in_slot(Kind.ADD_POLICY, context.subject, ""):
        context.subject_policy = members.parse_add_policy(record.event)


def _add_channel(context: EventContext, store: Snapshot) -> None:
    event = context.event
    if event.kind in (Kind.REACTION, Kind.DELETE):
        context.channel_id = context.target.channel if context.target else GLOBAL
    elif event.kind in CHANNEL_STATE_KINDS:
        context.channel_id = id_of_record(event)
    elif event.kind in CHANNEL_KINDS:
        context.channel_id = tags.channel_of(event) or GLOBAL
    named = tags.channel_of(event) if event.kind in DM_COMMAND_KINDS else context.channel_id
    context.channel = store.channel(named) if named else None


def _add_repo(context: EventContext, store: Snapshot) -> None:
    event = context.event
    if event.kind == Kind.REPO_REFS:
        context.channel_id = repo_place(repos.id_of(event))
    elif event.kind in GIT_KINDS:
        name = RepoName.in_event(event)
        context.channel_id = repo_place(name.id) if name else GLOBAL
        if event.kind not in TICKET_KINDS and event.kind != Kind.REPO:
            _add_ticket(context, store)
    elif event.kind not in (Kind.REACTION, Kind.DELETE):
        return
    author = Principal(event.pubkey, nipoa.owner_of(event))
    if repo := store.repo(context.channel_id):
        context.permissions = RepoPermissions.of(author, repo, store)
    if event.kind == Kind.REPO:
        proposed = RepoState(Repo.parse(event))
        context.proposed_permissions = RepoPermissions.of(author, proposed, store)
    if event.kind == Kind.REPO and not context.permissions:
        context.repos_owned = sum(each.info.owner == event.pubkey for each in store.repos())


def _add_ticket(context: EventContext, store: Snapshot) -> None:
    """A late comment on a deleted ticket stays in its repository, with the deletion."""
    if not (id_ := tickets.ticket_of(context.event)):
        return
    ticket = store.event(id_)
    deletions = [] if ticket else store.referring_to(id_, Kind.DELETE)
    trace = store.event(deletions[0].id) if deletions else ticket
    if trace and is_repo(trace.channel):
        context.target, context.channel_id = ticket, trace.channel


def _add_previous(context: EventContext, store: Snapshot) -> None:
    event = context.event
    if event.kind == Kind.REACTION:
        context.slot = f"{reactions.target_of(event)}:{reactions.emoji_of(event)}"
    if context.slot is not None:
        event_in_slot = store.event_in_slot(event.kind, event.pubkey, context.slot)
        context.previous = event_in_slot.event if event_in_slot else None
    elif event.kind == Kind.CANVAS:
        context.previous = store.newest(context.channel_id, Kind.CANVAS)


def _add_files(context: EventContext, store: Snapshot) -> None:
    for sha256 in media.files_linked_by(context.event):
        if blob := visibility.fetchable(context.event.pubkey, sha256, store):
            context.files[sha256] = blob
