"""Publish an event exactly once, even if the relay's answers are lost."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol, TypeVar

from buzz_core.errors import Busy, Refused, Stale
from buzz_core.nostr import Event, Filter

T = TypeVar("T")
Query = Callable[[Filter], Awaitable[list[Event]]]


class RetryPolicy(Protocol):
    """Repeats an attempt while the relay is down or busy, for as long as it sees fit."""

    async def __call__(self, attempt: Callable[[], Awaitable[T]], /) -> T: ...


async def _no_retry(attempt: Callable[[], Awaitable[T]]) -> T:
    return await attempt()


async def publish_once(
    event: Event,
    send: Callable[[Event], Awaitable[object]],
    query: Query,
    *,
    retry: RetryPolicy = _no_retry,
    sign_again: Callable[[], Event | None] | None = None,
) -> Event:
    """Send an event, and return the one that the relay stored.

    Every attempt sends the same signed event, which a relay stores only once. A refusal is
    believed only if the relay lacks the event, as an earlier attempt may have arrived unanswered.
    If it lacks it and the event has grown too old, `sign_again` supplies a newly dated one.
    """
    try:
        await retry(partial(send, event))
    except Busy:
        raise
    except Refused as refusal:
        if await retry(partial(_is_stored, event, query)):
            return event
        if isinstance(refusal, Stale) and sign_again and (redated := sign_again()):
            return await publish_once(redated, send, query, retry=retry)
        raise
    return event


async def _is_stored(event: Event, query: Query) -> bool:
    try:
        return event in await query(Filter(ids=[event.id]))
    except Busy:
        raise
    except Refused:
        return False
