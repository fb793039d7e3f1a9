"""What a runtime has said and done in one turn, or by itself between turns."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from buzz_agents.config.runtimes import UNKNOWN, RuntimeSpec
from buzz_agents.harness.acp.answer import AnswerChunks
from buzz_agents.harness.acp.tool_calls import ToolCall, value_at
from buzz_core.protocol.agents.observer import SessionUpdate

FROM_THE_MODEL = ("agent_message_chunk", "agent_thought_chunk", "plan", "tool_call")

_ENDED = ("completed", "failed")
_ONLY_FILES = ("read", "edit", "delete", "move", "think")
_PLAN_SECONDS = 2
KEPT_WHOLE = 8
"""Of the calls that have ended. A runtime may still add to one just after its end."""


class TranscriptListener(Protocol):
    def on_text(self, update: SessionUpdate) -> None: ...

    def on_text_voided(self) -> None: ...

    def on_plan(self, entries: Sequence[dict[str, Any]]) -> None: ...

    def on_call(self, update: SessionUpdate, call: ToolCall, is_new: bool) -> None: ...

    def on_decision(self, id_: str, is_allowed: bool) -> None: ...


@dataclass
class Transcript:
    spec: RuntimeSpec = UNKNOWN
    answer: AnswerChunks = field(default_factory=AnswerChunks)
    calls: dict[str, ToolCall] = field(default_factory=dict)
    started: set[str] = field(default_factory=set)
    """The calls that have been reported as in progress."""
    has_begun: bool = False
    """Whether the model has been heard from. A runtime sends other updates of its own."""
    heard_at: float = field(default_factory=time.monotonic)
    request_number: int = 0
    """The model is asked again each time that all its calls have ended."""
    has_final_cost: bool = False
    has_error_marker: bool = False
    stop_reason: str = "error"
    usage: object = None
    goose_run: str | None = None
    is_cancelled: bool = False
    listener: TranscriptListener | None = None
    _ended: deque[str] = field(default_factory=deque)
    _shared_ids: set[str] = field(default_factory=set)
    """Those of several calls at once. A request for permission is then read by itself."""
    _was_about_a_tool: bool = False
    _running: set[str] = field(default_factory=set)

    @property
    def is_running_a_tool(self) -> bool:
        return bool(self._running)

    def is_running(self, command: str) -> bool:
        return any(x.command == command and x.status not in _ENDED for x in self.calls.values())

    async def with_its_plan(self, call: ToolCall) -> ToolCall:
        """Claude Code may ask to leave plan mode just before the update that has the plan."""
        deadline = time.monotonic() + _PLAN_SECONDS
        while call.kind == "switch_mode" and not call.plan and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
            asked = (x for x in self.calls.values() if x.was_asked and x.status not in _ENDED)
            if len(switches := [x for x in asked if x.kind == "switch_mode"]) == 1:
                call = switches[0]
        return call

    @property
    def running_calls(self) -> list[ToolCall]:
        return [call for id_, call in self.calls.items() if id_ in self._running]

    def take(self, update: SessionUpdate) -> None:
        self.heard_at = time.monotonic()
        self.has_begun |= update.session_update in FROM_THE_MODEL
        if update.session_update == "agent_message_chunk":
            prefix = self.spec.tool_note_prefix
            if not (prefix and self._was_about_a_tool and update.text.startswith(prefix)):
                self.answer.add(update.content, update.message_id)
                if self.listener:
                    self.listener.on_text(update)
        elif update.tool_call_id:
            self.tool_call(update)
        else:
            self._was_about_a_tool = False
        if self.listener and update.session_update == "plan":
            self.listener.on_plan(update.entries)
        self.has_final_cost |= self.spec.ends_work_with_cost and update.cost is not None
        if marker := self.spec.error_marker:
            self.has_error_marker |= value_at(update, marker[0]) == marker[1]
        match update.meta:
            case {"goose": {"activeRunId": run}}:
                self.goose_run = run
            case {"voidsMessage": True}:  # buzz-agent's stream broke, and it starts over.
                self.answer.discard_passage()
                if self.listener:
                    self.listener.on_text_voided()

    def tool_call(self, update: SessionUpdate) -> ToolCall:
        """Merge an update into what is known of its call, since each may be partial."""
        id_ = update.tool_call_id
        self._was_about_a_tool = True
        self._forget_call_with_same_id(update)
        is_new = id_ not in self.calls
        call = self.calls[id_] = self.calls.get(id_, ToolCall()).updated(update, self.spec)
        if update.status == "in_progress":
            self.started.add(id_)
        has_ended = update.status in _ENDED and id_ in self._running
        if has_ended:
            self._running.remove(id_)
            self.request_number += 0 if self._running or self.is_cancelled else 1
        elif is_new and update.status not in _ENDED:
            self._running.add(id_)
        if call.is_bookkeeping:
            self.answer.end_paragraph()
        elif is_new and update.session_update != "tool_call_update":
            self.answer.break_passage()
        if self.listener:
            self.listener.on_call(update, call, is_new)
        if update.status in _ENDED:
            self._ended.append(id_)
        if len(self._ended) > KEPT_WHOLE:
            old = self.calls.get(old_id := self._ended.popleft())
            if old and old.status in _ENDED and old_id not in self._ended:
                self.calls[old_id] = old.without_contents()
        return call

    def _forget_call_with_same_id(self, update: SessionUpdate) -> None:
        """Some models reuse ids. A call must not be judged by another's name or arguments."""
        id_, is_request = update.tool_call_id, not update.session_update
        earlier = self.calls.get(id_)
        if earlier is None or not (is_request or update.session_update == "tool_call"):
            return
        has_ended = earlier.status in _ENDED
        is_another = earlier.arguments and update.raw_input not in (None, earlier.arguments)
        if not has_ended and is_another and not is_request:
            self._shared_ids.add(id_)
        if (has_ended and update.status not in _ENDED) or id_ in self._shared_ids:
            self.calls[f"{id_} {len(self.calls)}"] = earlier.without_contents()
            del self.calls[id_]
            self.started.discard(id_)

    def mark_asked(self, id_: str) -> None:
        self.calls[id_] = replace(self.calls[id_], was_asked=True)

    def mark_blocked(self, target: str, is_blocked: bool) -> None:
        """The sandbox cannot see which call asks: it is one that names the target, or is alone."""
        running = {id_: self.calls[id_] for id_ in self._running if id_ in self.calls}
        able = [id_ for id_, call in running.items() if call.kind not in _ONLY_FILES]
        naming = [id_ for id_ in able if target.partition(":")[0] in str(running[id_].arguments)]
        asking = naming or (able if len(able) == 1 else [])
        for id_ in asking if is_blocked else able:
            call = running[id_]
            blocked = call.blocked | {target} if is_blocked else call.blocked - {target}
            self.calls[id_] = replace(call, blocked=blocked)

    def mark_decided(self, id_: str, is_allowed: bool) -> None:
        if self.listener:
            self.listener.on_decision(id_, is_allowed)

    def finish(self, response: object) -> None:
        fields = response if isinstance(response, dict) else {}
        self.stop_reason = str(fields.get("stopReason"))
        self.usage = fields.get("usage")
