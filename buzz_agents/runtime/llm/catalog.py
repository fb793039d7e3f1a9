"""What is known of a provider's models. A lookup that fails stops nothing."""

import logging
import re
from contextlib import suppress
from dataclasses import replace

from buzz_agents.runtime.llm.api import LlmApi, ProviderFailure
from buzz_agents.runtime.llm.facts import LOOKUP_SECONDS, ModelFacts, efforts_after_refusal

log = logging.getLogger(__name__)

_NOT_FOR_CHAT = re.compile(r"embed|moderation|whisper|tts|transcribe|realtime|dall-e|^gpt-image")


class ModelCatalog:
    def __init__(self, api: LlmApi) -> None:
        self.names: list[str] = []
        self._api = api
        self._facts: dict[str, ModelFacts] = {}
        self._efforts: dict[str, tuple[str, ...]] = {}
        """What is left, by model, for those that refused a level."""

    def facts(self, model: str) -> ModelFacts:
        facts = self._facts.get(model, ModelFacts())
        return replace(facts, efforts=self._efforts.get(model, facts.efforts))

    async def look_up_names(self) -> None:
        if not self.names or any(each.is_local for each in self._facts.values()):
            with suppress(ProviderFailure):
                names = await self._api.models(LOOKUP_SECONDS)
                self.names = [x for x in names if x.isprintable() and not _NOT_FOR_CHAT.search(x)]

    async def look_up(self, model: str, *, may_load: bool = False) -> ModelFacts:
        """With `may_load`, a local server may be made to load the model, which can be slow."""
        if model not in self._facts or self._facts[model].is_local:
            try:
                self._facts[model] = await self._api.describe(model, may_load=may_load)
            except ProviderFailure as failure:  # Its words may quote the key.
                log.warning("Could not look up the model: %s", failure.status or "no answer")
        return self.facts(model)

    def note_refusal(self, model: str, effort: str, message: str) -> None:
        self._efforts[model] = efforts_after_refusal(self.facts(model).efforts, effort, message)
