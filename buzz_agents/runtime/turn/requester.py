"""Send a turn's requests and count their tokens. No answer to a cut prompt is accepted."""

from typing import NamedTuple

from buzz_agents.runtime import history, options
from buzz_agents.runtime.context_window import CONTEXT_VARIABLE
from buzz_agents.runtime.llm.api import LlmRequest, LlmResponse, OnChunk, TokenUsage
from buzz_agents.runtime.llm.client import ContextFull, LlmClient, ignore
from buzz_agents.runtime.session import ChatSession
from buzz_agents.runtime.turn.client import SessionClient

_LEAST_REPLY_TOKENS = 256
_LEAST_CUT_TOKENS = 1000
"""No context is so small. A lower count is made up, or leaves out what was cached."""


class _CountedRequest(NamedTuple):
    request: LlmRequest
    tokens: int


class Requester:
    def __init__(self, session: ChatSession, llm: LlmClient, client: SessionClient) -> None:
        self.usage = TokenUsage()
        self._session = session
        self._llm = llm
        self._client = client
        self._looked_up = ""
        self._last: _CountedRequest | None = None
        self._options = options.config_options(session, llm)

    async def look_up_model(self) -> None:
        """Once a turn, since a local server may have been restarted with another size."""
        session = self._session
        if (model := session.model) != self._looked_up:
            session.facts = await self._llm.catalog.look_up(model, may_load=True)
            # LM Studio gives a size only once a request has loaded the model.
            if session.facts.context_tokens or not session.facts.is_local:
                self._looked_up = model
        session.claim_history()

    def check_fits(self, tokens: int) -> None:
        """Other servers refuse a prompt that is too long, and their count is exact."""
        facts = self._session.facts
        size = facts.context_tokens
        if facts.cuts_prompts and size and tokens + _LEAST_REPLY_TOKENS > size:
            raise ContextFull(
                f"The model's context is {size:,} tokens, and this prompt and a short answer need "
                f"about {round(tokens + _LEAST_REPLY_TOKENS + 50, -2):,}. {facts.remedy}"
            )

    async def ask(self, request: LlmRequest, on_chunk: OnChunk = ignore) -> LlmResponse:
        session = self._session
        try:
            response = await self._llm.ask(request, on_chunk, self._client.send_retry_notice)
        finally:
            now = options.config_options(session, self._llm)
            has_changed, self._options = now != self._options, now
            if has_changed:
                await self._client.send_update("config_option_update", configOptions=now)
        self.usage += response.usage
        session.usage += response.usage
        if self._was_cut(request, read := response.usage.input_tokens):
            await self._client.send_retry_notice("The server cut the prompt, so that is void.")
            remedy = session.facts.remedy
            if not session.facts.context_tokens:
                remedy += f" Then set {CONTEXT_VARIABLE} to its size."
            raise ContextFull(
                f"The server cut the prompt to about {round(read, -2):,} tokens to fit its "
                f"context, so the model did not see all of it. {remedy}"
            )
        self._last = _CountedRequest(request, read)
        return response

    async def ask_aside(self, request: LlmRequest) -> LlmResponse:
        """Ask something that is no part of the conversation."""
        fixed = history.tokens_in(request.system)
        self.check_fits(fixed + history.estimate_tokens(request.history))
        return await self.ask(request)

    def _was_cut(self, request: LlmRequest, read: int) -> bool:
        facts, size = self._session.facts, self._session.facts.context_tokens
        if facts.cuts_prompts and read:
            # A session's history is one list that grows, until a compaction replaces it.
            has_shrunk = self._last and self._last.request == request and read < self._last.tokens
            if has_shrunk or (size and read >= size - 1):
                return True
        # A word takes at least one token. Tools are left out, since a template may hide them.
        words = sum(len(x.split()) for x in (request.system, *(x.text for x in request.history)))
        return self._session.config.may_be_local and _LEAST_CUT_TOKENS <= read < words * 0.9
