"""Join a relay by its URL or an invite link. Terms are accepted only if the caller says so."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import msgspec

from buzz_core.client.identity import Identity
from buzz_core.client.transport.http import HttpClient, join_relay
from buzz_core.errors import NotAdmitted, TermsNotAccepted
from buzz_core.local import pins
from buzz_core.nostr.address import RelayAddress
from buzz_core.protocol.people import roster
from buzz_core.protocol.people.roster import JoinPolicy


class HasTerms(TermsNotAccepted):
    """The invite was not claimed, since a person must first read and accept this policy."""

    def __init__(
        self, relay: RelayAddress, policy: JoinPolicy, accept: Callable[[], Awaitable[RelayAddress]]
    ) -> None:
        """`accept` joins, and tells the relay that they did, with any age that it asks for."""
        pages = " and ".join(relay.http + each.path for each in policy.documents)
        needs = [f"accept its terms, which are at {pages}"] if pages else []
        if policy.age_attestation_required:
            needs.append(f"confirm that you are {roster.MINIMUM_AGE} or older")
        super().__init__(
            f"To join {relay.authority} you must {', and '.join(needs) or 'accept its terms'}."
        )
        self.relay, self.policy, self.accept = relay, policy, accept


async def join(url: str, identity: Identity, home: Path) -> RelayAddress:
    """Return the relay of a URL or an invite link, or raise `HasTerms`."""
    try:
        return await join_relay(url, identity, home)
    except TermsNotAccepted:
        relay, code = pins.resolve(url, home), roster.invite_code(url)
        async with HttpClient(relay, identity) as http:
            # The relay asks a member too, who may only be starting with the same link as before.
            if await _is_member(http):
                return relay
            if not (code and (policy := await http.join_policy())):
                raise
        raise HasTerms(relay, policy, partial(_accept, relay, identity, code, policy)) from None


async def _accept(
    relay: RelayAddress, identity: Identity, code: str, policy: JoinPolicy
) -> RelayAddress:
    acceptance = roster.PolicyAcceptance(code, policy.version, policy.age_attestation_required)
    async with HttpClient(relay, identity) as http:
        body = msgspec.json.encode(acceptance)
        answer = await http.post(roster.ACCEPT_PATH, body, roster.AcceptanceResponse)
        await http.claim_invite(code, answer.receipt)
    return relay


async def _is_member(http: HttpClient) -> bool:
    try:
        records = await http.query(roster.current())
    except NotAdmitted:
        return False
    return any(http.identity.key in roster.parse(record) for record in records)
