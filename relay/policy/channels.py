"""Rules for channels, their membership and DMs: the role matrix."""

from buzz_core.protocol import tags
from buzz_core.protocol.chat import dms
from buzz_core.protocol.chat.channels import Channel, ChannelChanges
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import ADMIN_ROLES, AddPolicy, Role
from relay import limits
from relay.policy.access import NOT_A_MEMBER, NOT_AUTHORIZED, can_reach, not_archived
from relay.refusal import Refusal, duplicate, forbidden, invalid, restricted
from relay.write.event_context import EventContext


def is_new(context: EventContext) -> Refusal | None:
    if not tags.is_channel_id(context.channel_id):
        return invalid("the h tag must be a lowercase UUID")
    Channel.created_by(context.event)
    return duplicate("channel already exists") if context.channel else None


def fields_fit(context: EventContext) -> Refusal | None:
    changes = ChannelChanges.parse(context.event)
    if len(changes.name or "") > limits.CHANNEL_NAME_CHARACTERS:
        return invalid(f"a channel's name is at most {limits.CHANNEL_NAME_CHARACTERS} characters")
    texts = (changes.about, changes.topic, changes.purpose)
    if any(len(text or "") > limits.CHANNEL_TEXT_CHARACTERS for text in texts):
        return invalid(
            f"about, topic and purpose are at most {limits.CHANNEL_TEXT_CHARACTERS} characters"
        )
    return None


def may_edit(context: EventContext) -> Refusal | None:
    changes = ChannelChanges.parse(context.event)
    if changes == ChannelChanges():
        return invalid("no channel field to change")
    if changes.archived is not False and (refusal := not_archived(context)):
        return refusal
    if context.role is None or (changes.needs_admin and context.role not in ADMIN_ROLES):
        return owns(context)
    return None


def owns(context: EventContext) -> Refusal | None:
    return None if context.role is Role.OWNER or context.own_agent else invalid(NOT_AUTHORIZED)


def may_join(context: EventContext) -> Refusal | None:
    if context.channel and not context.channel.deleted and can_reach(context):
        return restricted("channel is private")
    return can_reach(context)


def may_assign_role(context: EventContext) -> Refusal | None:
    held, asked = context.role_of(context.subject), members.role_asked_by(context.event)
    if asked is None or asked is held:
        return None
    if Role.OWNER in (held, asked):
        return owns(context) or _leaves_an_owner(context)
    if context.role in ADMIN_ROLES:
        return None
    welcomes_guest = context.role is not None and (held, asked) == (Role.GUEST, Role.MEMBER)
    if welcomes_guest or (held is None and asked is not Role.ADMIN):
        return None
    return invalid(f"{NOT_AUTHORIZED}: only the channel's owner or an admin can give that role")


def agent_grants_no_more_than_it_has(context: EventContext) -> Refusal | None:
    """Otherwise an agent could make a new key an admin, which would count as a person."""
    owner = context.author_owner
    held, asked = context.role_of(context.subject), members.role_asked_by(context.event)
    if not owner or owner in (context.subject, context.subject_owner) or asked in (None, held):
        return None
    if asked in ADMIN_ROLES and held not in ADMIN_ROLES:
        return restricted(
            f"an agent can give the role {asked} only to its owner and their agents; ask a person"
        )
    if held is Role.BOT and not context.subject_owner:
        return restricted("an agent cannot make a bot count as a person; ask a person")
    return None


def subject_consents(context: EventContext) -> Refusal | None:
    actor, policy = context.event.pubkey, context.subject_policy
    if context.subject == actor or context.role_of(context.subject) or policy is AddPolicy.ANYONE:
        return None
    if policy is AddPolicy.OWNER_ONLY and actor == context.subject_owner:
        return None
    return invalid(f"policy:{policy}: this member's add policy does not allow it")


def may_remove(context: EventContext) -> Refusal | None:
    actor, held = context.event.pubkey, context.role_of(context.subject)
    if context.role is None and not context.is_by_moderator:
        return restricted(NOT_A_MEMBER)
    if held is None:
        return invalid("target is not a channel member")
    if held is Role.OWNER:
        return owns(context) or _leaves_an_owner(context)
    if actor in (context.subject, context.subject_owner) or context.role in ADMIN_ROLES:
        return None
    return None if context.is_by_moderator else invalid(NOT_AUTHORIZED)


def not_a_dm(context: EventContext) -> Refusal | None:
    """Adding someone would show them a history that the others wrote in private."""
    if context.channel and context.channel.info.participants:
        return invalid("a DM's participants are fixed; open a larger DM, or hide this one")
    return None


def may_open_dm(context: EventContext) -> Refusal | None:
    others = dms.invited_by(context.event) - {context.event.pubkey}
    if not others:
        return invalid("pubkeys must contain at least 1 other participant")
    if len(others) >= dms.MAX_PARTICIPANTS:
        return invalid("pubkeys may contain at most 8 other participants (9 total)")
    return None


def is_in_dm(context: EventContext) -> Refusal | None:
    if context.channel is None or context.role is None:
        return forbidden("not a member of this DM")
    return None if context.channel.info.participants else invalid("channel is not a DM")


def may_extend_dm(context: EventContext) -> Refusal | None:
    present = set(context.channel.members if context.channel else ())
    everyone = present | dms.invited_by(context.event)
    if everyone == present:
        return invalid("must specify at least 1 new participant in p tags")
    if len(everyone) > dms.MAX_PARTICIPANTS:
        return invalid("DM supports at most 9 participants")
    return None


def _leaves_an_owner(context: EventContext) -> Refusal | None:
    roles = context.channel.members if context.channel else {}
    owners = [key for key, role in roles.items() if role is Role.OWNER]
    return invalid("cannot remove the last owner") if owners == [context.subject] else None
