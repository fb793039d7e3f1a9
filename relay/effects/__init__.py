"""What an accepted event changes. All of it is written in the event's own transaction."""

from collections.abc import Callable

from buzz_core.nostr import Event
from buzz_core.protocol.kinds import (
    DM_COMMAND_KINDS,
    GIT_KINDS,
    MESSAGE_KINDS,
    MODERATION_COMMAND_KINDS,
    ROSTER_COMMAND_KINDS,
    Kind,
)
from relay.effects import (
    archived_identities,
    channels,
    content,
    dms,
    huddles,
    jobs,
    moderation_log,
    repo_posts,
    reports,
    repos,
    restrictions,
    roster,
)
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext


def _after_deletion(context: EventContext, write: WriteContext) -> None:
    repos.after_deletion(context, write)
    if context.own_agent and context.target and context.target.event.kind in MESSAGE_KINDS:
        channels.report_deletion(context, write)  # Or the agent would seem to have taken it back.


def _after_moderation(context: EventContext, write: WriteContext) -> None:
    channels.report_deletion(context, write)
    if context.is_by_moderator and context.target and not context.own_agent:
        target, channel = context.target.event, context.channel_id
        if target.pubkey != write.actor:
            moderation_log.record(
                context.event,
                "delete_message",
                write,
                key=target.pubkey,
                event=target.id,
                channel=channel,
            )


def _after_removal(context: EventContext, write: WriteContext) -> None:
    channels.remove_member(context, write)
    if context.is_by_moderator and write.actor not in (context.subject, context.subject_owner):
        key, channel = context.subject, context.channel_id
        moderation_log.record(context.event, "kick", write, key=key, channel=channel)


COMMANDS: dict[int, Callable[[Event, WriteContext], None]] = {
    **dict.fromkeys(ROSTER_COMMAND_KINDS, roster.handle_command),
    **dict.fromkeys(MODERATION_COMMAND_KINDS, restrictions.handle_command),
    Kind.RESOLVE_REPORT: reports.resolve,
    Kind.REPORT: reports.add,
    Kind.WORKSPACE_ICON: roster.set_icon,
}
"""The kinds that are acted on, and not stored. Each function checks who may."""

EFFECTS: dict[int, Callable[[EventContext, WriteContext], None]] = {
    **dict.fromkeys(GIT_KINDS, repo_posts.post_ticket_activity),
    Kind.REPO: repos.announce,
    Kind.DELETE: _after_deletion,
    Kind.MODERATE: _after_moderation,
    Kind.CREATE_CHANNEL: channels.create,
    Kind.EDIT_CHANNEL: channels.edit,
    Kind.DELETE_CHANNEL: channels.delete,
    Kind.JOIN: channels.add_member,
    Kind.ADD_MEMBER: channels.add_member,
    Kind.LEAVE: channels.remove_member,
    Kind.REMOVE_MEMBER: _after_removal,
    Kind.JOB_CANCEL: jobs.cancel_children,
    Kind.JOB_ERROR: jobs.cancel_children,
    Kind.HUDDLE_STARTED: huddles.start,
    Kind.HUDDLE_ENDED: huddles.end_by_creator,
    Kind.OPEN_DM: dms.open_,
    Kind.EXTEND_DM: dms.extend,
    Kind.HIDE_DM: dms.hide,
    Kind.MANAGED_AGENT: lambda context, write: restrictions.ban_if_deleted(context.event, write),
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
    if context.channel:
        huddles.follow_parent(context.channel, write)
    channels.record_activity(context, write)
    if context.event.kind not in DM_COMMAND_KINDS:
        write.outcome.deliveries.append(stored_event)
