"""A relay's repositories, and their issues, patches and pull requests with their current status."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec

from buzz_core.batches import batched
from buzz_core.client.api.queries import Queries
from buzz_core.client.transport.http import HttpClient, PublishReceipt
from buzz_core.errors import InvalidInput, NotFound, Refused, Unsupported
from buzz_core.nostr import Event, Filter, Template, nipoa
from buzz_core.protocol import tags
from buzz_core.protocol.chat import messages
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.git import kept_refs, merges, repos, reviews, tickets
from buzz_core.protocol.git.assignments import Assignments
from buzz_core.protocol.git.kept_refs import (
    DropRequest,
    DropResult,
    KeptRefListing,
    KeptRefQuery,
    RestoreRequest,
    RestoreResult,
)
from buzz_core.protocol.git.merges import MergeRequest, MergeResult
from buzz_core.protocol.git.repos import Refs, Repo, RepoLink, RepoName
from buzz_core.protocol.git.tickets import Ticket, TicketStatus, Tip
from buzz_core.protocol.kinds import STATUS_KINDS, TICKET_KINDS, Kind
from buzz_core.protocol.people.members import ADMIN_ROLES
from buzz_core.protocol.relay_info import GIT_RULES, MERGES
from buzz_core.protocol.reviews import PostedRemark, Remark
from buzz_core.protocol.tasks.landings import Landing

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
    def commits(self) -> list[str]:
        """Each that a pull request has proposed."""
        events = (self.ticket.event, *(x for x in self.history if x.kind == Kind.PULL_UPDATE))
        return [tip.commit for tip in map(Tip.parse, events) if tip]

    @property
    def proposers(self) -> frozenset[str]:
        updates = (x for x in self.history if x.kind == Kind.PULL_UPDATE)
        return tickets.proposers_of(self.version, [self.ticket.event, *updates])

    @property
    def version(self) -> str:
        """What a verdict is bound to. A patch never changes."""
        return self.tip.commit if self.tip else ""

    @property
    def remarks(self) -> list[PostedRemark]:
        found = (reviews.remark_in(event) for event in self.history if event.kind == Kind.NOTE)
        if self.tip:
            return list(found)
        return [x._replace(remark=msgspec.structs.replace(x.remark, version="")) for x in found]

    @property
    def assignments(self) -> Assignments:
        """It needs the comments."""
        return Assignments.of(self.ticket, self.history)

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
        texts = {each.id: each.remark.text for each in self.remarks}
        return [
            TicketUpdate(x.pubkey, x.created_at, self._action(x), texts.get(x.id, x.content))
            for x in self.history
        ]

    @property
    def has_a_merge_commit(self) -> bool:
        """Otherwise it may have been marked as merged by mistake."""
        return bool((last := self._last(STATUS_KINDS)) and _is_a_merge(last))

    def dated_after_history(self, template: Template) -> Template:
        """Date an update after the ticket's last: the newest wins, and clocks may differ."""
        return tags.placed_after((self.ticket.event, *self.history)[-1], template)

    def _action(self, event: Event) -> str:
        if _is_a_merge(event):
            return "merged it"
        if event.kind in STATUS_KINDS:
            return f"marked it {TicketStatus.of(event).word_for(self.ticket.event.kind)}"
        if event.kind == Kind.NOTE:
            return reviews.action_of(reviews.remark_in(event).remark)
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
        for batch in batched(states, _IDS_PER_QUERY):
            ids = [state.ticket.id for state in batch]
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

    async def pull_from(self, repo: RepoName, author: str, branch: str) -> TicketState | None:
        """Return someone's latest pull request from a branch."""
        events = await self.http.query_all(tickets.in_repo(repo, [Kind.PULL], author))
        pulls = (x for x in _parse_valid(Ticket.parse, events) if x.branch == branch)
        latest = max(pulls, key=lambda each: tags.order_of(each.event), default=None)
        return await self.get_ticket(latest.id) if latest else None

    async def propose(self, repo: RepoName, landing: Landing, message: str) -> str:
        """Open a pull request for a task's pushed branch, or update it. Return its link."""
        tip = Tip(landing.commit, [repo.clone_url(self.http.relay)], landing.onto or None)
        state = await self.pull_from(repo, self.http.identity.key, landing.branch)
        if state and state.is_open:
            if state.version != landing.commit:
                update = tickets.pull_update(repo, state.ticket.id, state.ticket.author, tip)
                await self.http.publish(state.dated_after_history(update))
            return state.ticket.link
        title, _, text = message.strip().partition("\n")
        title = title.encode()[: tickets.MAX_TITLE_BYTES].decode(errors="ignore")
        pull = tickets.pull(
            repo, title, text.strip(), tip, branch=landing.branch, target_branch=landing.into
        )
        event = self.http.identity.sign(pull)
        await self.http.publish(event)
        return Ticket.parse(event).link

    async def review(self, state: TicketState, remarks: Sequence[Remark]) -> None:
        """An agent is woken once, when all of them are there to read."""
        has_news = any(each.text or each.verdict for each in remarks)
        for number, remark in enumerate(remarks, 1):
            await self.remark(state, remark, tells_author=has_news and number == len(remarks))

    async def remark(
        self, state: TicketState, remark: Remark, *, tells_author: bool, to: Sequence[str] = ()
    ) -> PublishReceipt:
        if remark.deletes:
            deletion = self.http.identity.sign(messages.retract(remark.deletes))
            receipt = await self.http.publish(deletion)
            state.history[:] = (each for each in state.history if each.id != remark.deletes)
            return receipt
        note = reviews.note(state.ticket, remark, tells_author=tells_author, to=to)
        event = self.http.identity.sign(state.dated_after_history(note))
        receipt = await self.http.publish(event)
        state.history.append(event)
        return receipt

    async def can_merge(self, state: TicketState) -> bool:
        return bool(state.tip) and (await self.http.info()).supports(MERGES)

    async def merge(self, state: TicketState, text: str = "") -> MergeResult:
        """If the status is not set after all, merging again only sets it."""
        if self.http.identity.signer:
            raise Refused(
                "An agent cannot merge a pull request from its sandbox. Give its link to a person "
                "who maintains the repository."
            )
        if not await self.can_merge(state):
            raise Unsupported(
                "This relay does not merge. Merge with git, push, and mark it merged."
            )
        ticket = state.ticket
        body = msgspec.json.encode(MergeRequest(ticket.id, state.version))
        result = await self.http.post(merges.path_of(ticket.repo), body, MergeResult)
        if state.status is TicketStatus.DONE and not text:
            return result
        merged = tickets.set_status(
            ticket.id,
            TicketStatus.DONE,
            text,
            repo=ticket.repo,
            merge_details=tickets.MergeDetails(merge_commit=result.commit),
            common=tickets.CommonTags([ticket.author]),
        )
        await self.http.publish(state.dated_after_history(merged))
        return result

    async def channel_post_for(self, state: TicketState) -> Message | None:
        """Return the message in which the relay told a channel of a ticket."""
        info = await self.http.info()
        if not info.key:
            return None
        wanted = tickets.channel_posts_for(state.ticket.id, info.key, *info.former_keys)
        found = await self.http.query(wanted)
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

    async def open_issue(
        self, repo: RepoName, title: str, text: str, labels: Sequence[str], to: Sequence[str] = ()
    ) -> str:
        issue = tickets.issue(repo, title, text, labels, tickets.CommonTags(to))
        return (await self.http.publish(issue)).event_id

    async def comment(
        self, state: TicketState, text: str, to: Sequence[str] = ()
    ) -> PublishReceipt:
        return await self.http.publish(
            state.dated_after_history(tickets.comment(state.ticket, text, to))
        )

    async def set_status(
        self, state: TicketState, status: TicketStatus, text: str = ""
    ) -> PublishReceipt:
        ticket = state.ticket
        common = tickets.CommonTags([ticket.author])
        change = tickets.set_status(ticket.id, status, text, repo=ticket.repo, common=common)
        await self.check_may_change(ticket)
        return await self.http.publish(state.dated_after_history(change))

    async def check_may_change(self, ticket: Ticket) -> None:
        """Buzz's relay would accept anyone's status or update, which then counts for nothing."""
        me = self.http.identity
        if me.key == ticket.author or (await self.http.info()).supports(GIT_RULES):
            return
        owner = me.attestation.owner if me.attestation else me.key
        if not {me.key, owner} & await self._maintainers(ticket.repo):
            raise Refused("Only its author or a maintainer can change that. Ask one of them.")

    async def _kept_refs_request(
        self, name: RepoName, verb: str, request: object, shape: type[T]
    ) -> T:
        if not (await self.http.info()).supports(GIT_RULES):
            raise Unsupported(_KEEPS_NO_REFS)
        path = kept_refs.path_of(name, verb)
        try:
            return await self.http.post(path, msgspec.json.encode(request), shape)
        except Unsupported:  # A bare 404 would not say what is missing.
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


def _is_a_merge(event: Event) -> bool:
    is_done = event.kind in STATUS_KINDS and TicketStatus.of(event) is TicketStatus.DONE
    return is_done and bool(event.value("merge-commit"))
