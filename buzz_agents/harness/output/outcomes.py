"""End a request visibly: with the model's answer, its closing text, or the reason for none."""

import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from buzz_agents.harness.acp.failures import Crash, ProviderLimit, SessionFailure
from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output.publisher import ClosingAnswer, Publisher
from buzz_agents.harness.output.status_reactions import StatusReactions
from buzz_agents.harness.scheduling.commands import Notice, ScheduledTurn
from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.scheduling.scheduler import TurnResult
from buzz_agents.harness.state.ledger import Ledger
from buzz_core.errors import BuzzError, Refused, StorageError
from buzz_core.protocol.chat.messages import Message, RequestStatus
from buzz_core.protocol.tags import Order

log = logging.getLogger(__name__)

_REFUSALS_PER_MINUTE = 10
_CUT_SHORT = "My turn was cut short after my last message, so my work may be unfinished."


@dataclass(kw_only=True)
class OutcomePublisher:
    config: HarnessConfig
    ledger: Ledger
    publisher: Publisher
    reactions: StatusReactions
    background_tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self._refusals: deque[tuple[float, object]] = deque(maxlen=_REFUSALS_PER_MINUTE)
        self._told_excesses: deque[tuple[str, str]] = deque(maxlen=100)

    async def reply(
        self, turn: ScheduledTurn, get_answer: Callable[[], Awaitable[ClosingAnswer]], began: Order
    ) -> list[AgentRequest]:
        """Post the closing text or a notice, if needed. Return the requests that need no retry."""
        posted = await self._posted_since_prompt(turn.requests)
        unanswered = [
            x for x in turn.requests if x.needs_reply and not any(map(x.is_answered_by, posted))
        ]
        if turn.spans_threads or not unanswered:  # The text could be about any of those threads.
            return [x for x in turn.requests if x not in unanswered]
        last = unanswered[-1]
        is_alone = self.config.project is None  # Or another task's turn may have posted it.
        if is_alone and any(x.order >= began and last.was_prompted_before(x) for x in posted):
            await self.publisher.notice(last, "I posted elsewhere in this channel, and not here.")
        elif not self.config.settings.no_final_text and (answer := await get_answer()):
            await self.publisher.answer(last, answer)
        else:
            await self.publisher.notice(last, "My turn ended with nothing posted.")
        return turn.requests

    async def answered_before_cut_short(
        self, requests: Sequence[AgentRequest]
    ) -> list[AgentRequest]:
        """Return those that an unfinished turn did answer, and warn that it was unfinished."""
        posted = await self._posted_since_prompt(requests)
        answered = [x for x in requests if any(map(x.is_answered_by, posted))]
        await self.publisher.notify([x for x in answered if not x.was_interrupted], _CUT_SHORT)
        return answered

    def end(self, requests: Sequence[AgentRequest], notice: Notice | None) -> None:
        """A notice is posted before its requests are forgotten, so a crash cannot lose both."""

        async def post_first(notice: Notice) -> None:
            await self.publisher.notify(requests, notice.text, notice.status)
            self._forget(requests)

        if notice:
            self.background_tasks.spawn(post_first(notice))
        else:
            self._forget(requests)

    def refuse(self, request: AgentRequest, why: str) -> None:
        """Say why, but not so often that a stranger could make the agent flood a channel."""
        if request.job:  # Whoever waits for it must always be told.
            self.end([request], Notice(why, RequestStatus.REFUSED))
            return
        self.ledger.mark_handled([request.id])
        now = time.monotonic()
        refusal = (request.author, request.answer_thread, why)
        recent = [each for at, each in self._refusals if now - at < 60]
        if refusal not in recent and len(recent) < _REFUSALS_PER_MINUTE:
            self._refusals.append((now, refusal))
            self.background_tasks.spawn(self.publisher.notice(request, why, RequestStatus.REFUSED))

    def tell_excess(self, request: AgentRequest | None, why: str) -> None:
        """The model sees only that its command was killed."""
        if request and (request.id, why) not in self._told_excesses:
            self._told_excesses.append((request.id, why))
            text = f"My sandbox ended a command, since {why}."
            self.background_tasks.spawn(self.publisher.notify([request], text))

    def _forget(self, requests: Sequence[AgentRequest]) -> None:
        self.ledger.mark_handled(request.id for request in requests)
        self.reactions.set(requests, None)

    async def _posted_since_prompt(self, requests: Sequence[AgentRequest]) -> list[Message]:
        times = [each.prompted_at[0] for each in requests if each.prompted_at]
        if not times:
            return []
        try:
            return await self.publisher.posted_since(requests[0].channel, min(times))
        except Refused as refusal:
            log.warning("Could not look for my answers: %s", refusal)
            return []


def describe_failure(failure: BaseException) -> tuple[TurnResult, str]:
    """Log why a turn failed. Return that as a result, and in words that are fit for a channel."""
    if isinstance(failure, StorageError):  # Its words name paths.
        log.error("%s", failure)
        return TurnResult.FAILED, "I cannot write to my disk, which may be full."
    if not isinstance(failure, BuzzError):
        log.error("A turn crashed", exc_info=failure)
        return TurnResult.FAILED, "something went wrong on my machine; my log says what."
    log.warning("A turn failed: %s", failure)
    if isinstance(failure, SessionFailure):
        return TurnResult.SESSION_REPLACED, str(failure)
    if isinstance(failure, ProviderLimit):
        return TurnResult.PROVIDER_LIMIT, str(failure)
    return TurnResult.CRASHED if isinstance(failure, Crash) else TurnResult.FAILED, str(failure)
