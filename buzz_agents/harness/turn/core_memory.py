"""The agent's core memory, for every prompt: a runtime may drop what it was told earlier."""

import asyncio
import logging

from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.guests import Guests
from buzz_core.client.api.memory import MemoryApi
from buzz_core.client.transport.http import HttpClient
from buzz_core.errors import BuzzError
from buzz_core.protocol.agents.memory import CORE, CORE_BYTES, MemoryCipher, hash_of

log = logging.getLogger(__name__)

_SECONDS = 3
_HEADER = "[Agent Memory — core]"
_ABSENT = "You have none yet. When you are taught something lasting, save it: buzz mem set core"
_CLOSED = (
    "[Agent Memory]\nYour owner did not ask for this turn. So your memory is closed in it, and you "
    "read only what the asker can."
)
_TOO_LONG = "[Your core memory is over 10 KB. Move detail to other slugs.]"


class CoreMemory:
    def __init__(self, config: HarnessConfig, http: HttpClient) -> None:
        self._config = config
        self._http = http
        self._sections: list[str] = []

    async def sections(self, guests: Guests) -> list[str]:
        """If the relay does not answer, use the text last read. Never say that it has none."""
        config = self._config
        if guests:
            return [] if config.settings.no_memory else [_CLOSED]
        if config.owner and not config.settings.no_memory:
            try:
                cipher = MemoryCipher.of_agent(config.identity.keys, config.owner)
                async with asyncio.timeout(_SECONDS):
                    core = await MemoryApi(self._http, cipher).head(CORE)
            except (BuzzError, TimeoutError) as error:
                log.warning("Could not read the core memory: %s", str(error) or "no answer")
            else:
                text = (core.text or "").strip() if core else ""
                base = hash_of((core.text or "") if core else "")
                self._sections = [f"{_HEADER}\n{text or _ABSENT}\n[Its hash: {base}]"]
                if core and core.size > CORE_BYTES:
                    self._sections.append(_TOO_LONG)
        return self._sections
