"""Codex's custom agent: `.codex/agents/ID.toml`."""

import json
import re
from typing import Any

from buzz_core.personas import role_prompt
from buzz_core.personas.formats import mcp
from buzz_core.personas.formats.claude import ENGRAM_SERVER
from buzz_core.personas.model import CODEX, Bundle, McpServerSpec, Persona, agent_slug, slug
from buzz_core.personas.parsing import values
from buzz_core.personas.parsing.field_reader import FieldReader, add_extras
from buzz_core.text import one_line

FAMILY = "codex"
_PROVIDER = "openai"
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_ESCAPED = re.compile(r'["\\\x00-\x08\x0b-\x1f\x7f]')
_BEARER = re.compile(rf"authorization: bearer {_VARIABLE.pattern}", re.IGNORECASE)


def read(text: str, file: object) -> Persona:
    reader = FieldReader.from_toml(text, file)
    name = reader.require("name", 'name = "reviewer"')
    model = reader.text("model")
    return Persona(
        id=agent_slug(name),
        name=name,
        description=reader.text("description"),
        prompt=reader.require("developer_instructions", 'developer_instructions = "Review."'),
        provider=_PROVIDER if model else "",
        model=model,
        mcp_servers=reader.take("mcp_servers", _servers) or [],
        extras=reader.extras(FAMILY),
    )


def write(persona: Persona, bundle: Bundle, comment: str = "") -> bytes:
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
    if usable := [x for x in servers if x.command or (x.url and x.type in ("", "http"))]:
        data["mcp_servers"] = {server.id: _entry(server) for server in usable}
    text = _toml(add_extras(data, persona.extras.get(FAMILY, {})))
    return (f"# {comment}\n{text}" if comment else text).encode()


def _toml(table: dict[str, Any], path: str = "") -> str:
    """Sync writes hundreds of these files, and tomlkit takes several times as long over each."""
    tables = {key: value for key, value in table.items() if isinstance(value, dict)}
    text = "".join(f"{_toml_pair(*pair)}\n" for pair in table.items() if pair[0] not in tables)
    if path and (text or not tables):
        text = f"[{path}]\n{text}"
    prefix = f"{path}." if path else ""
    parts = [text, *(_toml(value, prefix + _toml_key(key)) for key, value in tables.items())]
    return "\n".join(filter(None, parts))


def _toml_pair(key: str, value: Any) -> str:
    return f"{_toml_key(key)} = {_toml_value(value)}"


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _toml_line(key)


def _toml_value(value: Any, indent: str = "") -> str:
    if isinstance(value, str) and "\n" in value:
        return '"""\n' + _escaped(value.replace("\r\n", "\n")) + '"""'
    if isinstance(value, str):
        return _toml_line(value)
    if isinstance(value, dict) and value:
        return f"{{ {', '.join(_toml_pair(*pair) for pair in value.items())} }}"
    if isinstance(value, list) and value:
        inner = f"{indent}    "
        items = "".join(f"{inner}{_toml_value(each, inner)},\n" for each in value)
        return f"[\n{items}{indent}]"
    return str(value).lower()  # A number, a boolean, [] or {}.


def _toml_line(text: str) -> str:
    return '"' + _escaped(text).replace("\n", "\\n") + '"'


def _escaped(text: str) -> str:
    """JSON's escapes are also TOML's."""
    return _ESCAPED.sub(lambda found: json.dumps(found[0])[1:-1], text)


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


def _entry(server: McpServerSpec) -> dict[str, Any]:
    """Codex expands no `${NAME}`. It passes on the variables that `env_vars` names."""
    server = mcp.with_plain_variables(server)
    entry = mcp.entry(server, FAMILY)
    entry.pop("type", None)
    for header, value in entry.pop("headers", {}).items():
        if token := _BEARER.fullmatch(f"{header}: {value}"):
            entry["bearer_token_env_var"] = token[1]
            continue
        variable = _VARIABLE.fullmatch(value)
        key = "env_http_headers" if variable else "http_headers"
        entry.setdefault(key, {})[header] = variable[1] if variable else value
    if passed := [name for name, value in server.env.items() if value == f"${{{name}}}"]:
        entry["env"] = {name: value for name, value in server.env.items() if name not in passed}
        entry["env_vars"] = [*values.as_list(entry.get("env_vars")), *passed]
    return {key: value for key, value in entry.items() if value != {}}
