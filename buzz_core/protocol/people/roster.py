"""Who is admitted to a closed relay (NIP-43), and the invites that lead there."""

from collections.abc import Mapping
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people import members
from buzz_core.protocol.people.members import Role

MAX_DRIFT_SECONDS = 120
MINIMUM_AGE = 18
"""What a join policy that asks for an age means. The relay gives no number."""
INVITES_PATH = "/api/invites"
CLAIM_PATH = "/api/invites/claim"
POLICY_PATH = "/api/join-policy"
ACCEPT_PATH = "/api/invites/accept-policy"
LINK_PATH = "/invite/"

_PROTECTED = ("-",)  # NIP-70: only its author may publish it.


class InviteTerms(msgspec.Struct, omit_defaults=True):
    ttl_secs: Annotated[int, msgspec.Meta(ge=60, le=30 * 86400)] | None = None
    max_uses: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] | None = None


class InviteResponse(msgspec.Struct):
    url: str


class PolicyDocument(NamedTuple):
    title: str
    path: str
    """Of its page for a browser."""
    markdown: str


class InviteClaim(msgspec.Struct, omit_defaults=True):
    code: str
    policy_receipt: str | None = None


class JoinPolicy(msgspec.Struct, frozen=True):
    """What a relay's operator asks a newcomer to accept."""

    version: str
    terms_markdown: str | None = None
    privacy_markdown: str | None = None
    age_attestation_required: bool = False

    @property
    def documents(self) -> list[PolicyDocument]:
        both = (
            ("Terms of service", f"{POLICY_PATH}/terms", self.terms_markdown),
            ("Privacy policy", f"{POLICY_PATH}/privacy", self.privacy_markdown),
        )
        return [PolicyDocument(title, path, text) for title, path, text in both if text]


class PolicyResponse(msgspec.Struct):
    policy: JoinPolicy | None = None


class PolicyAcceptance(msgspec.Struct):
    code: str
    policy_version: str
    age_confirmed: bool


class AcceptanceResponse(msgspec.Struct):
    receipt: str


def add(key: str, role: Role = Role.MEMBER) -> Template:
    return tags.stamped(Kind.ROSTER_ADD, "", (tags.PERSON, key), ("role", role.value))


def remove(key: str) -> Template:
    return tags.stamped(Kind.ROSTER_REMOVE, "", (tags.PERSON, key))


def set_role(key: str, role: Role) -> Template:
    return tags.stamped(Kind.ROSTER_SET_ROLE, "", (tags.PERSON, key), ("role", role.value))


def leave() -> Template:
    return tags.stamped(Kind.ROSTER_LEAVE, "", _PROTECTED)


def subject_of(command: Event) -> str:
    if command.kind != Kind.ROSTER_LEAVE:
        return members.subject_of(command)
    if _PROTECTED not in command.tags:
        raise InvalidInput('leave request must include NIP-70 protected event tag ["-"]')
    return command.pubkey


def role_asked_by(command: Event) -> Role:
    role = command.value("role") or (Role.MEMBER if command.kind == Kind.ROSTER_ADD else None)
    if role not in (Role.MEMBER, Role.ADMIN):
        raise InvalidInput("role must be member or admin")
    return Role(role)


def record(roster: Mapping[str, Role]) -> Template:
    rows = (("member", key, role.value) for key, role in roster.items())
    return Template(Kind.ROSTER, tags=(_PROTECTED, *rows))


def parse(record: Event) -> dict[str, Role]:
    rows = (tag for tag in record.tags_named("member") if len(tag) > 2)
    return {tag[1]: members.ROLES_BY_NAME.get(tag[2], Role.MEMBER) for tag in rows}


def notice(key: str, *, joined: bool) -> Template:
    kind = Kind.JOINED_RELAY if joined else Kind.LEFT_RELAY
    return tags.stamped(kind, "", _PROTECTED, (tags.PERSON, key))


def current() -> Filter:
    return Filter(kinds=[Kind.ROSTER], limit=1)


def invite_link(relay: RelayAddress, code: str) -> str:
    return f"{relay.http}{LINK_PATH}{code}{relay.fragment}"


def invite_code(url: str) -> str | None:
    """Return the code in an invite link, or `None` for a plain relay URL."""
    path = urlsplit("".join(url.split())).path
    return path.removeprefix(LINK_PATH).strip("/") if path.startswith(LINK_PATH) else None
