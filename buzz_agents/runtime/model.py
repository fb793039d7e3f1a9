"""Ask the model, and ask again for as long as that is likely to help."""

import asyncio
import random
import re
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import replace
from urllib.parse import urlsplit

from buzz_agents import providers
from buzz_agents.runtime import history
from buzz_agents.runtime.config import Config
from buzz_agents.runtime.wires.wire import Answer, ProviderFailure, Request, Speak, Wire
from buzz_core.errors import BuzzError
from buzz_core.text import one_line

ATTEMPTS = 4
LONGEST_WAIT_SECONDS = 60
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_HINT_SECONDS = 3600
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
_ABOUT_TOOLS = re.compile(r"\b(tools|functions)\b", re.I)
_DATABRICKS_TOOLS = 32
_REMEDIES = {
    None: "Check the address, and that the server is running.",
    401: "Check the key.",
    402: "Add credit to the account.",
    403: "Check the key, and what it may use.",
    404: "Check the model's name and the address.",
}

Pause = Callable[[str], Awaitable[None]]
"""Told why there will be another attempt. What was streamed so far is void."""


class Rejected(BuzzError):
    """The provider will not take this request, however often it is sent."""


class ContextFull(Rejected):
    pass


class Model:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._wire = _wire_for(config)
        self._output_limits: dict[str, int] = {}
        """For the models that have refused ours."""
        self._held_off: tuple[float, ProviderFailure] | None = None

    async def names(self) -> list[str]:
        try:
            return await self._wire.models()
        except ProviderFailure as failure:
            raise BuzzError(self._explained(failure)) from None

    async def ask(
        self, request: Request, speak: Speak, pause: Pause, attempts: int = ATTEMPTS
    ) -> Answer:
        self._keep_away()
        tried, limit = 0, min(request.max_tokens, self._output_limits.get(request.model, 10**10))
        while True:
            try:
                return _checked(await self._wire.stream(replace(request, max_tokens=limit), speak))
            except ProviderFailure as failure:
                if lower := self._lower_limit(failure, request.model, limit):
                    limit = lower
                    continue
                if self._adapts_to(failure, request):
                    continue
                tried += 1
                seconds = failure.hinted_seconds or _backoff(tried)
                if tried >= attempts or seconds > LONGEST_WAIT_SECONDS or not failure.may_pass:
                    raise self._giving_up(failure) from None
                await pause(f"{self._quoted(failure)} Trying again in {seconds:.0f} s.")
                await asyncio.sleep(seconds)

    def _lower_limit(self, failure: ProviderFailure, model: str, limit: int) -> int | None:
        is_too_high = failure.status in _BAD_REQUESTS and _ABOUT_OUTPUT.search(str(failure))
        if not is_too_high or limit <= _LEAST_OUTPUT_TOKENS:
            return None
        lower = max(limit // 2, _LEAST_OUTPUT_TOKENS)
        if not _ABOUT_CONTEXT.search(str(failure)):  # That is about this request, not the model.
            self._output_limits[model] = lower
        return lower

    def _adapts_to(self, failure: ProviderFailure, request: Request) -> bool:
        """A request that this model can never take would fail every later turn too."""
        words = str(failure)
        if failure.status not in _BAD_REQUESTS:
            return False
        if failure.status == 413 or _ABOUT_CONTEXT.search(words):
            raise ContextFull(f"{self._quoted(failure)} Give the model a larger context.")
        is_over = len(request.tools) > _DATABRICKS_TOOLS and _ABOUT_TOOLS.search(words)
        if is_over and self._config.provider is providers.DATABRICKS:
            raise Rejected(
                f"{self._quoted(failure)} Databricks takes up to {_DATABRICKS_TOOLS} tools, and "
                f"this agent has {len(request.tools)}. Remove an MCP server."
            )
        if _ABOUT_PICTURES.search(words) and history.drop_pictures(request.history):
            return True
        return bool(_ABOUT_REASONING.search(words)) and history.drop_reasoning(request.history)

    def _giving_up(self, failure: ProviderFailure) -> BuzzError:
        if seconds := min(failure.hinted_seconds or 0, _LONGEST_HINT_SECONDS):
            self._held_off = (time.monotonic() + seconds, failure)
        return (Rejected if failure.status in _REJECTIONS else BuzzError)(self._explained(failure))

    def _keep_away(self) -> None:
        """The harness retries on a schedule of its own, and the provider's hint still holds."""
        if self._held_off and self._held_off[0] > time.monotonic():
            raise BuzzError(self._explained(self._held_off[1]))

    def _explained(self, failure: ProviderFailure) -> str:
        wait = f"It asks for a wait of {x:.0f} s." if (x := failure.hinted_seconds) else ""
        remedy = _REMEDIES.get(failure.status, wait)
        if 300 <= (failure.status or 0) < 400:
            remedy = "A redirect is not followed. Give the address that it leads to."
        return f"{self._quoted(failure)} {remedy}".strip()

    def _quoted(self, failure: ProviderFailure) -> str:
        key, host = self._config.key, urlsplit(self._config.address).netloc
        words = str(failure).replace(key, "[the key]") if len(key) > 7 else str(failure)
        what = f"answered {failure.status}" if failure.status else "gave no whole answer"
        return f"{host} {what}: {one_line(words, 240).rstrip('.')}."


def _wire_for(config: Config) -> Wire:
    # Late: each SDK takes a second or two to import, and only one is needed.
    if config.provider is providers.ANTHROPIC:
        from buzz_agents.runtime.wires.messages import Messages

        return Messages(config)
    from buzz_agents.runtime.wires.chat import Chat
    from buzz_agents.runtime.wires.responses import Responses

    return (Responses if speaks_responses(config) else Chat)(config)


def speaks_responses(config: Config) -> bool:
    api = config.openai_api if config.provider is providers.OPENAI else "chat"
    return api == "responses" or (api == "auto" and config.is_openai_itself)


def _backoff(tried: int) -> float:
    return _FIRST_WAIT_SECONDS * 2.0**tried * random.uniform(0.5, 1)


def _checked(answer: Answer) -> Answer:
    if answer.stop is None:
        raise ProviderFailure("the stream ended early")
    answer.reply.text, taken = history.mended(answer.reply.text), set()
    for call in answer.reply.calls:  # Small servers leave ids out, or repeat them.
        if call.id in taken or not call.id:
            call.id = f"call_{uuid.uuid4().hex[:24]}"
        taken.add(call.id)
        call.id, call.arguments = history.mended(call.id), history.mended(call.arguments)
        call.name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"
    return answer
