"""Rules for messages, and for what edits, deletes or reacts to them."""

from buzz_core.protocol import tags
from buzz_core.protocol.chat import diffs, media, messages, reactions
from buzz_core.protocol.chat.messages import MAX_THREAD_DEPTH, Thread
from buzz_core.protocol.kinds import CHANNEL_STATE_KINDS, FORUM_KINDS, Kind
from buzz_core.protocol.people.members import ADMIN_ROLES
from relay.policy import moderation
from relay.policy.access import NOT_AUTHORIZED, Rule
from relay.refusal import Refusal, conflict, duplicate, invalid
from relay.state import Blob
from relay.write.event_context import EventContext


def thread_is_valid(context: EventContext) -> Refusal | None:
    if context.thread is None:
        return None
    parent = context.target
    if parent is None or parent.channel != context.channel_id:
        return invalid("reply parent not found")
    root = parent.thread.root if parent.thread else parent.event.id
    if context.thread != Thread(root, parent.event.id):
        return invalid("root tag does not match thread ancestry")
    if parent.depth >= MAX_THREAD_DEPTH:
        return invalid(f"thread is deeper than {MAX_THREAD_DEPTH}")
    return None


def attachments_exist(context: EventContext) -> Refusal | None:
    for claim in media.attachments_of(context.event):
        if claim.poster and not _is_picture(context.files.get(claim.poster)):
            return invalid("imeta image must reference a stored picture, not a video")
        blob = context.files.get(claim.sha256)
        if blob is None:
            return invalid(f"imeta references nonexistent blob: {claim.sha256}")
        if (claim.type, claim.size, claim.extension) != (blob.type, blob.size, blob.extension):
            return invalid("imeta m, size or url extension does not match the stored blob")
    return None


def diff_is_valid(context: EventContext) -> Refusal | None:
    problem = diffs.problem_with(context.event)
    return invalid(problem) if problem else None


def has_target(noun: str) -> Rule:
    def rule(context: EventContext) -> Refusal | None:
        found = context.target and context.target.channel == context.channel_id
        return None if found else invalid(f"{noun} target event not found")

    return rule


def has_one_target(noun: str) -> Rule:
    def rule(context: EventContext) -> Refusal | None:
        if len(tags.targets_of(context.event) + messages.addresses_deleted_by(context.event)) != 1:
            return invalid("must reference exactly one target")
        return has_target(noun)(context)

    return rule


def wrote_or_owns_target(context: EventContext) -> Refusal | None:
    wrote = context.target and context.target.event.pubkey == context.event.pubkey
    return None if wrote or context.own_agent else invalid("must be event author")


def edits_an_original(context: EventContext) -> Refusal | None:
    is_edit = context.target and context.target.event.kind == Kind.EDIT
    return invalid("an edit must name the original message") if is_edit else None


def reasons_fit(context: EventContext) -> None:
    moderation.check_reasons(context.event)


def may_moderate(context: EventContext) -> Refusal | None:
    if context.target and context.target.event.kind in CHANNEL_STATE_KINDS:
        return invalid(NOT_AUTHORIZED)
    if context.role in ADMIN_ROLES or context.is_by_moderator:
        return None
    if messages.gives_public_reason(context.event):
        return invalid(NOT_AUTHORIZED)
    return wrote_or_owns_target(context)


def reaction_is_new(context: EventContext) -> Refusal | None:
    if len(context.event.content) > reactions.MAX_EMOJI_CHARACTERS:
        return invalid(f"reaction exceeds {reactions.MAX_EMOJI_CHARACTERS} characters")
    return duplicate("reaction already exists") if context.previous else None


def vote_is_valid(context: EventContext) -> Refusal | None:
    if context.target and context.target.event.kind not in FORUM_KINDS:
        return invalid("vote target must be a forum post or comment")
    if context.event.content not in (reactions.UP, reactions.DOWN):
        return invalid("a vote is + or -")
    return None


def canvas_is_current(context: EventContext) -> Refusal | None:
    stale = tags.is_stale_revision(context.event, context.previous)
    return conflict("canvas changed since it was loaded") if stale else None


def _is_picture(blob: Blob | None) -> bool:
    return blob is not None and blob.type in media.PICTURES
