"""Take the owner's decisions and rules, as they arrive and after each gap."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from buzz_agents.harness.acp.session import Answers
from buzz_agents.harness.approvals.rules import RuleBook, covers
from buzz_agents.harness.approvals.waiting import WaitingCards
from buzz_agents.harness.approvals.words import ApprovalResult
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_core.batches import batched
from buzz_core.client.live_client import LiveClient
from buzz_core.errors import InvalidInput, NotFound, Refused
from buzz_core.nostr import Event, Filter
from buzz_core.protocol.agents import decisions, permits, questions
from buzz_core.protocol.agents.approvals import ApprovalStatus, Scope
from buzz_core.protocol.agents.decisions import MAX_REASON_CHARACTERS, Decision
from buzz_core.waiting import wait_for_event

log = logging.getLogger(__name__)

_IDS_PER_QUERY = 100
_READ_IT_FIRST = (
    "Read the request before you allow it: in buzz-tui, or with `buzz --as-me agents approvals`, "
    "which ends with the id that allows it."
)


@dataclass(kw_only=True)
class OwnerAnswers:
    config: HarnessConfig
    client: LiveClient
    publisher: Publisher
    rules: RuleBook
    waiting: WaitingCards
    rules_count_for: Callable[[AgentRequest], bool]

    def __post_init__(self) -> None:
        self.has_read = False
        """Whether the stored rules and decisions have been read once."""
        self._has_gap = asyncio.Event()
        self.rules.on_change.append(self._answer_by_rules)

    def __contains__(self, approval_id: str) -> bool:
        return self.waiting.get(approval_id) is not None

    def decide(
        self,
        approval_id: str,
        *,
        allow: bool,
        scope: Scope = Scope.ONCE,
        reason: str = "",
        answers: Answers | None = None,
    ) -> None:
        """Take the owner's answer, or raise why it does not count."""
        each = self.waiting.get(approval_id)
        if each is None or approval_id not in (each.approval.public_id, each.approval.id):
            raise NotFound(f"No request {approval_id} is waiting.")
        approval = each.approval
        if not allow:
            denial = ApprovalResult(ApprovalStatus.DENIED, reason=reason[:MAX_REASON_CHARACTERS])
            self.waiting.settle(each, denial)
            return
        if approval_id != approval.id:
            raise InvalidInput(_READ_IT_FIRST)
        if answers is None and approval.fields:
            raise InvalidInput("That is a question with a form. Answer it in buzz-tui.")
        given = questions.checked_answers(approval.fields, answers or {})
        self.waiting.settle(each, ApprovalResult(ApprovalStatus.ALLOWED, scope, answers=given))

    def receive(self, event: Event) -> None:
        if event.value("t") == permits.LABEL:
            self.rules.take([event])
        elif event.pubkey == self.config.owner:
            found = Decision.decrypt(event, self.config.identity.keys)
            if found and found.agent == self.client.me:
                self._take(found)

    def _take(self, decision: Decision) -> None:
        each = self.waiting.get(decision.approval_id)
        if each is None or each.approval.id != decision.approval_id:
            return
        try:
            self.decide(
                decision.approval_id,
                allow=decision.allows,
                scope=decision.scope,
                reason=decision.reason,
                answers=decision.answers,
            )
        except InvalidInput as error:  # A client hides what it has answered, so it must not wait.
            log.warning("Its owner's answer does not count: %s", error)
            self.waiting.settle(each, ApprovalResult(ApprovalStatus.WITHDRAWN))

    def note_gap(self) -> None:
        self._has_gap.set()

    async def run(self) -> None:
        """An open socket does not prove that anything is delivered on it, so this also polls."""
        while True:
            if not self.has_read or self._has_gap.is_set() or self.rules.ids or self.waiting.all():
                self._has_gap.clear()
                try:
                    await self._read()
                except Refused as refusal:
                    log.warning("Could not read its owner's rules and decisions: %s", refusal)
                self.has_read = True
                self.waiting.save(())
            await wait_for_event(self._has_gap, self.config.settings.poll_interval)

    async def _read(self) -> None:
        if (owner := self.config.owner) is None:
            return
        me, known = self.client.me, self.rules.ids
        ids = [each.approval.id for each in self.waiting.all()]
        decided = []
        for batch in batched(ids, _IDS_PER_QUERY):
            decided += await self._all(decisions.on(owner, me, batch))
        rules = await self._all(permits.rules_of(owner, me))
        for event in decided:  # First, so that a later rule does not overturn a denial.
            self.receive(event)
        self.rules.take(rules, replacing=known)

    async def _all(self, wanted: Filter) -> list[Event]:
        return await self.publisher.retry(partial(self.client.http.query_all, wanted))

    def _answer_by_rules(self) -> None:
        for each in self.waiting.all():
            wanted = each.approval.permits
            if not (wanted and all(map(self.rules_count_for, each.requests))):
                continue
            if covers(self.rules.permits_in(each.approval.thread_root), wanted):
                is_always = covers(self.rules.permits_in(None), wanted)
                verdict = ApprovalResult(
                    ApprovalStatus.ALLOWED,
                    Scope.ALWAYS if is_always else Scope.THREAD,
                    is_by_hand=self.rules.has_rule_for_just(wanted),
                )
                self.waiting.settle(each, verdict)
