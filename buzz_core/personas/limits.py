"""Keep an agent from gaining rights in a format that holds fewer limits than its own."""

from msgspec.structs import replace

from buzz_core.personas import tools
from buzz_core.personas.model import Capability, McpServerSpec, Persona
from buzz_core.protocol.agents.personas import ToolLimits

_HOLD_A_LIST = ("spec", "claude", "copilot", "gemini", "opencode")
_DOING = {
    "edit": "changing files",
    "execute": "running commands",
    "read": "reading files",
    "search": "searching files",
    "web": "using the web",
}
CURSOR_READ_ONLY = ("read", "search", "web")
"""What Cursor's `readonly` leaves to an agent."""
SOURCE_KEYS = {
    "readonly",
    "sandbox_mode",
    "features",
    "tools",
    "permission",
    "permissions",
    "web_search",
}
"""The keys that limit an agent in their own format. Their readers also give it a list of tools."""


def may_do_anything(persona: Persona) -> bool:
    """With a shell it can reach the web and start other programs, whatever else its list has."""
    return {"edit", "execute"} <= tools.rights_of(persona)


def refusal(persona: Persona, family: str) -> str:
    """Say why a family of formats would give the agent more than it has, or else nothing."""
    is_unchanged = not SOURCE_KEYS.isdisjoint(persona.extras.get(family, {}))
    if family in _HOLD_A_LIST or may_do_anything(persona):
        return ""
    if family in ("codex", "cursor") and is_unchanged:
        return ""
    needed = CURSOR_READ_ONLY if family == "cursor" else ("edit", "execute")
    lacking = [right for right in needed if right not in tools.rights_of(persona)]
    if not lacking:
        return ""
    where = {"codex": "Codex", "cursor": "Cursor"}.get(family, "This format")
    return f"{where} cannot keep an agent from {' or '.join(_DOING[x] for x in lacking)}"


def with_fitting_servers(persona: Persona, family: str) -> Persona:
    """Leave out each MCP server of which the agent would gain tools in this family of formats."""
    allowed = tools.server_tools(persona, has_engram=False)

    def fits(server: McpServerSpec) -> bool:
        foreign = (
            x for name, keys in server.extras.items() if name != family for x in keys.items()
        )
        if any(_limits_a_server(key, value) for key, value in foreign):
            return False
        if family == "claude" or not tools.is_limited(persona):
            return True
        if family == "spec":  # It holds denials, and gives every server that no tool names.
            return server.id in {x for x, _ in allowed} | tools.denied_servers(persona)
        return family in _HOLD_A_LIST or (server.id, "*") in allowed

    return replace(
        persona,
        mcp_servers=list(filter(fits, persona.mcp_servers)),
        claude_mcp_servers=list(filter(fits, persona.claude_mcp_servers)),
    )


def left_out(servers: list[McpServerSpec], fitting: Persona) -> list[str]:
    """Return the ids of those that `with_fitting_servers` took away."""
    return [server.id for server in servers if server not in fitting.all_servers]


def of(persona: Persona, earlier: ToolLimits | None = None) -> ToolLimits | None:
    """Return its limits in a form that needs neither its role nor its file.

    A file that says nothing of tools, as a pack cannot, does not lift `earlier` ones.
    """
    if not tools.is_limited(persona):
        return None if persona.tools or persona.role else earlier
    allowed = [tool.name for tool in persona.tools] if tools.has_list(persona) else []
    if allowed and persona.role:  # A spec has these with no place in its list.
        if "edit" in tools.rights_of(persona):
            allowed += ["read", *[tools.WRITE] * persona.permissions.get("can_create_files", False)]
        served = tools.server_tools(persona, has_engram=False)
        allowed += [f"mcp__{server}" for server, tool in served if tool == "*"]
    return ToolLimits(list(dict.fromkeys(allowed)), tools.denials_of(persona))


def within(persona: Persona, kept: ToolLimits | None) -> Persona:
    """Give a persona from a pack or a record the limits that were kept for it."""
    if kept is None:
        return persona
    allowed = [Capability(name) for name in kept.allowed]
    return replace(persona, tools=allowed, claude_disallowed_tools=kept.denied)


def _limits_a_server(key: str, value: object) -> bool:
    key = key.replace("_", "").replace("-", "").lower()
    if key in ("enabled", "disabled"):
        is_set = str(value).lower() in ("true", "yes", "on", "1")
        return is_set == (key == "disabled")
    if key in ("disabledtools", "excludetools"):
        return bool(value)
    return key in ("tools", "enabledtools", "includetools") and value not in ("*", ["*"])
