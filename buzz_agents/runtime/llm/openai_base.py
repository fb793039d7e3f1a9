"""What OpenAI's two APIs share: the SDK's client, the list of models and the event stream."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import openai

from buzz_agents.config.providers import DATABRICKS
from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.llm.api import ToolDefinition, translate_errors
from buzz_agents.runtime.llm.isolation import environment_for, http_options


class OpenAiApi:
    def __init__(self, config: BuzzAgentConfig) -> None:
        self.provider = config.provider
        with environment_for(config.address):
            self._client = openai.AsyncOpenAI(
                api_key=config.key,
                base_url=config.address,
                timeout=config.limits.llm_timeout_secs,
                max_retries=0,
                http_client=openai.DefaultAsyncHttpxClient(**http_options(config.address)),
            )

    async def models(self) -> list[str]:
        with translate_errors(openai):
            if self.provider is DATABRICKS:
                listing: Any = await self._client.get("/api/2.0/serving-endpoints", cast_to=object)
                return [str(each["name"]) for each in listing.get("endpoints") or ()]
            listing = await self._client.get("/models", cast_to=object)
            return [str(each["id"]) for each in listing.get("data") or ()]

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


def function_of(tool: ToolDefinition) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.schema}
