"""Claude Code's subagent: `.claude/agents/ID.md`."""

from typing import Any

from buzz_core.personas import role_prompt, tools
from buzz_core.personas.formats import mcp
from buzz_core.personas.model import (
    BLANK,
    CLAUDE,
    ENGRAM,
    Bundle,
    McpServerSpec,
    Persona,
    agent_slug,
)
from buzz_core.personas.parsing import values
from buzz_core.personas.parsing.field_reader import FieldReader, add_extras, markdown, without_empty
from buzz_core.text import one_line

FAMILY = "claude"
ENGRAM_SERVER = McpServerSpec(ENGRAM, "engram", ["mcp"])
_OPTIONS = {
    "claude_model": "model",
    "claude_max_turns": "maxTurns",
    "claude_effort": "effort",
    "claude_permission_mode": "permissionMode",
    "claude_background": "background",
}
_PATHS = _OPTIONS | {
    "tools": "tools",
    "claude_disallowed_tools": "disallowedTools",
    "skills": "skills",
    "claude_mcp_servers": "mcpServers",
}
_CONVERTERS = values.CONVERTERS | {
    "tools": lambda value: tools.from_claude(values.names(value)),
    "claude_mcp_servers": values.servers(FAMILY),
    # Claude Code often adds values to these, so any text is accepted.
    "claude_effort": values.text,
    "claude_permission_mode": values.text,
}


def read(text: str, file: object) -> Persona:
    head, prompt = FieldReader.from_markdown(text, file)
    name = head.require("name", "name: code-reviewer")
    description = head.require("description", "description: Reviews each diff")
    fields = head.take_all(_PATHS, _CONVERTERS)
    fields |= {"id": agent_slug(name), "name": name, "description": description}
    return Persona(**fields, prompt=prompt, extras=head.extras(FAMILY))


def write(
    persona: Persona, bundle: Bundle, comment: str = "", *, has_project_servers: bool = False
) -> bytes:
    """In a project, the persona's shared servers are in `.mcp.json` and not in this file."""
    has_engram = role_prompt.has_engram(persona, bundle)
    head: dict[str, Any] = {
        "name": agent_slug(persona.id),
        "description": one_line(persona.description or persona.name, 10**5),
    }
    for name, key in _OPTIONS.items():
        if getattr(persona, name) != getattr(BLANK, name):
            head[key] = getattr(persona, name)
    scoped = list(persona.claude_mcp_servers)
    if has_engram:
        scoped.append(next((x for x in persona.mcp_servers if x.id == ENGRAM), ENGRAM_SERVER))
    if not has_project_servers:
        scoped += persona.mcp_servers
    servers = {x.id: _entry(x, persona) for x in reversed(scoped)}
    if (names := tools.for_claude(persona, has_engram)) is not None:
        head["tools"] = ", ".join(names) or []  # With the key left out, it would get every tool.
    lists = {
        "disallowedTools": ", ".join(tools.denied_to_claude(persona)),
        "skills": [skill.name for skill in persona.skills],
        "mcpServers": [
            {id_: servers[id_]} if servers[id_] else id_
            for id_ in dict.fromkeys(x.id for x in scoped)
        ],
    }
    head = add_extras(head | without_empty(lists), persona.extras.get(FAMILY, {}))
    return markdown(head, role_prompt.prompt_for(persona, bundle, CLAUDE), comment)


def _entry(server: McpServerSpec, persona: Persona) -> dict[str, Any]:
    """Claude Code expands `${NAME}` in `.mcp.json`, but not in an agent's file."""
    is_as_written = not persona.role and server in persona.claude_mcp_servers
    if server.command and not is_as_written:
        server, _ = mcp.through_shell(server, names_variables=False)
    return mcp.entry(mcp.with_plain_variables(server), FAMILY, local="stdio")
