"""What announcing, deleting or pushing to a repository changes."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.repos import BRANCHES_AND_TAGS, USUAL_DEFAULTS, Refs, RepoName, short_name
from buzz_core.protocol.system import SystemEventType, SystemReport
from relay.effects.write_context import WriteContext
from relay.git import channel_posts
from relay.refusal import restricted
from relay.state import RepoState, place_of
from relay.write.event_context import EventContext

_NAMED_IN_A_LINE = 3


def announce(facts: EventContext, change: WriteContext) -> None:
    before, after = facts.rights, facts.proposed_rights
    assert after, "an announcement has been parsed"
    _put(after.repo, change)
    if before is None:
        change.emit(
            Refs(USUAL_DEFAULTS[0], {}).record(after.repo.info.id, change.actor), facts.channel_id
        )
    is_new_here = not before or before.repo.deleted or before.channel != after.channel
    if after.channel and is_new_here:
        channel_posts.tell_of_repo(after.repo.info, after.channel, facts.event, change)


def follow_deletion(facts: EventContext, change: WriteContext) -> None:
    """Until it is erased, the code comes back if its owner announces it again."""
    if not (facts.rights and facts.target):
        return
    if facts.target.event.kind == Kind.REPO:
        record = change.own_record(Kind.REPO_REFS, facts.rights.repo.info.id)
        if facts.rights.is_agent and record and Refs.parse(record).commits:
            raise restricted(
                "an agent cannot delete a repository that has branches or tags; "
                "ask a person who maintains it to delete those first"
            )
        _put(replace(facts.rights.repo, deleted=True), change)
    if facts.rights.channel:
        channel_posts.take_back(facts.target.event, facts.channel_id, facts.rights.channel, change)


def record_refs(
    name: RepoName, refs: Refs, deeds: Mapping[str, SystemEventType], change: WriteContext
) -> None:
    """Publish the refs, and post a line in the channel for each type of change in `changes`."""
    state = change.store.repo(place_of(name.id))
    if not state or state.deleted or state.info.name != name:
        return
    repo = state.info
    refs = refs.listed()
    record = change.own_record(Kind.REPO_REFS, repo.id)
    if not record or Refs.parse(record) != refs:
        change.emit(refs.record(repo.id, change.actor), place_of(repo.id))
    if not repo.channel:
        return
    lines: defaultdict[SystemEventType, list[str]] = defaultdict(list)
    # The default branch comes first, so that it is never among the unnamed rest.
    for ref in sorted(deeds, key=lambda ref: (ref != refs.head, ref not in USUAL_DEFAULTS, ref)):
        if ref.startswith(BRANCHES_AND_TAGS) or deeds[ref] is not SystemEventType.REPO_PUSHED:
            lines[deeds[ref]].append(short_name(ref))
    for event_type, names in lines.items():
        summary = ", ".join(names[:_NAMED_IN_A_LINE])
        if rest := names[_NAMED_IN_A_LINE:]:
            summary += f" and {len(rest)} more"
        report = SystemReport(event_type, change.actor, repo=repo.id, refs=summary)
        change.emit(report.post(repo.channel), repo.channel)


def _put(state: RepoState, change: WriteContext) -> None:
    change.store.put_repo(state)
    change.outcome.repo = state
