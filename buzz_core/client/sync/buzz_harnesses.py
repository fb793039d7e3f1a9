"""Which of my agents run under Buzz's harness, which can only cancel and switch models."""

from contextlib import suppress

from buzz_core.client.live_client import LiveClient
from buzz_core.errors import BuzzError, Unsupported
from buzz_core.protocol.agents import leases, observer, runtime_options, sessions
from buzz_core.protocol.agents.observer import Telemetry
from buzz_core.protocol.agents.sessions import SessionOption

SWITCH_FAILURES = {
    "unsupported_model": "its runtime has no such model. /model lists them.",
    "turn_ending": "its turn is just ending. Try again.",
    "no_active_turn": "it has no session here, or is busy. Try again after its next answer.",
}
"""By the status with which it answers a `SWITCH_MODEL`."""
_SESSION_OPENED = "session_config_captured"


class BuzzHarnesses:
    def __init__(self, client: LiveClient) -> None:
        self._client = client
        self.seen: set[str] = set()
        """Those that have sent a frame that only it sends."""
        self.models: dict[str, SessionOption] = {}
        """As each listed them when it last opened a session."""
        self._leaseless: set[str] = set()

    def __contains__(self, agent: str) -> bool:
        return agent in self.seen or agent in self._leaseless

    def apply(self, agent: str, event: Telemetry) -> None:
        fields = event.payload if isinstance(event.payload, dict) else {}
        is_ours = event.kind == observer.REPORT or fields.get("type") == sessions.STATE
        if is_ours or event.kind == observer.HARNESS_STARTED:
            self.forget(agent)
        is_its_start = event.kind == observer.HARNESS_STARTED and "relayObserver" in fields
        if is_its_start or event.kind == _SESSION_OPENED:
            self.seen.add(agent)
        if event.kind == _SESSION_OPENED and (models := runtime_options.models_in(fields)):
            self.models[agent] = models

    async def check(self, agent: str) -> bool:
        """For one that is silent. Ours stores a lease before it shows as online."""
        if agent not in self and self._client.state.people.is_present(agent):
            with suppress(BuzzError):
                if not await self._client.http.query(leases.claim_of(agent)):
                    self._leaseless.add(agent)
        return agent in self

    def forget(self, agent: str) -> None:
        self.seen.discard(agent)
        self._leaseless.discard(agent)
        self.models.pop(agent, None)

    def forget_absent(self) -> None:
        for agent in self.seen | self._leaseless:
            if not self._client.state.people.is_present(agent):
                self.forget(agent)

    def refuse(self, agent: str, what: str) -> None:
        """Raise if it is known to run there."""
        if agent in self:
            raise self.cannot(agent, what)

    def cannot(self, agent: str, what: str = "cannot do that") -> Unsupported:
        name = self._client.state.people[agent].name
        return Unsupported(f"{name} runs under Buzz's harness, which {what}.")
