"""`{{trigger.text | truncate(80)}}`. One pass, so a value is never read as a template."""

import re
from collections.abc import Callable, Mapping
from itertools import pairwise

from buzz_core.errors import InvalidInput
from buzz_core.protocol.workflow_secrets import checked_name
from buzz_core.protocol.workflows import Value

MAX_CHARACTERS = 2**20
SECRETS = "secrets."

_SLOT = re.compile(r"\{\{([^{}|]*)(?:\|([^{}]*))?\}\}")
_FIELD = re.compile(r"\{\{\s*trigger\.([^\s{}|]+)|\btrigger_(\w+)")
_FILLED_BY_THE_RELAY = ("author", "channel_id", "message_id", "timestamp")
_FILTER = re.compile(r"truncate\(\s*([0-9]{1,7})\s*\)|truncate_pubkey")


def checked(template: str) -> str:
    for slot in _SLOT.finditer(template):
        if slot[2] is not None and not _FILTER.fullmatch(slot[2].strip()):
            raise InvalidInput("After | comes truncate(N) or truncate_pubkey.")
    return template


def inputs_read_by(definition: str) -> list[str]:
    """The trigger fields that whoever starts a run by hand may want to give."""
    names = dict.fromkeys(each[1] or each[2] for each in _FIELD.finditer(definition))
    return [name for name in names if name not in _FILLED_BY_THE_RELAY]


def names_in(template: str) -> list[str]:
    return [slot[1].strip() for slot in _SLOT.finditer(template)]


def names_shown_whole(template: str) -> list[str]:
    return [slot[1].strip() for slot in _SLOT.finditer(template) if slot[2] is None]


def pieces(template: str) -> list[str]:
    """Split it into its slots and the text between them."""
    edges = [0, *(at for slot in _SLOT.finditer(template) for at in slot.span()), len(template)]
    return [template[start:end] for start, end in pairwise(edges) if start < end]


def secrets_in(template: str) -> list[str]:
    return [x.removeprefix(SECRETS) for x in names_in(template) if x.startswith(SECRETS)]


def is_one_secret(template: str) -> bool:
    return bool(_SLOT.fullmatch(template) and secrets_in(template))


def checked_in_call(template: str) -> str:
    for slot in _SLOT.finditer(template):
        if (name := slot[1].strip()).startswith(SECRETS):
            checked_name(name.removeprefix(SECRETS))
            if slot[2] is not None:
                raise InvalidInput("A secret is sent whole. Take out the | and what follows it.")
    return checked(template)


def literal_part(template: str) -> str:
    return _SLOT.sub("…", template)


def render(template: str, values: Mapping[str, Value], escape: Callable[[str], str] = str) -> str:
    """A name that has no value stays as it is written."""
    size = 0

    def fill(slot: re.Match[str]) -> str:
        nonlocal size
        value = values.get(slot[1].strip())
        if value is None:
            return escape(slot[0])
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if cut := _FILTER.fullmatch((slot[2] or "").strip()):
            short_key = f"{text[:6]}...{text[-6:]}" if len(text) > 12 else text
            text = text[: int(cut[1])] if cut[1] else short_key
        if (size := size + len(text)) > MAX_CHARACTERS:
            raise InvalidInput("The filled template is over 1 MiB. Use truncate(N).")
        return escape(text.replace("\0", ""))

    return _SLOT.sub(fill, template)
