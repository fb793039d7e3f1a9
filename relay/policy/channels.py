"""Rules for channels, their membership and DMs: the role matrix."""

from buzz_core.protocol import dms, members, tags
from buzz_core.protocol.channels import Channel, ChannelChanges
from buzz_core.protocol.members import ADMIN_ROLES, AddPolicy, Role
from relay import limits
from relay.policy.access import NOT_A_MEMBER, NOT_AUTHORIZED, can_reach, not_archived
from relay.refusal import Refusal, duplicate, forbidden, invalid, restricted
from relay.write.event_context import EventContext


def is_new(facts: EventContext) -> Refusal | None:
    if not tags.is_channel_id(facts.channel_id):
        return invalid("the h tag must be a lowercase UUID")
    Channel.created_by(facts.event)
    return duplicate("channel already exists") if facts.channel else None


def fields_fit(facts: EventContext) -> Refusal | None:
    changes = ChannelChanges.parse(facts.event)
    if len(changes.name or "") > limits.CHANNEL_NAME_CHARACTERS:
        return invalid(f"a channel's name is at most {limits.CHANNEL_NAME_CHARACTERS} characters")
    texts = (changes.about, changes.topic, changes.purpose)
    if any(len(text or "") > limits.CHANNEL_TEXT_CHARACTERS for text in texts):
        return invalid(
            f"about, topic and purpose are at most {limits.CHANNEL_TEXT_CHARACTERS} characters"
        )
    return None


def may_edit(facts: EventContext) -> Refusal | None:
    changes = ChannelChanges.parse(facts.event)
    if changes == ChannelChanges():
        return invalid("no channel field to change")
    if changes.archived is not False and (refusal := not_archived(facts)):
        return refusal
    if facts.role is None or (changes.needs_admin and facts.role not in ADMIN_ROLES):
        return invalid(NOT_AUTHORIZED)
    return None


def owns(facts: EventContext) -> Refusal | None:
    return None if facts.role is Role.OWNER else invalid(NOT_AUTHORIZED)


def may_join(facts: EventContext) -> Refusal | None:
    if facts.channel and not facts.channel.deleted and can_reach(facts):
        return restricted("channel is private")
    return can_reach(facts)


def may_assign_role(facts: EventContext) -> Refusal | None:
    held, asked = facts.role_of(facts.subject), members.role_asked_by(facts.event)
    if asked is None or asked is held:
        return None
    if Role.OWNER in (held, asked):
        return owns(facts) or _leaves_an_owner(facts)
    if facts.role in ADMIN_ROLES:
        return None
    welcomes_guest = facts.role is not None and (held, asked) == (Role.GUEST, Role.MEMBER)
    if welcomes_guest or (held is None and asked is not Role.ADMIN):
        return None
    return invalid(NOT_AUTHORIZED)


def agent_grants_no_more_than_it_has(facts: EventContext) -> Refusal | None:
    """Otherwise an agent could make a new key an admin, which would count as a person."""
    owner = facts.author_owner
    held, asked = facts.role_of(facts.subject), members.role_asked_by(facts.event)
    if not owner or owner in (facts.subject, facts.subject_owner) or asked in (None, held):
        return None
    if asked in ADMIN_ROLES and held not in ADMIN_ROLES:
        return restricted(
            f"an agent can give the role {asked} only to its owner and their agents; ask a person"
        )
    if held is Role.BOT and not facts.subject_owner:
        return restricted("an agent cannot make a bot count as a person; ask a person")
    return None


def subject_consents(facts: EventContext) -> Refusal | None:
    actor, policy = facts.event.pubkey, facts.subject_policy
    if facts.subject == actor or facts.role_of(facts.subject) or policy is AddPolicy.ANYONE:
        return None
    if policy is AddPolicy.OWNER_ONLY and actor == facts.subject_owner:
        return None
    return invalid(f"policy:{policy}: this member's add policy does not allow it")


def may_remove(facts: EventContext) -> Refusal | None:
    actor, held = facts.event.pubkey, facts.role_of(facts.subject)
    if facts.role is None:
        return restricted(NOT_A_MEMBER)
    if held is None:
        return invalid("target is not a channel member")
    if held is Role.OWNER:
        return owns(facts) or _leaves_an_owner(facts)
    if actor in (facts.subject, facts.subject_owner) or facts.role in ADMIN_ROLES:
        return None
    return invalid(NOT_AUTHORIZED)


def not_a_dm(facts: EventContext) -> Refusal | None:
    """Adding someone would show them a history that the others wrote in private."""
    if facts.channel and facts.channel.info.participants:
        return invalid("a DM's participants are fixed; open a larger DM, or hide this one")
    return None


def may_open_dm(facts: EventContext) -> Refusal | None:
    others = dms.invited_by(facts.event) - {facts.event.pubkey}
    if not others:
        return invalid("pubkeys must contain at least 1 other participant")
    if len(others) >= dms.MAX_PARTICIPANTS:
        return invalid("pubkeys may contain at most 8 other participants (9 total)")
    return None


def is_in_dm(facts: EventContext) -> Refusal | None:
    if facts.channel is None or facts.role is None:
        return forbidden("not a member of this DM")
    return None if facts.channel.info.participants else invalid("channel is not a DM")


def may_extend_dm(facts: EventContext) -> Refusal | None:
    present = set(facts.channel.members if facts.channel else ())
    everyone = present | dms.invited_by(facts.event)
    if everyone == present:
        return invalid("must specify at least 1 new participant in p tags")
    if len(everyone) > dms.MAX_PARTICIPANTS:
        return invalid("DM supports at most 9 participants")
    return None


def _leaves_an_owner(facts: EventContext) -> Refusal | None:
    roles = facts.channel.members if facts.channel else {}
    owners = [key for key, role in roles.items() if role is Role.OWNER]
    return invalid("cannot remove the last owner") if owners == [facts.subject] else None
