"""What OpenAI's two APIs share: the SDK's client, what models there are, and the event stream."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

import openai

from buzz_agents.config.providers import DATABRICKS
from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.llm import local_servers, openai_sizes
from buzz_agents.runtime.llm.api import ProviderFailure, ToolDefinition, translate_errors
from buzz_agents.runtime.llm.facts import EFFORTS, LOOKUP_SECONDS, ModelFacts, token_count
from buzz_agents.runtime.llm.isolation import environment_for, http_options

# As in the lists of vLLM, OpenRouter and Moonshot, Groq, and Mistral.
_SIZE_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")
_DOES_NOT_REASON = re.compile(r"(ft:)?(gpt-3|gpt-4|chatgpt-|o1-mini|o1-preview)")


class OpenAiApi:
    def __init__(self, config: BuzzAgentConfig) -> None:
        self.provider = config.provider
        self._config = config
        with environment_for(config.address):
            self._client = openai.AsyncOpenAI(
                api_key=config.key,
                base_url=config.address,
                timeout=config.limits.llm_timeout_secs,
                max_retries=0,
                http_client=openai.DefaultAsyncHttpxClient(**http_options(config.address)),
            )

    async def models(self, seconds: float) -> list[str]:
        is_databricks = self.provider is DATABRICKS
        path = "/api/2.0/serving-endpoints" if is_databricks else "/models"
        with translate_errors(openai):
            listing = await self._get(path, seconds)
            if is_databricks:
                return [str(each["name"]) for each in listing.get("endpoints") or ()]
            return [str(each["id"]) for each in listing.get("data") or ()]

    async def describe(self, model: str, *, may_load: bool) -> ModelFacts:
        config, facts = self._config, ModelFacts()
        if self.provider is DATABRICKS:
            return facts
        if not config.is_openai_itself:
            match await self._look_up("/models"):
                case {"data": list(entries)}:
                    by_id = {str(x.get("id")): x for x in entries if isinstance(x, dict)}
                    # OpenRouter does not list variants such as `:nitro`.
                    facts = _facts_in(by_id.get(model) or by_id.get(model.rpartition(":")[0], {}))
        may_be_local = config.may_be_local and not facts.context_tokens
        if may_be_local and (local := await local_servers.describe(self._call, model, may_load)):
            return local
        if _DOES_NOT_REASON.match(model):
            facts = replace(facts, efforts=())
        if not facts.context_tokens and (config.is_openai_itself or model.startswith("gpt-")):
            facts = replace(facts, context_tokens=await openai_sizes.context_tokens(model))
        return facts

    async def _call(self, path: str, body: dict[str, Any] | None) -> Any:
        return await self._look_up(self._config.address.removesuffix("/v1") + path, body)

    async def _look_up(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """Return `None` if the server has no such route. A post may wait for a model to load."""
        try:
            with translate_errors(openai):
                if body:
                    return await self._client.post(path, body=body, cast_to=object)
                return await self._get(path, LOOKUP_SECONDS)
        except ProviderFailure as failure:
            if failure.is_retryable:
                raise
            return None

    async def _get(self, path: str, seconds: float) -> Any:
        return await self._client.get(path, cast_to=object, options={"timeout": seconds})

    @asynccontextmanager
    async def events(self, path: str, body: dict[str, Any]) -> AsyncIterator[AsyncIterator[Any]]:
        """Untyped, because Databricks has a path of its own and each server adds fields."""
        with translate_errors(openai):
            stream = await self._client.post(
                path,
                body=body | {"stream": True},
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            async with stream:
                yield stream


def _facts_in(entry: dict[str, Any]) -> ModelFacts:
    sizes = [entry.get(name) for name in _SIZE_FIELDS]
    efforts: tuple[str, ...] = EFFORTS
    output = None
    match entry:
        case {"top_provider": dict(top)}:
            sizes.append(top.get("context_length"))
            output = token_count(top.get("max_completion_tokens"))
    match entry:
        case {"reasoning": {"supported_efforts": list(listed)}}:
            efforts = tuple(each for each in EFFORTS if each in listed)
        case {"supported_parameters": list(listed)} if "reasoning" not in str(listed):
            efforts = ()
    size = min(filter(None, map(token_count, sizes)), default=None)
    facts = ModelFacts(context_tokens=size, output_tokens=output, efforts=efforts)
    if "max_model_len" in entry:
        return replace(facts, remedy="Start vLLM with a larger `--max-model-len`.", is_local=True)
    return facts


def function_of(tool: ToolDefinition) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.schema}
