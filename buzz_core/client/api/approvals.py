"""An owner's side of approvals: answering them, and making, listing and revoking rules."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from dataclasses import replace as with_fields

from msgspec.structs import replace

from buzz_core.batches import batched
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter
from buzz_core.protocol.agents import approvals, decisions, permits, questions
from buzz_core.protocol.agents.approvals import Approval, ApprovalStatus, Scope
from buzz_core.protocol.agents.decisions import MAX_REASON_CHARACTERS, Decision
from buzz_core.protocol.agents.permits import Permit, PermitRule
from buzz_core.protocol.agents.questions import AnswerValue

_VALUES_PER_FILTER = 100


@dataclass(frozen=True)
class ApprovalApi:
    http: HttpClient

    async def waiting(self, agents: Collection[str]) -> list[Event]:
        """Return these agents' open requests, after any decisions that I have made on them."""
        records = await self._written_by(agents, approvals.waiting_for(self.http.identity.key))
        return [*await self._decisions_on(records, _is_open), *records]

    async def closed(self, agents: Collection[str], thread_roots: Iterable[str]) -> list[Event]:
        """Return their closed requests in these threads, after my reasons and my answers."""
        records: list[Event] = []
        for roots in _batches(thread_roots):
            wanted = approvals.closed_in(self.http.identity.key, roots)
            records += await self._written_by(agents, wanted)
        return [*await self._decisions_on(records, _has_words), *records]

    async def decide(
        self,
        approval: Approval,
        *,
        allow: bool,
        scope: Scope = Scope.ONCE,
        reason: str = "",
        answers: Mapping[str, AnswerValue] | None = None,
    ) -> Event:
        identity = self.http.identity
        if len(reason) > MAX_REASON_CHARACTERS:
            raise InvalidInput(f"A reason takes {MAX_REASON_CHARACTERS:,} characters. Shorten it.")
        given = None if answers is None else questions.checked_answers(approval.fields, answers)
        identity.refuse_own_secret(f"{reason} {given}")
        if scope is not Scope.ONCE:
            if not (allow and approval.permits):
                raise InvalidInput("No rule can be made from this request. Answer it once.")
            place = (approval.channel, approval.thread_root) if scope is Scope.THREAD else ()
            await self.add_rule(PermitRule.new(approval.agent, approval.permits, *place))
        decision = Decision(approval.agent, approval.id, allow, scope, reason.strip(), given)
        event = identity.sign(decision.encrypt(identity.keys))
        await self.http.publish(event)
        return event

    async def rules(self, agent: str | None = None) -> list[PermitRule]:
        """Return those that hold now, oldest first."""
        identity = self.http.identity
        events = await self.http.query_all(permits.rules_of(identity.key, agent))
        found = (PermitRule.decrypt(x, identity.keys) for x in events if x.pubkey == identity.key)
        return sorted((x for x in found if x and x.is_active), key=lambda x: (x.made_at, x.id))

    async def permit(self, agent: str, wanted: Iterable[Permit]) -> list[PermitRule]:
        """Return a lasting rule for each, made unless it is there, so each is revoked alone."""
        held = {x.permits: x for x in await self.rules(agent) if x.thread_root is None}
        rules = [held.get((x,)) or PermitRule.new(agent, (x,)) for x in dict.fromkeys(wanted)]
        self.http.identity.refuse_own_secret(" ".join(x.permits[0].target for x in rules))
        for rule in rules:
            if rule.permits not in held:
                await self.add_rule(rule)
        return rules

    async def add_rule(self, rule: PermitRule) -> None:
        await self.http.publish(rule.encrypt(self.http.identity.keys))

    async def revoke(self, rule: PermitRule) -> None:
        await self.add_rule(replace(rule, permits=(), is_revoked=True))

    async def _written_by(self, agents: Collection[str], wanted: Filter) -> list[Event]:
        """Any member can address app data to me, so the authors are named. Oldest first."""
        events: list[Event] = []
        for authors in _batches(agents):
            events += await self.http.query_all(with_fields(wanted, authors=authors))
        return [event for event in reversed(events) if event.pubkey in agents]

    async def _decisions_on(
        self, records: list[Event], is_wanted: Callable[[Approval], bool]
    ) -> list[Event]:
        me = self.http.identity
        decrypted = (Approval.decrypt(record, me.keys) for record in records)
        asked = [each for each in decrypted if each and is_wanted(each)]
        events: list[Event] = []
        for agent in {each.agent for each in asked}:
            for ids in _batches(each.id for each in asked if each.agent == agent):
                events += await self.http.query_all(decisions.on(me.key, agent, ids))
        return [event for event in events if event.pubkey == me.key]


def _is_open(approval: Approval) -> bool:
    return approval.outcome is ApprovalStatus.PENDING


def _has_words(approval: Approval) -> bool:
    """Whether its decision may hold a reason, or the answers to its form."""
    return approval.outcome is ApprovalStatus.DENIED or bool(approval.fields)


def _batches(values: Iterable[str]) -> list[list[str]]:
    return batched(list(values), _VALUES_PER_FILTER)
