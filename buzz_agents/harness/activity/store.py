"""The agent's pages on the relay: publish them to their readers, and fetch them again."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.output.replaceable import ReplaceablePublisher
from buzz_core.client.live_client import LiveClient
from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import tags
from buzz_core.protocol.tasks.activity import ActivityPage

_SECONDS_PER_PAGE = 0.05
"""The relay limits an agent's events, and its answer must not wait behind a burst of pages."""


class StoredPage(NamedTuple):
    page: ActivityPage
    event: Event

    @property
    def readers(self) -> set[str]:
        return set(tags.people_of(self.event))


@dataclass(kw_only=True)
class RelayPages:
    client: LiveClient
    publisher: Publisher
    replaceable: ReplaceablePublisher

    def __post_init__(self) -> None:
        self._pacing = asyncio.Lock()

    def readers_of(self, page: ActivityPage, shared_with: Collection[str]) -> list[str]:
        conversation = self.client.state.conversations.get(page.channel)
        members = (
            {x.key for x in self.client.state.members_of(conversation)} if conversation else ()
        )
        return [page.owner, *(x for x in (*page.askers, *shared_with) if x in members)]

    def encrypted(self, page: ActivityPage, shared_with: Collection[str]) -> Template:
        return page.encrypt(self.client.identity.keys, self.readers_of(page, shared_with))

    async def publish(self, slot: str, build: Callable[[], Template]) -> None:
        async with self._pacing:
            await asyncio.sleep(_SECONDS_PER_PAGE)
        self.replaceable.put(slot, build)
        await self.replaceable.sent([slot])

    async def replace(self, old: StoredPage, new: ActivityPage, readers: Collection[str]) -> None:
        keys, date = self.client.identity.keys, old.event.created_at
        await self.publish(new.slot, lambda: new.encrypt(keys, readers).replacing(date))

    async def fetch(self, wanted: Filter) -> list[StoredPage]:
        keys = self.client.identity.keys
        events = await self.query(wanted)
        found = ((ActivityPage.decrypt(x, keys), x) for x in events if x.pubkey == keys.public)
        return [StoredPage(page, event) for page, event in found if page and page.steps]

    async def query(self, wanted: Filter) -> list[Event]:
        return await self.publisher.retry(partial(self.client.http.query_all, wanted))
