"""What `buzz messages watch` prints."""

import asyncio
from collections.abc import Collection

from buzz_agents.cli.common import output
from buzz_core.client.api.queries import Queries
from buzz_core.client.concurrency import run_together
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.client.subscription import InMemorySubscriber, Subscription
from buzz_core.nostr import Event
from buzz_core.protocol.chat import channels


async def print_forever(
    queries: Queries, only: Collection[str], kinds: Collection[int], since: int
) -> None:
    """With no channels in `only`, print from all that we are in, or are added to."""
    async with LiveClient.connect(queries.http.relay, queries.http.identity, kinds) as client:

        def print_event(channel: str, event: Event) -> None:
            output.write(_line(client, channel, event))

        _check_readable(client, only)
        for channel in only:
            await client.follow(client.state.conversations[channel])
        subscription = Subscription(client, InMemorySubscriber(print_event, since), only=only)
        await run_together(subscription.run(), _monitor(client, only))


async def _monitor(client: LiveClient, only: Collection[str]) -> None:
    """Report going offline and online, and fail if a watched channel is lost."""
    channels_changed = asyncio.Event()

    def on_notification(notification: notifications.Notification) -> None:
        if isinstance(notification, notifications.ConnectionChanged):
            reason = client.state.offline_reason
            output.write_notice("offline" if reason else "online", reason or "Connected again.")
        elif isinstance(notification, notifications.ChannelsChanged):
            channels_changed.set()

    client.state.listen(on_notification)
    while True:
        _check_readable(client, only)
        await channels_changed.wait()
        channels_changed.clear()


def _check_readable(client: LiveClient, channel_ids: Collection[str]) -> None:
    for channel in channel_ids:
        if channel not in client.state.conversations:
            raise channels.not_found(channel)


def _line(client: LiveClient, channel: str, event: Event) -> str:
    (row,) = output.event_rows([event])
    if not output.is_table():
        return output.json_text(row)
    from buzz_agents.cli.common import table  # Late, as in `output`.

    name = channel
    if conversation := client.state.conversations.get(channel):
        name = ("@" if conversation.is_direct else "#") + client.state.title_of(conversation)
    return table.message_line(row, name, client.state.people)
