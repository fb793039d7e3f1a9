"""Which workflows an event or the clock sets off. What the relay posts never comes through here."""

import logging
import re
import time
from collections.abc import Iterable, Mapping

from buzz_core.errors import InvalidInput
from buzz_core.protocol import reactions
from buzz_core.protocol.kinds import Kind
from buzz_core.protocol.messages import Message
from buzz_core.workflows.definition import MIN_INTERVAL, Trigger
from relay.effects.change import Change
from relay.facts import Facts
from relay.refusal import Refusal
from relay.workflows import runs
from relay.workflows.state import Registered

log = logging.getLogger(__name__)

_KINDS = {"message_posted": Kind.MESSAGE, "diff_posted": Kind.DIFF, "reaction_added": Kind.REACTION}
_WANTS_WORDS = re.compile(
    r'(?:str_\w+\(trigger_text, *"([^"\\]+)"\)|trigger_(?:text|author) *== *"([^"\\]+)")'
    r"\s*(?:&&[^|]*)?"
)


class _Watchers:
    """Most filters look for some words or an author, and one search rules all of those out."""

    def __init__(self, entries: Iterable[Registered]) -> None:
        self.triggers = {x.workflow.id: (x, x.definition.trigger) for x in entries}
        self._words = {id_: _words_needed(x) for id_, (_, x) in self.triggers.items()}
        self._always = [id_ for id_, words in self._words.items() if not words]
        self._any = re.compile("|".join(re.escape(x) for x in self._words.values() if x) or "(?!)")

    def candidates(self, text: str) -> list[str]:
        if not self._any.search(text):
            return self._always
        return [id_ for id_, words in self._words.items() if words in text]


class Triggers:
    """The loop updates it after a commit. The writer takes it as a hint, and asks the store."""

    def __init__(self, entries: Iterable[Registered]) -> None:
        self.entries: dict[str, Registered] = {}
        self._watchers: dict[tuple[str, int], _Watchers] = {}
        self.update({each.workflow.id: each for each in entries})

    def update(self, changed: Mapping[str, Registered | None]) -> None:
        touched = (*changed.values(), *map(self.entries.get, changed))
        channels = {each.workflow.channel for each in touched if each}
        self.entries = {id_: x for id_, x in {**self.entries, **changed}.items() if x}
        for channel in channels:
            here = [x for x in self.entries.values() if x.workflow.channel == channel]
            for on, kind in _KINDS.items():
                self._watchers[channel, kind] = _Watchers(
                    x for x in here if x.definition.enabled and x.definition.trigger.on == on
                )

    def fire(self, facts: Facts, change: Change) -> None:
        if watchers := self._watchers.get((facts.channel_id, facts.event.kind)):
            ids = watchers.candidates(f"{facts.event.pubkey} {facts.event.content}")
            if ids and (fields := _fields_of(facts)):
                values = {f"trigger.{name}": value for name, value in fields.items()}
                for id_ in ids:
                    _try(*watchers.triggers[id_], fields, values, change)


def fire_schedule(id_: str, change: Change) -> None:
    """However many times were missed while the relay was down, it runs once."""
    entry, now = change.store.workflow(id_), time.time()
    if entry and entry.due_at and entry.due_at <= now:
        trigger = entry.definition.trigger
        entry.due_at = trigger.next_after(now + (MIN_INTERVAL - 1) * bool(trigger.cron))
        change.store.put_workflow(entry)
        try:
            runs.start(entry, entry.workflow.author, {}, change)
        except Refusal as refused:
            log.info("Workflow %s did not start: %s", id_, refused)
    runs.news(change).workflows[id_] = entry


def _fields_of(facts: Facts) -> dict[str, str] | None:
    """Return nothing for an event that sets no workflow off."""
    event, is_reaction = facts.event, facts.event.kind == Kind.REACTION
    if Message.parse(event).is_notice or (facts.target and facts.target.readers is not None):
        return None
    return {
        "text": event.content,
        "emoji": reactions.emoji_of(event) if is_reaction else "",
        "timestamp": str(event.created_at),
        "author": event.pubkey,
        "channel_id": facts.channel_id,
        "message_id": facts.target.event.id if is_reaction and facts.target else event.id,
    }


def _try(
    entry: Registered,
    trigger: Trigger,
    fields: dict[str, str],
    values: dict[str, str],
    change: Change,
) -> None:
    if trigger.emoji not in ("", fields["emoji"]):
        return
    try:
        if trigger.filter and not trigger.filter.holds(values):
            return
        stored = change.store.workflow(entry.workflow.id)
        if stored and stored.workflow == entry.workflow:
            runs.start(stored, fields["author"], fields, change, fields["message_id"])
    except (Refusal, InvalidInput) as refused:  # The message itself must still be accepted.
        log.info("Workflow %s did not start: %s", entry.workflow.id, refused)


def _words_needed(trigger: Trigger) -> str:
    text = trigger.filter.text.strip() if trigger.filter else ""
    match = None if re.search(r"\b(?:or|if)\b", text) else _WANTS_WORDS.fullmatch(text)
    return match[1] or match[2] if match else ""
