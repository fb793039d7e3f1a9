"""One conversation, and its copy on disk."""

import logging
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from buzz_agents.runtime import history as entries
from buzz_agents.runtime.config import Config
from buzz_agents.runtime.history import Entry
from buzz_agents.runtime.toolbox import Toolbox
from buzz_core.errors import NotFound, StorageError
from buzz_core.local.stores import Document

log = logging.getLogger(__name__)

_KEPT_SECONDS = 90 * 86400


class SavedSession(Document):
    provider: str
    model: str
    history: list[Entry]


@dataclass
class Spent:
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None


@dataclass
class Session:
    config: Config
    folder: Path
    system_prompt: str
    toolbox: Toolbox
    model: str
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    history: list[Entry] = field(default_factory=list)
    tokens: int = 0
    """How full the context is: the provider's last count, and an estimate of what came since."""
    spent: Spent = field(default_factory=Spent)

    def add(self, *more: Entry) -> None:
        self.history += more
        self.tokens += entries.tokens_in(more)

    def start_from(self, history: list[Entry]) -> None:
        self.history, self.tokens = history, entries.tokens_in(history)

    def switch_to(self, model: str) -> None:
        if model != self.model:
            self.model = model
            entries.drop_reasoning(self.history)

    def resume(self, id_: str) -> None:
        saved = None
        with suppress(ValueError):
            self.id = str(uuid.UUID(id_))
            saved = SavedSession.load(self._path) if self._path else None
        if saved is None:
            raise NotFound("There is no such session. Start a new one.")
        self.start_from(saved.history)
        if (saved.provider, saved.model) != (self.config.provider.id, self.model):
            entries.drop_reasoning(self.history)

    def save(self) -> None:
        try:
            if self._path:
                SavedSession(self.config.provider.id, self.model, self.history).save(self._path)
        except StorageError as error:
            log.warning("The session will not outlive this process. %s", error)

    @property
    def _path(self) -> Path | None:
        return self.config.state and self.config.state / f"session-{self.id}.json"


def forget_stale_sessions(state: Path) -> None:
    for path in state.glob("session-*.json"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                path.unlink()
