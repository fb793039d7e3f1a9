"""Which workflows an event or the clock sets off. What the relay posts never comes through here."""

import logging
import time
from collections.abc import Iterable, Mapping
from itertools import compress

from buzz_core.errors import InvalidInput
from buzz_core.protocol.agents.directory import QUEUED, WORKING
from buzz_core.protocol.chat.messages import Message
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.people.members import Role
from buzz_core.workflows import trigger_fields
from buzz_core.workflows.definition import MIN_INTERVAL, Trigger
from relay.refusal import Refusal
from relay.state import WriteOutcome
from relay.workflow_state import StoredWorkflow
from relay.workflows import runs
from relay.workflows.prefilter import Prefilter
from relay.write.event_context import EventContext
from relay.write.write_context import WriteContext

log = logging.getLogger(__name__)


class _Watchers:
    """The workflows that wait for one kind of event in one channel."""

    def __init__(self, triggers: list[tuple[StoredWorkflow, Trigger]]) -> None:
        self._triggers = triggers
        filters = (trigger.filter for _, trigger in triggers)
        # One that compares an emoji reads a value that is not among the fields.
        self._prefilter = Prefilter(
            [x.condition if x and not x.compares_emoji else None for x in filters]
        )

    def candidates(self, fields: Mapping[str, str]) -> list[tuple[StoredWorkflow, Trigger]]:
        names = {f"trigger_{name}": value for name, value in fields.items()}
        return list(compress(self._triggers, self._prefilter.might_hold(names)))


class TriggerIndex:
    """The workflows that wait for events. It is updated after a commit, so it is only a hint."""

    def __init__(self, entries: Iterable[StoredWorkflow]) -> None:
        self.entries: dict[str, StoredWorkflow] = {}
        self._watchers: dict[tuple[str, int], _Watchers | None] = {}
        self.reload_state(entries)
        for id_, entry in self.entries.items():
            if fault := entry.fault:
                log.warning("Cannot read workflow %s. %s", id_, fault)

    def reload_state(self, entries: Iterable[StoredWorkflow]) -> None:
        self._update(dict.fromkeys(self.entries) | {each.workflow.id: each for each in entries})

    def learn(self, outcomes: Iterable[WriteOutcome]) -> None:
        for outcome in outcomes:
            if outcome.workflows and outcome.workflows.workflows:
                self._update(outcome.workflows.workflows)

    def _update(self, changed: Mapping[str, StoredWorkflow | None]) -> None:
        touched = (*changed.values(), *map(self.entries.get, changed))
        channels = {each.workflow.channel for each in touched if each}
        self.entries = {id_: x for id_, x in {**self.entries, **changed}.items() if x}
        for channel in channels:
            here = [x for x in self.entries.values() if x.workflow.channel == channel]
            enabled = [(x, definition.trigger) for x in here if (definition := x.definition)]
            for on, kind in trigger_fields.KINDS.items():
                waiting = [(entry, trigger) for entry, trigger in enabled if trigger.on == on]
                self._watchers[channel, kind] = _Watchers(waiting) if waiting else None

    def fire(self, context: EventContext, write: WriteContext) -> None:
        if watchers := self._watchers.get((context.channel_id, context.event.kind)):
            fields = trigger_fields.of_event(context.event, context.channel_id)
            if (candidates := watchers.candidates(fields)) and _can_trigger(context, write):
                values = {f"trigger.{name}": value for name, value in fields.items()}
                for entry, trigger in candidates:
                    _try(entry, trigger, context.event.id, fields, values, write)


def fire_schedule(id_: str, write: WriteContext) -> None:
    """However many times were missed while the relay was down, it runs once."""
    entry, now = write.store.workflow(id_), time.time()
    if entry and entry.due_at and entry.due_at <= now:
        entry.due_at = None
        if definition := entry.definition:
            trigger = definition.trigger
            after = now + MIN_INTERVAL - 1 if trigger.cron else now
            entry.due_at = trigger.next_after(after)
        write.store.put_workflow(entry)
        try:
            runs.start(entry, entry.workflow.author, {}, write)
        except Refusal as refused:
            log.info("Workflow %s did not start: %s", id_, refused)
    runs.updates_of(write).workflows[id_] = entry.without_secrets() if entry else None


def _can_trigger(context: EventContext, write: WriteContext) -> bool:
    is_private = context.target and context.target.readers is not None
    return not (
        is_private or Message.parse(context.event).is_notice or _is_status_reaction(context, write)
    )


def _is_status_reaction(context: EventContext, write: WriteContext) -> bool:
    """Whether this is an agent's status reaction.

    Even a paused agent adds one to each request, so its chain limit would not end such a loop.
    """
    event = context.event
    if event.kind != Kind.REACTION or event.content not in (QUEUED, WORKING):
        return False
    return context.role is Role.BOT or write.store.owner_of(event.pubkey) is not None


def _try(
    entry: StoredWorkflow,
    trigger: Trigger,
    event_id: str,
    fields: dict[str, str],
    values: dict[str, str],
    write: WriteContext,
) -> None:
    if not trigger.takes_emoji(fields["emoji"]):
        return
    try:
        if trigger.filter and not trigger.filter.holds(values):
            return
        stored = write.store.workflow(entry.workflow.id)
        if stored and stored.workflow == entry.workflow:
            runs.start(stored, fields["author"], fields, write, event_id, fields["message_id"])
    except (Refusal, InvalidInput) as refused:  # The message itself must still be accepted.
        log.info("Workflow %s did not start: %s", entry.workflow.id, refused)
