"""Erasing a deleted channel or repository, a batch of its events at a time."""

import time

from msgspec.structs import replace

from buzz_core.nostr import Event
from buzz_core.protocol import workflows
from buzz_core.protocol.chat.channels import Channel
from buzz_core.protocol.chat.system import SystemEventType, SystemLine
from buzz_core.protocol.kinds import Kind
from relay import limits
from relay.effects import repo_posts
from relay.git.repo_store import RepoStore
from relay.refusal import invalid
from relay.state import ChannelState, RepoState, is_repo
from relay.write.write_context import WriteContext

_BATCH = 200


def erase_now(place: str, write: WriteContext) -> None:
    """End the grace period."""
    if not (state := _deleted(place, write)):
        raise invalid("no deleted channel or repository has that id")
    write.put_state(replace(state, erase_at=time.time()))


def advance(repo_store: RepoStore, place: str, write: WriteContext) -> None:
    """Start the grace period or, once that is over, erase some more."""
    state = _deleted(place, write)
    if state and not state.erase_at:
        write.put_state(replace(state, erase_at=time.time() + limits.ERASE_AFTER_SECONDS))
    elif state and state.erase_at <= time.time():
        if isinstance(state, RepoState):
            # The code goes first, so that a new repository of this name gets none of it.
            repo_store.erase(state.info.name)
            _erase_from_repo(place, state, write)
        else:
            _erase_from_channel(state, write)


def _erase_from_channel(state: ChannelState, write: WriteContext) -> None:
    stored = write.store.stored_in(state.info.id, _BATCH)
    events = [each for each in stored if not _reports_deletion(each)]
    for event in events:
        write.erase(event)
        if event.kind == Kind.APPROVAL_REQUESTED:  # The approvers' inboxes have a copy.
            slot = workflows.digest_of(event.value("token") or "")
            if record := write.relay_record(Kind.WORKFLOW_GATE, slot):
                write.erase(record)
    if not events:
        if huddle := write.store.huddle(state.info.id):
            write.outcome.huddle = replace(huddle, ended=True)
        write.store.drop_huddles_of(state.info.id)
        write.put_state(ChannelState(Channel(state.info.id, ""), {}, deleted=True, erased=True))
        write.request_cleanup()


def _erase_from_repo(place: str, state: RepoState, write: WriteContext) -> None:
    channel = write.store.channel(state.info.channel) if state.info.channel else None
    events = write.store.stored_in(place, _BATCH)
    for event in events:
        if channel:
            repo_posts.delete_posts_about(event, place, channel, write)
        write.erase(event)
    if not events:
        write.store.drop_repo(place)
        write.outcome.erased_repo = place
        write.request_cleanup()


def _reports_deletion(event: Event) -> bool:
    """The line that reports the deletion stays: it tells an import that the id is taken."""
    line = SystemLine.parse(event) if event.kind == Kind.SYSTEM else None
    return line is not None and line.report.type is SystemEventType.CHANNEL_DELETED


def _deleted(place: str, write: WriteContext) -> ChannelState | RepoState | None:
    state = write.store.repo(place) if is_repo(place) else write.store.channel(place)
    is_erased = isinstance(state, ChannelState) and state.erased
    return state if state and state.deleted and not is_erased else None
