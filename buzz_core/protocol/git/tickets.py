"""Issues, patches and pull requests (NIP-34), with their statuses, updates and comments."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from enum import StrEnum
from typing import Self

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.event import Tag
from buzz_core.protocol import tags
from buzz_core.protocol.chat.messages import MAX_MENTIONS, check_size
from buzz_core.protocol.git.repos import ADDRESS, RepoLink, RepoName
from buzz_core.protocol.kinds import MESSAGE_KINDS, STATUS_KINDS, TICKET_KINDS, Kind
from buzz_core.text import one_line

MAX_TITLE_BYTES = 256
MAX_PATCH_BYTES = 61_440
NOUNS: dict[int, str] = {Kind.ISSUE: "issue", Kind.PATCH: "patch", Kind.PULL: "pull request"}
ADDRESSING_KINDS = TICKET_KINDS | {Kind.NOTE}
"""These wake an agent that they name. A change of status is no reason to."""

_LINK_KINDS: dict[int, str] = {Kind.ISSUE: "issue", Kind.PATCH: "patch", Kind.PULL: "pr"}
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_MAIL_SUBJECT = re.compile(r"^Subject: (?:\[[^]\n]*\] *)?(.*(?:\n[ \t].*)*)", re.MULTILINE)
_SERIES_STARTS = ("root", "root-revision")
_LABEL, _PULL, _TIP, _BASE, _QUOTE = "t", "E", "c", "merge-base", "q"
_BRANCH, _TARGET_BRANCH = "branch-name", "target-branch"


class TicketStatus(StrEnum):
    OPEN = "open"
    DONE = "done"
    """An issue is resolved, and a patch or pull request merged."""
    CLOSED = "closed"
    DRAFT = "draft"

    @classmethod
    def of(cls, event: Event) -> "TicketStatus":
        return cls[Kind(event.kind).name.removeprefix("TICKET_")]

    def word_for(self, ticket_kind: int) -> str:
        if self is not TicketStatus.DONE:
            return self.value
        return "resolved" if ticket_kind == Kind.ISSUE else "merged"


@dataclass(frozen=True)
class Tip:
    """The commit that a pull request proposes."""

    commit: str
    clone: Sequence[str]
    merge_base: str | None = None

    @classmethod
    def parse(cls, event: Event) -> Self | None:
        commit, base = ((event.value(name) or "").lower() for name in (_TIP, _BASE))
        urls = tuple(url for tag in event.tags_named("clone") for url in tag[1:])
        if not _COMMIT.fullmatch(commit):
            return None
        return cls(commit, urls, base if _COMMIT.fullmatch(base) else None)

    def tags(self) -> list[Tag]:
        if not self.clone:
            raise InvalidInput("A pull request needs a URL where its commit can be fetched.")
        base = [(_BASE, checked_commit(self.merge_base))] if self.merge_base else []
        return [(_TIP, checked_commit(self.commit)), ("clone", *self.clone), *base]


@dataclass(frozen=True)
class Ticket:
    """An issue, a patch or a pull request, as it was opened."""

    event: Event
    repo: RepoName
    title: str
    labels: tuple[str, ...]
    branch: str
    target_branch: str
    """The one that a pull request is for. With none, it is the default branch."""

    @classmethod
    def parse(cls, event: Event) -> Self:
        repo = RepoName.in_event(event) if event.kind in TICKET_KINDS else None
        if repo is None:
            raise InvalidInput("That is not an issue, a patch or a pull request of a repository.")
        labels = tuple(one_line(x, 40) for x in event.values(_LABEL) if x not in _SERIES_STARTS)
        branch, target = (one_line(event.value(name) or "") for name in (_BRANCH, _TARGET_BRANCH))
        return cls(event, repo, _title(event) or "(no title)", labels, branch, target)

    @property
    def id(self) -> str:
        return self.event.id

    @property
    def author(self) -> str:
        return self.event.pubkey

    @property
    def noun(self) -> str:
        return NOUNS[self.event.kind]

    @property
    def link(self) -> str:
        return str(RepoLink(_LINK_KINDS[self.event.kind], self.repo, self.id))

    @property
    def target_ref(self) -> str | None:
        name = self.target_branch.removeprefix("refs/heads/")
        return f"refs/heads/{name}" if name else None

    @property
    def follows(self) -> str | None:
        """The patch before this one in a series."""
        starts = any(label in _SERIES_STARTS for label in self.event.values(_LABEL))
        is_next = self.event.kind == Kind.PATCH and not starts
        targets = tags.targets_of(self.event)
        return targets[-1] if is_next and targets else None


@dataclass(frozen=True)
class CommonTags:
    """What most of these events may carry."""

    to: Sequence[str] = ()
    euc: str | None = None
    """The repository's earliest unique commit."""

    def tags(self, repo: RepoName | None, *euc_marker: str) -> list[Tag]:
        people = list(dict.fromkeys([*([repo.owner] if repo else []), *self.to]))
        if len(people) > MAX_MENTIONS:
            raise InvalidInput(f"At most {MAX_MENTIONS} people can be told. Name fewer.")
        fields: list[Tag] = [(ADDRESS, repo.address)] if repo else []
        if self.euc:
            fields.append(("r", checked_commit(self.euc), *euc_marker))
        return [*fields, *((tags.PERSON, key) for key in people)]


@dataclass(frozen=True, kw_only=True)
class PatchDetails:
    reply_to: str | None = None
    root: bool = False
    root_revision: bool = False
    commit: str | None = None
    parent_commit: str | None = None
    commit_pgp_sig: str | None = None
    committer: Sequence[str] = ()
    """Name, address, Unix seconds, and the zone's offset in minutes."""

    def tags(self) -> list[Tag]:
        if self.root and self.root_revision:
            raise InvalidInput("A patch starts a series or a revision of one. Choose one.")
        commit = self.commit and checked_commit(self.commit)
        parent = self.parent_commit and checked_commit(self.parent_commit)
        named = {"parent-commit": parent, "commit-pgp-sig": self.commit_pgp_sig}
        fields: list[Tag] = [(tags.TARGET, self.reply_to, "", "reply")] if self.reply_to else []
        if self.root or self.root_revision:
            fields.append((_LABEL, "root" if self.root else "root-revision"))
        fields += tags.optional(commit=commit, r=commit, **named)
        if self.committer:
            fields.append(("committer", *self.committer))
        return fields


@dataclass(frozen=True, kw_only=True)
class MergeDetails:
    """How a patch or a pull request was merged."""

    merge_commit: str | None = None
    commits: Sequence[str] = ()
    patches: Sequence[Tag] = ()
    """Each is an id, perhaps followed by a relay and the author."""

    def tags(self) -> list[Tag]:
        merge = [checked_commit(self.merge_commit)] if self.merge_commit else []
        commits = [*map(checked_commit, self.commits)]
        return [
            *((_QUOTE, *patch) for patch in self.patches),
            *(("merge-commit", each) for each in merge),
            *([("applied-as-commits", *commits)] if commits else []),
            *(("r", each) for each in (*merge, *commits)),
        ]


_NO_COMMON, _NO_DETAILS, _NO_MERGE = CommonTags(), PatchDetails(), MergeDetails()


def issue(
    repo: RepoName,
    title: str,
    text: str,
    labels: Sequence[str] = (),
    common: CommonTags = _NO_COMMON,
) -> Template:
    fields = (*common.tags(repo), *_heading(title, labels))
    return tags.stamped(Kind.ISSUE, check_size(text, "issue"), *fields)


def patch(
    repo: RepoName, text: str, details: PatchDetails = _NO_DETAILS, common: CommonTags = _NO_COMMON
) -> Template:
    if not text.strip():
        raise InvalidInput("The patch is empty. Make one with `git format-patch`.")
    if len(text.encode(errors="replace")) > MAX_PATCH_BYTES:
        raise InvalidInput("A patch is at most 60 KiB. Push a branch and open a pull request.")
    return tags.stamped(Kind.PATCH, text, *common.tags(repo, "euc"), *details.tags())


def pull(
    repo: RepoName,
    title: str,
    text: str,
    tip: Tip,
    *,
    branch: str | None = None,
    target_branch: str | None = None,
    labels: Sequence[str] = (),
    channel: str | None = None,
    revision_of: str | None = None,
    common: CommonTags = _NO_COMMON,
) -> Template:
    named = {_BRANCH: branch, _TARGET_BRANCH: target_branch}
    named |= {tags.CHANNEL: channel, tags.TARGET: revision_of}
    fields = (*common.tags(repo), *_heading(title, labels), *tip.tags(), *tags.optional(**named))
    return tags.stamped(Kind.PULL, check_size(text, "description"), *fields)


def pull_update(
    repo: RepoName,
    pull_id: str,
    author: str,
    tip: Tip,
    text: str = "",
    common: CommonTags = _NO_COMMON,
) -> Template:
    fields = (*common.tags(repo), (_PULL, pull_id), ("P", author), *tip.tags())
    return tags.stamped(Kind.PULL_UPDATE, check_size(text, "description"), *fields)


def set_status(
    ticket: str,
    status: TicketStatus,
    text: str = "",
    *,
    repo: RepoName | None = None,
    revision: str | None = None,
    merge_details: MergeDetails = _NO_MERGE,
    common: CommonTags = _NO_COMMON,
) -> Template:
    if merge_details.tags() and status is not TicketStatus.DONE:
        raise InvalidInput("Commits and applied patches go only with the status “merged”.")
    accepted = [(tags.TARGET, revision, "", "reply")] if revision else []
    fields = (
        (tags.TARGET, ticket, "", "root"),
        *accepted,
        *common.tags(repo),
        *merge_details.tags(),
    )
    return tags.stamped(Kind[f"TICKET_{status.name}"], check_size(text, "remark"), *fields)


def comment(ticket: Ticket, text: str, to: Sequence[str] = ()) -> Template:
    """A plain note, as Buzz's own client writes. Its relay does not take NIP-22's kind."""
    if not text.strip():
        raise InvalidInput("The comment is empty. Write something first.")
    fields = (
        (tags.TARGET, ticket.id, "", "root"),
        *CommonTags([ticket.author, *to]).tags(ticket.repo),
    )
    return tags.stamped(Kind.NOTE, check_size(text, "comment"), *fields)


def ticket_of(event: Event) -> str | None:
    """The ticket that a status, an update or a comment belongs to."""
    if event.kind == Kind.PULL_UPDATE:
        return event.value(_PULL)
    rooted = (tag[1] for tag in event.tags_named(tags.TARGET) if tag[3:4] == ("root",))
    return next(rooted, event.value(tags.TARGET))


def proposers_of(commit: str, proposals: Sequence[Event]) -> frozenset[str]:
    """`proposals` are a ticket and its updates. Its author has proposed every commit."""
    same = (x for x in proposals if (tip := Tip.parse(x)) and tip.commit == commit)
    return frozenset(each.pubkey for each in (proposals[0], *same))


def in_repo(
    repo: RepoName,
    kinds: Collection[int] = TICKET_KINDS,
    author: str | None = None,
    label: str | None = None,
) -> Filter:
    wanted = {ADDRESS: [repo.address]} | ({_LABEL: [label]} if label else {})
    return Filter(kinds=kinds, authors=[author] if author else None, tags=wanted)


def statuses_of(ids: Iterable[str]) -> Filter:
    return Filter(kinds=STATUS_KINDS, tags={tags.TARGET: list(ids)})


def history_of(id_: str) -> list[Filter]:
    """A ticket's statuses and comments, and its updates."""
    return [
        Filter(kinds=STATUS_KINDS | {Kind.NOTE}, tags={tags.TARGET: [id_]}),
        Filter(kinds=[Kind.PULL_UPDATE], tags={_PULL: [id_]}),
    ]


def as_channel_post_for(message: Template, event: Event) -> Template:
    """Mark the message in which a relay tells a channel of an event."""
    return message.with_tags(*channel_post_tags(event))


def channel_post_tags(event: Event) -> list[Tag]:
    return [(tags.ACTOR, event.pubkey), (_QUOTE, event.id)]


def reported_by(post: Event) -> str | None:
    return post.value(_QUOTE)


def describe_action(event: Event, ticket: Ticket) -> str:
    """Say what an event did to its ticket, as in “opened an issue in app”."""
    if event.kind in TICKET_KINDS:
        verb = {Kind.ISSUE: "opened an", Kind.PULL: "opened a", Kind.PATCH: "sent a"}
        return f"{verb[Kind(event.kind)]} {ticket.noun} in {ticket.repo.id}"
    if event.kind in STATUS_KINDS:
        return f"marked the {ticket.noun} {TicketStatus.of(event).word_for(ticket.event.kind)}"
    return f"{'commented on' if event.kind == Kind.NOTE else 'updated'} the {ticket.noun}"


def channel_posts_for(id_: str, *relay_keys: str) -> Filter:
    return Filter(kinds=MESSAGE_KINDS, authors=relay_keys, tags={_QUOTE: [id_]})


def checked_commit(commit: str) -> str:
    if not _COMMIT.fullmatch(commit := commit.strip().lower()):
        raise InvalidInput("A commit is named by its whole id. `git rev-parse HEAD` prints one.")
    return commit


def _heading(title: str, labels: Sequence[str]) -> list[Tag]:
    if not 0 < len(title.strip().encode(errors="replace")) <= MAX_TITLE_BYTES:
        raise InvalidInput(f"A title is 1 to {MAX_TITLE_BYTES} bytes. Say more in the text.")
    return [("subject", title.strip()), *((_LABEL, label) for label in labels)]


def _title(event: Event) -> str:
    start = event.content[:4000].lstrip()
    if event.kind == Kind.PATCH and (subject := _MAIL_SUBJECT.search(start)):
        try:
            return one_line(str(make_header(decode_header(subject[1]))), MAX_TITLE_BYTES)
        except (ValueError, LookupError, HeaderParseError):
            return one_line(subject[1], MAX_TITLE_BYTES)
    return one_line(event.value("subject") or start.partition("\n")[0], MAX_TITLE_BYTES)
