"""An ACP session: one conversation with a model, and its copy on disk."""

import logging
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from buzz_agents.runtime.config import BuzzAgentConfig
from buzz_agents.runtime.context_window import ContextWindow
from buzz_agents.runtime.history import HistoryEntry, drop_reasoning, estimate_tokens
from buzz_agents.runtime.llm.api import TokenUsage
from buzz_agents.runtime.llm.facts import ModelFacts
from buzz_agents.runtime.tools.toolbox import Toolbox
from buzz_core.errors import NotFound, StorageError
from buzz_core.local.stores import Document

log = logging.getLogger(__name__)

_KEPT_SECONDS = 90 * 86400


class SavedSession(Document):
    provider: str
    model: str
    history: list[HistoryEntry]
    todos: Any = None


@dataclass
class ChatSession:
    config: BuzzAgentConfig
    folder: Path
    system_prompt: str
    toolbox: Toolbox
    model: str
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    history: list[HistoryEntry] = field(default_factory=list)
    tokens: int = 0
    """How full the context is: the provider's last count, and an estimate of what came since."""
    fixed_tokens: int = 0
    """An estimate of the part that the system prompt and the tools take."""
    usage: TokenUsage = field(default_factory=TokenUsage)
    """Since this process opened it."""
    effort: str = ""
    """The level that is wanted. The model is sent the nearest that it has."""
    facts: ModelFacts = field(default_factory=ModelFacts)
    _history_model: str = ""

    @property
    def window(self) -> ContextWindow:
        return ContextWindow.of(self.config, self.facts)

    def add(self, *entries: HistoryEntry) -> None:
        self.history += entries
        self.tokens += estimate_tokens(entries)

    def replace_history(self, history: list[HistoryEntry]) -> None:
        self.history = history
        self.tokens = self.fixed_tokens + estimate_tokens(history)

    def claim_history(self) -> None:
        """Drop another model's reasoning. Not at a switch, which may come during its answer."""
        if self._history_model != self.model:
            self._history_model = self.model
            drop_reasoning(self.history)

    def resume(self, id_: str) -> None:
        saved = None
        with suppress(ValueError):
            self.id = str(uuid.UUID(id_))
            saved = SavedSession.load(self._path) if self._path else None
        if saved is None:
            raise NotFound("There is no such session. Start a new one.")
        self.replace_history(saved.history)
        self.toolbox.todos = saved.todos
        if saved.provider == self.config.provider.id:
            self._history_model = saved.model

    def save(self) -> None:
        try:
            if self._path:
                provider, todos = self.config.provider.id, self.toolbox.todos
                SavedSession(provider, self._history_model, self.history, todos).save(self._path)
        except StorageError as error:
            log.warning("The session will not outlive this process. %s", error)

    @property
    def _path(self) -> Path | None:
        return self.config.state and self.config.state / f"session-{self.id}.json"


def delete_stale_sessions(state: Path) -> None:
    for path in state.glob("session-*.json"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                path.unlink()
