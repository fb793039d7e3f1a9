"""What announcing, deleting or pushing to a repository changes."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from buzz_core.protocol.chat.system import SystemEventType, SystemReport
from buzz_core.protocol.git.repos import (
    BRANCHES_AND_TAGS,
    USUAL_DEFAULTS,
    Refs,
    RepoName,
    short_name,
)
from buzz_core.protocol.kinds import Kind
from relay.effects import repo_posts
from relay.refusal import restricted
from relay.state import repo_place
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext

_NAMED_IN_A_LINE = 3


def announce(context: EventContext, write: WriteContext) -> None:
    before, after = context.permissions, context.proposed_permissions
    assert after, "an announcement has been parsed"
    write.put_state(after.repo)
    if before is None:
        empty = Refs(USUAL_DEFAULTS[0], {})
        write.emit(empty.record(after.repo.info.id, write.actor), context.channel_id)
    is_new_here = not before or before.repo.deleted or before.channel != after.channel
    if after.channel and is_new_here:
        repo_posts.post_repo_added(after.repo.info, after.channel, context.event, write)


def after_deletion(context: EventContext, write: WriteContext) -> None:
    """Until it is erased, the code comes back if its owner announces it again."""
    if not (context.permissions and context.target):
        return
    if context.target.event.kind == Kind.REPO:
        record = write.relay_record(Kind.REPO_REFS, context.permissions.repo.info.id)
        if context.permissions.is_agent and record and Refs.parse(record).commits:
            raise restricted(
                "an agent cannot delete a repository that has branches or tags; "
                "ask a person who maintains it to delete those first"
            )
        write.put_state(replace(context.permissions.repo, deleted=True))
    if context.permissions.channel:
        repo_posts.delete_posts_about(
            context.target.event, context.channel_id, context.permissions.channel, write
        )


def record_refs(
    name: RepoName, refs: Refs, changes: Mapping[str, SystemEventType], write: WriteContext
) -> None:
    """Publish the refs, and post a line in the channel for each type of change in `changes`."""
    state = write.store.repo(repo_place(name.id))
    if not state or state.deleted or state.info.name != name:
        return
    repo = state.info
    refs = refs.truncated()
    record = write.relay_record(Kind.REPO_REFS, repo.id)
    if not record or Refs.parse(record) != refs:
        write.emit(refs.record(repo.id, write.actor), repo_place(repo.id))
    if not repo.channel:
        return
    lines: defaultdict[SystemEventType, list[str]] = defaultdict(list)
    # The default branch comes first, so that it is never among the unnamed rest.
    for ref in sorted(changes, key=lambda ref: (ref != refs.head, ref not in USUAL_DEFAULTS, ref)):
        if ref.startswith(BRANCHES_AND_TAGS) or changes[ref] is not SystemEventType.REPO_PUSHED:
            lines[changes[ref]].append(short_name(ref))
    for event_type, names in lines.items():
        summary = ", ".join(names[:_NAMED_IN_A_LINE])
        if rest := names[_NAMED_IN_A_LINE:]:
            summary += f" and {len(rest)} more"
        report = SystemReport(event_type, write.actor, repo=repo.id, refs=summary)
        write.emit(report.post(repo.channel), repo.channel)
