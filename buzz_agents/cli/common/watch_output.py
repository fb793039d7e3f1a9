"""What `buzz messages watch` prints."""

from collections.abc import Collection

from buzz_agents.cli.common import output
from buzz_core.client import subscription
from buzz_core.client.api.queries import Queries
from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.nostr import Event


async def print_for_ever(
    queries: Queries, channels: Collection[str], kinds: Collection[int], since: int
) -> None:
    async with LiveClient.connect(queries.http.relay, queries.http.identity, kinds) as member:

        def tell_of_link(notice: notifications.Notification) -> None:
            if isinstance(notice, notifications.ConnectionChanged):
                reason = member.state.offline_reason
                output.remark("offline" if reason else "online", reason or "Connected again.")

        member.state.listen(tell_of_link)
        async for channel, event in subscription.watch(member, channels, since):
            output.write(_line(member, channel, event))


def _line(member: LiveClient, channel: str, event: Event) -> str:
    (row,) = output.event_rows([event])
    if output.chosen_format() != "table":
        return output.json_text(row)
    from buzz_agents.cli.common import table  # Late, as in `output`.

    place = member.state.conversations.get(channel)
    name = "#@"[place.is_direct] + member.state.title_of(place) if place else channel
    return table.heard(row, name, member.state.people)
