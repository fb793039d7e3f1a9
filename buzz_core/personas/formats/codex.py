"""Codex's custom agent: `.codex/agents/ID.toml`."""

import re
from typing import Any

from buzz_core.personas import role_prompt, tools
from buzz_core.personas.formats import mcp, toml_text
from buzz_core.personas.formats.claude import ENGRAM_SERVER
from buzz_core.personas.model import CODEX, Bundle, McpServerSpec, Persona, agent_slug, slug
from buzz_core.personas.parsing import values
from buzz_core.personas.parsing.field_reader import FieldReader, add_extras
from buzz_core.text import one_line

FAMILY = "codex"
_PROVIDER = "openai"
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_BEARER = re.compile(rf"authorization: bearer {_VARIABLE.pattern}", re.IGNORECASE)


def read(text: str, file: object) -> Persona:
    reader = FieldReader.from_toml(text, file)
    name = reader.require("name", 'name = "reviewer"')
    model = reader.text("model")
    rights = set(tools.RIGHTS)
    if str(reader.peek("sandbox_mode")).lower() == "read-only":
        rights = {"read", "search"}
    if reader.peek("features.shell_tool") is False:
        rights -= {"execute", "read", "search", tools.LIST, "edit"}  # It reads through its shell.
    is_offline = str(reader.peek("web_search")).lower() == "disabled"
    if is_offline or reader.peek("tools.web_search") is False:
        rights -= {"web"}
    servers = reader.take("mcp_servers", _servers) or []
    served = (f"mcp__{server.id}" for server in servers)
    return Persona(
        id=agent_slug(name),
        name=name,
        description=reader.text("description"),
        prompt=reader.require("developer_instructions", 'developer_instructions = "Review."'),
        provider=_PROVIDER if model else "",
        model=model,
        tools=[] if rights == set(tools.RIGHTS) else tools.as_list(rights, served),
        mcp_servers=servers,
        extras=reader.extras(FAMILY),
    )


def write(
    persona: Persona, bundle: Bundle, comment: str = "", *, has_project_servers: bool = False
) -> bytes:
    # Codex spawns an agent by its name, so one that came from there keeps its spelling.
    keeps_name = re.fullmatch(r"[a-z0-9_-]+", persona.name) and slug(persona.name) == persona.id
    data: dict[str, Any] = {
        "name": persona.name if keeps_name else agent_slug(persona.id),
        "description": one_line(persona.description or persona.name, 10**5),
    }
    if persona.model and persona.provider == _PROVIDER:
        data["model"] = persona.model
    prompt = role_prompt.prompt_for(persona, bundle, CODEX) or data["description"]
    data["developer_instructions"] = f"{prompt}\n"
    servers = persona.mcp_servers
    if role_prompt.has_engram(persona, bundle):
        servers = [ENGRAM_SERVER, *servers]
    if (usable := list(filter(can_start, servers))) and not has_project_servers:
        data["mcp_servers"] = {server.id: entry(server) for server in usable}
    text = toml_text.dump(add_extras(data, persona.extras.get(FAMILY, {})))
    return (f"# {comment}\n{text}" if comment else text).encode()


def can_start(server: McpServerSpec) -> bool:
    return bool(server.command or (server.url and server.type in ("", "http")))


def server_warning(server: McpServerSpec) -> str:
    if not can_start(server):
        return f"Codex cannot use {server.id}, whose type is {server.type}. Use stdio or http."
    found = entry(server)
    if "${" in str([found.get("url"), found.get("http_headers")]):
        return f"Codex fills in no variable within the URL or a header of {server.id}. Edit it."
    return ""


def _servers(value: Any) -> list[McpServerSpec]:
    """The variables that Codex passes on are those that other formats write as `${NAME}`."""
    servers = values.servers(FAMILY)(value)
    for server in servers:
        rest = server.extras.get(FAMILY, {})
        if all(isinstance(each, str) for each in values.as_list(rest.get("env_vars"))):
            passed = values.texts(rest.pop("env_vars", None))
            server.env = {name: f"${{{name}}}" for name in passed} | server.env
        headers = values.text_mapping(rest.pop("env_http_headers", {}))
        server.headers |= {header: f"${{{name}}}" for header, name in headers.items()}
        if token := values.text(rest.pop("bearer_token_env_var", "")):
            server.headers["Authorization"] = f"Bearer ${{{token}}}"
        server.extras = {FAMILY: rest} if rest else {}
    return servers


def entry(server: McpServerSpec) -> dict[str, Any]:
    """Codex expands no `${NAME}`. It passes on the variables that `env_vars` names."""
    server, passed = mcp.through_shell(server)
    entry = mcp.entry(server, FAMILY)
    entry.pop("type", None)
    for header, value in entry.pop("headers", {}).items():
        if token := _BEARER.fullmatch(f"{header}: {value}"):
            entry["bearer_token_env_var"] = token[1]
            continue
        variable = _VARIABLE.fullmatch(value)
        key = "env_http_headers" if variable else "http_headers"
        entry.setdefault(key, {})[header] = variable[1] if variable else value
    if passed:
        entry["env_vars"] = [*values.as_list(entry.get("env_vars")), *passed]
    return {key: value for key, value in entry.items() if value != {}}
