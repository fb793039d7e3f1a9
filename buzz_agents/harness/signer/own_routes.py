"""The calls that only a signer has: signing, memory, drafts, access, and whose turn it is."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from aiohttp import web

from buzz_agents.harness.scheduling.request import AgentRequest
from buzz_agents.harness.signer.checked_signer import CheckedSigner
from buzz_agents.harness.signer.guest_visibility import no_memory
from buzz_agents.harness.signer.responses import as_json, body_of
from buzz_core.client import signer_link
from buzz_core.client.api import drafts
from buzz_core.client.api.memory import cipher_for
from buzz_core.client.signer_link import AccessRequest, MemoryRequest, SignRequest
from buzz_core.errors import InvalidInput, InvalidKey, NotAdmitted
from buzz_core.protocol.agents import memory
from buzz_core.protocol.agents.drafts import Proposal
from buzz_core.protocol.agents.memory import MemoryCipher

RequestAccess = Callable[[str, str, str], Awaitable[str]]
"""Given a kind, a target and a reason, it returns the answer in words for the model."""


@dataclass(frozen=True)
class OwnRoutes:
    signer: CheckedSigner
    owner: str | None
    request_access: RequestAccess
    asker: Callable[[], AgentRequest | None]

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(signer_link.SIGN_PATH, self._sign),
            web.post(signer_link.MEMORY_ADDRESS_PATH, self._address),
            web.post(signer_link.MEMORY_ENCRYPT_PATH, self._encrypt),
            web.post(signer_link.MEMORY_DECRYPT_PATH, self._decrypt),
            web.post(signer_link.DRAFT_PATH, self._draft),
            web.post(signer_link.ACCESS_PATH, self._access),
            web.post(signer_link.WITHIN_PATH, self._within),
        ]

    async def _sign(self, request: web.Request) -> web.Response:
        asked = await body_of(request, SignRequest)
        return as_json(await self.signer.sign(asked.template, asked.attested))

    async def _address(self, request: web.Request) -> web.Response:
        asked, cipher = await self._memory(request)
        return as_json(cipher.address(memory.slug_for(asked.slug)))

    async def _encrypt(self, request: web.Request) -> web.Response:
        asked, cipher = await self._memory(request)
        self.signer.identity.refuse_own_secret(f"{asked.slug} {asked.text}")
        return as_json(cipher.encrypt(memory.slug_for(asked.slug), asked.text))

    async def _decrypt(self, request: web.Request) -> web.Response:
        asked, cipher = await self._memory(request)
        entry = cipher.decrypt(asked.event) if asked.event and asked.event.is_authentic() else None
        return as_json([entry] if entry else [])

    async def _memory(self, request: web.Request) -> tuple[MemoryRequest, MemoryCipher]:
        if self.signer.reader:
            raise no_memory()
        asked = await body_of(request, MemoryRequest)
        if [asked.agent, asked.owner].count(self.signer.identity.key) != 1:
            raise InvalidInput("A memory belongs to an agent and its owner. You must be one.")
        try:
            return asked, cipher_for(self.signer.identity, asked.agent, asked.owner)
        except InvalidKey as problem:
            raise InvalidInput(str(problem)) from None

    async def _draft(self, request: web.Request) -> web.Response:
        proposal = (await body_of(request, Proposal)).checked()
        if self.owner is None:
            raise NotAdmitted("A draft goes from an agent to its owner, and this agent has none.")
        await self.signer.check_channel(proposal.channel_id)
        await self.signer.wait_for_lease()
        return as_json(await drafts.send(self.signer.http, self.owner, proposal))

    async def _access(self, request: web.Request) -> web.Response:
        asked = await body_of(request, AccessRequest)
        self.signer.identity.refuse_own_secret(f"{asked.target} {asked.why}")
        return as_json(await self.request_access(asked.kind.value, asked.target, asked.why))

    async def _within(self, request: web.Request) -> web.Response:
        asker = self.asker()
        return as_json(asker.delegates_within if asker else "")
