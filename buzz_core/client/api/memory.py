"""Read and write one agent's memory on the relay."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from buzz_core.client import signer_link
from buzz_core.client.identity import Identity
from buzz_core.client.signer_link import MemoryRequest, SignerLink
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import Conflict, NotFound
from buzz_core.nostr import Event, Template
from buzz_core.protocol.agents import memory
from buzz_core.protocol.agents.memory import CORE, MemoryCipher, MemoryEntry
from buzz_core.protocol.relay_info import CHECKED_MEMORY

_SETTLE_SECONDS = 1
"""If the relay does not check, another writer that read the same head has this long to write."""


@dataclass(frozen=True)
class _SignersCipher(MemoryCipher):
    """Its `key` is empty. The real one would also open all else that agent and owner exchange."""

    signer: SignerLink

    def address(self, slug: str) -> str:
        request = MemoryRequest(self.agent, self.owner, slug)
        return self.signer.call(signer_link.MEMORY_ADDRESS_PATH, request, str)

    def encrypt(self, slug: str, text: str | None, nonce: bytes | None = None) -> Template:
        request = MemoryRequest(self.agent, self.owner, slug, text)
        return self.signer.call(signer_link.MEMORY_ENCRYPT_PATH, request, Template)

    def decrypt(self, event: Event) -> MemoryEntry | None:
        request = MemoryRequest(self.agent, self.owner, event=event)
        found = self.signer.call(signer_link.MEMORY_DECRYPT_PATH, request, list[MemoryEntry])
        return next(iter(found), None)


def cipher_for(identity: Identity, agent: str, owner: str) -> MemoryCipher:
    """`identity` is either of the two."""
    if identity.signer:
        return _SignersCipher(agent, owner, b"", identity.signer)
    if identity.key == agent:
        return MemoryCipher.of_agent(identity.keys, owner)
    return MemoryCipher.of_owner(identity.keys, agent)


@dataclass(frozen=True)
class MemoryApi:
    http: HttpClient
    cipher: MemoryCipher

    async def all(self) -> list[MemoryEntry]:
        """Return all entries: `core` first, and then by name."""
        heads = self._heads(await self.http.query_all(self.cipher.records())).values()
        kept = (entry for entry in heads if entry.text is not None)
        return sorted(kept, key=lambda entry: (entry.slug != CORE, entry.slug))

    async def head(self, slug: str) -> MemoryEntry | None:
        return self._heads(await self.http.query(self.cipher.records(slug))).get(slug)

    async def read(self, slug: str) -> tuple[str, MemoryEntry]:
        entry = await self.head(slug)
        if entry is None or entry.text is None:
            raise NotFound(f"There is no memory {slug}. `buzz mem ls` lists them.")
        return entry.text, entry

    async def write(self, slug: str, text: str | None, previous: MemoryEntry | None) -> Event:
        """Replace `previous`, the head as it was last read. No text removes the entry."""
        self.http.identity.refuse_own_secret(text or "")
        template = self.cipher.encrypt(slug, text)
        base = previous.event if previous else None
        is_checked = (await self.http.info()).supports(CHECKED_MEMORY)
        if base is None or not is_checked:
            base = await self._base(slug, previous)
        # As upstream, with no attestation.
        event = self.http.identity.sign(memory.based_on(template, base), attested=False)
        # A resend after a lost answer is refused if the first try has been built on since.
        with suppress(Conflict):
            await self.http.publish(event, may_exist=True)
            if is_checked:
                return event
            if previous:
                await asyncio.sleep(_SETTLE_SECONDS)
        head = await self.head(slug)
        if head is None or not memory.includes(head.event, event):
            raise _conflict(slug)
        return event

    async def _base(self, slug: str, previous: MemoryEntry | None) -> Event | None:
        """Return the event to replace, which may be one that cannot be read."""
        events = await self.http.query(self.cipher.records(slug))
        if self._heads(events).get(slug) != previous:
            raise _conflict(slug)
        return max(events, key=lambda event: event.created_at, default=None)

    def _heads(self, events: list[Event]) -> dict[str, MemoryEntry]:
        heads: dict[str, MemoryEntry] = {}
        for entry in filter(None, map(self.cipher.decrypt, events)):
            if entry.slug not in heads or entry.event.supersedes(heads[entry.slug].event):
                heads[entry.slug] = entry
        return heads


def _conflict(slug: str) -> Conflict:
    return Conflict(
        f"Another session wrote {slug} first, so this change was not saved. "
        f"Read it with `buzz mem get {slug}`, and try again."
    )
