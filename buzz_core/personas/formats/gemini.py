"""Gemini CLI's subagent: `.gemini/agents/ID.md`. It refuses unknown keys and tools."""

import re
from typing import Any

from buzz_core.personas import role_prompt, tools
from buzz_core.personas.formats import mcp
from buzz_core.personas.model import GEMINI, Bundle, Capability, McpServerSpec, Persona, agent_slug
from buzz_core.personas.parsing import values
from buzz_core.personas.parsing.field_reader import FieldReader, add_extras, markdown, without_empty
from buzz_core.text import one_line

FAMILY = "gemini"
_PROVIDER = "google"
_TOOLS = {
    "read": ("read_file", "read_many_files"),
    "search": ("grep_search",),
    tools.LIST: ("glob", "list_directory"),
    "edit": ("replace", "write_file"),
    "execute": ("run_shell_command",),
    "web": ("web_fetch", "google_web_search"),
    "todo": ("write_todos",),
}
_RIGHTS = {name: right for right, names in _TOOLS.items() for name in names}
_RIGHTS["search_file_content"] = "search"  # Its older name.
_HALVES = {
    "write_file": tools.WRITE,
    "web_fetch": tools.WEB_FETCH,
    "google_web_search": tools.WEB_SEARCH,
}
_SERVER_TOOL = re.compile(r"mcp_([A-Za-z0-9.:-]+)_(\*|[\w.:-]*[A-Za-z0-9][\w.:-]*)")
_INPUT = re.compile(r"\$\{(?!query\})(\w+)\}(?=(\w?))", re.ASCII)


def is_own(head: FieldReader) -> bool:
    names = values.as_list(head.peek("tools"))
    has_own_tool = any(str(x) in _RIGHTS and "_" in x for x in names)
    return has_own_tool or any(key in head.unread for key in ("kind", "timeout_mins", "max_turns"))


def read(text: str, file: object) -> Persona:
    head, prompt = FieldReader.from_markdown(text, file)
    if head.text("kind").lower() not in ("", "local") or head.has("agent_card_url"):
        raise head.problem("kind", "A remote agent has no prompt to read. Give a local agent.")
    name = head.require("name", "name: security-auditor")
    model = head.text("model")
    model = "" if model == "inherit" else model
    persona = Persona(
        id=agent_slug(name),
        name=head.text("display_name") or name,
        description=head.require("description", "description: Finds security faults"),
        prompt=prompt,
        provider=_PROVIDER if model else "",
        model=model,
        temperature=head.take("temperature", values.number),
        claude_max_turns=head.take("max_turns", values.count),
        mcp_servers=head.take("mcp_servers", _servers) or [],
    )
    if (names := head.take("tools", values.names)) is not None and "*" not in names:
        persona.tools = _from_names(names, persona.mcp_servers)
        if sorted(_names(persona, has_engram=False)) != sorted(names):
            head.unread["tools"] = names
    persona.extras = head.extras(FAMILY)
    return persona


def write(
    persona: Persona, bundle: Bundle, comment: str = "", *, has_project_servers: bool = False
) -> bytes:
    id_, extras = agent_slug(persona.id), persona.extras.get(FAMILY, {})
    allowed = tools.server_tools(persona, has_engram=False)
    # It gives an agent every tool of the servers in its own file, whatever its list says.
    servers = {
        server_name(server.id): entry(server)
        for server in persona.mcp_servers
        if not has_project_servers and (server.id, "*") in allowed
    }
    head: dict[str, Any] = {
        "name": id_,
        "description": one_line(persona.description or persona.name, 10**5),
        "kind": "local",
    } | without_empty(
        {
            "display_name": "" if persona.name == id_ else one_line(persona.name),
            "model": persona.model if persona.provider == _PROVIDER else "",
            "mcp_servers": servers,
        }
    )
    numbers = {"temperature": persona.temperature, "max_turns": persona.claude_max_turns}
    head |= {key: value for key, value in numbers.items() if value is not None}
    if tools.is_limited(persona) and "tools" not in extras:
        head["tools"] = _names(persona, role_prompt.has_engram(persona, bundle))
    prompt = _INPUT.sub(_not_an_input, role_prompt.prompt_for(persona, bundle, GEMINI))
    return markdown(add_extras(head, extras), prompt, comment)


def server_name(id_: str) -> str:
    """In a tool's name, the first underscore ends the server's."""
    return re.sub(r"[^A-Za-z0-9.:-]", "-", id_)


def entry(server: McpServerSpec) -> dict[str, Any]:
    found = mcp.entry(mcp.with_plain_variables(server), FAMILY)
    return found | ({"type": "http"} if server.url and server.type != "sse" else {})


def _not_an_input(found: re.Match[str]) -> str:
    """Gemini CLI takes `${name}` for an input, and stops if there is none of that name."""
    return f"${found[1]}" if found[1].isupper() and not found[2] else f"${{ {found[1]} }}"


def _names(persona: Persona, has_engram: bool) -> list[str]:
    rights = tools.rights_of(persona)
    own = [name for right, names in _TOOLS.items() if right in rights for name in names]
    own += [name for name, half in _HALVES.items() if half in tools.halves_of(persona)]
    served = (f"mcp_{server_name(x)}_{y}" for x, y in tools.server_tools(persona, has_engram))
    return [*own, *filter(_SERVER_TOOL.fullmatch, served)]


def _from_names(names: list[str], servers: list[McpServerSpec]) -> list[Capability]:
    found = filter(None, map(_SERVER_TOOL.fullmatch, names))
    served = [f"mcp__{x[1]}" if x[2] == "*" else f"mcp__{x[1]}__{x[2]}" for x in found]
    served += [f"mcp__{server.id}" for server in servers]
    given = [Capability(_HALVES.get(name) or _RIGHTS[name]) for name in names if name in _RIGHTS]
    listed = Persona(tools=given or tools.as_list(()))
    return tools.as_list(tools.rights_of(listed) | tools.halves_of(listed), served)


def _servers(value: Any) -> list[McpServerSpec]:
    servers = values.servers(FAMILY)(value)
    for server in servers:
        rest = server.extras.get(FAMILY, {})
        for key in rest.keys() & {"http_url", "httpUrl"}:
            server.url = values.text(rest.pop(key))
        server.extras = {FAMILY: rest} if rest else {}
    return servers
