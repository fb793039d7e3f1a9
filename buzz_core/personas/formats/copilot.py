"""Copilot's custom agent: `.github/agents/ID.agent.md`."""

import re
from pathlib import PurePath
from typing import Any

from buzz_core.personas import role_prompt, tools
from buzz_core.personas.formats import mcp
from buzz_core.personas.model import COPILOT, WORKER, Bundle, Persona, agent_slug, slug
from buzz_core.personas.parsing import values
from buzz_core.personas.parsing.field_reader import FieldReader, add_extras, markdown, without_empty
from buzz_core.text import one_line

FAMILY = "copilot"
OWN_KEYS = (
    "argument-hint",
    "mcp-servers",
    "user-invocable",
    "user-invokable",
    "handoffs",
    "disable-model-invocation",
)
_MAX_PROMPT_CHARACTERS = 30_000
_PATHS = {name: name for name in ("id", "name", "description", "tools")}
_PATHS["mcp_servers"] = "mcp-servers"
_CONVERTERS = values.CONVERTERS | {"mcp_servers": values.servers(FAMILY)}


def read(text: str, file: object) -> Persona:
    """Every key is optional, and the file's name stands in for the agent's."""
    head, prompt = FieldReader.from_markdown(text, file, is_required=False)
    fields = head.take_all(_PATHS, _CONVERTERS)
    for server in fields.get("mcp_servers", ()):
        if server.extras.get(FAMILY, {}).get("tools") == ["*"]:  # As in every other format.
            del server.extras[FAMILY]["tools"]
            server.extras = server.extras if server.extras[FAMILY] else {}
    stem = re.sub(r"(\.agent|\.chatmode)?\.md$", "", PurePath(str(file)).name, flags=re.I)
    fields |= {"id": agent_slug(fields.get("id") or stem), "name": fields.get("name") or stem}
    return Persona(**fields, prompt=prompt, extras=head.extras(FAMILY))


def size_warning(persona: Persona, bundle: Bundle) -> str:
    """Return a warning if the prompt is longer than Copilot allows. It is never cut."""
    if (size := len(role_prompt.prompt_for(persona, bundle, COPILOT))) <= _MAX_PROMPT_CHARACTERS:
        return ""
    return f"has {size:,} characters, and Copilot takes at most {_MAX_PROMPT_CHARACTERS:,}"


def write(
    persona: Persona, bundle: Bundle, comment: str = "", *, has_project_servers: bool = False
) -> bytes:
    servers = [] if has_project_servers else [*map(mcp.with_plain_variables, persona.mcp_servers)]
    fields: dict[str, Any] = {
        "id": slug(persona.id) if persona.role else "",
        # Copilot CLI knows an agent by its name, and in a project the others call it by its id.
        "name": persona.id if has_project_servers else one_line(persona.name),
        "description": one_line(persona.description or persona.name, 10**5),
        "mcp-servers": {
            x.id: {"tools": ["*"]} | mcp.entry(x, FAMILY, local="local") for x in servers
        },
    }
    head = without_empty(fields)
    if (names := tools.for_copilot(persona, role_prompt.has_engram(persona, bundle))) is not None:
        head["tools"] = names
    if persona.role == WORKER and persona.receives_from:
        head["user-invocable"] = False
    head = add_extras(head, persona.extras.get(FAMILY, {}))
    return markdown(head, role_prompt.prompt_for(persona, bundle, COPILOT), comment)
