"""May this event be written? `RULES` lists each accepted kind with its rules, in order.

A rule is a pure function from an `EventContext` to a refusal or `None`. To add an event kind:

1. Add it to `Kind` in buzz_core/protocol/kinds.py. If it is stored in a channel, put it in
   `MESSAGE_KINDS`, `TIMELINE_KINDS` or `CHANNEL_KINDS`; each is part of the next. In
   `MESSAGE_KINDS`, `RECORD_KINDS` or `OPAQUE_CHANNEL_KINDS` it is accepted; the rest is optional.
2. List it in `RULES` below. Start a channel kind's rules with `*_POST`, or `*_MESSAGE` for a
   message: they check who may write there. `envelope.check` refuses any other stored kind.
3. If a rule needs something from the store, look that up in `relay.write.event_context.gather`.
4. If it changes more than the stored events, give it a function in `relay.effects.EFFECTS`.
5. If only some keys may read it, name them in `relay.read.visibility.readers_of`.
"""

from buzz_core.protocol.kinds import (
    ARCHIVE_COMMAND_KINDS,
    JOB_UPDATE_KINDS,
    MESSAGE_KINDS,
    OPAQUE_CHANNEL_KINDS,
    RECORD_KINDS,
    STATUS_KINDS,
    Kind,
)
from relay.policy import access, channels, content, huddles, jobs, records, repos
from relay.policy.access import Rule
from relay.write.event_context import EventContext

_IN_CHANNEL: tuple[Rule, ...] = (access.names_channel, access.can_reach, access.not_archived)
_POST: tuple[Rule, ...] = (*_IN_CHANNEL, access.not_guest)
_MESSAGE: tuple[Rule, ...] = (*_POST, content.thread_is_valid, content.attachments_exist)

RULES: dict[int, tuple[Rule, ...]] = {
    **dict.fromkeys(RECORD_KINDS, ()),
    Kind.REPO: (repos.may_announce,),
    **dict.fromkeys((Kind.ISSUE, Kind.PATCH, Kind.NOTE), (repos.may_contribute,)),
    Kind.PULL: (repos.may_contribute, repos.pull_has_a_tip),
    Kind.PULL_UPDATE: (repos.may_contribute, repos.may_change_ticket, repos.pull_has_a_tip),
    **dict.fromkeys(STATUS_KINDS, (repos.may_contribute, repos.may_change_ticket)),
    Kind.ADD_POLICY: (records.add_policy_is_valid,),
    Kind.MEMORY: (records.memory_is_valid,),
    **dict.fromkeys(ARCHIVE_COMMAND_KINDS, (records.may_archive,)),
    Kind.PERSONA: (records.persona_is_valid,),
    Kind.TEAM_CATALOG: (records.team_catalog_is_valid,),
    Kind.PROJECT: (records.project_is_valid,),
    Kind.PRIVATE_REMINDER: (records.reminder_is_valid,),
    Kind.USAGE: (records.usage_goes_to_owner,),
    **dict.fromkeys(OPAQUE_CHANNEL_KINDS, _POST),
    **dict.fromkeys(MESSAGE_KINDS, _MESSAGE),
    Kind.DIFF: (*_MESSAGE, content.diff_is_valid),
    Kind.VOTE: (*_POST, content.has_one_target("vote"), content.vote_is_valid),
    Kind.EDIT: (
        *_POST,
        content.has_one_target("edit"),
        content.wrote_or_owns_target,
        content.edits_an_original,
        jobs.keeps_job_history,
        content.attachments_exist,
    ),
    Kind.MODERATE: (
        *_IN_CHANNEL,
        content.has_one_target("delete"),
        content.may_moderate,
        content.reasons_fit,
        jobs.keeps_job_history,
    ),
    Kind.DELETE: (
        content.has_one_target("delete"),
        access.can_reach,
        access.not_archived,
        content.wrote_or_owns_target,
        content.reasons_fit,
        records.says_if_it_deletes_a_reminder,
        repos.may_delete,
        jobs.keeps_job_history,
    ),
    Kind.REACTION: (
        content.has_target("reaction"),
        access.can_reach,
        access.not_archived,
        access.not_guest,
        repos.may_contribute,
        content.reaction_is_new,
    ),
    Kind.JOB_REQUEST: (*_POST, jobs.request_is_valid, jobs.fits_its_parent),
    **dict.fromkeys(JOB_UPDATE_KINDS, (*_POST, jobs.update_is_allowed)),
    **dict.fromkeys((Kind.WORKFLOW, Kind.MASKED_WORKFLOW), _POST),
    # These name no channel. `relay.workflows.commands` checks them against their workflow.
    **dict.fromkeys((Kind.RUN_WORKFLOW, Kind.GRANT_APPROVAL, Kind.DENY_APPROVAL), ()),
    Kind.WORKFLOW_SECRET: (),
    Kind.HUDDLE_STARTED: (*_POST, huddles.names_a_room, huddles.start_is_valid),
    Kind.HUDDLE_ENDED: (*_POST, huddles.names_a_room, huddles.may_end),
    Kind.CANVAS: (*_POST, content.canvas_is_current),
    Kind.CREATE_CHANNEL: (access.names_channel, channels.is_new, channels.fields_fit),
    Kind.EDIT_CHANNEL: (
        access.names_channel,
        access.can_reach,
        access.not_guest,
        channels.may_edit,
        huddles.room_stays_within_its_parent,
        channels.fields_fit,
    ),
    Kind.DELETE_CHANNEL: (*_IN_CHANNEL, channels.owns),
    Kind.JOIN: (access.names_channel, channels.may_join, access.not_archived),
    Kind.ADD_MEMBER: (
        *_POST,
        channels.not_a_dm,
        channels.may_assign_role,
        channels.agent_grants_no_more_than_it_has,
        channels.subject_consents,
        huddles.room_stays_within_its_parent,
    ),
    Kind.REMOVE_MEMBER: (*_IN_CHANNEL, channels.not_a_dm, channels.may_remove, content.reasons_fit),
    Kind.LEAVE: (*_IN_CHANNEL, channels.not_a_dm, channels.may_remove),
    Kind.OPEN_DM: (channels.may_open_dm,),
    Kind.EXTEND_DM: (channels.is_in_dm, channels.may_extend_dm),
    Kind.HIDE_DM: (channels.is_in_dm,),
}


def check(context: EventContext) -> None:
    for rule in RULES[context.event.kind]:
        if refusal := rule(context):
            raise refusal
