"""Send a request to the model, with retries, and adapt it if the provider refuses a part."""

import asyncio
import random
import re
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import replace
from urllib.parse import urlsplit

from buzz_agents.config import providers
from buzz_agents.runtime import history
from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.llm.api import LlmApi, LlmRequest, LlmResponse, OnChunk, ProviderFailure
from buzz_agents.runtime.llm.catalog import ModelCatalog
from buzz_agents.runtime.llm.facts import nearest_effort
from buzz_core.errors import BuzzError
from buzz_core.text import one_line

ATTEMPTS = 4
LONGEST_WAIT_SECONDS = 60
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_COOLDOWN_SECONDS = 3600
_LEAST_OUTPUT_TOKENS = 2048
_REJECTIONS = (400, 403, 422)
_BAD_REQUESTS = (400, 413, 422, 404, 500)
_ABOUT_OUTPUT = re.compile(r"max_(completion_|output_|new_)?tokens", re.I)
_ABOUT_CONTEXT = re.compile(
    r"context.(length|size|window|limit)|(prompt|input) is too long"
    r"|too many tokens|request.too.large",
    re.I,
)
_ABOUT_PICTURES = re.compile(r"image|vision|multimodal", re.I)
_ABOUT_REASONING = re.compile(r"thinking|reasoning|signature|encrypted", re.I)
_ABOUT_EFFORT = re.compile(
    r"effort|output_config|budget_tokens|thinking\.type|support thinking|\Wreasoning['\"`]"
    r"|reasoning value|think value",
    re.I,
)
_ABOUT_TOOLS = re.compile(r"\b(tools|functions)\b", re.I)
_DATABRICKS_TOOLS = 32
_REMEDIES = {
    None: "Check the address, and that the server is running.",
    401: "Check the key.",
    402: "Add credit to the account.",
    403: "Check the key, and what it may use.",
    404: "Check the model's name and the address.",
}

OnRetry = Callable[[str], Awaitable[None]]
"""Called with the reason for a retry. What was streamed so far is void."""


class RequestRejected(BuzzError):
    """The provider will not take this request, however often it is sent."""


class ContextFull(RequestRejected):
    pass


async def ignore(*_: str) -> None:
    """An `OnChunk` or `OnRetry` for a caller that shows no progress."""


class LlmClient:
    def __init__(self, config: BuzzAgentConfig) -> None:
        self._config = config
        self._api = _api_for(config)
        self.catalog = ModelCatalog(self._api)
        self._output_limits: dict[str, int] = {}
        """Lower limits, by model, for those that refused the configured one."""
        self._cooldown: tuple[float, ProviderFailure] | None = None

    async def list_models(self) -> list[str]:
        try:
            return await self._api.models(self._config.limits.llm_timeout_secs)
        except ProviderFailure as failure:
            raise BuzzError(self._with_remedy(failure)) from None

    async def ask(
        self,
        request: LlmRequest,
        on_chunk: OnChunk = ignore,
        on_retry: OnRetry = ignore,
        attempts: int = ATTEMPTS,
    ) -> LlmResponse:
        # Honour an earlier Retry-After, since the harness retries on its own schedule.
        if self._cooldown and self._cooldown[0] > time.monotonic():
            raise BuzzError(self._with_remedy(self._cooldown[1]))
        attempt = 0
        limit = min(request.max_tokens, self._output_limits.get(request.model, 10**10))
        while True:
            effort = nearest_effort(request.effort, self.catalog.facts(request.model).efforts)
            try:
                sent = replace(request, max_tokens=limit, effort=effort)
                return _normalised(await self._api.stream(sent, on_chunk))
            except ProviderFailure as failure:
                if effort and _refuses_effort(failure, effort):
                    self.catalog.note_refusal(request.model, effort, str(failure))
                    await on_retry(f"The model does not take the effort “{effort}”.")
                    continue
                if lower := self._lower_limit(failure, request.model, limit):
                    limit = lower
                    continue
                if self._adapt_request(failure, request):
                    continue
                attempt += 1
                seconds = failure.retry_after_seconds or _backoff(attempt)
                may_retry = failure.is_retryable and attempt < attempts
                if not may_retry or seconds > LONGEST_WAIT_SECONDS:
                    raise self._final_error(failure) from None
                await on_retry(f"{self._describe(failure)} Trying again in {seconds:.0f} s.")
                await asyncio.sleep(seconds)

    def _lower_limit(self, failure: ProviderFailure, model: str, limit: int) -> int | None:
        is_too_high = failure.status in _BAD_REQUESTS and _ABOUT_OUTPUT.search(str(failure))
        if not is_too_high or limit <= _LEAST_OUTPUT_TOKENS:
            return None
        lower = max(limit // 2, _LEAST_OUTPUT_TOKENS)
        if not _ABOUT_CONTEXT.search(str(failure)):  # That is about this request, not the model.
            self._output_limits[model] = lower
        return lower

    def _adapt_request(self, failure: ProviderFailure, request: LlmRequest) -> bool:
        """Drop pictures or reasoning that the model refuses, and return whether to send it again.

        Left in the history, they would fail every later turn too.
        """
        message = str(failure)
        if failure.status not in _BAD_REQUESTS:
            return False
        if failure.status == 413 or _ABOUT_CONTEXT.search(message):
            remedy = self.catalog.facts(request.model).remedy
            raise ContextFull(f"{self._describe(failure)} {remedy}")
        has_too_many_tools = len(request.tools) > _DATABRICKS_TOOLS and _ABOUT_TOOLS.search(message)
        if has_too_many_tools and self._config.provider is providers.DATABRICKS:
            raise RequestRejected(
                f"{self._describe(failure)} Databricks takes up to {_DATABRICKS_TOOLS} tools, and "
                f"this agent has {len(request.tools)}. Remove an MCP server."
            )
        if _ABOUT_PICTURES.search(message) and history.drop_pictures(request.history):
            return True
        return bool(_ABOUT_REASONING.search(message)) and history.drop_reasoning(request.history)

    def _final_error(self, failure: ProviderFailure) -> BuzzError:
        if seconds := min(failure.retry_after_seconds or 0, _LONGEST_COOLDOWN_SECONDS):
            self._cooldown = (time.monotonic() + seconds, failure)
        message = self._with_remedy(failure)
        return RequestRejected(message) if failure.status in _REJECTIONS else BuzzError(message)

    def _with_remedy(self, failure: ProviderFailure) -> str:
        seconds = failure.retry_after_seconds
        wait = f"It asks for a wait of {seconds:.0f} s." if seconds else ""
        remedy = _REMEDIES.get(failure.status, wait)
        if 300 <= (failure.status or 0) < 400:
            remedy = "A redirect is not followed. Give the address that it leads to."
        return f"{self._describe(failure)} {remedy}".strip()

    def _describe(self, failure: ProviderFailure) -> str:
        key = self._config.key
        host = urlsplit(self._config.address).netloc
        message = str(failure).replace(key, "[the key]") if len(key) > 7 else str(failure)
        what = f"answered {failure.status}" if failure.status else "gave no whole answer"
        return f"{host} {what}: {one_line(message, 240).rstrip('.')}."


def _api_for(config: BuzzAgentConfig) -> LlmApi:
    # Late: each SDK takes a second or two to import, and only one is needed.
    if config.provider is providers.ANTHROPIC:
        from buzz_agents.runtime.llm.anthropic_messages import AnthropicApi

        return AnthropicApi(config)
    from buzz_agents.runtime.llm.openai_chat import ChatCompletionsApi
    from buzz_agents.runtime.llm.openai_responses import ResponsesApi

    return ResponsesApi(config) if uses_responses_api(config) else ChatCompletionsApi(config)


def uses_responses_api(config: BuzzAgentConfig) -> bool:
    api = config.openai_api if config.provider is providers.OPENAI else "chat"
    return api == "responses" or (api == "auto" and config.is_openai_itself)


def _refuses_effort(failure: ProviderFailure, effort: str) -> bool:
    """OpenAI's message may name only the level."""
    is_about_it = _ABOUT_EFFORT.search(str(failure)) or f"'{effort}'" in str(failure)
    return failure.status in (400, 422) and bool(is_about_it)


def _backoff(attempt: int) -> float:
    return _FIRST_WAIT_SECONDS * 2.0**attempt * random.uniform(0.5, 1)


def _normalised(response: LlmResponse) -> LlmResponse:
    if response.stop is None:
        raise ProviderFailure("the stream ended early")
    response.reply.text = history.repair_surrogates(response.reply.text)
    response.reply.reasoning_content = history.repair_surrogates(response.reply.reasoning_content)
    taken = set()
    for call in response.reply.calls:  # Small servers leave ids out, or repeat them.
        if call.id in taken or not call.id:
            call.id = f"call_{uuid.uuid4().hex[:24]}"
        taken.add(call.id)
        call.id = history.repair_surrogates(call.id)
        call.arguments = history.repair_surrogates(call.arguments)
        call.name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"
    return response
