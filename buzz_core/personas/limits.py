"""Keep an agent from gaining rights in a format that holds fewer limits than its own."""

from msgspec.structs import replace

from buzz_core.personas import tools
from buzz_core.personas.model import McpServerSpec, Persona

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
_SERVER_FILTERS = {"tools", "enabledtools", "disabledtools", "includetools", "excludetools"}
SOURCE_KEYS = {"readonly", "sandbox_mode", "features", "tools", "permission", "permissions"}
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
        foreign = (key for name, keys in server.extras.items() if name != family for key in keys)
        is_off = any(k.get("enabled") is False for x, k in server.extras.items() if x != family)
        if is_off or any(key.replace("_", "").lower() in _SERVER_FILTERS for key in foreign):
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
