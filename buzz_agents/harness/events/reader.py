"""Subscribe to the agent's channels, and keep in the ledger how far each has been read."""

import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from buzz_agents.harness.events.lookups import EventLookups
from buzz_agents.harness.state.ledger import BACKDATING_SECONDS, Ledger
from buzz_core.client.live_client import LiveClient
from buzz_core.client.pausing import pause_if_due
from buzz_core.client.subscription import FetchPosition, FetchResult, Subscription
from buzz_core.nostr import Event
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import DELETE_KINDS

_SAVE_POSITION_SECONDS = 300


@dataclass(kw_only=True)
class ChannelReader:
    """The `Subscriber` of the harness's subscription."""

    client: LiveClient
    ledger: Ledger
    lookups: EventLookups
    started: tags.Order
    left_open: list[Event]
    """By a run on another disk. Each comes before its channel's first fetched events."""
    poll_seconds: float
    receive: Callable[[str, Event, bool], None]
    """It gets a channel, an event, and whether that is from before `started`."""
    on_up_to_date: Callable[[], None]

    def __post_init__(self) -> None:
        self.subscription = Subscription(self.client, self, poll_seconds=self.poll_seconds)
        self._unread_left_open: dict[str | None, list[Event]] = {}
        for event in self.left_open:
            self._unread_left_open.setdefault(tags.channel_of(event), []).append(event)
        self.behind: set[str] = set()
        """The channels with a gap to fill, in which a request may have been edited or deleted."""

    def positions(self, channels: Collection[str]) -> Mapping[str, FetchPosition]:
        horizon, read_at = self.ledger.horizon, self.ledger.read_at(channels)
        return {
            x: FetchPosition(max(horizon, at - BACKDATING_SECONDS)) for x, at in read_at.items()
        }

    def on_event(self, channel: str, event: Event) -> None:
        self.receive(channel, event, False)

    def on_gap(self, channel: str) -> None:
        self.behind.add(channel)

    async def on_fetched(self, found: Mapping[str, FetchResult], as_of: int) -> None:
        for channel, (events, _) in found.items():
            for event in (*self._unread_left_open.pop(channel, ()), *events):
                self.receive(channel, event, self._predates_start(event))
            await pause_if_due()
        had_gaps = self.behind & found.keys()
        for channel, oldest in self.ledger.oldest_open_requests().items() if had_gaps else ():
            if channel in had_gaps and oldest < self.ledger.horizon:
                await self._read_old_deletions(channel, oldest)
        await self.lookups.finish()
        read_at = self.ledger.read_at(self.client.state.conversations.keys() & found.keys())
        due = {x for x, at in read_at.items() if as_of - at > _SAVE_POSITION_SECONDS} - had_gaps
        self.ledger.mark_read(had_gaps | due, as_of)
        if due:
            self.ledger.prune()

    def on_caught_up(self, channels: Collection[str]) -> None:
        self.behind.difference_update(channels)
        self.on_up_to_date()

    async def _read_old_deletions(self, channel: str, oldest: int) -> None:
        """A gap is filled only a day back, but an open request may be older, and deleted since."""
        since = max(oldest, self.ledger.channel(channel).read_at) - BACKDATING_SECONDS
        for deletion in await self.client.queries.events_since(channel, DELETE_KINDS, since):
            self.receive(channel, deletion, self._predates_start(deletion))

    def _predates_start(self, event: Event) -> bool:
        """A sender whose clock is ahead must not stop a new launch with an old `!shutdown`."""
        is_ahead = event.created_at > time.time() and not self.subscription.caught_up.is_set()
        return is_ahead or tags.order_of(event) < self.started
