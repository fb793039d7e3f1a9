"""What an accepted event changes. All of it is written in the event's own transaction."""

from collections.abc import Callable

from buzz_core.protocol.kinds import DM_COMMAND_KINDS, GIT_KINDS, Kind
from relay.effects import archived_identities, bans, channels, content, dms, jobs, repos
from relay.effects.write_context import WriteContext
from relay.git import channel_posts
from relay.write.event_context import EventContext

EFFECTS: dict[int, Callable[[EventContext, WriteContext], None]] = {
    **dict.fromkeys(GIT_KINDS, channel_posts.tell_of_ticket),
    Kind.REPO: repos.announce,
    Kind.DELETE: repos.follow_deletion,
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
    Kind.MANAGED_AGENT: lambda facts, change: bans.ban_if_deleted(facts.event, change),
    Kind.ARCHIVE_IDENTITY: archived_identities.obey,
    Kind.UNARCHIVE_IDENTITY: archived_identities.obey,
}


def apply(facts: EventContext, change: WriteContext) -> None:
    """Store an accepted event, run the effect of its kind, and queue it for delivery."""
    stored_event = content.store(facts, change, facts.files)
    if stored_event is None:
        change.outcome.message = "duplicate:"
        return
    if effect := EFFECTS.get(facts.event.kind):
        effect(facts, change)
    channels.note_activity(facts, change)
    if facts.event.kind not in DM_COMMAND_KINDS:
        change.outcome.deliveries.append(stored_event)
