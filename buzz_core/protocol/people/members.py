"""Channel membership: roles, the commands that change it, and the relay's records of it."""

from collections.abc import Mapping
from enum import StrEnum

import msgspec

from buzz_core import json_text
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import revisions, tags
from buzz_core.protocol.kinds import MEMBERSHIP_NOTICE_KINDS, Kind


class Role(StrEnum):
    OWNER = "owner"
    ADMIN = "admin"
    MEMBER = "member"
    GUEST = "guest"
    BOT = "bot"


ROLE = "role"
ADMIN_ROLES = frozenset({Role.OWNER, Role.ADMIN})
ROLES_BY_NAME = {role.value: role for role in Role}


class AddPolicy(StrEnum):
    """Who may add a key to a channel."""

    ANYONE = "anyone"
    OWNER_ONLY = "owner_only"
    NOBODY = "nobody"


class _AddPolicyRecord(msgspec.Struct):
    channel_add_policy: AddPolicy = AddPolicy.ANYONE


def add(channel: str, member: str, role: Role | None = None) -> Template:
    fields = tags.optional(role=role.value if role else None)
    return tags.in_channel(Kind.ADD_MEMBER, channel, "", (tags.PERSON, member), *fields)


def remove(channel: str, member: str) -> Template:
    return tags.in_channel(Kind.REMOVE_MEMBER, channel, "", (tags.PERSON, member))


def join(channel: str) -> Template:
    return tags.in_channel(Kind.JOIN, channel)


def leave(channel: str) -> Template:
    return tags.in_channel(Kind.LEAVE, channel)


def subject_of(command: Event) -> str:
    """Return the key whose membership a command changes."""
    if command.kind in (Kind.JOIN, Kind.LEAVE):
        return command.pubkey
    subject = command.value(tags.PERSON) or ""
    if not is_hex_id(subject):
        raise InvalidInput("missing or malformed p tag")
    return subject


def role_asked_by(command: Event) -> Role | None:
    role = command.value(ROLE) if command.kind == Kind.ADD_MEMBER else None
    if role is not None and role not in ROLES_BY_NAME:
        raise InvalidInput("unknown role")
    return None if role is None else ROLES_BY_NAME[role]


def records(channel: str, members: Mapping[str, Role]) -> tuple[Template, Template]:
    """Return the admins record and the members record. They hold the role at different places."""
    admins = [
        (tags.PERSON, key, role.value) for key, role in members.items() if role in ADMIN_ROLES
    ]
    everyone = [(tags.PERSON, key, "", role.value) for key, role in members.items()]
    return (
        Template(Kind.ADMINS, tags=(("d", channel), *admins)),
        Template(Kind.MEMBERS, tags=(("d", channel), *everyone)),
    )


def parse(record: Event) -> dict[str, Role]:
    return {
        tag[1]: ROLES_BY_NAME.get(tag[3] if len(tag) > 3 else "", Role.MEMBER)
        for tag in record.tags_named(tags.PERSON)
        if len(tag) > 1 and is_hex_id(tag[1])
    }


def notice(channel: str, subject: str, actor: str, *, added: bool) -> Template:
    """Tell a key, outside the channel, that it was added to it or removed from it."""
    kind, name = (Kind.MEMBER_ADDED, "added") if added else (Kind.MEMBER_REMOVED, "removed")
    body = {"type": f"member_{name}", "channel_id": channel, "actor": actor}
    return tags.in_channel(kind, channel, json_text.encode(body), (tags.PERSON, subject))


def notices_for(member: str) -> Filter:
    return Filter(kinds=MEMBERSHIP_NOTICE_KINDS, tags={tags.PERSON: [member]}, limit=0)


def memberships_of(member: str) -> Filter:
    return Filter(kinds=[Kind.MEMBERS], tags={tags.PERSON: [member]})


def set_add_policy(policy: AddPolicy, previous: Event | None = None) -> Template:
    content = revisions.merged_json(previous, _AddPolicyRecord(policy))
    return revisions.revised(previous, Template(Kind.ADD_POLICY, content))


def add_policy_record(member: str) -> Filter:
    return Filter(kinds=[Kind.ADD_POLICY], authors=[member])


def parse_add_policy(record: Event) -> AddPolicy:
    if policy := json_text.decode_or_none(record.content, _AddPolicyRecord):
        return policy.channel_add_policy
    raise InvalidInput("channel_add_policy must be anyone, owner_only or nobody")
