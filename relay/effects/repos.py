"""What announcing, deleting or pushing to a repository changes."""

from collections.abc import Sequence

from msgspec.structs import replace

from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.repos import BRANCHES_AND_TAGS, Refs
from buzz_core.protocol.system import Happening, Report
from relay.effects.change import Change
from relay.facts import Facts
from relay.git import news
from relay.state import RepoState, place_of

DEFAULT_BRANCH = "refs/heads/main"

_NAMED_IN_A_LINE = 3


def announce(facts: Facts, change: Change) -> None:
    before, after = facts.rights, facts.proposed_rights
    assert after, "an announcement has been parsed"
    _put(after.repo, change)
    if before is None:
        change.emit(
            Refs(DEFAULT_BRANCH, {}).record(after.repo.info.id, change.actor), facts.channel_id
        )
    is_new_here = not before or before.repo.deleted or before.channel != after.channel
    if after.channel and is_new_here:
        news.tell_of_repo(after.repo.info, after.channel, facts.event, change)


def follow_deletion(facts: Facts, change: Change) -> None:
    """The code stays on disk, and comes back if its owner announces it again."""
    if not (facts.rights and facts.target):
        return
    if facts.target.event.kind == Kind.REPO:
        _put(replace(facts.rights.repo, deleted=True), change)
    if facts.rights.channel:
        news.take_back(facts.target.event, facts.channel_id, facts.rights.channel, change)


def record_refs(id_: str, refs: Refs, pushed: Sequence[str], change: Change) -> None:
    state = change.store.repo(place_of(id_))
    assert state, "a repository is never forgotten"
    repo = state.info
    refs, record = refs.listed(), change.own_record(Kind.REPO_REFS, repo.id)
    if not record or Refs.parse(record) != refs:
        change.emit(refs.record(repo.id, change.actor), place_of(repo.id))
    moved = sorted(ref.split("/", 2)[2] for ref in pushed if ref.startswith(BRANCHES_AND_TAGS))
    if moved and repo.channel:
        named, rest = moved[:_NAMED_IN_A_LINE], len(moved) - _NAMED_IN_A_LINE
        summary = ", ".join(named) + f" and {rest} more" * (rest > 0)
        report = Report(Happening.REPO_PUSHED, change.actor, repo=repo.id, refs=summary)
        change.emit(report.post(repo.channel), repo.channel)


def _put(state: RepoState, change: Change) -> None:
    change.store.put_repo(state)
    change.outcome.repo = state
