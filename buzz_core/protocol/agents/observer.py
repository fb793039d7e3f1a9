"""Observer frames (NIP-AO): an agent's live activity for its owner, and the owner's controls."""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from buzz_core.nostr import Event, Filter, Keys, Template, nip44
from buzz_core.protocol import tags
from buzz_core.protocol.agents.sessions import OptionKind
from buzz_core.protocol.kinds import Kind

T = TypeVar("T")

READ, WRITE = "acp_read", "acp_write"
TURN_STARTED, TURN_COMPLETED, TURN_ERROR = "turn_started", "turn_completed", "turn_error"
HARNESS_STARTED, TURN_LIVENESS = "harness_started", "turn_liveness"
REPORT = "harness_report"
"""Ours: a telemetry kind whose payload is a `HarnessReport`, and the control that asks for one."""

_BATCH = "batch"


class Telemetry(msgspec.Struct, rename="camel"):
    kind: str
    payload: Any = None
    seq: int = 0
    timestamp: str = ""
    agent_index: int | None = None
    channel_id: str | None = None
    session_id: str | None = None
    turn_id: str | None = None
    thread_root: str | msgspec.UnsetType | None = msgspec.UNSET
    """Ours, and only on a session's state and a control's result: the session's thread."""


class OwnerControl(msgspec.Struct, rename="camel", omit_defaults=True):
    type: str
    channel_id: str | None = None
    model_id: str | None = None
    request_id: str | None = None
    option: OptionKind | None = None
    value: str = ""
    """The option's new value, or the start of a path."""
    may_start: bool = False
    """Whether to start a runtime and a session, if the channel has none."""
    thread_root: str | None = None
    """With it, a control is for that thread's session, if the agent has one for each thread."""
    checkout: str | None = None
    """The task that a `TaskControl` is for."""


class HarnessReport(msgspec.Struct, frozen=True):
    """A harness's running and queued work, by channel."""

    working_since: dict[str, int] = {}
    waiting: dict[str, int] = {}
    paused: list[str] = []
    standbys: list[str] = []
    """Where other harnesses with its key stand by."""
    where: str = ""
    """Where this one runs, if there are any."""
    sandbox: str = ""
    """The kind that it runs in. With none, its setting: `on`, `container` or `off`."""
    sandbox_problem: str = ""
    """Why none can start, and what mends that."""
    timed_out: str = ""
    """Why it cannot post, while a moderator has timed it out."""


class Cost(msgspec.Struct):
    amount: float
    currency: str = "USD"


class SessionUpdate(msgspec.Struct, rename="camel"):
    """The fields that we read of an ACP `session/update`, of any type, and of a tool call."""

    session_update: str = ""
    content: Any = None
    tool_call_id: str = ""
    message_id: str | None = None
    name: str | None = None
    title: str | None = None
    description: str | None = None
    kind: str | None = None
    status: str | None = None
    raw_input: Any = None
    raw_output: Any = None
    locations: Any = None
    entries: list[dict[str, Any]] = []
    available_commands: list[Any] | None = None
    config_options: list[Any] | None = None
    current_mode_id: str | None = None
    used: int | None = None
    size: int | None = None
    cost: Cost | None = None
    accumulated_input_tokens: int | None = None
    accumulated_output_tokens: int | None = None
    accumulated_cost: float | None = None
    meta: dict[str, Any] | None = msgspec.field(name="_meta", default=None)

    @staticmethod
    def carried_by(rpc: object) -> "tuple[str, SessionUpdate] | None":
        """Return the session and the update in a JSON-RPC message, if it holds one."""
        match rpc:
            case {"method": str(method), "params": {"sessionId": str(session), "update": fields}}:
                if method.endswith("session/update"):
                    update = convert_payload(fields, SessionUpdate)
                    return (session, update) if update else None
        return None

    @property
    def text(self) -> str:
        match self.content:
            case {"text": str(text)}:
                return text
        return ""


def convert_payload(value: object, shape: type[T]) -> T | None:
    try:
        return msgspec.convert(value, shape)
    except (msgspec.ValidationError, RecursionError):
        return None


def telemetry(agent: Keys, owner: str, events: Sequence[Telemetry]) -> Template:
    last = events[-1]
    batch = Telemetry(_BATCH, {"events": events}, last.seq, last.timestamp)
    return _frame(agent, owner, agent.public, "telemetry", batch if len(events) > 1 else last)


def control(owner: Keys, agent: str, command: OwnerControl) -> Template:
    return _frame(owner, agent, agent, "control", command)


def telemetry_in(frame: Event, owner: Keys) -> list[Telemetry]:
    event = nip44.decrypt_json(frame, owner, Telemetry)
    if event and event.kind == _BATCH and isinstance(event.payload, dict):
        return convert_payload(event.payload.get("events"), list[Telemetry]) or []
    return [event] if event else []


def frames_for(reader: str) -> Filter:
    return Filter(kinds=[Kind.OBSERVER_FRAME], tags={tags.PERSON: [reader]}, limit=0)


def _frame(author: Keys, reader: str, agent: str, frame_type: str, value: object) -> Template:
    fields = ((tags.PERSON, reader), ("agent", agent), ("frame", frame_type))
    return Template(Kind.OBSERVER_FRAME, nip44.encrypt_json(value, author, reader), fields)
