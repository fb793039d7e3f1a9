"""A relay's repositories, and their issues, patches and pull requests with their current status."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from buzz_core.client.api.queries import Queries
from buzz_core.client.transport.http import HttpClient, Receipt
from buzz_core.errors import InvalidInput, NotFound, Unsupported
from buzz_core.nostr import Event, Filter, Template, nipoa
from buzz_core.protocol import tags
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.git import kept_refs, repos, tickets
from buzz_core.protocol.git.kept_refs import (
    DropRequest,
    DropResult,
    KeptRefListing,
    KeptRefQuery,
    RestoreRequest,
    RestoreResult,
)
from buzz_core.protocol.git.repos import Refs, Repo, RepoLink, RepoName
from buzz_core.protocol.git.tickets import Ticket, TicketStatus, Tip
from buzz_core.protocol.kinds import STATUS_KINDS, TICKET_KINDS, Kind
from buzz_core.protocol.people.members import ADMIN_ROLES
from buzz_core.protocol.relay_info import GIT_RULES

T = TypeVar("T")

_IDS_PER_QUERY = 500
_KEEPS_NO_REFS = (
    "This relay does not keep overwritten or deleted refs. "
    "To get one back, push it from a clone that still has it."
)
_DIFF_START = re.compile(r"^(?:---$|--- |diff --git )", re.MULTILINE)


@dataclass(frozen=True)
class TicketUpdate:
    """One entry of a ticket's history."""

    author: str
    created_at: int
    action: str
    """What was done, as a phrase. A comment has none."""
    text: str


@dataclass
class TicketState:
    """A ticket, and what has happened to it since."""

    ticket: Ticket
    history: list[Event] = field(default_factory=list)
    """The statuses and updates that count, and any comments that were asked for, oldest first."""

    @property
    def status(self) -> TicketStatus:
        last = self._last(STATUS_KINDS)
        return TicketStatus.of(last) if last else TicketStatus.OPEN

    @property
    def status_word(self) -> str:
        return self.status.word_for(self.ticket.event.kind)

    @property
    def tip(self) -> Tip | None:
        return Tip.parse(self._last([Kind.PULL_UPDATE]) or self.ticket.event)

    @property
    def is_open(self) -> bool:
        return self.status in (TicketStatus.OPEN, TicketStatus.DRAFT)

    @property
    def has_changes(self) -> bool:
        return self.ticket.event.kind != Kind.ISSUE

    @property
    def opened_at(self) -> int:
        return self.ticket.event.created_at

    @property
    def text(self) -> str:
        """Its description. Of a patch, that is the commit's message after its first line."""
        text = self.ticket.event.content.replace("\r\n", "\n")
        if self.ticket.event.kind == Kind.PATCH:
            text = _DIFF_START.split(text, maxsplit=1)[0]
            text = text.partition("\n\n")[2] if text.startswith(("From", "Subject:")) else text
        return text.strip()

    @property
    def steps(self) -> list[TicketUpdate]:
        return [
            TicketUpdate(x.pubkey, x.created_at, self._action(x), x.content) for x in self.history
        ]

    def dated_after_history(self, template: Template) -> Template:
        """Date an update after the ticket's last: the newest wins, and clocks may differ."""
        return tags.placed_after((self.ticket.event, *self.history)[-1], template)

    def _action(self, event: Event) -> str:
        if event.kind in STATUS_KINDS:
            return f"marked it {TicketStatus.of(event).word_for(self.ticket.event.kind)}"
        tip = Tip.parse(event) if event.kind == Kind.PULL_UPDATE else None
        return f"updated it to {tip.commit[:10]}" if tip else ""

    def _last(self, kinds: Collection[int]) -> Event | None:
        return next((each for each in reversed(self.history) if each.kind in kinds), None)


@dataclass(frozen=True)
class RepositoryApi:
    http: HttpClient

    async def repos(self) -> list[Repo]:
        found = _parse_valid(Repo.parse, await self.http.query_all(repos.announcements()))
        return sorted(found, key=lambda repo: repo.id.casefold())

    async def announcement(self, name: str, owner: str | None = None) -> Event:
        """`name` is a repository's id, or a link to anything in it."""
        if link := RepoLink.first_in(name):
            owner, name = link.repo
        found = await self.http.query(repos.announcements(repos.checked_id(name.strip()), owner))
        if not found:
            raise NotFound(f"There is no repository “{name}” that you can see. Check its id.")
        if len(found) > 1:
            raise InvalidInput(f"{len(found)} repositories are called “{name}”. Name its owner.")
        return found[0]

    async def repo(self, name: str, owner: str | None = None) -> Repo:
        return Repo.parse(await self.announcement(name, owner))

    async def refs(self, name: RepoName) -> Refs | None:
        relay_key = (await self.http.info()).key
        found = await self.http.query(repos.refs_of(name.id, relay_key)) if relay_key else []
        return Refs.parse(found[0]) if found else None

    async def kept_refs(self, name: RepoName, query: KeptRefQuery) -> KeptRefListing:
        return await self._kept_refs_request(name, "list", query, KeptRefListing)

    async def restore(self, name: RepoName, request: RestoreRequest) -> RestoreResult:
        return await self._kept_refs_request(name, "restore", request, RestoreResult)

    async def drop(self, name: RepoName, request: DropRequest) -> DropResult:
        return await self._kept_refs_request(name, "drop", request, DropResult)

    async def list_tickets(
        self, repo: RepoName, kinds: Collection[int] = TICKET_KINDS
    ) -> list[TicketState]:
        """Return a repository's tickets with their statuses, newest first."""
        return await self.matching(tickets.in_repo(repo, kinds))

    async def open_counts(self) -> defaultdict[RepoName, Counter[str]]:
        """Count the open tickets of every repository, by noun, with no query for each."""
        counts: defaultdict[RepoName, Counter[str]] = defaultdict(Counter)
        for state in await self.matching(Filter(kinds=TICKET_KINDS)):
            if state.is_open:
                counts[state.ticket.repo][state.ticket.noun] += 1
        return counts

    async def matching(self, wanted: Filter) -> list[TicketState]:
        events = await self.http.query_all(wanted)
        return await self.with_statuses(sorted(events, key=tags.order_of, reverse=True))

    async def with_statuses(self, events: Sequence[Event]) -> list[TicketState]:
        states = [TicketState(ticket) for ticket in _parse_valid(Ticket.parse, events)]
        later: list[Event] = []
        for start in range(0, len(states), _IDS_PER_QUERY):
            ids = [state.ticket.id for state in states[start : start + _IDS_PER_QUERY]]
            later += await self.http.query_all(tickets.statuses_of(ids))
        await self._attach_history(states, later)
        return states

    async def get_ticket(self, id_or_link: str) -> TicketState:
        """Return one ticket with its whole history."""
        link = RepoLink.first_in(id_or_link)
        event = await Queries(self.http).event(link.event if link else id_or_link)
        state = TicketState(Ticket.parse(event))
        later: list[Event] = []
        for wanted in tickets.history_of(event.id):
            later += await self.http.query_all(wanted)
        await self._attach_history([state], later)
        return state

    async def channel_post_for(self, state: TicketState) -> Message | None:
        """Return the message in which the relay told a channel of a ticket."""
        key = (await self.http.info()).key
        found = (
            await self.http.query(tickets.channel_posts_for(state.ticket.id, key)) if key else []
        )
        return Message.parse(found[0]) if found else None

    async def create(self, id_: str, description: str, channel: str) -> RepoName:
        """Announcing an id again would replace its settings, so one that is in use is refused."""
        name = RepoName.checked(self.http.identity.key, id_)
        if await self.http.query(repos.announcements(id_)):
            raise InvalidInput(f"A repository “{id_}” exists already. Choose another name.")
        clone = [name.clone_url(self.http.relay)]
        about = description or None
        await self.http.publish(
            repos.announce(id_, description=about, clone=clone, channel=channel)
        )
        return name

    async def open_issue(self, repo: RepoName, title: str, text: str, labels: Sequence[str]) -> str:
        return (await self.http.publish(tickets.issue(repo, title, text, labels))).event_id

    async def comment(self, state: TicketState, text: str, to: Sequence[str] = ()) -> Receipt:
        return await self.http.publish(
            state.dated_after_history(tickets.comment(state.ticket, text, to))
        )

    async def set_status(self, state: TicketState, status: TicketStatus, text: str = "") -> Receipt:
        ticket = state.ticket
        common = tickets.CommonTags([ticket.author])
        change = tickets.set_status(ticket.id, status, text, repo=ticket.repo, common=common)
        return await self.http.publish(state.dated_after_history(change))

    async def _kept_refs_request(
        self, name: RepoName, verb: str, request: object, shape: type[T]
    ) -> T:
        if not (await self.http.info()).supports(GIT_RULES):
            raise Unsupported(_KEEPS_NO_REFS)
        path = kept_refs.path_of(name, verb)
        body = msgspec.json.encode(request)
        try:
            return await self.http.post(path, body, shape)
        except Unsupported:  # An older relay of ours has no such route.
            raise Unsupported(_KEEPS_NO_REFS) from None

    async def _attach_history(self, states: Sequence[TicketState], events: Sequence[Event]) -> None:
        by_ticket: defaultdict[str | None, list[Event]] = defaultdict(list)
        for event in sorted(events, key=tags.order_of):
            by_ticket[tickets.ticket_of(event)].append(event)
        is_checked = not events or (await self.http.info()).supports(GIT_RULES)
        names = () if is_checked else {x.ticket.repo for x in states if by_ticket[x.ticket.id]}
        maintainers = {name: await self._maintainers(name) for name in names}
        for state in states:
            state.history = [
                event
                for event in by_ticket[state.ticket.id]
                if is_checked
                or event.kind == Kind.NOTE
                or event.pubkey == state.ticket.author
                or {event.pubkey, nipoa.owner_of(event)} & maintainers[state.ticket.repo]
            ]

    async def _maintainers(self, name: RepoName) -> set[str]:
        """Buzz's own relay stores anyone's status, so there the reader must choose."""
        keys = {name.owner}
        with suppress(NotFound, InvalidInput):
            announcement = await self.announcement(name.id, name.owner)
            repo = Repo.parse(announcement)
            keys |= {*repo.maintainers, nipoa.owner_of(announcement) or name.owner}
            members = await Queries(self.http).members(repo.channel) if repo.channel else {}
            keys |= {key for key, role in members.items() if role in ADMIN_ROLES}
        return keys


def _parse_valid(parse: Callable[[Event], T], events: Sequence[Event]) -> list[T]:
    parsed = []
    for event in events:
        with suppress(InvalidInput):
            parsed.append(parse(event))
    return parsed
