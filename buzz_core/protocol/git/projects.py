"""Projects (NIP-MP): named groups of repositories, which give no rights over them."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.coordinate import Coordinate
from buzz_core.nostr.event import Tag
from buzz_core.protocol.git.repos import ADDRESS, checked_id, is_id
from buzz_core.protocol.kinds import Kind
from buzz_core.text import one_line

NAME, DESCRIPTION, CHANNEL, VISIBILITY = "name", "description", "buzz-channel", "buzz-visibility"
VISIBILITIES = ("listed", "unlisted")
MAX_MEMBERS = 64

_MAX_BYTES = {"d": 1024, NAME: 256, DESCRIPTION: 2048, CHANNEL: 256, VISIBILITY: 256}
"""The tags that a project has at most once."""
_MEMBER = re.compile(rf"{int(Kind.REPO)}:[0-9a-f]{{64}}:.+", re.DOTALL)


def problem_with(event: Event | Template) -> str | None:
    """Say why a relay refuses this project. The bracket holds NIP-MP's name for the rule."""
    slugs = _named(event, "d")
    if len(slugs) != 1:
        return f"[d-cardinality] a project needs exactly one `d` tag, and has {len(slugs)}"
    if not _value(slugs[0]):
        return "[d-empty] a project's `d` tag must not be empty"
    return _problem_with_members(_named(event, ADDRESS)) or _problem_with_fields(event)


def is_member_address(text: str) -> bool:
    return _MEMBER.fullmatch(text) is not None


def checked(slug: str) -> str:
    if not 0 < len(slug.encode(errors="replace")) <= _MAX_BYTES["d"]:
        raise InvalidInput(f"Give the project a slug of 1 to {_MAX_BYTES['d']:,} bytes.")
    return slug


def slug_of(project: Event) -> str:
    return project.value("d") or ""


def is_listed_for(project: Event, channel: str) -> bool:
    return project.value(CHANNEL) == channel and project.value(VISIBILITY) != "unlisted"


def link_to(owner: str, slug: str) -> str | None:
    """Buzz's apps open a link only if the slug would also do for a repository."""
    return f"buzz://project?owner={owner}&d={slug}" if is_id(slug) else None


def repo_id_for(slug: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9._-]+", "-", slug).lstrip(".-")[:64].removesuffix("-")
    return slug if is_id(slug) else checked_id(plain or slug)


def members_of(project: Event) -> list[str]:
    return project.values(ADDRESS)


def create(slug: str, members: Sequence[str], fields: Mapping[str, str | None]) -> Template:
    return _checked(Template(Kind.PROJECT, "", (("d", checked(slug)), *_tags(members, fields))))


def revise(
    project: Event,
    *,
    added: Sequence[str] = (),
    removed: Collection[str] = (),
    fields: Mapping[str, str | None] = {},
) -> Template:
    """A field of `None` is cleared. Unknown tags stay, and whoever signs puts back `auth`."""
    dropped = {(ADDRESS, each) for each in removed} | {(name,) for name in (*fields, "auth")}
    kept = (tag for tag in project.tags if not {tag[:1], tag[:2]} & dropped)
    template = Template(Kind.PROJECT, project.content, (*kept, *_tags(added, fields)))
    return _checked(template).replacing(project.created_at)


def withdraw(project: Event) -> Template:
    address = Coordinate(int(Kind.PROJECT), project.pubkey, slug_of(project))
    return Template(Kind.DELETE, "", ((ADDRESS, str(address)),)).replacing(project.created_at)


def owned_by(owner: str, slug: str | None = None) -> Filter:
    return Filter(kinds=[Kind.PROJECT], authors=[owner], tags={} if slug is None else {"d": [slug]})


def everyones() -> Filter:
    return Filter(kinds=[Kind.PROJECT])


def _problem_with_members(members: Sequence[Tag]) -> str | None:
    if len(members) > MAX_MEMBERS:
        return f"[member-cap] a project has at most {MAX_MEMBERS} member `a` tags"
    if any(len(tag) not in (2, 3) for tag in members):
        return "[member-tag-arity] a member `a` tag has exactly 2 or 3 elements"
    for address, count in Counter(map(_value, members)).items():
        if not is_member_address(address):
            return (
                "[member-coordinate-malformed] a member `a` tag must be "
                f"{int(Kind.REPO)}:OWNER:ID with the owner in lowercase hex, "
                f"not “{one_line(address, 140)}”"
            )
        if count > 1:
            return f"[member-duplicate] duplicate member coordinate “{one_line(address, 140)}”"
    return None


def _problem_with_fields(event: Event | Template) -> str | None:
    for name in _MAX_BYTES:
        if len(_named(event, name)) > 1:
            return f"[metadata-cardinality] a project has at most one `{name}` tag"
    for name, most in _MAX_BYTES.items():
        if any(len(_value(tag).encode(errors="replace")) > most for tag in _named(event, name)):
            return f"[metadata-length] a project's `{name}` tag is too long: at most {most} bytes"
    return None


def _checked(template: Template) -> Template:
    if problem := problem_with(template):
        raise InvalidInput(f"This project cannot be saved: {problem.partition('] ')[2]}.")
    return template


def _tags(members: Sequence[str], fields: Mapping[str, str | None]) -> list[Tag]:
    given = [(name, value) for name, value in fields.items() if value is not None]
    return [*given, *((ADDRESS, address) for address in members)]


def _named(event: Event | Template, name: str) -> list[Tag]:
    return [tag for tag in event.tags if tag[:1] == (name,)]


def _value(tag: Tag) -> str:
    return tag[1] if len(tag) > 1 else ""
