"""What becomes of a request: it is answered, tried again, or ended with a visible reason."""

import logging
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass

from buzz_agents.harness.acp.failures import Crash, CutShort, ProviderLimit
from buzz_agents.harness.config.settings import HarnessConfig
from buzz_agents.harness.output.marks import Marks
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.state.ledger import Ledger
from buzz_core.errors import BuzzError, Refused
from buzz_core.protocol.messages import Message, RequestStatus
from buzz_core.protocol.tags import Order

log = logging.getLogger(__name__)

MAX_CRASHES = 3
_CRASH_SECONDS = 0.5
_LONGEST_DELAY_SECONDS = 300
_CUT_SHORT = "My turn was cut short after my last message, so my work may be unfinished."


@dataclass(frozen=True)
class Outcomes:
    """Each method that returns requests returns those that need another turn."""

    settings: HarnessConfig
    ledger: Ledger
    voice: Publisher
    marks: Marks

    def settle(self, requests: Sequence[AgentRequest]) -> None:
        self.ledger.settle(request.id for request in requests)
        self.marks.set(requests, None)

    async def end(
        self, requests: Sequence[AgentRequest], why: str, standing: RequestStatus | None
    ) -> None:
        """The reason is posted before the request is forgotten, so a crash cannot lose both."""
        await self.explain(requests, why, standing)
        self.settle(requests)

    async def explain(
        self, requests: Sequence[AgentRequest], why: str, standing: RequestStatus | None
    ) -> None:
        by_place = {each.job or each.answer_thread: each for each in requests if each.is_addressed}
        for request in by_place.values():
            await self.voice.notice(request, why, standing)

    async def still_unanswered(self, batch: Sequence[AgentRequest]) -> list[AgentRequest]:
        """Before a retry, ask the relay whether the earlier turn got its answer out."""
        said = await self._said_since(batch)
        answered = [each for each in batch if any(map(each.is_answered_by, said))]
        await self.explain([x for x in answered if not x.was_interrupted], _CUT_SHORT, None)
        self.settle(answered)
        return [each for each in batch if each not in answered]

    async def after_success(
        self, batch: Sequence[AgentRequest], closing_text: str, began: Order
    ) -> list[AgentRequest]:
        said = await self._said_since(batch)
        owed = [x for x in batch if x.is_owed_words and not any(map(x.is_answered_by, said))]
        again = []
        if len({each.answer_thread for each in batch}) > 1:
            again = owed  # Its closing text could be about any of them.
        elif owed and any(x.order >= began and owed[-1].precedes(x) for x in said):
            await self.voice.notice(owed[-1], "I posted elsewhere in this channel, and not here.")
        elif owed and closing_text and not self.settings.no_final_text:
            await self.voice.answer(owed[-1], closing_text)
        elif owed:
            await self.voice.notice(owed[-1], "My turn ended with nothing posted.")
        for request in again:
            request.is_alone = True
        self.settle([each for each in batch if each not in again])
        return again

    async def after_failure(
        self, batch: Sequence[AgentRequest], failure: BuzzError
    ) -> list[AgentRequest]:
        log.warning("A turn failed: %s", failure)
        if isinstance(failure, ProviderLimit):
            why = f"I have hit a limit, and will try again until it lifts: {failure}"
            await self.explain(
                [each for each in batch if not each.delays], why, RequestStatus.DELAYED
            )
            delay = self.settings.retry_delay * 2 ** min(max(each.delays for each in batch), 20)
            not_before = time.time() + min(delay, _LONGEST_DELAY_SECONDS) * random.uniform(0.8, 1)
            for request in batch:
                request.delays, request.not_before = request.delays + 1, not_before
            return list(batch)
        if isinstance(failure, CutShort):
            batch = await self.still_unanswered(batch)
        again = [x for x in batch if isinstance(failure, Crash) and x.crashes + 1 < MAX_CRASHES]
        for request in again:
            request.crashes += 1
            request.is_alone = request.crashes > 1  # It may be another that brings the crash on.
            request.not_before = time.time() + _CRASH_SECONDS * request.crashes
        ended = [each for each in batch if each not in again]
        await self.end(ended, f"I could not answer: {failure}", RequestStatus.FAILED)
        return again

    async def _said_since(self, batch: Sequence[AgentRequest]) -> list[Message]:
        times = [each.prompted_at[0] for each in batch if each.prompted_at]
        try:
            return await self.voice.spoken_since(batch[0].channel, min(times)) if times else []
        except Refused as refusal:
            log.warning("Could not look for my answers: %s", refusal)
            return []
