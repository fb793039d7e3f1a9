"""The owner's control frames: cancel, see and steer a session, complete a path, and answer."""

import asyncio
import time
from dataclasses import dataclass

from msgspec.structs import replace

from buzz_agents.harness.approvals.broker import ApprovalBroker
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.events.owner_commands import OwnerCommands
from buzz_agents.harness.events.project_paths import ProjectPaths
from buzz_agents.harness.output.observer import Observer
from buzz_agents.harness.scheduling.request import ConversationKey
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.tasks import BackgroundTasks
from buzz_agents.harness.turn.session_manager import SessionManager
from buzz_core.client.state.relay_state import RelayState
from buzz_core.errors import BuzzError, NotFound
from buzz_core.nostr import Event, nip44
from buzz_core.protocol.agents import sessions
from buzz_core.protocol.agents.observer import OwnerControl
from buzz_core.protocol.agents.owner_events import FRAME_DRIFT_SECONDS
from buzz_core.protocol.agents.sessions import ControlResult, OptionKind

_CANCEL, _SWITCH_MODEL = "cancel_turn", "switch_model"
_READING = (sessions.STATE, sessions.COMPLETE_PATH)
_KNOWN = (_CANCEL, _SWITCH_MODEL, sessions.SET_OPTION, sessions.ANSWER, *_READING)


@dataclass(kw_only=True)
class OwnerControls:
    config: HarnessConfig
    state: RelayState
    ledger: Ledger
    commands: OwnerCommands
    sessions: SessionManager
    approvals: ApprovalBroker
    observer: Observer
    tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self._started_at = int(time.time())
        self._paths = ProjectPaths(self.config.workdir)
        self._one_change_at_a_time = asyncio.Lock()

    def obey(self, frame: Event) -> bool:
        """Return whether it uses a runtime. One that asks for a report needs nothing here."""
        earliest = max(self._started_at, time.time() - FRAME_DRIFT_SECONDS)
        is_fresh = frame.created_at >= earliest and frame.id not in self.ledger
        if frame.pubkey != self.config.owner or not is_fresh:
            return False
        control = nip44.decrypt_json(frame, self.config.identity.keys, OwnerControl)
        if not control or control.type not in _KNOWN or not (channel := control.channel_id):
            return False
        if control.type not in _READING:
            self.ledger.mark_handled([frame.id])
        result = ControlResult(control.type, "done", control.request_id)
        if control.type == _CANCEL:  # At once, since the caller schedules next.
            status = "sent" if self.commands.cancel(channel) else "no_active_turn"
            self.tasks.spawn(self.observer.reply(channel, replace(result, status=status)))
        else:
            self.tasks.spawn(self._reply(control, channel, result))
        return control.may_start

    async def _reply(self, control: OwnerControl, channel: str, result: ControlResult) -> None:
        try:
            result = await self._carry_out(control, ConversationKey(channel), result)
        except BuzzError as error:
            result = replace(result, status="failed", error=str(error))
        await self.observer.reply(channel, result)

    async def _carry_out(
        self, control: OwnerControl, key: ConversationKey, result: ControlResult
    ) -> ControlResult:
        conversation = self.state.conversations.get(key.channel)
        if conversation is None or not self.state.is_member(conversation):
            raise NotFound("I am not in that channel.")
        if control.type == sessions.ANSWER:
            self.approvals.decide(control.value, allow=True, answers=control.answers)
            return result
        if control.type == sessions.COMPLETE_PATH:
            return replace(result, paths=tuple(await self._paths.matching(control.value)))
        if self.config.route_team is not None:
            raise NotFound("I am a router, and have no model.")
        if control.type == sessions.STATE:
            return replace(
                result, state=await self.sessions.state(key, may_start=control.may_start)
            )
        option, value = control.option or OptionKind.MODEL, control.model_id or control.value
        async with self._one_change_at_a_time:
            return replace(
                result, status="switched", state=await self.sessions.choose(key, option, value)
            )
