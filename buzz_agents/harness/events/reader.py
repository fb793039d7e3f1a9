"""Subscribe to the agent's channels, and keep in the ledger how far each has been read."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from buzz_agents.harness.events.lookups import Lookups
from buzz_agents.harness.state.ledger import BACKDATING_SECONDS, Ledger
from buzz_core.client.live_client import LiveClient
from buzz_core.client.subscription import Subscription
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import DELETE_KINDS

_SAVE_POSITION_SECONDS = 300


@dataclass(kw_only=True)
class ChannelReader:
    """The `Subscriber` of the harness's subscription."""

    client: LiveClient
    ledger: Ledger
    lookups: Lookups
    started: tags.Order
    poll_seconds: float
    receive: Callable[[str, Event, bool], None]
    """It gets a channel, an event, and whether that is from before `started`."""
    on_up_to_date: Callable[[], None]

    def __post_init__(self) -> None:
        self.subscription = Subscription(self.client, self, poll_seconds=self.poll_seconds)
        self.behind: set[str] = set()
        """The channels with a gap to fill, in which a request may have been edited or deleted."""

    def since(self, channel: str) -> int:
        return max(self.ledger.horizon, self.ledger.channel(channel).read_at - BACKDATING_SECONDS)

    def on_event(self, channel: str, event: Event) -> None:
        self.receive(channel, event, False)

    def on_gap(self, channel: str) -> None:
        self.behind.add(channel)

    async def on_fetched(self, channel: str, events: list[Event], as_of: int) -> None:
        for event in events:
            self.receive(channel, event, self._predates_start(event))
        if had_gap := channel in self.behind:
            await self._read_old_deletions(channel)
        await self.lookups.finish()
        if had_gap:
            self.ledger.update_channel(channel, read_at=as_of)
        elif as_of - self.ledger.channel(channel).read_at > _SAVE_POSITION_SECONDS:
            self.ledger.update_channel(channel, read_at=as_of)
            self.ledger.prune()

    def on_caught_up(self, channel: str) -> None:
        self.behind.discard(channel)
        self.on_up_to_date()

    async def _read_old_deletions(self, channel: str) -> None:
        """A gap is filled only a day back, but an open request may be older, and deleted since."""
        oldest = self.ledger.oldest_open_request(channel)
        if oldest is not None and oldest < self.ledger.horizon:
            since = max(oldest, self.ledger.channel(channel).read_at) - BACKDATING_SECONDS
            queries = self.client.queries
            for deletion in await queries.events_since([channel], DELETE_KINDS, since):
                self.receive(channel, deletion, self._predates_start(deletion))

    def _predates_start(self, event: Event) -> bool:
        """A sender whose clock is ahead must not stop a new launch with an old `!shutdown`."""
        is_ahead = event.created_at > time.time() and not self.subscription.caught_up.is_set()
        return is_ahead or tags.order_of(event) < self.started
