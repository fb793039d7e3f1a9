"""Each conversation's session: open or resume it, replace it, and erase it."""

import logging
from collections import defaultdict
from dataclasses import dataclass

from buzz_agents.harness.acp.pool import RuntimePool
from buzz_agents.harness.acp.runtime import Runtime
from buzz_agents.harness.acp.sessions import AcpSession, open_session
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.scheduling.request import AgentRequest, ConversationKey, conversation_of
from buzz_agents.harness.state.ledger import ENDED, Ledger

log = logging.getLogger(__name__)

_FULL = ("max_tokens", "max_turn_requests")


@dataclass(kw_only=True)
class SessionManager:
    config: HarnessConfig
    ledger: Ledger
    pool: RuntimePool

    def __post_init__(self) -> None:
        self._models: dict[str, str] = {}
        """By channel, where the owner has switched."""
        self._to_erase: defaultdict[ConversationKey, list[str]] = defaultdict(list)

    def model_in(self, channel: str) -> str | None:
        return self._models.get(channel, self.config.model)

    async def open(
        self, key: ConversationKey, runtime: Runtime, system_prompt: list[str]
    ) -> tuple[AcpSession, bool]:
        """Return a session, and whether an earlier one's context has been lost."""
        earlier = self.ledger.session_of(key)
        to_resume = None if earlier == ENDED else earlier
        model = self.model_in(key.channel)
        session = await open_session(runtime, self.config, system_prompt, to_resume, model)
        has_lost_context = bool(earlier) and not session.is_resumed
        if has_lost_context:
            self.ledger.save_session(key, None)
        return session, has_lost_context

    def count_prompt(self, key: ConversationKey, session: AcpSession, stop_reason: str) -> None:
        session.turns += 1
        if stop_reason in _FULL or session.turns == self.config.settings.max_turns_per_session:
            self._end(key)
        else:
            self.ledger.save_session(key, session.id)

    def rotate(self, channel: str) -> None:
        self.pool.drop_sessions_in(channel)
        self.ledger.forget_sessions(channel)

    def switch_model(self, channel: str, model: str) -> None:
        self._models[channel] = model
        self.pool.drop_sessions_in(channel)

    def erase(self, request: AgentRequest) -> None:
        """Delete the built-in runtime's saved sessions that were prompted with a request.

        Other runtimes keep theirs outside the agent's folder, where this cannot reach.
        """
        if request.prompted_at:
            key = conversation_of(request)
            self._delete_saved(key, request.id)
            if self.pool.is_lent_to(key):  # The runtime saves again when its turn ends.
                self._to_erase[key].append(request.id)

    def turn_ended(self, key: ConversationKey) -> None:
        for event_id in self._to_erase.pop(key, ()):
            self._delete_saved(key, event_id)

    def _delete_saved(self, key: ConversationKey, event_id: str) -> None:
        """By content, since the ledger does not know a session whose first turn was cut short."""
        for path in self.config.sessions_folder.glob("*.json"):
            try:
                if event_id.encode() in path.read_bytes():
                    path.unlink()
                    self._end(key)
            except OSError as error:
                log.warning("Could not erase a deleted request from %s: %s", path, error.strerror)

    def _end(self, key: ConversationKey) -> None:
        self.pool.drop_session(key)
        self.ledger.save_session(key, ENDED)
