"""Agent Teams' spec, in its three forms: rich, short, and the oldest, with `_metadata`."""

import re
from typing import Any

import msgspec

from buzz_core import yaml_text
from buzz_core.personas import tools
from buzz_core.personas.formats import mcp
from buzz_core.personas.model import BLANK, WORKER, Capability, Persona, agent_slug, slug
from buzz_core.personas.parsing import values
from buzz_core.personas.parsing.field_reader import FieldReader, add_extras, set_path
from buzz_core.personas.parsing.problems import InvalidValue

FAMILY = "spec"
RICH, SHORT, OLDEST = "spec", "spec-short", "spec-legacy"
_OLD = "_metadata."
_ID = re.compile(r"[a-z0-9-]{1,100}")
PATHS = {
    "id": "id _metadata.id",
    "name": "name",
    "version": "version",
    "role": "role _metadata.role",
    "domain": "domain _metadata.domain",
    "subdomain": "subdomain",
    "description": "description",
    "expertise": "expertise",
    "intents": "intents _metadata.intents",
    "topics": "scope.topics routing.keywords _metadata.keywords",
    "path_globs": "scope.path_globs routing.paths _metadata.path_globs",
    "excludes": "scope.excludes",
    "prompt": "instructions",
    "workflow": "workflow",
    "tools": "tools",
    "skills": "skills _metadata.skills.allowed",
    "permissions": "permissions",
    **{name: f"constraints.{name}" for name in ("always", "never", "escalate")},
    "receives_from": "handoffs.receives_from",
    "delegates_to": "handoffs.delegates_to _metadata.delegation.allowed_subagents",
    "escalates_to": "handoffs.escalates_to",
    "engram_mode": "engram.mode",
    "mcp_servers": "mcpServers",
    **{name: f"output.{name}" for name in ("template", "format_instructions")},
    "mode": "output.mode _metadata.output.mode_default",
    "max_items": "output.max_items _metadata.output.max_bullets",
    "never_include": "output.never_include _metadata.output.never_include",
    "context_packs": "context_packs _metadata.context.packs",
    "targets": "targets",
    **{name: name for name in Persona.__struct_fields__ if name.startswith("claude_")},
}
"""The paths at which each field may be written. The first is the rich form's."""
_SECTIONS = {
    "scope": "topics",
    "routing": "keywords",
    "constraints": "always",
    "handoffs": "delegates_to",
    "engram": "mode",
    "output": "template",
}
_REQUIRED = {
    "id": "id: form-builder",
    "name": "name: Form Builder",
    "description": "description: Builds web forms",
    "role": "role: worker",
}


def _id(value: Any) -> str:
    if not _ID.fullmatch(id_ := values.text(value).lower()):
        raise InvalidValue(
            f"It may hold only a-z, 0-9 and -. Write it like “{slug(id_) or 'form-builder'}”."
        )
    return id_


def _mode(value: Any) -> str:
    """The oldest form has modes such as short+diff."""
    is_old = re.fullmatch(r"short\+\w+|diff|plan|structured", values.text(value), re.I)
    return "short" if is_old else str(values.CONVERTERS["mode"](values.text(value)))


def _servers(value: Any) -> Any:
    servers = values.servers(FAMILY)(value)
    if lacking := next((x.id for x in servers if not x.is_defined), None):
        raise InvalidValue(f"The server “{lacking}” has no command. Add one, like “command: npx”.")
    return servers


CONVERTERS: dict[str, values.Converter] = values.CONVERTERS | {
    "id": _id,
    "mode": _mode,
    "mcp_servers": _servers,
    "claude_mcp_servers": values.servers(FAMILY),
}


def form_of(reader: FieldReader) -> str:
    if reader.has("_metadata"):
        return OLDEST
    return SHORT if reader.has("routing") else RICH


def fields_in(reader: FieldReader) -> dict[str, Any]:
    """For a whole spec, or a part that overrides one."""
    for section, example in _SECTIONS.items():
        if not isinstance(reader.peek(section) or {}, dict):
            raise reader.problem(section, f"It must be keys with values, like “{example}: …”.")
    return reader.take_all(PATHS, CONVERTERS)


def read(reader: FieldReader) -> Persona:
    fields = fields_in(reader)
    for name, example in _REQUIRED.items():
        if not fields.get(name):
            raise reader.problem(name, f"It is missing or empty. Add a line like “{example}”.")
    if fields.get("targets") == []:
        raise reader.problem("targets", "It is empty. Name a target, or leave the key out.")
    return Persona(**fields, extras=reader.extras(FAMILY))


def write(persona: Persona, form: str = RICH) -> bytes:
    fields = {
        "id": persona.id if _ID.fullmatch(persona.id) else agent_slug(persona.id),
        "description": persona.description or persona.name,
        "role": persona.role or WORKER,
    }
    had_list = tools.has_list(persona)
    persona = msgspec.structs.replace(persona, **fields)
    if had_list and not tools.has_list(persona):  # In a spec, these tools alone are no limit.
        persona.tools = [Capability(tools.NONE), *persona.tools]
    data: dict[str, Any] = {}
    for name in PATHS:
        if getattr(persona, name) != getattr(BLANK, name) or (name, form) == ("version", RICH):
            set_path(data, path_of(name, form), yaml_value(persona, name, form))
    if form == SHORT:
        data.setdefault("routing", {"keywords": []})
    return yaml_text.dump(add_extras(data, persona.extras.get(FAMILY, {}))).encode()


def path_of(name: str, form: str) -> str:
    start = {RICH: "", SHORT: "routing.", OLDEST: _OLD}[form]
    paths = PATHS[name].split()
    return next((path for path in paths if path.startswith(start)), paths[0])


def yaml_value(persona: Persona, name: str, form: str) -> object:
    """Return a field as YAML holds it. The older forms have bare names where those will do."""
    value, is_bare = getattr(persona, name), form != RICH
    if name == "path_globs" and is_bare:
        return [x.pattern if x.priority == "medium" else msgspec.to_builtins(x) for x in value]
    if name == "skills":
        return [_plain_skill(skill, is_bare) for skill in value]
    if name.endswith("mcp_servers"):
        key = "id" if name == "mcp_servers" else "name"
        return [{key: server.id} | mcp.entry(server, FAMILY, splits=False) for server in value]
    return msgspec.to_builtins(value)


def _plain_skill(skill: Capability, is_bare: bool) -> object:
    if skill.when:
        return {"id": skill.name, "when": skill.when}
    return skill.name if is_bare else {"id": skill.name}
