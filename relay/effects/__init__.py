"""What an accepted event changes. All of it is written in the event's own transaction."""

from collections.abc import Callable

from buzz_core.protocol.kinds import DM_COMMAND_KINDS, GIT_KINDS, Kind
from relay.effects import bans, channels, content, dms, jobs, repos, retirement
from relay.effects.change import Change
from relay.facts import Facts
from relay.git import news

_COMMANDS: dict[int, Callable[[Facts, Change], None]] = {
    **dict.fromkeys(GIT_KINDS, news.tell_of_ticket),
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
    Kind.ARCHIVE_IDENTITY: retirement.obey,
    Kind.UNARCHIVE_IDENTITY: retirement.obey,
}


def apply(facts: Facts, change: Change) -> None:
    filed = content.store(facts, change, facts.files)
    if filed is None:
        change.outcome.message = "duplicate:"
        return
    if command := _COMMANDS.get(facts.event.kind):
        command(facts, change)
    channels.note_activity(facts, change)
    if facts.event.kind not in DM_COMMAND_KINDS:
        change.outcome.deliveries.append(filed)
