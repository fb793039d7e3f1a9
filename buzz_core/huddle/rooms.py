"""Find a channel's huddle, start one, and add an agent to it."""

from contextlib import suppress

from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.conversation import Conversation
from buzz_core.client.state.huddles import Huddle
from buzz_core.errors import BuzzError, InvalidInput
from buzz_core.protocol import tags
from buzz_core.protocol.chat import huddles
from buzz_core.protocol.chat.channels import ChannelChanges
from buzz_core.protocol.kinds import HUDDLE_KINDS, Kind
from buzz_core.protocol.people.members import Role

_STARTS = 5


async def find_live(client: LiveClient, parent: Conversation) -> Huddle | None:
    """Ask the relay, since the start may be further back than what has been read."""
    starts = await client.http.query(tags.channel_filter(parent.id, [Kind.HUDDLE_STARTED], _STARTS))
    if since := min((each.created_at for each in starts), default=0):
        for event in await client.queries.events_since(parent.id, HUDDLE_KINDS, since):
            parent.huddles.apply(event)
    return parent.huddles.live()


async def start(client: LiveClient, parent: Conversation) -> str:
    """Return the room to join. If someone else has just started one too, that is theirs."""
    if parent.channel.archived or parent.is_huddle_room:
        raise InvalidInput("A huddle starts in a channel or a direct message that is in use.")
    room = huddles.new_room()
    await client.publish(room.create())
    try:
        await client.publish(huddles.guidelines(room.id, parent.id))
        await client.publish(huddles.lifecycle(Kind.HUDDLE_STARTED, parent.id, room.id))
    except BuzzError:
        with suppress(BuzzError):
            await client.publish(ChannelChanges(archived=True).command(room.id))
        raise
    first = await find_live(client, parent)
    if first and first.room != room.id:
        await client.publish(huddles.lifecycle(Kind.HUDDLE_ENDED, parent.id, room.id))
    return first.room if first else room.id


async def add_agent(client: LiveClient, room: Conversation, parent: Conversation, key: str) -> None:
    """It works in the parent, so it is added there too. A direct message takes no newcomer."""
    if not parent.is_direct and key not in parent.members:
        await client.add_member(parent, key, Role.BOT)
    if key in room.members:  # It has left the huddle, and comes back only when it is added.
        await client.remove_member(room, key)
    await client.add_member(room, key, Role.BOT)
