"""The agent loop of one turn: ask the model, run its tool calls, and repeat until it is done."""

import itertools

from buzz_agents.runtime import history
from buzz_agents.runtime.history import UserMessage
from buzz_agents.runtime.llm.api import LlmRequest, LlmResponse, OnChunk
from buzz_agents.runtime.llm.client import ContextFull, LlmClient, RequestRejected, ignore
from buzz_agents.runtime.session import ChatSession, LlmUsage
from buzz_agents.runtime.turn import compaction, hints
from buzz_agents.runtime.turn.client import SessionClient
from buzz_agents.runtime.turn.guards import EarlyStopGuard, RepetitionGuard
from buzz_agents.runtime.turn.tool_runner import ToolRunner
from buzz_core.errors import BuzzError

_MAX_DROPS = 3
"""How often a turn may drop old history after it has used up its summaries."""


class AgentLoop:
    def __init__(
        self, session: ChatSession, llm: LlmClient, client: SessionClient, prompt: UserMessage
    ) -> None:
        self.usage = LlmUsage()
        self.steering_messages: list[UserMessage] = []
        """Sent by the client during the turn, and not yet in the history."""
        self._session = session
        self._llm = llm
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
        tools = await self._prepare()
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

    async def _prepare(self) -> ToolRunner:
        """Start the tools and build the system prompt, afresh since a session may last weeks."""
        session = self._session
        await session.toolbox.open()
        parts = [session.system_prompt]
        skills = []
        if not self._limits.no_hints:
            skills = hints.skills_for(session.folder)
            parts.append(hints.prompt_section(session.folder, skills))
        for problem in session.toolbox.problems:
            parts.append(f"[Missing tools]\n{problem} Say so if that hinders you.")
            await self._client.send_chunk("thought", f"{problem}\n")
        self._system_prompt = history.repair_surrogates("\n\n".join(filter(None, parts)))
        return ToolRunner(session, self._client, [skill.path.parent for skill in skills])

    def _add_steering_messages(self) -> None:
        self._prompts += self.steering_messages
        self._session.add(*self.steering_messages)
        self.steering_messages = []

    async def _next_response(self) -> LlmResponse:
        session = self._session
        await session.toolbox.refresh()
        tools = session.toolbox.definitions()
        max_tokens = self._limits.max_output_tokens
        if compaction.is_full(session):
            await self._compact()
        while True:
            request = LlmRequest(
                session.model, self._system_prompt, session.history, tools, max_tokens
            )
            self._client.begin_round()
            try:
                response = await self._ask(request, self._client.send_chunk)
                break
            except ContextFull:
                if compaction.shorten_unseen(session):
                    continue
                if not await self._compact(must_shrink=True):
                    raise
        if response.input_tokens:
            session.tokens = response.input_tokens + response.output_tokens
        else:
            everything = (UserMessage(self._system_prompt), *session.history, response.reply)
            session.tokens = history.estimate_tokens(everything)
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
            raise BuzzError("The context filled again and again. Ask for less, or enlarge it.")
        notice = "My context is full, so I am making room in it.\n"
        await self._client.send_chunk("thought", notice)
        may_summarise = self._compactions <= self._limits.max_handoffs
        summarised = may_summarise and await compaction.summarise(session, self._prompts, self._ask)
        if not summarised or (must_shrink and history.size_of(session.history) >= size):
            compaction.drop_older_half(session, self._prompts)
        return True

    async def _ask(self, request: LlmRequest, on_chunk: OnChunk = ignore) -> LlmResponse:
        response = await self._llm.ask(request, on_chunk, self._client.send_retry_notice)
        for usage in (self.usage, self._session.usage):
            usage.input_tokens += response.input_tokens
            usage.output_tokens += response.output_tokens
            if response.cost is not None:
                usage.cost = (usage.cost or 0) + response.cost
        return response
