"""A workflow's definition, checked whole when it is read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import NamedTuple

from buzz_core.conditions import Condition
from buzz_core.errors import InvalidInput, InvalidKey
from buzz_core.nostr import parse_public_key
from buzz_core.protocol.chat import emoji_spelling
from buzz_core.protocol.workflows import MAX_WAIT_SECONDS, Value
from buzz_core.workflows import templates
from buzz_core.workflows.calls import WebhookCall
from buzz_core.workflows.fields import DefinitionError, DefinitionFields

MAX_STEPS = 50
MIN_INTERVAL = 60
ANYONE, AUTHOR = "any", "author"

_TRIGGERS = {
    "message_posted": ("filter",),
    "diff_posted": ("filter",),
    "reaction_added": ("emoji", "filter"),
    "schedule": ("cron", "interval"),
    "webhook": (),
}


class _ActionSpec(NamedTuple):
    template_keys: str
    other_keys: str
    outputs: dict[str, Value]
    """With the values that they have if the step is skipped."""


_ACTIONS = {
    "send_message": _ActionSpec("text", "channel reply_in_thread", {"sent": False, "event_id": ""}),
    "send_dm": _ActionSpec("to text", "", {"sent": False, "event_id": ""}),
    "set_channel_topic": _ActionSpec("topic", "", {"topic": ""}),
    "add_reaction": _ActionSpec("emoji", "", {"added": False}),
    "call_webhook": _ActionSpec("", "url method headers body", {"status": 0, "body": ""}),
    "request_approval": _ActionSpec("message", "from timeout", {"approved": False, "approver": ""}),
    "delay": _ActionSpec("", "duration", {"slept_secs": 0}),
}
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_BOOLEANS = ("true", "false")
_EMOJI_TEST = re.compile(
    r'\btrigger_emoji\s*([!=]=)\s*"([^"\\]+)"(?!\s*\+)|"([^"\\]+)"\s*([!=]=)\s*trigger_emoji\b'
)
_EMOJI_KEY = "trigger_emoji_key"


class StepCondition:
    """A condition over a run's values. A trigger field that is absent reads as empty."""

    def __init__(self, outputs: Mapping[str, Value], text: str) -> None:
        self._blanks: dict[str, Value] = dict.fromkeys(re.findall(r"\btrigger_\w+", text), "")
        self._blanks |= {"trigger_text": "", **outputs}
        self.condition = Condition(text, self._blanks)
        self.compares_emoji = _EMOJI_TEST.search(text) is not None
        if self.compares_emoji:
            self._blanks[_EMOJI_KEY] = ""
            self.condition = Condition(_EMOJI_TEST.sub(_by_emoji_key, text), self._blanks)

    def holds(self, values: Mapping[str, Value]) -> bool:
        named = {name.replace(".", "_"): value for name, value in values.items()}
        if self.compares_emoji:
            named[_EMOJI_KEY] = emoji_spelling.key_of(str(named.get("trigger_emoji", "")))
        return self.condition.holds(self._blanks | named)


def _by_emoji_key(test: re.Match[str]) -> str:
    operator, written = test[1] or test[4], test[2] or test[3]
    return f'{_EMOJI_KEY} {operator} "{emoji_spelling.key_of(written)}"'


@dataclass(frozen=True)
class Trigger:
    on: str
    filter: StepCondition | None
    emoji: str
    cron: str
    interval: int

    def takes_emoji(self, written: str) -> bool:
        return not self.emoji or emoji_spelling.key_of(self.emoji) == emoji_spelling.key_of(written)

    def next_after(self, moment: float) -> float | None:
        if self.cron:
            return _next_by_cron(self.cron, moment)
        return moment + self.interval if self.interval else None


@dataclass(frozen=True)
class WorkflowStep:
    id: str
    line: int
    action: str
    test: StepCondition | None
    texts: dict[str, str]
    seconds: int
    """How long it waits: a delay, or the time allowed for an approval or a call."""
    in_thread: bool
    call: WebhookCall | None


@dataclass(frozen=True)
class WorkflowDefinition:
    name: str
    enabled: bool
    trigger: Trigger
    steps: tuple[WorkflowStep, ...]


@lru_cache(maxsize=512)
def parse(text: str, channel: str) -> WorkflowDefinition:
    """Raise a `DefinitionError`, with its line, for the first thing that is wrong."""
    top = DefinitionFields.read(text)
    top.allow(("name", "description", "enabled", "trigger", "steps"))
    name, trigger = top.text("name"), _trigger(top.part("trigger"))
    if len(name) > 200:
        raise top.error_at("name", "A name is at most 200 characters. Shorten it.")
    steps: dict[str, WorkflowStep] = {}
    outputs: dict[str, Value] = {}
    for fields in top.parts("steps", "A step", MAX_STEPS):
        step = _step(fields, outputs, channel)
        if steps.setdefault(step.id, step) is not step:
            raise fields.error_at("id", f"Two steps have the id “{step.id}”. Rename one.")
        outputs |= {
            f"steps_{step.id}_output_{k}": v for k, v in _ACTIONS[step.action].outputs.items()
        }
    enabled = top.choice("enabled", _BOOLEANS, "true") == "true"
    return WorkflowDefinition(name, enabled, trigger, tuple(steps.values()))


def if_enabled(text: str, channel: str) -> WorkflowDefinition | None:
    """One that an earlier version saved, and this one cannot read, counts as disabled."""
    try:
        definition = parse(text, channel)
    except DefinitionError:
        return None
    return definition if definition.enabled else None


def why_unreadable(text: str, channel: str) -> str | None:
    try:
        parse(text, channel)
    except DefinitionError as error:
        return f"It is disabled until its author corrects it. {error}"
    return None


def outputs_of(step: WorkflowStep) -> list[str]:
    return list(_ACTIONS[step.action].outputs)


def secrets_used_by(text: str, channel: str) -> list[str]:
    try:
        calls = [step.call for step in parse(text, channel).steps if step.call]
    except DefinitionError:
        return []
    return sorted({name for call in calls for name in call.secret_names})


def _trigger(fields: DefinitionFields) -> Trigger:
    on = fields.choice("on", _TRIGGERS)
    fields.allow(("on", *_TRIGGERS[on]))
    cron = fields.text("cron", "")
    interval = fields.value("interval", _seconds) if "interval" in fields.names else 0
    if on == "schedule" and bool(cron) == bool(interval):
        raise fields.error_at("on", "A schedule takes “cron” or “interval”. Give one of them.")
    if 0 < interval < MIN_INTERVAL:
        raise fields.error_at("interval", f"An interval is at least {MIN_INTERVAL}s. Lengthen it.")
    if cron and _next_by_cron(cron, 0) is None:
        raise fields.error_at("cron", "This names no time. Write 5 to 7 fields, as in 0 9 * * MON.")
    return Trigger(on, _test(fields, "filter", {}), fields.text("emoji", ""), cron, interval)


def _step(fields: DefinitionFields, outputs: Mapping[str, Value], channel: str) -> WorkflowStep:
    action, id_ = fields.choice("action", _ACTIONS), fields.text("id")
    required, others, _ = _ACTIONS[action]
    fields.allow(("id", "name", "if", "timeout_secs", "action", *f"{required} {others}".split()))
    if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", id_):
        raise fields.error_at("id", "An id is 1 to 64 letters, digits or underscores.")
    if fields.text("channel", channel).lower() != channel:
        raise fields.error_at("channel", "A workflow posts only in its own channel. Take this out.")
    texts = {name: fields.value(name, templates.checked) for name in required.split()}
    seconds = fields.value("timeout_secs", _seconds, "10")
    if action == "delay":
        seconds = fields.value("duration", _seconds)
    elif action == "request_approval":
        seconds = fields.value("timeout", _seconds, "24h")
        texts["from"] = fields.value(
            "from", lambda x: x if x in ("", ANYONE) else checked_member(x), ""
        )
    elif action == "send_dm":
        texts["to"] = fields.value("to", checked_member)
    in_thread = fields.choice("reply_in_thread", _BOOLEANS, "false") == "true"
    call = WebhookCall.read(fields) if action == "call_webhook" else None
    test = _test(fields, "if", outputs)
    return WorkflowStep(id_, fields.line, action, test, texts, seconds, in_thread, call)


def _test(
    fields: DefinitionFields, name: str, outputs: Mapping[str, Value]
) -> StepCondition | None:
    return fields.value(name, partial(StepCondition, outputs)) if name in fields.names else None


def checked_member(text: str) -> str:
    """A name is refused, since anyone can take one. `member_names` replaces it beforehand."""
    if text == AUTHOR or "{{" in text:
        return templates.checked(text)
    try:
        return parse_public_key(text)
    except InvalidKey:
        raise InvalidInput(
            "Give a public key, “author” or {{trigger.author}}. buzz-tui also takes a name."
        ) from None


def _seconds(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,9}) ?([smhd]?)", text.strip())
    if not match or not 0 < (seconds := int(match[1]) * _UNITS[match[2]]) <= MAX_WAIT_SECONDS:
        raise InvalidInput("A duration is from 1s to 30d, written as 30s, 5m, 1h or 2d.")
    return seconds


def _next_by_cron(cron: str, moment: float) -> float | None:
    from croniter import croniter  # Late: most relays have no schedule.

    try:
        start = datetime.fromtimestamp(moment, UTC)
        return float(croniter(cron, start, second_at_beginning=True).get_next(float))
    except (ValueError, OverflowError):
        return None
