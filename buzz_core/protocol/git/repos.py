"""Repositories (NIP-34): their announcement, protection rules, ref state, address and link."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.address import RelayAddress
from buzz_core.nostr.coordinate import Coordinate
from buzz_core.nostr.event import Tag
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.members import Role
from buzz_core.text import one_line

ADDRESS = "a"
MAX_PROTECTIONS = 50
MAX_LISTED_REFS = 1000
BRANCHES_AND_TAGS = ("refs/heads/", "refs/tags/")
USUAL_DEFAULTS = tuple(f"refs/heads/{name}" for name in ("main", "master", "trunk", "develop"))
"""The names that a default branch is chosen from, best first."""
PUSH_ROLES = (Role.MEMBER, Role.ADMIN, Role.OWNER)
"""From the lowest to the highest."""
NO_FORCE_PUSH, NO_DELETE, REQUIRE_PATCH = "no-force-push", "no-delete", "require-patch"
AGENTS_MAY_FORCE = "agents-may-force"
"""Agents may rewrite or delete these refs wherever their owners may."""
REQUIRE_APPROVALS, REQUIRE_CHECK = "require-approvals:", "require-check:"
"""Each is followed by its number or name. Such a ref changes only by a pull request's merge."""

_ID = re.compile(r"(?!\.)(?!.*\.\.)[A-Za-z0-9._-]{1,64}")
_PATTERN = re.compile(r"refs(/(\*|[A-Za-z0-9._-]+))*/(\*\*?|[A-Za-z0-9._-]+)")
_MERGE_RULE = re.compile(rf"{REQUIRE_APPROVALS}[1-9][0-9]?|{REQUIRE_CHECK}.+")
_PATH = re.compile(r"/?git/([0-9a-f]{64})/([^/]+?)(?:\.git)?/?")
_CHANNEL, _PROTECT, _MAINTAINERS = "buzz-channel", "buzz-protect", "maintainers"


class RepoName(NamedTuple):
    owner: str
    id: str

    @classmethod
    def checked(cls, owner: str, id_: str) -> Self:
        if not is_hex_id(owner):
            raise InvalidInput("A repository's owner is a public key, as 64 hex digits.")
        return cls(owner, checked_id(id_))

    @classmethod
    def in_event(cls, event: Event) -> Self | None:
        """The repository that an event is about. A tag takes no naddr, as `Coordinate` would."""
        if event.kind == Kind.REPO:
            return cls.checked(event.pubkey, event.value("d") or "")
        for address in event.values(ADDRESS):
            match address.split(":", 2):
                case [kind, owner, id_] if kind == str(int(Kind.REPO)):
                    return cls.checked(owner, id_)
        return None

    @classmethod
    def in_path(cls, path: str) -> Self | None:
        match = _PATH.fullmatch(path)
        return cls(match[1], match[2]) if match and _ID.fullmatch(match[2]) else None

    @property
    def address(self) -> str:
        return str(Coordinate(int(Kind.REPO), self.owner, self.id))

    @property
    def link(self) -> str:
        return str(RepoLink("repo", self))

    def clone_url(self, relay: RelayAddress) -> str:
        # The suffix is always written, so that an id may itself end in “.git”.
        return f"{relay.http}/git/{self.owner}/{self.id}.git"


class RepoLink(NamedTuple):
    """A `buzz://` link to a repository, or to an issue, patch or pull request in one."""

    kind: str
    repo: RepoName
    event: str = ""

    @classmethod
    def first_in(cls, text: str) -> Self | None:
        for found in re.finditer(r"buzz://(?:repo|issue|patch|pr)\?[\w=&.-]{1,300}", text):
            parts = urlsplit(found[0].rstrip("."))
            fields = dict(parse_qsl(parts.query))
            owner, id_, event = (fields.get(name, "") for name in ("owner", "d", "id"))
            names_all = parts.netloc == "repo" or is_hex_id(event)
            if names_all and is_hex_id(owner) and _ID.fullmatch(id_):
                return cls(parts.netloc, RepoName(owner, id_), event)
        return None

    def __str__(self) -> str:
        fields = {"id": self.event, "owner": self.repo.owner, "d": self.repo.id}
        return f"buzz://{self.kind}?{urlencode({k: v for k, v in fields.items() if v})}"


class Protection(msgspec.Struct, frozen=True):
    pattern: str
    rules: tuple[str, ...]

    @classmethod
    def checked(cls, pattern: str, rules: Sequence[str]) -> Self:
        """A rule that this version does not know is kept, and has no effect."""
        protection = cls(checked_pattern(pattern), tuple(rules))
        if not rules:
            raise InvalidInput(f"The protection of {pattern} has no rule. Give at least one.")
        if any(x.startswith("push:") and x not in protection._known for x in rules):
            raise InvalidInput("A push rule names a role: owner, admin or member.")
        return protection

    @property
    def roles(self) -> list[Role]:
        return [role for role in PUSH_ROLES if f"push:{role}" in self.rules]

    @property
    def required_approvals(self) -> int:
        return max(map(int, self._values_of(REQUIRE_APPROVALS)), default=0)

    @property
    def required_checks(self) -> list[str]:
        return self._values_of(REQUIRE_CHECK)

    @property
    def takes_only_merges(self) -> bool:
        return bool(self.required_approvals or self.required_checks)

    @property
    def unknown_rules(self) -> list[str]:
        return [rule for rule in self.rules if rule not in self._known]

    @property
    def _known(self) -> tuple[str, ...]:
        roles = (f"push:{role}" for role in PUSH_ROLES)
        for_merges = filter(_MERGE_RULE.fullmatch, self.rules)
        return (NO_FORCE_PUSH, NO_DELETE, REQUIRE_PATCH, AGENTS_MAY_FORCE, *roles, *for_merges)

    def _values_of(self, rule: str) -> list[str]:
        return [x.removeprefix(rule) for x in self._known if x.startswith(rule)]

    def covers(self, ref: str) -> bool:
        """Case is ignored, since on some disks “Main” is the same file as “main”."""
        wanted, given = self.pattern.lower().split("/"), ref.casefold().split("/")
        if wanted[-1] == "**" and len(given) >= len(wanted):
            given = given[: len(wanted)]
        return len(wanted) == len(given) and all(
            part in ("*", "**", other) for part, other in zip(wanted, given, strict=True)
        )


class Repo(msgspec.Struct, frozen=True):
    owner: str
    id: str
    title: str = ""
    description: str = ""
    channel: str | None = None
    maintainers: tuple[str, ...] = ()
    protections: tuple[Protection, ...] = ()

    @classmethod
    def parse(cls, event: Event) -> Self:
        protections = protections_in(event)
        if len(protections) > MAX_PROTECTIONS:
            raise InvalidInput(f"A repository has at most {MAX_PROTECTIONS} protections.")
        bound = event.values(_CHANNEL)
        if len(bound) > 1 or not all(map(tags.is_channel_id, bound)):
            raise InvalidInput("A repository is bound to at most one channel, by its id.")
        listed = (key for tag in event.tags_named(_MAINTAINERS) for key in tag[1:])
        return cls(
            event.pubkey,
            checked_id(event.value("d") or ""),
            one_line(event.value("name") or ""),
            one_line(event.value("description") or "", 1000),
            next(iter(bound), None),
            tuple(filter(is_hex_id, listed)),
            tuple(Protection.checked(each.pattern, each.rules) for each in protections),
        )

    @property
    def name(self) -> RepoName:
        return RepoName(self.owner, self.id)


class Refs(NamedTuple):
    """Where a repository's branches and tags point."""

    head: str
    """The default branch, in full."""
    commits: Mapping[str, str]

    @classmethod
    def parse(cls, event: Event) -> Self:
        refs = {tag[0]: tag[1] for tag in event.tags if tag[1:] and tag[0].startswith("refs/")}
        return cls((event.value("HEAD") or "").removeprefix("ref: "), refs)

    def truncated(self) -> "Refs":
        """As many as an event holds: the default branch, the other branches, then tags."""
        names = sorted(x for x in self.commits if x.startswith(BRANCHES_AND_TAGS))
        kept = sorted(names, key=lambda name: name != self.head)[:MAX_LISTED_REFS]
        return Refs(self.head, {name: self.commits[name] for name in kept})

    def record(self, id_: str, actor: str) -> Template:
        head = ("HEAD", f"ref: {self.head}")
        return Template(
            Kind.REPO_REFS, "", (("d", id_), *self.commits.items(), head, (tags.PERSON, actor))
        )


def short_name(ref: str) -> str:
    return ref.split("/", 2)[2] if ref.startswith(BRANCHES_AND_TAGS) else ref


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def checked_id(id_: str) -> str:
    if not is_id(id_):
        raise InvalidInput(
            f"“{one_line(id_, 70)}” cannot name a repository. Use 1 to 64 letters, digits, dots, "
            "dashes or underscores, with no dot at the start and no two together."
        )
    return id_


def checked_pattern(pattern: str) -> str:
    wildcards = sum(part.startswith("*") for part in pattern.split("/"))
    if len(pattern) > 256 or wildcards > 3 or not _PATTERN.fullmatch(pattern):
        raise InvalidInput(
            f"“{one_line(pattern, 70)}” is no ref pattern. Write it like refs/heads/main, "
            "refs/heads/* or refs/tags/**, with at most three wildcards."
        )
    return pattern


def announce(
    id_: str,
    *,
    name: str | None = None,
    description: str | None = None,
    clone: Sequence[str] = (),
    web: str | None = None,
    relays: Sequence[str] = (),
    channel: str | None = None,
) -> Template:
    fields = [("d", checked_id(id_)), *tags.optional(name=name, description=description, web=web)]
    fields += [(label, *each) for label, each in (("clone", clone), ("relays", relays)) if each]
    return Template(Kind.REPO, "", (*fields, *tags.optional(**{_CHANNEL: channel})))


def revise(announcement: Event, new: Template) -> Template:
    """What `new` leaves out stays: a forgotten channel must not show the code to everyone."""
    given = {tag[:1] for tag in new.tags}
    kept = tuple(tag for tag in announcement.tags if tag[:1] not in given)
    return _amended(msgspec.structs.replace(announcement, tags=kept), ("d",), *new.tags)


def bind(announcement: Event, channel: str) -> Template:
    return _amended(announcement, (_CHANNEL,), (_CHANNEL, channel))


def set_maintainers(announcement: Event, keys: Sequence[str]) -> Template:
    return _amended(announcement, (_MAINTAINERS,), *([(_MAINTAINERS, *keys)] if keys else []))


def protect(announcement: Event, protection: Protection) -> Template:
    start = (_PROTECT, protection.pattern)
    return _amended(announcement, start, (*start, *protection.rules))


def unprotect(announcement: Event, pattern: str) -> Template:
    return _amended(announcement, (_PROTECT, pattern))


def withdraw(announcement: Event) -> Template:
    address = RepoName(announcement.pubkey, id_of(announcement)).address
    return Template(Kind.DELETE, "", ((ADDRESS, address),)).replacing(announcement.created_at)


def id_of(record: Event) -> str:
    return record.value("d") or ""


def protections_in(announcement: Event) -> list[Protection]:
    """Return them as they were written, without validation."""
    return [Protection((*tag, "")[1], tag[2:]) for tag in announcement.tags_named(_PROTECT)]


def announcements(id_: str | None = None, owner: str | None = None) -> Filter:
    wanted = {"d": [id_]} if id_ else {}
    return Filter(kinds=[Kind.REPO], authors=[owner] if owner else None, tags=wanted)


def refs_of(id_: str, relay_key: str) -> Filter:
    return Filter(kinds=[Kind.REPO_REFS], authors=[relay_key], tags={"d": [id_]})


def _amended(announcement: Event, dropped: Tag, *added: Tag) -> Template:
    """Tags that we do not know stay. An attestation is put back by whoever signs."""
    kept = (x for x in announcement.tags if x[: len(dropped)] != dropped and x[:1] != ("auth",))
    template = Template(Kind.REPO, announcement.content, (*kept, *added))
    return template.replacing(announcement.created_at)
