"""The agent loop of one turn: ask the model, run its tool calls, and repeat until it is done."""

import itertools

from buzz_agents.runtime import history
from buzz_agents.runtime.history import UserMessage
from buzz_agents.runtime.llm.api import LlmRequest, LlmResponse
from buzz_agents.runtime.llm.client import ContextFull, RequestRejected
from buzz_agents.runtime.session import ChatSession
from buzz_agents.runtime.turn import compaction, preparation
from buzz_agents.runtime.turn.client import SessionClient
from buzz_agents.runtime.turn.guards import EarlyStopGuard, RepetitionGuard
from buzz_agents.runtime.turn.requester import Requester
from buzz_agents.runtime.turn.tool_runner import ToolRunner
from buzz_core.errors import BuzzError

_MAX_DROPS = 3
"""How often a turn may drop old history after it has used up its summaries."""


class AgentLoop:
    def __init__(
        self, session: ChatSession, requester: Requester, client: SessionClient, prompt: UserMessage
    ) -> None:
        self.steering_messages: list[UserMessage] = []
        """Sent by the client during the turn, and not yet in the history."""
        self._session = session
        self._requester = requester
        self._client = client
        self._limits = session.config.limits
        self._prompts = [prompt]
        self._system_prompt = ""
        self._compactions = 0

    async def run(self) -> str:
        """Run the turn, and return ACP's stop reason."""
        session = self._session
        before = list(session.history)
        session.add(*self._prompts)
        try:
            reason = await self._run_rounds()
        except BuzzError as error:
            # A rejected request would fail every later turn. An unanswered prompt is sent again.
            is_unanswered = session.history[len(before) :] == self._prompts
            if isinstance(error, RequestRejected) or is_unanswered:
                session.replace_history(before)
            raise
        finally:
            self._add_steering_messages()
        if reason == "refusal":  # By ACP, what was refused is not part of the next prompt.
            session.replace_history(before)
        return reason

    async def _run_rounds(self) -> str:
        self._system_prompt, skills = await preparation.prepare(self._session, self._client)
        tools = ToolRunner(self._session, self._client, skills)
        repetition = RepetitionGuard()
        early_stop = EarlyStopGuard(self._session)
        for number in itertools.count(1):
            is_last = number == self._limits.max_rounds
            self._add_steering_messages()
            response = await self._next_response()
            if response.stop == "refusal":
                return "refusal"
            if calls := response.reply.calls:
                early_stop.record(calls)
                repetition.check(response, all_failed=await tools.run(calls))
            elif response.stop == "max_tokens":
                return "max_tokens"
            else:
                must_continue = not is_last and await early_stop.objects_to(response.reply)
                if not must_continue and not self.steering_messages:
                    return "end_turn"
            if is_last:
                break
        return "max_turn_requests"

    def _add_steering_messages(self) -> None:
        self._prompts += self.steering_messages
        self._session.add(*self.steering_messages)
        self.steering_messages = []

    async def _next_response(self) -> LlmResponse:
        session, requester = self._session, self._requester
        tools = await preparation.current_tools(session, self._system_prompt)
        await requester.look_up_model()
        requester.check_fits(compaction.least_tokens(session, self._prompts))
        while compaction.is_full(session, self._prompts):
            if not compaction.shorten_unseen(session):
                await self._compact()
                break
        while True:
            await requester.look_up_model()  # It may have been switched during a summary.
            request = LlmRequest(
                session.model,
                self._system_prompt,
                session.history,
                tools,
                session.window.output_tokens,
                session.effort,
            )
            self._client.begin_round()
            try:
                requester.check_fits(session.tokens)
                response = await requester.ask(request, self._client.send_chunk)
                break
            except ContextFull:
                if compaction.shorten_unseen(session):
                    continue
                if not await self._compact(must_shrink=True):
                    raise
        reply, usage = response.reply, response.usage
        written = history.estimate_tokens([reply])
        if usage.input_tokens:  # Thoughts count only if they go back to the model.
            written = usage.output_tokens if reply.reasoning else min(written, usage.output_tokens)
        session.tokens = (usage.input_tokens or session.tokens) + written
        await self._client.send_usage()
        session.history.append(response.reply)  # Last, or a cancel leaves a call with no result.
        return response

    async def _compact(self, *, must_shrink: bool = False) -> bool:
        """Make room in the context. Return false if there is nothing left to take out."""
        session = self._session
        size = history.size_of(session.history)
        if not compaction.droppable(session, self._prompts):
            return False
        self._compactions += 1
        if self._compactions > self._limits.max_handoffs + _MAX_DROPS:
            raise BuzzError(f"The context filled again and again. {session.facts.remedy}")
        notice = "My context is full, so I am making room in it.\n"
        await self._client.send_chunk("thought", notice)
        may_summarise = self._compactions <= self._limits.max_handoffs
        ask = self._requester.ask_aside
        summarised = may_summarise and await compaction.summarise(session, self._prompts, ask)
        if not summarised or (must_shrink and history.size_of(session.history) >= size):
            compaction.drop_older_half(session, self._prompts)
        return True
