"""Carry workflows and their unfinished runs through an export, to another relay."""

import msgspec

from buzz_core.errors import InvalidInput
from buzz_core.nostr import Template
from buzz_core.protocol import workflows
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.workflows import Workflow
from relay.store import Snapshot
from relay.workflow_state import RunState, StoredWorkflow
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext


class _Line(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    workflow: StoredWorkflow | None = None
    run: RunState | None = None


def states(store: Snapshot) -> list[bytes]:
    lines = [*map(_Line, store.workflows()), *(_Line(run=each) for each in store.runs())]
    return [*map(msgspec.json.encode, lines)]


class WorkflowImporter:
    def __init__(self, write: WriteContext) -> None:
        self._write = write
        self._asked_in: dict[str, str] = {}

    def place(self, context: EventContext) -> bool:
        """Give an approval decision its request's channel. Return whether to store the event."""
        event = context.event
        if event.kind == Kind.WORKFLOW_EVIDENCE:  # Signed afresh, so that this relay can drop it.
            self._write.emit(Template(event.kind, event.content, event.tags), context.channel_id)
            return False
        if event.kind == Kind.APPROVAL_REQUESTED:
            self._asked_in[workflows.digest_of(event.value("token") or "")] = context.channel_id
        elif event.kind in (Kind.GRANT_APPROVAL, Kind.DENY_APPROVAL):
            if (channel := self._asked_in.get(workflows.subject_of(event))) is None:
                return False
            context.channel_id = channel
        return True

    def restore(self, line: bytes) -> None:
        try:
            state = msgspec.json.decode(line, type=_Line)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as problem:
            raise InvalidInput(f"a workflow's state cannot be read ({problem})") from None
        store = self._write.store
        if entry := state.workflow:
            signed = store.event_in_slot(Kind.WORKFLOW, entry.workflow.author, entry.workflow.id)
            if signed is None or Workflow.parse(signed.event) != entry.workflow:
                raise InvalidInput("the workflow is not the one that its author signed")
            store.put_workflow(entry)
            self._write.ensure_relay_profile()
        if state.run:
            store.put_run(state.run)
