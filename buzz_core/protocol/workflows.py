"""Workflows on the wire: definitions, commands, runs, approvals, and the mark on their posts."""

import hashlib
import re
import uuid
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple, Self, TypeVar

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Event, Filter, Template
from buzz_core.nostr.keys import is_hex_id
from buzz_core.protocol import tags
from buzz_core.protocol.kinds import Kind

T = TypeVar("T")
Value = str | int | bool

HOOK_PATH = "/hooks/{id}"
SECRET_HEADER = "x-webhook-secret"
MAX_INPUT_BYTES = 65_536
MAX_WAIT_SECONDS = 30 * 86_400

_MARK = ("buzz:workflow", "true")
_SOURCE = "workflow_source"
_VERSION = "version"


class Workflow(msgspec.Struct, frozen=True):
    id: str
    channel: str
    author: str
    text: str
    created_at: int

    @classmethod
    def parse(cls, event: Event) -> Self:
        """Read a definition, or a masked copy of one, which has its definition's date."""
        channel = tags.channel_of(event) or ""
        created_at = event.created_at
        if event.kind == Kind.MASKED_WORKFLOW:
            version = re.fullmatch("[0-9]{1,10}", event.value(_VERSION) or "")
            created_at = int(version[0]) if version else 0
        return cls(subject_of(event), channel, event.pubkey, event.content, created_at)


class RunStatus(StrEnum):
    RUNNING = "running"
    WAITING = "waiting_approval"
    COMPLETED = "completed"
    SKIPPED = "skipped"
    FAILED = "failed"
    CANCELLED = "cancelled"


class StepResult(msgspec.Struct, frozen=True):
    step_id: str
    status: RunStatus
    output: dict[str, Value] = {}


class ApprovalDecision(StrEnum):
    PENDING = "pending"
    GRANTED = "granted"
    DENIED = "denied"
    EXPIRED = "expired"
    """Its time ran out, or its run was stopped."""


class StepApproval(msgspec.Struct):
    """What the channel may know of a request for approval, with Buzz's field names."""

    approval_ref: str
    step_id: str
    step_index: int
    approver_spec: str
    created_at: int
    expires_at: int
    status: ApprovalDecision = ApprovalDecision.PENDING
    approver_pubkey: str | None = None
    note: str | None = None


class WorkflowRun(msgspec.Struct):
    id: str
    workflow_id: str
    set_off_by: str
    created_at: float
    steps: list[str]
    status: RunStatus = RunStatus.RUNNING
    execution_trace: list[StepResult] = []
    completed_at: int | None = None
    error_message: str | None = None
    approval_token: str | None = None
    approvals: list[StepApproval] = []

    @classmethod
    def parse(cls, record: Event) -> "WorkflowRun":
        return _decoded(record.content, WorkflowRun)

    def record(self, channel: str) -> Template:
        fields = (("d", self.id), (tags.CHANNEL, channel), ("w", self.workflow_id))
        return Template(Kind.WORKFLOW_RUN, msgspec.json.encode(self).decode(), fields)


class WorkflowApproval(msgspec.Struct, frozen=True):
    """A run's request for approval."""

    token: str
    run_id: str
    workflow_name: str
    channel: str
    message: str
    approvers: tuple[str, ...]
    expires_at: int
    is_open: bool = True
    set_off_by: str = ""
    thread_root: str | None = None
    """The thread of the message that started the run, if one did."""

    @classmethod
    def parse(cls, record: Event) -> "WorkflowApproval":
        return _decoded(record.content, WorkflowApproval)

    def record(self) -> Template:
        """For the approvers' inboxes. It is replaced once it is decided."""
        fields = (("d", digest_of(self.token)), *((tags.PERSON, key) for key in self.approvers))
        return Template(Kind.WORKFLOW_GATE, msgspec.json.encode(self).decode(), fields)

    def announcement(self) -> Template:
        people = ((tags.PERSON, key) for key in self.approvers)
        fields = (("token", self.token), *people)
        return tags.in_channel(Kind.APPROVAL_REQUESTED, self.channel, self.message, *fields)


class WorkflowOrigin(NamedTuple):
    """On whose behalf the relay claims to post: a workflow's author, or a member."""

    workflow_id: str
    author: str
    set_off_by: str

    @classmethod
    def of(cls, event: Event, relay_key: str | None) -> Self | None:
        """Only the relay's signature makes it a claim worth checking. It proves nothing."""
        if event.pubkey != relay_key:
            return None
        if (marks := event.tags_named("workflow")) and len(marks[0]) == 4:
            id_, *keys = marks[0][1:]
            return (
                cls(id_, *keys) if tags.is_channel_id(id_) and all(map(is_hex_id, keys)) else None
            )
        return cls("", actor, actor) if is_hex_id(actor := event.value(tags.ACTOR) or "") else None

    def mark(self, post: Template) -> Template:
        return post.with_tags(_MARK, ("workflow", *self))


class WorkflowSource(NamedTuple):
    """Where a reader finds the signed events behind a workflow's post."""

    run_id: str
    step_id: str
    version: int
    """The `created_at` of the definition that the run began with."""
    trigger_id: str
    """The message, reaction or command. A schedule and a webhook have none."""
    started_at: int
    lengths: tuple[int, ...]
    """How many characters of the text each piece of the step's template gave."""

    @classmethod
    def of(cls, event: Event) -> Self | None:
        match event.tags_named(_SOURCE)[:1]:
            case [(_, run_id, step_id, version, trigger_id, started_at, lengths)]:
                numbers = [version, started_at, *lengths.split()]
                is_valid = all(x.isascii() and x.isdigit() and len(x) <= 10 for x in numbers)
                if is_valid and (is_hex_id(trigger_id) or not trigger_id):
                    first, second, *rest = map(int, numbers)
                    return cls(run_id, step_id, first, trigger_id, second, tuple(rest))
        return None

    def mark(self, post: Template) -> Template:
        return post.with_tags((_SOURCE, *map(str, self[:-1]), " ".join(map(str, self.lengths))))


def is_workflow_post(event: Event, relay_key: str | None) -> bool:
    """Buzz's relay marks its workflows' posts this way too, and says no more."""
    return event.pubkey == relay_key and _MARK in event.tags


def evidence(signed: Event, slot: str, channel: str, readers: Iterable[str]) -> Template:
    """The relay's copy of a member's signed event, for agents that could not otherwise read it."""
    fields = (("d", slot), (tags.CHANNEL, channel), *((tags.PERSON, key) for key in readers))
    return Template(Kind.WORKFLOW_EVIDENCE, signed.to_json().decode(), fields)


def evidence_for(reader: str, slot: str) -> Filter:
    return Filter(kinds=[Kind.WORKFLOW_EVIDENCE], tags={tags.PERSON: [reader], "d": [slot]})


def signed_in(evidence: Event) -> Event | None:
    signed = Event.from_json(evidence.content)
    return signed if signed.is_authentic() else None


def version_slot(id_: str, version: int) -> str:
    return f"{id_}:{version}"


def command_slot(command_id: str, step_id: str) -> str:
    return f"{command_id}:{step_id}"


def grants_of(approval_ref: str) -> Filter:
    return Filter(kinds=[Kind.GRANT_APPROVAL], tags={"d": [approval_ref]})


def new_id() -> str:
    return str(uuid.uuid4())


def checked_id(text: str, noun: str = "A workflow's id") -> str:
    if not tags.is_channel_id(id_ := text.strip().lower()):
        raise InvalidInput(f"{noun} is a UUID. `buzz workflows list` and `runs` show them.")
    return id_


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def subject_of(event: Event) -> str:
    """A workflow's id or, in a decision or a request for one, the digest of the token."""
    return event.value("d") or ""


def save(channel: str, id_: str, text: str, previous: Workflow | None = None) -> Template:
    definition = Template(Kind.WORKFLOW, text, (("d", id_), (tags.CHANNEL, channel)))
    return definition.replacing(previous.created_at if previous else None)


def masked_copy(workflow: Workflow, text: str) -> Template:
    """A definition without its tokens, by which an agent verifies the workflow's posts."""
    fields = (("d", workflow.id), (tags.CHANNEL, workflow.channel))
    return Template(Kind.MASKED_WORKFLOW, text, (*fields, (_VERSION, str(workflow.created_at))))


def delete(workflow: Workflow) -> Template:
    address = f"{Kind.WORKFLOW.value}:{workflow.author}:{workflow.id}"
    return Template(Kind.DELETE, tags=(("a", address),)).replacing(workflow.created_at)


def trigger(id_: str, inputs: str = "") -> Template:
    inputs_in(inputs.encode())
    return tags.stamped(Kind.RUN_WORKFLOW, inputs, ("d", id_))


def decide(token: str, note: str = "", *, approved: bool) -> Template:
    kind = Kind.GRANT_APPROVAL if approved else Kind.DENY_APPROVAL
    return tags.stamped(kind, note, ("d", digest_of(token)))


def inputs_in(body: bytes) -> dict[str, str]:
    """A value that is not a string becomes its JSON."""
    if len(body) > MAX_INPUT_BYTES:
        raise InvalidInput(f"Inputs are at most {MAX_INPUT_BYTES:,} bytes. Send less.")
    try:
        fields = msgspec.json.decode(body.strip() or b"{}", type=dict[str, object])
        return {
            name: value if isinstance(value, str) else msgspec.json.encode(value).decode()
            for name, value in fields.items()
        }
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise InvalidInput('Inputs are a JSON object, such as {"version": "2.4"}.') from None


def result_in(response: str) -> dict[str, str]:
    """Read what the relay's OK says of a command."""
    try:
        return _decoded(response.removeprefix("response:"), dict[str, str])
    except InvalidInput:
        return {}


def in_channel(channel: str) -> Filter:
    return tags.channel_filter(channel, [Kind.WORKFLOW])


def everywhere() -> Filter:
    return Filter(kinds=[Kind.WORKFLOW])


def by_id(id_: str) -> Filter:
    return Filter(kinds=[Kind.WORKFLOW], tags={"d": [id_]})


def with_masked_copies(author: str, id_: str | None = None) -> Filter:
    kinds = [Kind.WORKFLOW, Kind.MASKED_WORKFLOW]
    return Filter(kinds=kinds, authors=[author], tags={"d": [id_]} if id_ else {})


def runs_of(id_: str, limit: int) -> Filter:
    return Filter(kinds=[Kind.WORKFLOW_RUN], tags={"w": [id_]}, limit=limit)


def one_run(id_: str, run_id: str) -> Filter:
    return Filter(kinds=[Kind.WORKFLOW_RUN], tags={"w": [id_], "d": [run_id]})


def newest_first(records: Iterable[Event]) -> list[WorkflowRun]:
    return sorted(map(WorkflowRun.parse, records), key=lambda run: -run.created_at)


def approvals_for(approver: str, since: int) -> Filter:
    return Filter(kinds=[Kind.WORKFLOW_GATE], tags={tags.PERSON: [approver]}, since=since)


def _decoded(text: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError):
        raise InvalidInput("The relay's record of a workflow cannot be read.") from None
