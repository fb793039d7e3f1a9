"""What my agents are doing, from their observer frames."""

import difflib
import re
from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import date, datetime, time
from enum import Enum, auto

from buzz_core.client.live_client import LiveClient
from buzz_core.client.state import notifications
from buzz_core.client.sync.agent_sessions import AgentSessions
from buzz_core.protocol.agents import observer, usage
from buzz_core.protocol.agents.drafts import AgentDraft
from buzz_core.protocol.agents.observer import HarnessReport, OwnerControl, SessionUpdate, Telemetry
from buzz_core.protocol.agents.usage import Spend

UNFINISHED = "unfinished"
"""The status of a tool call whose turn ended with no result, as when it is denied."""

_KEPT_STEPS = 200
_KEPT_CHARACTERS = 4000
_FENCE = re.compile(r"^`{3,}[^`\n]*(?:\n|\Z)", re.MULTILINE)
_CHECKBOXES = {"completed": "[x]", "in_progress": "[>]"}


class ActivityKind(Enum):
    TURN = auto()
    THOUGHT = auto()
    MESSAGE = auto()
    PLAN = auto()
    TOOL = auto()
    ERROR = auto()


@dataclass
class ActivityStep:
    kind: ActivityKind
    turn: str | None
    channel: str | None
    text: str = ""
    id: str = ""
    status: str = ""
    tool_kind: str = ""
    path: str = ""
    """The file that a tool call is about."""
    command: str = ""
    output: str = ""
    diff: str = ""
    is_whole: bool = False
    """Whether more text would begin another message."""


@dataclass
class AgentActivity:
    report: HarnessReport | None = None
    steps: deque[ActivityStep] = field(default_factory=lambda: deque(maxlen=_KEPT_STEPS))
    running: dict[str, str | None] = field(default_factory=dict)
    """By channel, its turn there. This stands in for a report, which Buzz's harness lacks."""
    turns_ended: int = 0
    is_spend_estimated: bool = False
    """Whether part of what `spend_today` last returned is an estimate."""

    def apply(self, event: Telemetry) -> None:
        self._note_status(event)
        if event.kind == observer.TURN_STARTED:
            self._add(event, ActivityKind.TURN)
        elif event.kind == observer.TURN_ERROR and isinstance(event.payload, dict):
            self._add(event, ActivityKind.ERROR).text = str(event.payload.get("error"))
        elif event.kind == observer.READ and (carried := SessionUpdate.carried_by(event.payload)):
            self._update(event, carried[1])
        elif event.kind == observer.WRITE and _is_prompt(event.payload):
            for step in self.steps:  # A turn may prompt again, and not all runtimes give ids.
                step.is_whole |= step.turn == event.turn_id
        if event.kind in (observer.TURN_COMPLETED, observer.TURN_ERROR):
            self.turns_ended += 1
            for step in self.steps:
                if step.turn == event.turn_id and step.status not in ("completed", "failed"):
                    step.status = UNFINISHED

    def _note_status(self, event: Telemetry) -> None:
        if event.kind == observer.HARNESS_STARTED:
            self.report = None
            self.running.clear()
        elif event.kind == observer.REPORT:
            self.report = observer.convert_payload(event.payload, HarnessReport)
        elif event.kind in (observer.TURN_STARTED, observer.TURN_LIVENESS) and event.channel_id:
            self.running[event.channel_id] = event.turn_id
        elif event.kind in (observer.TURN_COMPLETED, observer.TURN_ERROR):
            self.running = {x: turn for x, turn in self.running.items() if turn != event.turn_id}

    def _update(self, event: Telemetry, update: SessionUpdate) -> None:
        mine = [step for step in reversed(self.steps) if step.turn == event.turn_id]
        if update.session_update in ("agent_message_chunk", "agent_thought_chunk"):
            is_thought = "thought" in update.session_update
            kind = ActivityKind.THOUGHT if is_thought else ActivityKind.MESSAGE
            last = mine[0] if mine and mine[0].kind is kind and not mine[0].is_whole else None
            id_ = update.message_id or (last.id if last else "")
            step = last if last and last.id == id_ else self._add(event, kind)
            step.id = id_
            step.text = (step.text + update.text)[-_KEPT_CHARACTERS:]
        elif update.session_update == "plan":
            known = next((step for step in mine if step.kind is ActivityKind.PLAN), None)
            step = known or self._add(event, ActivityKind.PLAN)
            step.text = "\n".join(
                f"{_CHECKBOXES.get(str(entry.get('status')), '[ ]')} {entry.get('content')}"
                for entry in update.entries
            )
        elif update.tool_call_id:
            known = next((step for step in mine if step.id == update.tool_call_id), None)
            _update_tool_step(known or self._add(event, ActivityKind.TOOL), update)

    def _add(self, event: Telemetry, kind: ActivityKind) -> ActivityStep:
        self.steps.append(ActivityStep(kind, event.turn_id, event.channel_id))
        return self.steps[-1]


class AgentActivityFeed:
    def __init__(self, client: LiveClient) -> None:
        self._client = client
        self.activity: defaultdict[str, AgentActivity] = defaultdict(AgentActivity)
        self.sessions = AgentSessions(client)
        client.state.listen(self._on_notification)

    async def ask_for_report(self, agent: str) -> None:
        keys = self._client.identity.keys
        await self._client.send_ephemeral(
            observer.control(keys, agent, OwnerControl(observer.REPORT))
        )

    async def spend_today(self, agent: str) -> Spend:
        client = self._client
        midnight = int(datetime.combine(date.today(), time()).timestamp())
        records = await client.http.query_all(usage.records(agent, client.me, midnight))
        keys = client.identity.keys
        self.activity[agent].is_spend_estimated = any(usage.is_estimate(x, keys) for x in records)
        return sum((usage.spend_in(record, keys) for record in records), Spend())

    def _on_notification(self, notification: notifications.Notification) -> None:
        if not isinstance(notification, notifications.FrameArrived):
            return
        state, frame = self._client.state, notification.event
        if state.people[frame.pubkey].owner == state.me:
            for event in observer.telemetry_in(frame, self._client.identity.keys):
                self.activity[frame.pubkey].apply(event)
                self.sessions.apply(frame.pubkey, event)
                if state.drafts.add(AgentDraft.from_telemetry(event, frame)):
                    state.notify(notifications.DraftsChanged())
            self._note_timeout(frame.pubkey)
            state.notify(notifications.AgentActivityChanged(frame.pubkey))

    def _note_timeout(self, agent: str) -> None:
        state, report = self._client.state, self.activity[agent].report
        if bool(report and report.timed_out) != (agent in state.people.timed_out):
            state.people.timed_out ^= {agent}
            state.notify(notifications.PresenceChanged())


def _is_prompt(rpc: object) -> bool:
    return isinstance(rpc, dict) and rpc.get("method") == "session/prompt"


def _update_tool_step(step: ActivityStep, update: SessionUpdate) -> None:
    step.id = update.tool_call_id
    step.text = update.title or step.text or update.name or ""
    step.tool_kind = update.kind or step.tool_kind
    step.status = update.status or step.status
    match update.raw_input:
        case {"command": str(command)} | {"command": [*_, str(command)]}:
            step.command = command
    match update.locations:
        case [{"path": str(path)}, *_]:
            step.path = path
    for part in update.content if isinstance(update.content, list) else ():
        match part:
            case {"type": "diff", "path": str(path), "newText": str(new)}:
                old = str(part.get("oldText") or "")[:_KEPT_CHARACTERS].splitlines()
                lines = difflib.unified_diff(
                    old, new[:_KEPT_CHARACTERS].splitlines(), path, path, lineterm=""
                )
                step.path, step.diff = path, "\n".join(list(lines)[1:])
            case {"content": {"text": str(text)}}:
                step.output = _unfenced(text)[-_KEPT_CHARACTERS:]


def _unfenced(output: str) -> str:
    """Some runtimes send output as a code block, perhaps after a sentence or cut short."""
    is_block = output.lstrip().startswith("```") or output.rstrip().endswith("\n```")
    return _FENCE.sub("", output) if is_block else output
