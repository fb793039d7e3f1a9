"""Show that a turn is running: as typing, as steps in its thread, and as frames to the owner."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from buzz_agents.harness.acp.transcript import Transcript
from buzz_agents.harness.activity.log import ActivityLog
from buzz_agents.harness.activity.recorder import TurnRecorder
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.output import rate_limits
from buzz_agents.harness.output.observer import Observer
from buzz_agents.harness.output.publisher import Publisher
from buzz_agents.harness.turn.active_turn import ActiveTurn
from buzz_core.client.live_client import LiveClient
from buzz_core.protocol.agents import observer as frames
from buzz_core.protocol.chat import presence


@dataclass(kw_only=True)
class TurnProgress:
    config: HarnessConfig
    client: LiveClient
    publisher: Publisher
    observer: Observer
    activity: ActivityLog

    def __post_init__(self) -> None:
        self._typing_pace = rate_limits.for_typing()
        self._recorders: dict[ActiveTurn, TurnRecorder] = {}

    @asynccontextmanager
    async def showing(self, turn: ActiveTurn) -> AsyncIterator[None]:
        """Show the agent as typing, and send the turn's start and end to its owner."""
        ids = [request.id for request in turn.requests]
        source = "channel" if turn.channel else "heartbeat"
        self.observe(turn, frames.TURN_STARTED, {"source": source, "triggeringEventIds": ids})
        loops = [
            asyncio.create_task(x)
            for x in (self._show_typing(turn), self._send_liveness_frames(turn))
        ]
        has_answer = False
        try:
            yield
            has_answer = True
        except BaseException as error:
            outcome = "cancelled" if isinstance(error, asyncio.CancelledError) else "error"
            details = {"outcome": outcome, "error": str(error) or outcome}
            self.observe(turn, frames.TURN_ERROR, details)
            raise
        finally:
            for task in loops:
                task.cancel()
            if recorder := self._recorders.pop(turn, None):
                recorder.end(has_answer=has_answer)
        self.observe(turn, frames.TURN_COMPLETED, {})

    async def _show_typing(self, turn: ActiveTurn) -> None:
        while turn.requests and not self.config.settings.no_typing:
            if not self.publisher.is_behind:
                last = turn.requests[-1]
                await self.client.send_ephemeral(presence.typing(last.channel, last.answer_thread))
            await asyncio.sleep(presence.TYPING_INTERVAL_SECONDS)
            await self._typing_pace.wait(self.client)

    async def _send_liveness_frames(self, turn: ActiveTurn) -> None:
        while self.config.settings.turn_liveness_secs:
            await asyncio.sleep(self.config.settings.turn_liveness_secs)
            self.observe(turn, frames.TURN_LIVENESS, {})

    def watch(self, turn: ActiveTurn, is_incoming: bool, message: object) -> None:
        self.observe(turn, frames.READ if is_incoming else frames.WRITE, message)
        if not is_incoming and (recorder := self._recorders.get(turn)):  # It may be steering.
            recorder.add_requests(turn.requests)

    def follow(self, turn: ActiveTurn, transcript: Transcript) -> None:
        """Call before each prompt of a turn that is `showing`."""
        recorder = self._recorders.get(turn) or self.activity.record(
            turn.id, turn.key, turn.requests
        )
        if recorder:
            self._recorders[turn] = recorder
            recorder.follow(transcript)

    def observe(self, turn: ActiveTurn, kind: str, payload: object) -> None:
        self.observer.tell(
            kind,
            payload,
            agent_index=turn.slot.index,
            channel_id=turn.channel.id if turn.channel else None,
            session_id=turn.session_id,
            turn_id=turn.id,
        )
