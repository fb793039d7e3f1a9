"""What an accepted event changes. All of it is written in the event's own transaction."""

from collections.abc import Callable

from buzz_core.protocol.kinds import DM_COMMAND_KINDS, GIT_KINDS, Kind
from relay.effects import archived_identities, bans, channels, content, dms, jobs, repo_posts, repos
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext

EFFECTS: dict[int, Callable[[EventContext, WriteContext], None]] = {
    **dict.fromkeys(GIT_KINDS, repo_posts.post_ticket_activity),
    Kind.REPO: repos.announce,
    Kind.DELETE: repos.after_deletion,
    Kind.MODERATE: channels.report_deletion,
    Kind.CREATE_CHANNEL: channels.create,
    Kind.EDIT_CHANNEL: channels.edit,
    Kind.DELETE_CHANNEL: channels.delete,
    Kind.JOIN: channels.add_member,
    Kind.ADD_MEMBER: channels.add_member,
    Kind.LEAVE: channels.remove_member,
    Kind.REMOVE_MEMBER: channels.remove_member,
    Kind.JOB_CANCEL: jobs.cancel_children,
    Kind.JOB_ERROR: jobs.cancel_children,
    Kind.OPEN_DM: dms.open_,
    Kind.EXTEND_DM: dms.extend,
    Kind.HIDE_DM: dms.hide,
    Kind.MANAGED_AGENT: lambda context, write: bans.ban_if_deleted(context.event, write),
    Kind.ARCHIVE_IDENTITY: archived_identities.handle_command,
    Kind.UNARCHIVE_IDENTITY: archived_identities.handle_command,
}


def apply(context: EventContext, write: WriteContext) -> None:
    """Store an accepted event, run the effect of its kind, and queue it for delivery."""
    stored_event = content.store(context, write, context.files)
    if stored_event is None:
        write.outcome.message = "duplicate:"
        return
    if effect := EFFECTS.get(context.event.kind):
        effect(context, write)
    channels.record_activity(context, write)
    if context.event.kind not in DM_COMMAND_KINDS:
        write.outcome.deliveries.append(stored_event)
