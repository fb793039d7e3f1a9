"""Tell a huddle's room that I transcribe it, and know who else has said so."""

from buzz_core.client.live_client import LiveClient
from buzz_core.nostr import Event, Template
from buzz_core.protocol import tags
from buzz_core.protocol.chat import huddles


class Transcribers:
    def __init__(self, client: LiveClient, room: str) -> None:
        self.is_announced = False
        """Whether this call has said that it transcribes."""
        self._client, self._room = client, room
        self._latest: dict[str, Event] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._latest and bool(huddles.says_transcribing(self._latest[key]))

    def apply(self, notice: Event) -> None:
        self._latest[notice.pubkey] = max(
            notice, self._latest.get(notice.pubkey, notice), key=tags.order_of
        )

    def is_out_of_date(self, *, is_on: bool, has_other_socket: bool) -> bool:
        """My other machine may have said that it stopped, and a crash leaves its word standing."""
        is_said = self._client.me in self
        if is_on:
            return not (is_said and self.is_announced)
        return self.is_announced or (is_said and not has_other_socket)

    async def announce(self, *, is_on: bool) -> None:
        def build() -> Template:
            notice = huddles.transcribing(self._room, is_on=is_on)
            last = self._latest.get(self._client.me)
            return tags.placed_after(last, notice) if last else notice

        self.is_announced &= is_on
        self.apply(await self._client.publish_once(build))
        self.is_announced = is_on
