"""Erasing a deleted channel or repository, a batch of its events at a time."""

import time

from msgspec.structs import replace

from buzz_core.nostr import Event
from buzz_core.protocol import workflows
from buzz_core.protocol.channels import Channel
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.system import SystemEventType, SystemLine
from relay import limits
from relay.effects.write_context import WriteContext
from relay.git import channel_posts
from relay.git.repo_store import RepoStore
from relay.refusal import invalid
from relay.state import ChannelState, RepoState, is_repo

_BATCH = 200


def erase_now(place: str, change: WriteContext) -> None:
    """End the grace period."""
    if not (state := _deleted(place, change)):
        raise invalid("no deleted channel or repository has that id")
    _put(replace(state, erase_at=time.time()), change)


def advance(repo_store: RepoStore, place: str, change: WriteContext) -> None:
    """Start the grace period or, once that is over, erase some more."""
    state = _deleted(place, change)
    if state and not state.erase_at:
        _put(replace(state, erase_at=time.time() + limits.ERASE_AFTER_SECONDS), change)
    elif state and state.erase_at <= time.time():
        if isinstance(state, RepoState):
            # The code goes first, so that a new repository of this name gets none of it.
            repo_store.erase(state.info.name)
            _erase_from_repo(place, state, change)
        else:
            _erase_from_channel(state, change)


def _erase_from_channel(state: ChannelState, change: WriteContext) -> None:
    stored = change.store.stored_in(state.info.id, _BATCH)
    events = [each for each in stored if not _reports_deletion(each)]
    for event in events:
        change.erase(event)
        if event.kind == Kind.APPROVAL_REQUESTED:  # The approvers' inboxes have a copy.
            slot = workflows.digest_of(event.value("token") or "")
            if record := change.own_record(Kind.WORKFLOW_GATE, slot):
                change.erase(record)
    if not events:
        _put(ChannelState(Channel(state.info.id, ""), {}, deleted=True, erased=True), change)
        change.request_cleanup()


def _erase_from_repo(place: str, state: RepoState, change: WriteContext) -> None:
    channel = change.store.channel(state.info.channel) if state.info.channel else None
    events = change.store.stored_in(place, _BATCH)
    for event in events:
        if channel:
            channel_posts.take_back(event, place, channel, change)
        change.erase(event)
    if not events:
        change.store.drop_repo(place)
        change.outcome.erased_repo = place
        change.request_cleanup()


def _reports_deletion(event: Event) -> bool:
    """The line that reports the deletion stays: it tells an import that the id is taken."""
    line = SystemLine.parse(event) if event.kind == Kind.SYSTEM else None
    return line is not None and line.report.type is SystemEventType.CHANNEL_DELETED


def _deleted(place: str, change: WriteContext) -> ChannelState | RepoState | None:
    state = change.store.repo(place) if is_repo(place) else change.store.channel(place)
    is_erased = isinstance(state, ChannelState) and state.erased
    return state if state and state.deleted and not is_erased else None


def _put(state: ChannelState | RepoState, change: WriteContext) -> None:
    if isinstance(state, RepoState):
        change.store.put_repo(state)
        change.outcome.repo = state
    else:
        change.store.put_channel(state)
        change.outcome.channel = state
