"""What `buzz messages watch` prints."""

from collections.abc import Collection

from buzz_agents.cli import output
from buzz_core.client import notices, watching
from buzz_core.client.lookup import Lookup
from buzz_core.client.member import Member
from buzz_core.nostr import Event


async def print_for_ever(
    lookup: Lookup, channels: Collection[str], kinds: Collection[int], since: int
) -> None:
    async with Member.connect(lookup.bridge.relay, lookup.bridge.identity, kinds) as member:

        def tell_of_link(notice: notices.Notice) -> None:
            if isinstance(notice, notices.LinkChanged):
                reason = member.offline_reason
                output.remark("offline" if reason else "online", reason or "Connected again.")

        member.listen(tell_of_link)
        async for channel, event in watching.watch(member, channels, since):
            output.write(_line(member, channel, event))


def _line(member: Member, channel: str, event: Event) -> str:
    (row,) = output.event_rows([event])
    if output.chosen_format() != "table":
        return output.json_text(row)
    from buzz_agents.cli import table  # Late, as in `output`.

    place = member.conversations.get(channel)
    name = "#@"[place.is_direct] + member.title_of(place) if place else channel
    return table.heard(row, name, member.people)
