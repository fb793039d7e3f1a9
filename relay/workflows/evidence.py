"""Give an agent's harness the signed events that it needs to verify a post, and cannot read.

Those are a definition that has since been replaced, and the private command that began a run.
"""

import time
from collections.abc import Collection

from buzz_core.nostr import Event, Filter, Template
from buzz_core.protocol import tags, workflows
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.members import Role
from buzz_core.protocol.workflows import Workflow, WorkflowSource
from buzz_core.workflows import privacy, templates
from relay.store import Scope, ScopedQuery
from relay.workflow_state import RunState, StoredWorkflow
from relay.write.write_context import WriteContext

_KEEP_SECONDS = 2 * 86_400  # A harness reads back for one day.
_MAX_COPIES = 500
_COMMAND_SECONDS = 60


def attach(post: Template, template: str, run_state: RunState, write: WriteContext) -> Template:
    """Tag a post with its workflow, run and trigger. `template` is what gave its text."""
    run, trigger_id = run_state.run, run_state.trigger_id
    if trigger_id is None:
        trigger_id = _find_trigger(run_state, write)
    if trigger_id and not run_state.message_id:
        mentioned = [tag[1] for tag in post.tags if tag[0] == tags.PERSON]
        _share_command(trigger_id, mentioned, template, run_state, write)
    lengths = tuple(len(templates.render(x, run_state.values)) for x in templates.pieces(template))
    version, started_at = run_state.workflow.created_at, int(run.created_at)
    source = WorkflowSource(run.id, run_state.step_id, version, trigger_id, started_at, lengths)
    return source.mark(run_state.origin.mark(post))


def keep_version(entry: StoredWorkflow, replaced: Event, write: WriteContext) -> None:
    """Call before `entry` takes its new definition. The caller stores the entry."""
    workflow, definition = entry.workflow, entry.definition
    masked_copy = discard_masked_copy(workflow, write)
    is_private = privacy.may_hold_tokens(workflow.text, workflow.channel)
    signed = masked_copy if is_private else replaced
    if definition and entry.starts and signed:
        waits = sum(step.seconds for step in definition.steps) if entry.active else 0
        slot = workflows.version_slot(workflow.id, workflow.created_at)
        _copy(signed, slot, _agents_in(workflow.channel, write), waits, entry, write)


def discard_masked_copy(workflow: Workflow, write: WriteContext) -> Event | None:
    stored = write.store.event_in_slot(Kind.MASKED_WORKFLOW, workflow.author, workflow.id)
    if stored:
        write.discard(stored.event)
    return stored.event if stored else None


def prune(entry: StoredWorkflow, write: WriteContext) -> None:
    """Drop the copies that have expired or are too many. The caller stores the entry."""
    now = time.time()
    slots = sorted(entry.copies, key=entry.copies.__getitem__, reverse=True)
    stale = [x for n, x in enumerate(slots) if n >= _MAX_COPIES or entry.copies[x] < now]
    drop(entry, stale, write)


def drop(entry: StoredWorkflow, slots: Collection[str], write: WriteContext) -> None:
    for slot in slots:
        del entry.copies[slot]
        if record := write.relay_record(Kind.WORKFLOW_EVIDENCE, slot):
            write.discard(record)
            write.request_cleanup()


def forget_command(command: Event, write: WriteContext) -> None:
    if entry := write.store.workflow(workflows.subject_of(command)):
        drop(entry, [slot for slot in entry.copies if slot.startswith(command.id)], write)
        write.store.put_workflow(entry)


def _share_command(
    id_: str, mentioned: Collection[str], template: str, run_state: RunState, write: WriteContext
) -> None:
    """Share a run's private command. Another's agent gets it only if the post shows all inputs."""
    workflow = run_state.workflow
    command, entry = write.store.event(id_), write.store.workflow(workflow.id)
    if command is None or entry is None:
        return
    inputs = workflows.inputs_in(command.event.content.encode())
    shown = templates.names_shown_whole(template)
    is_shown = all(f"trigger.{name}" in shown for name, value in inputs.items() if value)
    readers = [
        key
        for key in _agents_in(workflow.channel, write)
        if key in mentioned and (is_shown or write.store.owner_of(key) == workflow.author)
    ]
    _copy(command.event, workflows.command_slot(id_, run_state.step_id), readers, 0, entry, write)
    write.store.put_workflow(entry)


def _copy(
    signed: Event,
    slot: str,
    readers: list[str],
    seconds: int,
    entry: StoredWorkflow,
    write: WriteContext,
) -> None:
    if readers:
        channel = entry.workflow.channel
        write.emit(workflows.evidence(signed, slot, channel, readers), channel)
        entry.copies[slot] = int(time.time()) + seconds + _KEEP_SECONDS


def _agents_in(channel: str, write: WriteContext) -> list[str]:
    state = write.store.channel(channel)
    members = state.members if state else {}
    return [key for key, role in members.items() if role is Role.BOT or write.store.owner_of(key)]


def _find_trigger(run_state: RunState, write: WriteContext) -> str:
    """Find the trigger of a run that format 1 stored without its id."""
    run, values = run_state.run, run_state.values
    if run_state.message_id and run_state.definition.trigger.on == "reaction_added":
        slot = f"{run_state.message_id}:{values.get('trigger.emoji')}"
        reaction = write.store.event_in_slot(Kind.REACTION, run.set_off_by, slot)
        return reaction.event.id if reaction else ""
    if run_state.message_id:
        return run_state.message_id
    began = int(run.created_at)
    wanted = Filter(
        kinds=[Kind.RUN_WORKFLOW],
        tags={"d": [run.workflow_id]},
        since=began - _COMMAND_SECONDS,
        until=began + _COMMAND_SECONDS,
    )
    query = ScopedQuery(wanted, Scope([run_state.workflow.channel], run.set_off_by))
    commands = [*map(Event.from_json, write.store.query(query, 200))]

    def distance(command: Event) -> float:
        seconds, milliseconds, _ = tags.order_of(command)
        return abs(seconds + milliseconds / 1000 - run.created_at)

    for command in sorted(commands, key=distance):
        inputs = workflows.inputs_in(command.content.encode())
        if all(values.get(f"trigger.{name}") == value for name, value in inputs.items()):
            return command.id
    return ""
