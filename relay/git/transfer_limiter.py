"""Who transfers now, and who waits. One key's slow transfers must not hold up everyone else's."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from relay import limits


class TooManyTransfers(Exception):
    pass


class TransferLimiter:
    def __init__(self) -> None:
        self._all = asyncio.Semaphore(limits.GIT_TRANSFERS)
        self._shares: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(limits.GIT_TRANSFERS_OF_A_KEY)
        )
        self._present: Counter[str] = Counter()

    @asynccontextmanager
    async def taken_by(self, key: str) -> AsyncIterator[None]:
        # Those who wait hold an HTTP request each, and chat needs those too.
        room = limits.HTTP_REQUESTS // 2
        if self._present.total() >= room or self._present[key] >= room // 4:
            raise TooManyTransfers
        self._present[key] += 1
        async with AsyncExitStack() as stack:
            stack.callback(self._leave, key)
            try:
                async with asyncio.timeout(limits.GIT_WAIT_SECONDS):
                    await stack.enter_async_context(self._shares[key])
                    await stack.enter_async_context(self._all)
            except TimeoutError:
                raise TooManyTransfers from None
            yield

    def _leave(self, key: str) -> None:
        self._present[key] -= 1
        if not self._present[key]:
            del self._present[key], self._shares[key]
