"""Convert a persona's values to the text that the wizard edits, and back."""

import re
import shlex
from typing import Any

from buzz_core.personas.model import BLANK, Capability, McpServerSpec
from buzz_core.personas.parsing import values
from buzz_core.personas.parsing.problems import InvalidValue
from buzz_tui.screens.studio.steps import FieldKind, WizardField

FieldInput = str | list[str]

WHEN = "::"
_REMOTE_TYPES = ("http", "sse", "ws")
_SETTING = re.compile(r"[A-Za-z_][\w-]*=.*", re.S)


def to_input(field: WizardField, value: Any) -> FieldInput:
    match field.kind:
        case FieldKind.TEXT | FieldKind.PROSE | FieldKind.CHOICE:
            return "" if value is None else str(value)
        case FieldKind.TOGGLE:
            return [each for each in field.options if each == str(value).lower()]
        case FieldKind.PERMISSIONS:
            return [name if allowed else f"!{name}" for name, allowed in value.items()]
        case FieldKind.GLOBS:
            return [
                x.pattern if x.priority == "medium" else f"{x.pattern}{WHEN}{x.priority}"
                for x in value
            ]
        case FieldKind.TOOLS | FieldKind.SKILLS:
            return [f"{x.name} {WHEN} {x.when}" if x.when else x.name for x in value]
        case FieldKind.SERVERS:
            return list(map(_format_server, value))
    return list(value)


def from_input(field: WizardField, typed: FieldInput, before: Any) -> Any:
    """Raise `InvalidValue`. `before` is the old value, whose untouched items are kept whole."""
    if not typed and field.kind in (FieldKind.TEXT, FieldKind.CHOICE, FieldKind.TOGGLE):
        return getattr(BLANK, field.name)
    match field.kind:
        case FieldKind.TOGGLE:
            typed = typed[0]
        case FieldKind.PERMISSIONS:
            return {each.removeprefix("!"): not each.startswith("!") for each in typed}
        case FieldKind.TOOLS | FieldKind.SKILLS:
            return list({use.name: use for use in map(parse_capability, typed)}.values())
        case FieldKind.SERVERS:
            known = {_format_server(server): server for server in before}
            return [known.get(line) or _parse_server(line, before) for line in typed]
    if field.name == "intents":
        typed = [re.sub(r"[\s-]+", "_", each.lower()) for each in typed]
    return values.CONVERTERS[field.name](typed)


def parse_capability(line: str) -> Capability:
    name, _, when = line.partition(WHEN)
    return Capability(name.strip(), when.strip())


def _format_server(server: McpServerSpec) -> str:
    if server.url:
        variables, words = server.headers, [server.type or "http", server.url]
    else:
        variables, words = server.env, server.argv if server.command else []
    settings = (f"{name}={text}" for name, text in variables.items())
    quoted = (x if re.fullmatch(r"[^\s'\"\\]+", x) else shlex.quote(x) for x in (*settings, *words))
    return f"{server.id}: {' '.join(quoted)}".strip()


def _parse_server(line: str, before: list[McpServerSpec]) -> McpServerSpec:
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
        type_ = words[0] if words[1:] else "http"
        return McpServerSpec(id_, type=type_, url=words[-1], headers=settings, extras=extras)
    return McpServerSpec(id_, words[0], words[1:], settings, extras=extras)
