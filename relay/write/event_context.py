"""Look up, once, all that policy and effects need to know about a submitted event."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from buzz_core.nostr import Event, nipoa
from buzz_core.nostr.event import replacement_slot
from buzz_core.protocol import tags
from buzz_core.protocol.agents import jobs
from buzz_core.protocol.agents.jobs import Job, JobRequest
from buzz_core.protocol.chat import media, messages, reactions
from buzz_core.protocol.chat.channels import id_of_record
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.git import repos, tickets
from buzz_core.protocol.git.repos import Repo, RepoName
from buzz_core.protocol.kinds import (
    AMENDING_KINDS,
    ARCHIVE_COMMAND_KINDS,
    CHANNEL_KINDS,
    CHANNEL_STATE_KINDS,
    DM_COMMAND_KINDS,
    GIT_KINDS,
    JOB_KINDS,
    MEMBERSHIP_KINDS,
    MESSAGE_KINDS,
    TICKET_KINDS,
    Kind,
)
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import AddPolicy, Role
from relay.git.permissions import RepoPermissions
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
    """The author's role on the roster. Looked up only for archiving."""
    files: dict[str, Blob] = field(default_factory=dict)
    """The files that it links to and that its author may read. A link shares only those."""

    jobs: Sequence[Job] = ()
    """The job that it updates or is part of, and those above that."""
    job_cancellers: list[str | None] = field(default_factory=list)
    """Who asked for any of these, and the owners of their agents. They may cancel the job."""

    permissions: RepoPermissions | None = None
    """The author's permissions in the repository that it belongs to."""
    proposed_permissions: RepoPermissions | None = None
    """The author's permissions once this announcement is in force."""
    repos_owned: int = 0
    """Counted only for a new repository."""

    @property
    def role(self) -> Role | None:
        return self.role_of(self.event.pubkey)

    def role_of(self, key: str) -> Role | None:
        return self.channel.members.get(key) if self.channel else None

    def stored_event(self) -> StoredEvent:
        depth = self.target.depth + 1 if self.thread and self.target else 0
        # A reaction or deletion must not reveal a private event by naming it.
        inherited = self.target.readers if self.target else None
        readers = visibility.readers_of(self.event) if inherited is None else inherited
        return StoredEvent(self.event, self.channel_id, self.slot, readers, self.thread, depth)


def gather(event: Event, store: Snapshot) -> EventContext:
    context = EventContext(event, slot=replacement_slot(event))
    if event.kind in MESSAGE_KINDS:
        context.thread = Thread.of(event)
        context.target = store.event(context.thread.parent) if context.thread else None
    elif event.kind in AMENDING_KINDS or event.kind == Kind.VOTE:
        context.target = _target(event, store)
        if context.target and context.target.event.kind == Kind.JOB_REQUEST:
            context.jobs = stored_jobs.lineage(store, context.target.event.id)
    elif event.kind in MEMBERSHIP_KINDS or event.kind == Kind.USAGE:
        _add_subject(context, store)
    elif event.kind in ARCHIVE_COMMAND_KINDS:
        _add_subject(context, store)
        context.relay_role = store.roster().get(event.pubkey)
    elif event.kind in JOB_KINDS:
        _add_jobs(context, store)
    _add_channel(context, store)
    if event.kind in GIT_KINDS or (context.target and is_repo(context.target.channel)):
        _add_repo(context, store)
    _add_previous(context, store)
    for sha256 in media.files_linked_by(event):
        if blob := visibility.fetchable(event.pubkey, sha256, store):
            context.files[sha256] = blob
    return context


def _target(event: Event, store: Snapshot) -> StoredEvent | None:
    found = None
    if ids := tags.targets_of(event):
        found = store.event(ids[-1])
    elif event.kind == Kind.DELETE and (addresses := messages.addresses_deleted_by(event)):
        match addresses[0].split(":", 2):
            case [kind, author, slot] if kind.isdecimal() and len(kind) <= 5:
                found = store.event_in_slot(int(kind), author, slot)
    if found and found.event.pubkey != event.pubkey:
        return found if visibility.is_among_readers(event.pubkey, found, store) else None
    return found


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
