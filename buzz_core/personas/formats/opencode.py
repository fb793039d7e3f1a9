"""OpenCode's agent: `.opencode/agents/ID.md`. Its name is that of its file."""

import re
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Any, NamedTuple

from buzz_core.personas import role_prompt, tools
from buzz_core.personas.formats import mcp
from buzz_core.personas.model import OPENCODE, WORKER, Bundle, McpServerSpec, Persona, agent_slug
from buzz_core.personas.parsing import values
from buzz_core.personas.parsing.field_reader import FieldReader, add_extras, markdown, without_empty
from buzz_core.text import one_line

FAMILY = "opencode"
_PERMISSIONS = {
    "read": ("read",),
    "search": ("grep", "lsp"),
    tools.LIST: ("glob", "list"),
    "edit": ("edit",),
    "execute": ("bash",),
    "web": ("webfetch", "websearch", "codesearch"),
    "agent": ("task",),
    "todo": ("todowrite",),
}
_NEEDED = {x: names[:1] for x, names in _PERMISSIONS.items()} | {"web": ("webfetch", "websearch")}
_OTHER_NAMES = {
    **dict.fromkeys(("write", "patch", "apply_patch", "multiedit"), "edit"),
    "shell": "bash",
    "subagent": "task",
}
_SERVER_TOOLS = "*_*"
_EFFECT = values.choice("allow", "ask", "deny")


class _Rule(NamedTuple):
    tool: str
    resource: str
    allows: bool
    """One that asks does not, since no other format can say so for one agent."""


def is_own(head: FieldReader) -> bool:
    has_map = isinstance(head.peek("tools"), dict) or head.has("permission")
    return has_map or str(head.peek("mode")).lower() in ("subagent", "primary", "all")


def read(text: str, file: object) -> Persona:
    head, prompt = FieldReader.from_markdown(text, file, is_required=False)
    stem = PurePath(str(file)).stem
    provider, _, model = head.text("model").partition("/")
    if name := head.text("name"):  # Other agents call it by this, so it is written back.
        head.unread["name"] = name
    persona = Persona(
        id=agent_slug(stem),
        name=name or stem,
        description=head.text("description"),
        prompt=prompt or head.text("prompt"),
        provider=provider if model else "",
        model=model or provider,
        temperature=head.take("temperature", values.number),
    )
    if (mode := head.text("mode")) not in ("", "all"):
        head.unread["mode"] = mode
    rules: list[_Rule] = []
    for key, parse in (("tools", _switches), ("permission", _map), ("permissions", _list)):
        if (value := head.peek(key)) is not None:
            rules += head.take(key, parse) or ()
            head.unread[key] = value
    if not all(rule.allows for rule in rules):
        persona.tools = tools.as_list(_rights(rules))
        if head.unread.get("permission") == _permission(persona, has_engram=False):
            del head.unread["permission"]
    persona.extras = head.extras(FAMILY)
    return persona


def write(persona: Persona, bundle: Bundle, comment: str = "") -> bytes:
    extras = persona.extras.get(FAMILY, {})
    is_dispatched = persona.role == WORKER and persona.receives_from
    head: dict[str, Any] = {
        "description": one_line(persona.description or persona.name, 10**5),
        "mode": extras.get("mode") or ("subagent" if is_dispatched else "all"),
    }
    if persona.provider and persona.model:
        head["model"] = f"{persona.provider}/{persona.model}"
    if persona.temperature is not None:
        head["temperature"] = persona.temperature
    if tools.is_limited(persona) and extras.keys().isdisjoint(
        ("tools", "permission", "permissions")
    ):
        head["permission"] = _permission(persona, role_prompt.has_engram(persona, bundle))
    prompt = role_prompt.prompt_for(persona, bundle, OPENCODE)
    return markdown(add_extras(head, extras), prompt, comment)


def entry(server: McpServerSpec) -> dict[str, Any]:
    """Return a server as `opencode.json` holds it."""
    server = mcp.for_opencode(server)
    if server.url:
        return without_empty({"type": "remote", "url": server.url, "headers": server.headers})
    return without_empty({"type": "local", "command": server.argv, "environment": server.env})


def _permission(persona: Persona, has_engram: bool) -> dict[str, str]:
    """Its own tools are only denied, since an `allow` here would beat the user's own rules."""
    rights = tools.rights_of(persona)
    denied = [x for right, names in _PERMISSIONS.items() if right not in rights for x in names]
    if tools.WEB_FETCH in tools.halves_of(persona):
        denied.remove("webfetch")
    served = (
        f"{re.sub(r'[^A-Za-z0-9_-]', '_', server)}_{tool}"
        for server, tool in tools.server_tools(persona, has_engram)
    )
    return dict.fromkeys([*denied, _SERVER_TOOLS], "deny") | dict.fromkeys(served, "allow")


def _rights(rules: list[_Rule]) -> set[str]:
    """The last rule that matches wins. A right counts only if it holds for every resource."""

    def allows(name: str) -> bool:
        verdicts: dict[str, bool] = {}
        for rule in rules:
            if fnmatchcase(name, _OTHER_NAMES.get(rule.tool, rule.tool)):
                if rule.resource == "*":
                    verdicts = {}
                verdicts[rule.resource] = rule.allows
        return all(verdicts.values())

    rights = {right for right, names in _NEEDED.items() if all(map(allows, names))}
    if allows("webfetch"):  # Not so `websearch` alone: who denies fetching means no web.
        rights.add(tools.WEB_FETCH)
    if "read" not in rights:  # Both would show it what it may not read.
        rights -= {"search", "edit"}
    return rights if tools.LIST in rights else rights - {"search"}


def _switches(value: Any) -> list[_Rule]:
    """Several names stand for `edit`, and one that is off must not be undone by the next."""
    given = values.mapping(value, "{write: false}")
    rules = [_Rule(name.lower(), "*", values.flag(each)) for name, each in given.items()]
    return rules + [x for x in rules if not x.allows and "*" not in x.tool]


def _map(value: Any) -> list[_Rule]:
    given = {"*": value} if isinstance(value, str) else values.mapping(value, "{edit: deny}")
    return [
        _Rule(name.lower(), resource, _EFFECT(effect) == "allow")
        for name, each in given.items()
        for resource, effect in (each if isinstance(each, dict) else {"*": each}).items()
    ]


def _list(value: Any) -> list[_Rule]:
    """The form of OpenCode 2. People also write the older map under this key."""
    if not isinstance(value, list):
        return _map(value)
    rules = (values.mapping(each, "{action: edit, effect: deny}") for each in value)
    return [
        _Rule(
            values.text(x.get("action", "*")).lower(),
            values.text(x.get("resource", "*")),
            _EFFECT(x.get("effect", "")) == "allow",
        )
        for x in rules
    ]
