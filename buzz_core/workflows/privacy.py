"""Whether a workflow's definition is safe for its whole channel to read, and a form that is."""

import re

from buzz_core import yaml_text
from buzz_core.errors import InvalidInput
from buzz_core.workflows.definition import ANYONE, AUTHOR, WorkflowStep, parse

_SECRET = re.compile(r"\{\{\s*secrets\.")
_TOKEN_FIELD = re.compile(r"""(?i)(token|key|secret|password)["']?\s*[:=]\s*["']?\w""")
_HIDDEN = "[hidden]"
_HIDDEN_URL = "https://hidden.invalid"
_PLAIN_HEADERS = ("accept", "content-type")


def may_hold_tokens(text: str, channel: str) -> bool:
    """A token can be anywhere in a URL or a header, so each must be seen to use a secret."""
    try:
        calls = [step.call for step in parse(text, channel).steps if step.call]
    except InvalidInput:
        return True
    headers = (
        x for call in calls for name, x in call.headers.items() if name not in _PLAIN_HEADERS
    )
    if any(_TOKEN_FIELD.search(call.body) for call in calls):
        return True
    return not all(map(_SECRET.search, [*(call.url for call in calls), *headers]))


def needs_masked_copy(text: str, channel: str) -> bool:
    """An agent checks the definition before it answers a workflow, and may not read its tokens."""
    try:
        steps = parse(text, channel).steps
    except InvalidInput:
        return False
    return any(map(_addresses_someone, steps)) and may_hold_tokens(text, channel)


def _addresses_someone(step: WorkflowStep) -> bool:
    words = step.texts.get("text", "")
    if step.action == "request_approval":
        return step.texts["from"] not in ("", ANYONE, AUTHOR)
    return step.action == "send_dm" or "@" in words or "nostr:npub1" in words


def masked(text: str, channel: str) -> str:
    """Leave out its comments, and the parts of its calls that may hold tokens."""
    try:
        if not any(step.call for step in parse(text, channel).steps):
            return text
    except InvalidInput:
        return _HIDDEN  # There is no telling where its calls are.
    data = yaml_text.load_as_text(text)
    for step in (each for each in data["steps"] if "url" in each):
        step["url"] = _HIDDEN_URL
        step.pop("headers", None)
        step.pop("body", None)
    return yaml_text.dump(data)
