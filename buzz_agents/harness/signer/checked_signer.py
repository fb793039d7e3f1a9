"""Signing, publishing and reading as the agent, under the rules that every route shares."""

import asyncio
from collections.abc import Callable, Sequence

from buzz_agents.harness import message_dates
from buzz_agents.harness.guests import Guests
from buzz_agents.harness.signer import delegation_rules, write_rules
from buzz_agents.harness.signer.guest_reader import GuestReader
from buzz_agents.harness.signer.guest_visibility import out_of_reach
from buzz_agents.harness.state.term import LeaseTerm
from buzz_core.client.api.queries import Queries
from buzz_core.client.identity import Identity
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import InvalidInput, Refused
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.git.repos import RepoName
from buzz_core.protocol.kinds import Kind

_LEASE_SECONDS = 10
"""A harness that has lost the relay for a moment renews its lease within this."""


class CheckedSigner:
    def __init__(
        self,
        relay: RelayAddress,
        identity: Identity,
        term: LeaseTerm,
        guests: Guests,
        is_sandboxed: bool,
        tag_post: Callable[[Template], Template],
        delegates_to: Sequence[str],
    ) -> None:
        self._delegates_to = delegates_to
        self._tag_post = tag_post
        self._is_sandboxed = is_sandboxed
        self.identity = identity
        self.http = HttpClient(relay, identity, self.wait_for_lease)
        """Not the harness's client, whose connections a busy sandbox could use up."""
        self.reader = GuestReader(self.http, guests) if guests else None
        """`None` in the owner's turn, which reads all that the agent can."""
        self._term = term
        self._guests = guests

    async def wait_for_lease(self) -> None:
        try:
            await asyncio.wait_for(self._term.confirmed(), _LEASE_SECONDS)
        except TimeoutError:
            raise Refused(
                "Nothing was sent: this agent's harness has stopped or lost the relay, so another "
                "may be answering. Try again when it is back."
            ) from None

    async def sign(self, template: Template, attested: bool) -> Event:
        write_rules.check_kind(template.kind)
        if not 0 <= (template.created_at or 0) <= 2**53:
            raise InvalidInput("That event's date is out of range. Check this machine's clock.")
        if self._guests and template.kind == Kind.JOB_REQUEST:
            template = self._guests.named_in(template)
        template = self._tag_post(message_dates.dated(template))
        event = self.identity.sign(template, attested=attested)
        await self.check(event)
        return event

    async def check(self, event: Event) -> None:
        """Also done on publishing, since an event may have been signed in another turn."""
        write_rules.check_kind(event.kind)
        if event.pubkey != self.identity.key:
            raise Refused("Only the agent's own events are published for it.")
        if self._guests:
            write_rules.check_kind_for_guests(event.kind)
            if event.kind == Kind.JOB_REQUEST and Guests.of_job(event) != self._guests:
                raise Refused("That job was signed in another turn. Assign it again.")
        if self._delegates_to and event.kind == Kind.JOB_REQUEST:
            await delegation_rules.check(event, self._delegates_to, Queries(self.http))
        if self._is_sandboxed:
            write_rules.check_workflow(event)
        await self.wait_for_lease()
        deleted = await write_rules.check_deletion(event, self.http)
        if self.reader:
            await write_rules.check_for_guests(event, deleted, self._guests, self.reader)

    async def check_channel(self, channel: str) -> None:
        if self.reader and not await self.reader.visibility().channels([channel]):
            raise out_of_reach("channel")

    async def check_repo(self, name: RepoName) -> None:
        if self.reader and not await self.reader.visibility().has_repo(name.id, name.owner):
            raise out_of_reach("repository")


def filters_in(fields: Sequence[dict[str, object]], most: int) -> list[Filter]:
    if not 0 < len(fields) <= most:
        raise InvalidInput(f"A query has 1 to {most} filters. Split it up.")
    return [Filter.from_wire(each) for each in fields]
