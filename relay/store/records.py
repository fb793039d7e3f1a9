"""What every store does alike: the state beside the events, kept as JSON records, and the audit."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import Any, TypeVar

import msgspec

from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.people.members import Role
from relay import audit
from relay.audit import AuditLink
from relay.state import (
    Blob,
    ChannelState,
    Directory,
    Invite,
    RepoState,
    Roster,
    StoredEvent,
    repo_place,
)
from relay.store import Record
from relay.workflows.state import RunState, StoredWorkflow

T = TypeVar("T")

# Indexed beside an event's own tags, whose names are always one letter.
READER, FILE = "reader", "file"
MAX_BUFFERED = 1000
_SHAPES: dict[str, Any] = {
    "bans": frozenset[str],
    "blob": Blob,
    "channel": ChannelState,
    "claim": str,
    "cleanup": str,
    "dm": str,
    "invite": Invite,
    "owner": str,
    "repo": RepoState,
    "roster": dict[str, Role],
    "run": RunState,
    "version": int,
    "workflow": StoredWorkflow,
}


class RecordReader(ABC):
    def __init__(self) -> None:
        self._channels: dict[str, ChannelState | None] = {}

    @abstractmethod
    def records(self, sort: str | None = None) -> Iterator[Record]: ...

    @abstractmethod
    def _value(self, sort: str, key: str) -> bytes | None: ...

    def directory(self) -> Directory:
        channels = {state.info.id: state for state in self._all("channel", ChannelState)}
        repos = {repo_place(state.info.id): state for state in self.repos()}
        return Directory(channels, self.owners(), self.roster(), self.version(), repos, self.bans())

    def channel(self, channel_id: str) -> ChannelState | None:
        if channel_id not in self._channels:
            self._channels[channel_id] = self._one("channel", channel_id, ChannelState)
        return self._channels[channel_id]

    def repo(self, place: str) -> RepoState | None:
        return self._one("repo", place, RepoState)

    def repos(self) -> list[RepoState]:
        return self._all("repo", RepoState)

    def dm_between(self, participants: Collection[str]) -> str | None:
        return self._one("dm", " ".join(sorted(participants)), str)

    def owner_of(self, agent: str) -> str | None:
        return self._one("owner", agent, str)

    def owners(self) -> dict[str, str]:
        return {x.key: msgspec.json.decode(x.value, type=str) for x in self.records("owner")}

    def roster(self) -> Roster:
        return self._one("roster", "", dict[str, Role]) or {}

    def bans(self) -> frozenset[str]:
        return self._one("bans", "", frozenset[str]) or frozenset()

    def is_banned(self, key: str) -> bool:
        bans = self.bans()
        return bool(bans) and (key in bans or self.owner_of(key) in bans)

    def invite_used_by(self, key: str) -> Invite | None:
        digest = self._one("claim", key, str)
        return self.invite(digest) if digest else None

    def version(self) -> int:
        return self._one("version", "", int) or 0

    def invite(self, digest: str) -> Invite | None:
        return self._one("invite", digest, Invite)

    def invites(self) -> list[Invite]:
        return self._all("invite", Invite)

    def blob(self, sha256: str) -> Blob | None:
        return self._one("blob", sha256, Blob)

    def cleanup_token(self) -> str | None:
        return self._one("cleanup", "", str)

    def erased_files(self) -> list[str]:
        return [each.key for each in self.records("erased_file")]

    def needs_upgrade(self) -> bool:
        return self._value("upgrade", "") is not None

    def workflow(self, id_: str) -> StoredWorkflow | None:
        return self._one("workflow", id_, StoredWorkflow)

    def workflows(self) -> list[StoredWorkflow]:
        return self._all("workflow", StoredWorkflow)

    def run(self, id_: str) -> RunState | None:
        return self._one("run", id_, RunState)

    def runs(self) -> list[RunState]:
        return self._all("run", RunState)

    def _one(self, sort: str, key: str, shape: type[T]) -> T | None:
        value = self._value(sort, key)
        return None if value is None else msgspec.json.decode(value, type=shape)

    def _all(self, sort: str, shape: type[T]) -> list[T]:
        return [msgspec.json.decode(each.value, type=shape) for each in self.records(sort)]


class RecordWriter(RecordReader):
    _last_link: AuditLink | None
    _links: list[AuditLink]
    """The audit links that `flush` has yet to write."""
    _records_put = 0

    @abstractmethod
    def put_record(self, record: Record) -> None: ...

    @abstractmethod
    def flush(self) -> None: ...

    @abstractmethod
    def _drop(self, sort: str, key: str) -> None: ...

    @property
    def writes(self) -> int:
        # Every write is a record or is audited. Rows leaving a buffer are an earlier job's writes.
        return self._records_put + (self._last_link.seq if self._last_link else 0)

    def audit(self, action: str, actor: str, subject: str, detail: str) -> None:
        keys = bytes.fromhex(actor), bytes.fromhex(subject)
        self.put_link(
            audit.link(self._last_link, int(time.time()), str(action), *keys, str(detail))
        )

    def put_link(self, link: AuditLink) -> None:
        self._last_link = link
        self._links.append(link)
        if len(self._links) >= MAX_BUFFERED:
            self.flush()

    def put_channel(self, state: ChannelState) -> None:
        self._channels[state.info.id] = state
        self._put_in_directory("channel", state.info.id, state)
        if state.info.participants:
            self._put("dm", " ".join(sorted(state.info.participants)), state.info.id)

    def put_repo(self, state: RepoState) -> None:
        self._put_in_directory("repo", repo_place(state.info.id), state)

    def put_owner(self, agent: str, owner: str) -> None:
        self._put("owner", agent, owner)

    def put_roster(self, roster: Roster) -> None:
        self._put_in_directory("roster", "", roster)

    def put_bans(self, keys: frozenset[str]) -> None:
        self._put_in_directory("bans", "", sorted(keys))

    def put_claim(self, key: str, digest: str) -> None:
        self._put("claim", key, digest)

    def put_invite(self, invite: Invite) -> None:
        self._put("invite", invite.digest, invite)

    def drop_invite(self, digest: str) -> None:
        self._drop("invite", digest)

    def put_blob(self, blob: Blob) -> None:
        self._put("blob", blob.sha256, blob)

    def drop_blob(self, sha256: str) -> None:
        self._drop("blob", sha256)
        self._put("erased_file", sha256, None)

    def drop_erased_file(self, sha256: str) -> None:
        self._drop("erased_file", sha256)

    def drop_repo(self, place: str) -> None:
        self._drop("repo", place)
        self._put("version", "", self.version() + 1)

    def put_cleanup_token(self, token: str | None) -> None:
        if token:
            self._put("cleanup", "", token)
        else:
            self._drop("cleanup", "")

    def mark_upgraded(self) -> None:
        self._drop("upgrade", "")

    def put_workflow(self, entry: StoredWorkflow) -> None:
        self._put("workflow", entry.workflow.id, entry)

    def drop_workflow(self, id_: str) -> None:
        self._drop("workflow", id_)

    def put_run(self, run_state: RunState) -> None:
        self._put("run", run_state.run.id, run_state)

    def drop_run(self, id_: str) -> None:
        self._drop("run", id_)

    def _put_in_directory(self, sort: str, key: str, value: object) -> None:
        self._put(sort, key, value)
        self._put("version", "", self.version() + 1)

    def _put(self, sort: str, key: str, value: object) -> None:
        self._records_put += 1
        self.put_record(Record(sort, key, msgspec.json.encode(value)))


def check(sort: str, value: bytes) -> None:
    """Raise a `DecodeError` for a record from outside that the relay could not read back."""
    msgspec.json.decode(value, type=_SHAPES.get(sort, Any))


def indexed_tags(stored_event: StoredEvent, files: Collection[str]) -> set[tuple[str, str]]:
    own = (tag for tag in stored_event.event.tags if len(tag) > 1 and len(tag[0]) == 1)
    return {
        *((tag[0], tag[1]) for tag in own if tag[0] != tags.CHANNEL),
        *((READER, key) for key in stored_event.readers or ()),
        *((FILE, sha256) for sha256 in files),
    }


def row_of(stored_event: StoredEvent) -> tuple[object, ...]:
    """The columns of `events` from `id` to `json`."""
    event, thread = stored_event.event, stored_event.thread
    return (
        bytes.fromhex(event.id),
        bytes.fromhex(event.pubkey),
        event.kind,
        event.created_at,
        stored_event.channel,
        stored_event.slot,
        None if stored_event.readers is None else " ".join(stored_event.readers),
        thread and thread.root,
        thread and thread.parent,
        stored_event.depth,
        stored_event.depth == 0 or (stored_event.depth == 1 and messages.is_broadcast(event)),
        False,
        event.to_json(),
    )


STORED_EVENT_COLUMNS = "e.json, e.channel, e.slot, e.readers, e.root, e.parent, e.depth"


def stored_event_from(
    event: bytes,
    channel: str,
    slot: str | None,
    readers: str | None,
    root: str | None,
    parent: str,
    depth: int,
) -> StoredEvent:
    keys = None if readers is None else tuple(readers.split())
    thread = Thread(root, parent) if root else None
    return StoredEvent(Event.from_json(event), channel, slot, keys, thread, depth)
