"""The owner's control frames: cancel, see and steer a session or a task, and complete a path."""

import asyncio
import time
from dataclasses import dataclass

from msgspec.structs import replace

from buzz_agents.harness.background_tasks import BackgroundTasks
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.events.owner_commands import OwnerCommands
from buzz_agents.harness.events.project_paths import ProjectPaths
from buzz_agents.harness.output.observer import Observer
from buzz_agents.harness.review.service import ReviewService
from buzz_agents.harness.scheduling.request import ConversationKey
from buzz_agents.harness.state.ledger import Ledger
from buzz_agents.harness.tasks.registry import TaskRegistry
from buzz_agents.harness.turn.session_manager import SessionManager
from buzz_core.client.state.relay_state import RelayState
from buzz_core.errors import BuzzError, Conflict, NotFound
from buzz_core.nostr import Event, nip44
from buzz_core.protocol.agents import sessions
from buzz_core.protocol.agents.observer import OwnerControl
from buzz_core.protocol.agents.owner_events import FRAME_DRIFT_SECONDS
from buzz_core.protocol.agents.sessions import ControlResult, OptionKind
from buzz_core.protocol.tasks.controls import TaskControl

_CANCEL = "cancel_turn"
_READING = (sessions.STATE, sessions.COMPLETE_PATH)
_ON_TASKS = tuple(TaskControl)
_KNOWN = (_CANCEL, sessions.SWITCH_MODEL, sessions.SET_OPTION, *_READING, *_ON_TASKS)


@dataclass(kw_only=True)
class OwnerControls:
    config: HarnessConfig
    state: RelayState
    ledger: Ledger
    commands: OwnerCommands
    sessions: SessionManager
    registry: TaskRegistry
    task_controls: ReviewService
    observer: Observer
    background_tasks: BackgroundTasks

    def __post_init__(self) -> None:
        self._started_at = time.monotonic()  # The other clock may be set back later.
        self._paths = ProjectPaths(self.config.workdir)
        self._one_change_at_a_time = asyncio.Lock()

    def obey(self, frame: Event) -> bool:
        """Return whether it uses a runtime. One that asks for a report needs nothing here."""
        earliest = int(time.time() - min(time.monotonic() - self._started_at, FRAME_DRIFT_SECONDS))
        is_fresh = frame.created_at >= earliest and frame.id not in self.ledger
        if frame.pubkey != self.config.owner or not is_fresh:
            return False
        control = nip44.decrypt_json(frame, self.config.identity.keys, OwnerControl)
        if not control or control.type not in _KNOWN or not (channel := control.channel_id):
            return False
        if control.type not in _READING:
            self.ledger.mark_handled([frame.id])
        result = ControlResult(control.type, "done", control.request_id)
        key = self.registry.key_of(channel, control.thread_root)
        if control.type == _CANCEL:  # At once, since the caller schedules next.
            had_work = self.commands.cancel(
                key if control.thread_root else ConversationKey(channel)
            )
            result = replace(result, status="sent" if had_work else "no_active_turn")
            self.background_tasks.spawn(self.observer.reply(key, result))
        else:
            self.background_tasks.spawn(self._reply(control, key, result))
        return control.may_start

    async def _reply(
        self, control: OwnerControl, key: ConversationKey, result: ControlResult
    ) -> None:
        try:
            result = await self._carry_out(control, key, result)
        except BuzzError as error:
            status = sessions.CONFLICT if isinstance(error, Conflict) else "failed"
            result = replace(result, status=status, error=str(error))
        await self.observer.reply(key, result)

    async def _carry_out(
        self, control: OwnerControl, key: ConversationKey, result: ControlResult
    ) -> ControlResult:
        if control.type in _ON_TASKS:  # Also once its channel has gone.
            wanted = (TaskControl(control.type), control.checkout or "", control.value)
            text, value = await self.task_controls.carry_out(*wanted)
            return replace(result, text=text, value=value)
        conversation = self.state.conversations.get(key.channel)
        if conversation is None or not self.state.is_member(conversation):
            raise NotFound("I am not in that channel.")
        if control.type == sessions.COMPLETE_PATH:
            task = self.registry.get(key.task)
            paths = await self._paths.matching(control.value, task.changed_paths if task else ())
            return replace(result, paths=tuple(paths))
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
