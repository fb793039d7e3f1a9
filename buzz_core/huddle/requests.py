"""Post what is asked of an agent in a huddle where its work belongs."""

from msgspec.structs import replace

from buzz_core.client.live_client import LiveClient
from buzz_core.client.state.conversation import Conversation
from buzz_core.errors import ParentMissing
from buzz_core.huddle.roster import Roster
from buzz_core.nostr import Event
from buzz_core.protocol.chat import huddles
from buzz_core.protocol.chat.messages import Thread
from buzz_core.protocol.compose import compose


class RequestPoster:
    """For one huddle. Each request begins a thread, unless it follows up the asker's last."""

    def __init__(self, client: LiveClient, room: str, parent: str | None) -> None:
        self.parent = parent
        self._client, self._room = client, room
        self._last: dict[str, Event] = {}

    def shared_parent(self, agent: str) -> Conversation | None:
        parent = self._client.state.conversations.get(self.parent or "")
        return parent if parent and agent in parent.members else None

    async def post(
        self, agent: str, asker: str, text: str, *, follows_up: bool
    ) -> tuple[Conversation, Event]:
        """Post it in the parent or, if the agent is not there, in its DM with the room's people.

        Not in the room, which is archived when the huddle ends. I am the agent or the asker.
        """
        client, other = self._client, asker if agent == self._client.me else agent
        everyone = {agent, asker, *Roster.of(client.state, self._room).people}
        place = self.shared_parent(agent) or await client.open_dm(everyone)
        if asker == client.me:
            await client.join(place)

        async def publish(thread: Thread | None) -> Event:
            mention = (agent,) if asker == client.me else ()
            message = compose(place.channel, client.me, text, thread=thread)
            message = replace(message, mentions=mention)  # A DM would notify everyone.
            return await client.publish_once(
                lambda: huddles.asked_aloud(message.template(), self._room)
            )

        last = self._last.get(other) if follows_up and not place.is_direct else None
        try:
            event = await publish(Thread.under(Thread.answering(last).root) if last else None)
        except ParentMissing:
            event = await publish(None)
        self._last[other] = event
        return place, event
