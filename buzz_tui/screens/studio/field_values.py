"""A persona's values as they are typed in the wizard, and back."""

import re
import shlex
from typing import Any

from buzz_core.personas.model import BLANK, Capability, McpServerSpec
from buzz_core.personas.parsing import values
from buzz_core.personas.parsing.field_reader import InvalidValue
from buzz_tui.screens.studio.steps import FieldKind, WizardField

FieldInput = str | list[str]

WHEN = "::"
_REMOTE_TYPES = ("http", "sse", "ws")
_SETTING = re.compile(r"[A-Za-z_][\w-]*=.*", re.S)


def shown(field: WizardField, value: Any) -> FieldInput:
    match field.kind:
        case FieldKind.TEXT | FieldKind.PROSE | FieldKind.CHOICE:
            return "" if value is None else str(value)
        case FieldKind.TOGGLE:
            return [each for each in field.options if each == str(value).lower()]
        case FieldKind.PERMISSIONS:
            return ["!" * (not allowed) + name for name, allowed in value.items()]
        case FieldKind.GLOBS:
            return [x.pattern + f"{WHEN}{x.priority}" * (x.priority != "medium") for x in value]
        case FieldKind.TOOLS | FieldKind.SKILLS:
            return [x.name + f" {WHEN} {x.when}" * bool(x.when) for x in value]
        case FieldKind.SERVERS:
            return list(map(_line_of, value))
    return list(value)


def value_of(field: WizardField, typed: FieldInput, before: Any) -> Any:
    """Raise `InvalidValue`. `before` is the old value, whose untouched items are kept whole."""
    if not typed and field.kind in (FieldKind.TEXT, FieldKind.CHOICE, FieldKind.TOGGLE):
        return getattr(BLANK, field.name)
    match field.kind:
        case FieldKind.TOGGLE:
            typed = typed[0]
        case FieldKind.PERMISSIONS:
            return {each.removeprefix("!"): not each.startswith("!") for each in typed}
        case FieldKind.TOOLS | FieldKind.SKILLS:
            return list({use.name: use for use in map(use_in, typed)}.values())
        case FieldKind.SERVERS:
            known = {_line_of(server): server for server in before}
            return [known.get(line) or _server_in(line, before) for line in typed]
    if field.name == "intents":
        typed = [re.sub(r"[\s-]+", "_", each.lower()) for each in typed]
    return values.CONVERTERS[field.name](typed)


def use_in(line: str) -> Capability:
    name, _, when = line.partition(WHEN)
    return Capability(name.strip(), when.strip())


def _line_of(server: McpServerSpec) -> str:
    settings = [
        f"{name}={text}" for name, text in (server.headers if server.url else server.env).items()
    ]
    words = (
        [server.type or "http", server.url] if server.url else server.argv * bool(server.command)
    )
    quoted = (x if re.fullmatch(r"[^\s'\"\\]+", x) else shlex.quote(x) for x in (*settings, *words))
    return f"{server.id}: {' '.join(quoted)}".strip()


def _server_in(line: str, before: list[McpServerSpec]) -> McpServerSpec:
    id_, colon, rest = (part.strip() for part in line.partition(":"))
    try:
        words = shlex.split(rest)
    except ValueError:
        raise InvalidValue("A quote is not closed.") from None
    settings = {}
    while words and _SETTING.fullmatch(words[0]):
        name, _, text = words.pop(0).partition("=")
        settings[name] = text
    if not (colon and words and re.fullmatch(r"[\w.-]+", id_)) or rest.startswith("//"):
        raise InvalidValue("Write a name, a colon, and then its command or URL.")
    extras = next((server.extras for server in before if server.id == id_), {})
    if "://" in words[-1] and words[:-1] in ([], *([each] for each in _REMOTE_TYPES)):
        return McpServerSpec(
            id_,
            type=words[0] if words[1:] else "http",
            url=words[-1],
            headers=settings,
            extras=extras,
        )
    return McpServerSpec(id_, words[0], words[1:], settings, extras=extras)
