"""The OpenAI SDK, for every provider that speaks one of OpenAI's two formats."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import openai

from buzz_agents.providers import DATABRICKS
from buzz_agents.runtime.config import Config
from buzz_agents.runtime.wires.isolation import http_options, variables_for
from buzz_agents.runtime.wires.wire import failures_of


class OpenAiClient:
    def __init__(self, config: Config) -> None:
        self.provider = config.provider
        with variables_for(config.address):
            self._client = openai.AsyncOpenAI(
                api_key=config.key,
                base_url=config.address,
                timeout=config.limits.llm_timeout_secs,
                max_retries=0,
                http_client=openai.DefaultAsyncHttpxClient(**http_options(config.address)),
            )

    async def models(self) -> list[str]:
        path, group, name = "/models", "data", "id"
        if self.provider is DATABRICKS:
            path, group, name = "/api/2.0/serving-endpoints", "endpoints", "name"
        with failures_of(openai):
            listing: Any = await self._client.get(path, cast_to=object)
            return [str(each[name]) for each in listing.get(group) or ()]

    @asynccontextmanager
    async def events(self, path: str, body: dict[str, Any]) -> AsyncIterator[AsyncIterator[Any]]:
        """Untyped, because Databricks has a path of its own and each server adds fields."""
        with failures_of(openai):
            stream = await self._client.post(
                path,
                body=body | {"stream": True},
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            async with stream:
                yield stream
