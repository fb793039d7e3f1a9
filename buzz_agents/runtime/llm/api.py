"""The interface that each provider's API implements: requests, responses and failures."""

import email.utils
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal, Protocol

from buzz_agents.runtime.history import AssistantMessage, HistoryEntry
from buzz_agents.runtime.llm.facts import ModelFacts
from buzz_core.errors import BuzzError

StopReason = Literal["end_turn", "max_tokens", "refusal"]
OnChunk = Callable[[Literal["message", "thought"], str], Awaitable[None]]

# Errors that come within a stream have a name and no status.
_STATUS_OF = {
    r"invalid_.*|.*image.*|.*policy.*|context_length_exceeded|data_residency_mismatch": 400,
    r"authentication_error": 401,
    r"billing_error": 402,
    r"permission_error": 403,
    r"not_found_error": 404,
    r"rate_limit_.*": 429,
    r"overloaded_error": 529,
}
# OpenAI answers 429 to these too, but waiting does not help.
_UNPAID = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_not_active|_(spend|usage)_limit_exceeded"
)


@dataclass(frozen=True)
class ToolDefinition:
    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class LlmRequest:
    model: str
    system: str
    history: Sequence[HistoryEntry]
    tools: Sequence[ToolDefinition]
    max_tokens: int
    effort: str = ""


@dataclass(frozen=True)
class TokenUsage:
    input_tokens: int = 0
    """With those that were read from the cache, or written to it."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None

    def __add__(self, other: "TokenUsage") -> "TokenUsage":
        return TokenUsage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.cost if other.cost is None else (self.cost or 0) + other.cost,
        )


@dataclass
class LlmResponse:
    reply: AssistantMessage = field(default_factory=AssistantMessage)
    stop: StopReason | None = None
    """`None` until the stream has reported its end."""
    usage: TokenUsage = TokenUsage()


class LlmApi(Protocol):
    async def stream(self, request: LlmRequest, on_chunk: OnChunk) -> LlmResponse: ...

    async def models(self, seconds: float) -> list[str]: ...

    async def describe(self, model: str, *, may_load: bool) -> ModelFacts: ...


class ProviderFailure(BuzzError):
    def __init__(
        self, message: str, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        """`status` is `None` if no complete response arrived."""
        super().__init__(message)
        self.status = status
        self._headers = headers or {}

    @classmethod
    def from_body(
        cls, body: object, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> "ProviderFailure":
        match body:
            case {"error": dict(inner)} | [{"error": dict(inner)}]:
                return cls.from_body(inner, status, headers)
            case dict():
                names = [str(body[x]) for x in ("code", "type", "error_code") if body.get(x)]
                numbers = map(_status_of, names)
                message = str(
                    body.get("message") or body.get("error") or body.get("detail") or body
                )
                label = next((f"{x}: " for x in names if not x.isdecimal()), "")
                match body:
                    case {"metadata": {"raw": str(raw)}}:  # OpenRouter quotes its provider.
                        message += f": {raw}"
                return cls(label + message, status or next(filter(None, numbers), 500), headers)
        return cls(str(body or "no reason was given"), status or 500, headers)

    @property
    def is_retryable(self) -> bool:
        if (header := self._headers.get("x-should-retry")) in ("true", "false"):
            return header == "true"
        is_unpaid = _UNPAID.search(str(self))
        return not is_unpaid and (self.status in (None, 408, 409, 429) or (self.status or 0) >= 500)

    @property
    def retry_after_seconds(self) -> float | None:
        hint = self._headers.get("retry-after", "")
        seconds = None
        with suppress(ValueError, OverflowError):
            seconds = email.utils.parsedate_to_datetime(hint).timestamp() - time.time()
        with suppress(ValueError):
            seconds = float(hint)
        with suppress(ValueError):
            seconds = float(self._headers.get("retry-after-ms", "")) / 1000
        return seconds if seconds and seconds > 0 else None


def _status_of(name: str) -> int | None:
    known = (status for pattern, status in _STATUS_OF.items() if re.fullmatch(pattern, name))
    return int(name) if name.isdecimal() else next(known, None)


@contextmanager
def translate_errors(sdk: ModuleType) -> Iterator[None]:
    """Raise an SDK's errors as `ProviderFailure`. Both SDKs name their errors alike."""
    try:
        yield
    except sdk.APIStatusError as error:
        status = error.status_code if error.status_code != 200 else None
        raise ProviderFailure.from_body(error.body, status, error.response.headers) from None
    except sdk.APITimeoutError:
        raise ProviderFailure("it was silent for too long") from None
    except sdk.APIConnectionError:
        raise ProviderFailure("the connection failed") from None
    except sdk.APIError as error:
        raise ProviderFailure.from_body(error.body or error.message) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ProviderFailure("its answer is not in that provider's format") from None
