"""May this event be written? Each rule is a pure function that returns a refusal or nothing."""

from collections.abc import Callable

from buzz_core.nostr import Event
from buzz_core.nostr.event import is_ephemeral, replacement_slot
from buzz_core.protocol import canvas, diffs, members, messages, reactions, tags
from buzz_core.protocol.channels import Changes
from buzz_core.protocol.kinds import FORUM_KINDS, GLOBAL_KINDS, RELAY_ONLY_KINDS, Kind
from buzz_core.protocol.members import ADMIN_ROLES, AddPolicy, Role
from buzz_core.protocol.messages import MAX_THREAD_DEPTH, Thread
from relay import limits
from relay.facts import Facts
from relay.refusal import Refusal, conflict, duplicate, invalid, restricted
from relay.state import ChannelState
from relay.visibility import can_enter

Rule = Callable[[Facts], Refusal | None]

_NOT_AUTHORIZED = "actor not authorized"
_NOT_A_MEMBER = "not a channel member"


def check_envelope(event: Event, sender: str, now: float) -> None:
    """Apply the rules that need no stored state, cheapest first."""
    if event.pubkey != sender:
        raise invalid("event pubkey does not match authenticated identity")
    if event.kind in RELAY_ONLY_KINDS:
        raise restricted("relay-only kind")
    if not is_ephemeral(event.kind):
        if event.kind not in _RULES:
            raise restricted("unknown event kind")
        if abs(event.created_at - now) > limits.CLOCK_DRIFT_SECONDS:
            raise invalid("event timestamp too far from server time")
    if len(event.tags) > limits.TAGS:
        raise invalid(f"more than {limits.TAGS} tags")
    if len(event.content.encode()) > limits.CONTENT_BYTES:
        raise invalid(f"content exceeds {limits.CONTENT_BYTES} bytes")
    if len((replacement_slot(event) or "").encode()) > limits.SLOT_BYTES:
        raise invalid(f"d tag exceeds {limits.SLOT_BYTES} bytes")
    if not event.is_authentic():
        raise invalid("invalid schnorr signature")


def check_signal(event: Event, channel: ChannelState | None) -> None:
    """An ephemeral event that names a channel needs the right to post there."""
    facts = Facts(event, tags.channel_of(event) or "", channel)
    if facts.channel_id and (refusal := _can_reach(facts) or _not_guest(facts)):
        raise refusal


def check(facts: Facts) -> None:
    for rule in _RULES[facts.event.kind]:
        if refusal := rule(facts):
            raise refusal


def _names_channel(facts: Facts) -> Refusal | None:
    return None if facts.channel_id else invalid("channel-scoped events must include an h tag")


def _can_reach(facts: Facts) -> Refusal | None:
    if facts.channel_id and not can_enter(facts.event.pubkey, facts.channel):
        return restricted(_NOT_A_MEMBER)
    return None


def _not_archived(facts: Facts) -> Refusal | None:
    archived = facts.channel and facts.channel.info.archived
    return invalid("channel is archived") if archived else None


def _not_guest(facts: Facts) -> Refusal | None:
    return restricted("only members can post in this channel") if facts.role is Role.GUEST else None


def _thread_is_sound(facts: Facts) -> Refusal | None:
    if facts.thread is None:
        return None
    if facts.target is None or facts.target.channel != facts.channel_id:
        return invalid("reply parent not found")
    if Thread.answering(facts.target.event) != facts.thread:
        return invalid("root tag does not match thread ancestry")
    if facts.target.depth >= MAX_THREAD_DEPTH:
        return invalid(f"thread is deeper than {MAX_THREAD_DEPTH}")
    return None


def _diff_is_sound(facts: Facts) -> Refusal | None:
    problem = diffs.problem_with(facts.event)
    return invalid(problem) if problem else None


def _has_target(noun: str) -> Rule:
    def rule(facts: Facts) -> Refusal | None:
        found = facts.target and facts.target.channel == facts.channel_id
        return None if found else invalid(f"{noun} target event not found")

    return rule


def _has_one_target(facts: Facts) -> Refusal | None:
    named = tags.targets_of(facts.event) + messages.addresses_deleted_by(facts.event)
    return None if len(named) == 1 else invalid("must reference exactly one target")


def _wrote_target(facts: Facts) -> Refusal | None:
    wrote = facts.target and facts.target.event.pubkey == facts.event.pubkey
    return None if wrote else invalid("must be event author")


def _may_moderate(facts: Facts) -> Refusal | None:
    if facts.target and facts.target.event.kind in RELAY_ONLY_KINDS - {Kind.SYSTEM}:
        return invalid(_NOT_AUTHORIZED)
    if facts.role in ADMIN_ROLES:
        return None
    if messages.gives_public_reason(facts.event):
        return invalid(_NOT_AUTHORIZED)
    return _wrote_target(facts)


def _reaction_is_new(facts: Facts) -> Refusal | None:
    if len(facts.event.content) > reactions.MAX_EMOJI_CHARACTERS:
        return invalid(f"reaction exceeds {reactions.MAX_EMOJI_CHARACTERS} characters")
    return duplicate("reaction already exists") if facts.previous else None


def _vote_is_sound(facts: Facts) -> Refusal | None:
    if facts.target and facts.target.event.kind not in FORUM_KINDS:
        return invalid("vote target must be a forum post or comment")
    if facts.event.content not in (reactions.UP, reactions.DOWN):
        return invalid("a vote is + or -")
    return None


def _canvas_is_current(facts: Facts) -> Refusal | None:
    stale = canvas.is_stale(facts.event, facts.previous)
    return conflict("canvas changed since it was loaded") if stale else None


def _channel_is_new(facts: Facts) -> Refusal | None:
    if not tags.is_channel_id(facts.channel_id):
        return invalid("the h tag must be a lowercase UUID")
    return duplicate("channel already exists") if facts.channel else None


def _may_edit_channel(facts: Facts) -> Refusal | None:
    changes = Changes.parse(facts.event)
    if changes == Changes():
        return invalid("no channel field to change")
    if changes.archived is not False and (refusal := _not_archived(facts)):
        return refusal
    if facts.role is None or (changes.needs_admin and facts.role not in ADMIN_ROLES):
        return invalid(_NOT_AUTHORIZED)
    return None


def _owns_channel(facts: Facts) -> Refusal | None:
    return None if facts.role is Role.OWNER else invalid(_NOT_AUTHORIZED)


def _may_join(facts: Facts) -> Refusal | None:
    if facts.channel and not facts.channel.deleted and _can_reach(facts):
        return restricted("channel is private")
    return _can_reach(facts)


def _may_assign_role(facts: Facts) -> Refusal | None:
    held, asked = facts.role_of(facts.subject), members.role_asked_by(facts.event)
    if asked is None or asked is held:
        return None
    if Role.OWNER in (held, asked):
        return _owns_channel(facts) or _leaves_an_owner(facts)
    if facts.role in ADMIN_ROLES:
        return None
    welcomes_guest = facts.role is not None and (held, asked) == (Role.GUEST, Role.MEMBER)
    if welcomes_guest or (held is None and asked is not Role.ADMIN):
        return None
    return invalid(_NOT_AUTHORIZED)


def _subject_consents(facts: Facts) -> Refusal | None:
    actor, policy = facts.event.pubkey, facts.subject_policy
    if facts.subject == actor or facts.role_of(facts.subject) or policy is AddPolicy.ANYONE:
        return None
    if policy is AddPolicy.OWNER_ONLY and actor == facts.subject_owner:
        return None
    return invalid(f"policy:{policy}: this member's add policy does not allow it")


def _may_remove(facts: Facts) -> Refusal | None:
    actor, held = facts.event.pubkey, facts.role_of(facts.subject)
    if facts.role is None:
        return restricted(_NOT_A_MEMBER)
    if held is None:
        return invalid("target is not a channel member")
    if held is Role.OWNER:
        return _owns_channel(facts) or _leaves_an_owner(facts)
    if actor in (facts.subject, facts.subject_owner) or facts.role in ADMIN_ROLES:
        return None
    return invalid(_NOT_AUTHORIZED)


def _leaves_an_owner(facts: Facts) -> Refusal | None:
    roles = facts.channel.members if facts.channel else {}
    owners = [key for key, role in roles.items() if role is Role.OWNER]
    return invalid("cannot remove the last owner") if owners == [facts.subject] else None


def _add_policy_is_sound(facts: Facts) -> None:
    members.parse_add_policy(facts.event)


_INSIDE: tuple[Rule, ...] = (_names_channel, _can_reach, _not_archived)
_POST: tuple[Rule, ...] = (*_INSIDE, _not_guest)

_RULES: dict[int, tuple[Rule, ...]] = {
    **dict.fromkeys(GLOBAL_KINDS, ()),
    Kind.ADD_POLICY: (_add_policy_is_sound,),
    Kind.MESSAGE: (*_POST, _thread_is_sound),
    Kind.MESSAGE_V2: (*_POST, _thread_is_sound),
    Kind.FORUM_POST: (*_POST, _thread_is_sound),
    Kind.FORUM_COMMENT: (*_POST, _thread_is_sound),
    Kind.DIFF: (*_POST, _thread_is_sound, _diff_is_sound),
    Kind.VOTE: (*_POST, _has_one_target, _has_target("vote"), _vote_is_sound),
    Kind.EDIT: (*_POST, _has_one_target, _has_target("edit"), _wrote_target),
    Kind.MODERATE: (*_INSIDE, _has_one_target, _has_target("delete"), _may_moderate),
    Kind.DELETE: (_has_one_target, _has_target("delete"), _can_reach, _not_archived, _wrote_target),
    Kind.REACTION: (
        _has_target("reaction"),
        _can_reach,
        _not_archived,
        _not_guest,
        _reaction_is_new,
    ),
    Kind.CANVAS: (*_POST, _canvas_is_current),
    Kind.CREATE_CHANNEL: (_names_channel, _channel_is_new),
    Kind.EDIT_CHANNEL: (_names_channel, _can_reach, _not_guest, _may_edit_channel),
    Kind.DELETE_CHANNEL: (*_INSIDE, _owns_channel),
    Kind.JOIN: (_names_channel, _may_join, _not_archived),
    Kind.ADD_MEMBER: (*_POST, _may_assign_role, _subject_consents),
    Kind.REMOVE_MEMBER: (*_INSIDE, _may_remove),
    Kind.LEAVE: (*_INSIDE, _may_remove),
}
