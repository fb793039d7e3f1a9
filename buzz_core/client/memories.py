"""Read and write one agent's memory on the relay."""

from dataclasses import dataclass

from buzz_core.client.bridge import Bridge
from buzz_core.errors import Conflict, NotFound
from buzz_core.nostr import Event
from buzz_core.protocol.memory import CORE, Cipher, Entry


@dataclass(frozen=True)
class Memories:
    bridge: Bridge
    cipher: Cipher

    async def all(self) -> list[Entry]:
        """Return what is remembered: `core` first, and then by name."""
        heads = self._heads(await self.bridge.query_all(self.cipher.records())).values()
        kept = (entry for entry in heads if entry.text is not None)
        return sorted(kept, key=lambda entry: (entry.slug != CORE, entry.slug))

    async def head(self, slug: str) -> Entry | None:
        return self._heads(await self.bridge.query(self.cipher.records(slug))).get(slug)

    async def read(self, slug: str) -> tuple[str, Entry]:
        entry = await self.head(slug)
        if entry is None or entry.text is None:
            raise NotFound(f"There is no memory {slug}. `buzz mem ls` lists them.")
        return entry.text, entry

    async def write(self, slug: str, text: str | None, previous: Entry | None) -> Event:
        """Replace `previous`, the head as it was last read. No text removes the entry."""
        self.bridge.identity.refuse_own_secret(text or "")
        template = self.cipher.seal(slug, text).replacing(
            previous.event.created_at if previous else None
        )
        event = template.sign(self.bridge.identity.keys)  # As upstream, with no attestation.
        await self.bridge.publish(event)
        head = await self.head(slug)
        if head is None or head.event.id != event.id:
            raise Conflict(
                f"Another session wrote {slug} at the same time. Read it, and try again."
            )
        return event

    def _heads(self, events: list[Event]) -> dict[str, Entry]:
        heads: dict[str, Entry] = {}
        for entry in filter(None, map(self.cipher.open, events)):
            if entry.slug not in heads or entry.event.supersedes(heads[entry.slug].event):
                heads[entry.slug] = entry
        return heads
