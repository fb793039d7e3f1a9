"""Buzz's `NAME.persona.md`."""

import posixpath
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from buzz_core.personas import role_prompt
from buzz_core.personas.formats import mcp
from buzz_core.personas.model import BLANK, HOOKS, Bundle, Capability, Persona, agent_slug, slug
from buzz_core.personas.parsing import file_tree, values
from buzz_core.personas.parsing.field_reader import FieldReader, markdown, without_empty
from buzz_core.personas.parsing.problems import FileProblem, InvalidValue

FAMILY = "pack"
OUTSIDE_PACK = "“{}” leads out of the pack. Put the file inside, and name it from there."
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_MAX_BODY_BYTES = 256 * 1024
_BEHAVIOUR = {
    "model": "model",
    "temperature": "temperature",
    "max_context_tokens": "max_context_tokens",
    "subscribe": "subscribe",
    "triggers": "triggers respond_to",
    "thread_replies": "thread_replies",
    "broadcast_replies": "broadcast_replies",
}
_OWN_KEYS = ("version", "author", "avatar", "runtime", "skills", "mcp_servers", "hooks")
_OWN = {name: name for name in _OWN_KEYS}


def hooks(value: Any) -> dict[str, str]:
    """A null becomes "", since it turns off the pack's hook. `{}` turns off all."""
    values.mapping(value, "{on_start: ./hooks/setup.sh}")
    scripts = {key.lower(): values.text(each or "") for key, each in value.items()}
    if unknown := scripts.keys() - set(HOOKS):
        raise InvalidValue(f"“{min(unknown)}” is not a hook. Use {', '.join(HOOKS)}.")
    paths = {name: script and _inside(script) for name, script in scripts.items()}
    return paths or dict.fromkeys(HOOKS, "")


def _inside(path: str) -> str:
    if not file_tree.is_inside(path):
        raise InvalidValue(OUTSIDE_PACK.format(path))
    return posixpath.normpath(path.replace("\\", "/"))


def _skills(value: Any) -> list[Capability]:
    return [Capability(posixpath.basename(_inside(path))) for path in values.texts(value)]


def _name(value: Any) -> str:
    if not _NAME.fullmatch(name := values.text(value)):
        raise InvalidValue(
            f"Use up to 64 letters, digits, - and _, like “{slug(name) or 'scout'}”."
        )
    return name


def _servers(value: Any) -> Any:
    servers = values.servers(FAMILY)(value)
    if lacking := next((server.id for server in servers if not server.command), None):
        raise InvalidValue(
            f"The server “{lacking}” has no command. A pack can hold only stdio servers."
        )
    return servers


_CONVERTERS = values.CONVERTERS | {"skills": _skills, "hooks": hooks, "mcp_servers": _servers}


def behaviour_in(reader: FieldReader) -> dict[str, Any]:
    """A null is left out, so that the default applies. An empty list or map overrides it."""
    return reader.take_all(_BEHAVIOUR, _CONVERTERS)


def read(text: str, file: object, defaults: Mapping[str, Any] | None = None) -> Persona:
    head, prompt = FieldReader.from_markdown(text, file, is_strict=True)
    if len(prompt.encode()) > _MAX_BODY_BYTES:
        raise FileProblem(
            file, "Its prompt is over 256 KiB. Shorten it, or move detail into skills."
        )
    identity: dict[str, Any] = {
        "id": head.require("name", "name: scout", _name),
        "name": head.require("display_name", "display_name: Scout"),
        "description": head.require("description", "description: Watches the builds"),
    }
    fields = {**(defaults or {}), **behaviour_in(head), **head.take_all(_OWN, _CONVERTERS)}
    if head.unread:
        known = ", ".join(["name", "display_name", "description", *_OWN, *_BEHAVIOUR])
        raise head.problem(
            next(iter(head.unread)), f"Buzz refuses this key. Remove it, or use one of: {known}."
        )
    if defaults is None:  # With no pack, there is no hook to turn off.
        fields["hooks"] = without_empty(fields.get("hooks", {}))
    provider, colon, model = fields.get("model", "").partition(":")
    if colon:
        fields |= {"provider": provider, "model": model}
    return Persona(**identity, **fields, prompt=prompt)


def name_of(persona: Persona) -> str:
    return persona.id if _NAME.fullmatch(persona.id) else agent_slug(persona.id)


def write(persona: Persona, bundle: Bundle) -> bytes:
    head: dict[str, Any] = {
        "name": name_of(persona),
        "display_name": persona.name,
        "description": persona.description or persona.name,
    }
    servers = [x for x in persona.all_servers if x.command]
    shaped = {
        "avatar": "" if persona.avatar.startswith("data:") else persona.avatar,
        "skills": [
            f"./skills/{x.name}/" for x in persona.skills if re.fullmatch(r"\w[\w.-]*", x.name)
        ],
        "mcp_servers": [{"name": server.id} | mcp.entry(server, FAMILY) for server in servers],
        "hooks": {name: f"./{script}" for name, script in persona.hooks.items() if script},
        # The first colon ends the provider, so a model with one of its own needs that first.
        "model": f"{persona.provider}:{persona.model}"
        if persona.provider or ":" in persona.model
        else persona.model,
    }
    for name in (*_OWN, *_BEHAVIOUR):
        value = shaped[name] if name in shaped else getattr(persona, name)
        if value != getattr(BLANK, name):
            head[name] = msgspec.to_builtins(value)
    return markdown(head, role_prompt.prompt_for(persona, bundle))
