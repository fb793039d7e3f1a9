"""Tool names: the spec's own, and what Copilot and Claude Code call them."""

import re
from collections.abc import Iterable

from buzz_core.personas.model import (
    CLAUDE,
    COPILOT,
    ENGRAM,
    ORCHESTRATOR,
    WORKER,
    Capability,
    Persona,
)

COMPLETE = "complete-subtask"
STANDARD = (
    *("read", "edit", "search", "execute", "browser"),
    *("agent", "web", "todo", "vscode", COMPLETE),
)
EXTENSION = "egdev6.agent-teams/agent-teams-"
_LEGACY = {
    "search/codebase": "search",
    "codebase": "search",
    "edit/editFiles": "edit",
    "editFiles": "edit",
}
_CLAUDE = {
    "read": ("Read",),
    "edit": ("Edit",),
    "search": ("Grep", "Glob"),
    "execute": ("Bash",),
    "browser": ("WebFetch",),
    "web": ("WebSearch",),
    "agent": ("Agent",),
    "todo": ("TodoWrite",),
}
_COPILOT_ALIASES = {
    **dict.fromkeys(("shell", "bash", "powershell", "runCommands"), "execute"),
    "custom-agent": "agent",
    "fetch": "browser",
    "web/fetch": "browser",
}
_NEAREST = {
    **dict.fromkeys(("Write", "MultiEdit", "NotebookEdit"), "edit"),
    **dict.fromkeys(("Grep", "Glob"), "search"),
    "Task": "agent",
    "WebFetch": "web",
}
_CLAUDES_OWN = re.compile(r"[A-Z][A-Za-z]*(\(.*\))?|mcp__[\w*-]+")


def current_name(name: str) -> str:
    if name.startswith("agent-teams-") or name == COMPLETE:
        return EXTENSION + name.removeprefix("agent-teams-")
    return name.lower() if name.lower() in STANDARD else _LEGACY.get(name, name)


def completes_subtasks(persona: Persona, has_engram: bool) -> bool:
    is_dispatched = bool(persona.receives_from) or persona.engram_mode == "autonomous"
    return has_engram and persona.role == WORKER and is_dispatched


def for_copilot(persona: Persona, has_engram: bool) -> list[str]:
    own = [_in_copilot(tool.name) for tool in persona.tools]
    if not persona.role:
        return _unique(own)
    added = ["read", "search", *{WORKER: ["edit"], ORCHESTRATOR: ["todo"]}.get(persona.role, [])]
    if has_engram:
        added.append(f"{ENGRAM}/*")
        if persona.delegates:
            added += [f"{EXTENSION}handoff", f"{EXTENSION}dispatch-parallel"]
        if completes_subtasks(persona, has_engram):
            added.append(EXTENSION + COMPLETE)
    servers = (f"{server.id}/*" for server in persona.mcp_servers)
    return _unique([*added, *map(current_name, own), *servers])


def for_claude(persona: Persona, has_engram: bool) -> list[str]:
    """With an empty list the agent inherits every tool. Otherwise it has only those listed."""
    servers = [server.id for server in persona.all_servers]
    names = _unique(each for tool in persona.tools for each in _in_claude(tool.name, servers))
    if names and persona.role:
        if "Edit" in names:  # Claude Code refuses to edit a file that it has not read.
            names.append("Read")
            if persona.permissions.get("can_create_files"):
                names.append("Write")
        if has_engram:
            names.append(f"mcp__{ENGRAM}")
        names += [f"mcp__{server}" for server in servers]
    return _unique(names)


def can_delegate(persona: Persona, has_engram: bool, target: str) -> bool:
    if target == COPILOT:
        return not {"agent", f"{EXTENSION}handoff"}.isdisjoint(for_copilot(persona, has_engram))
    names = for_claude(persona, has_engram) if target == CLAUDE else []
    return not names or any(
        re.match(r"(Agent|Task)\b|mcp__(.*dispatch|buzz$)", name) for name in names
    )


def denied_to_claude(persona: Persona) -> list[str]:
    return _unique(
        x for name in persona.claude_disallowed_tools for x in _CLAUDE.get(name, (name,))
    )


def from_claude(names: list[str]) -> list[Capability]:
    """Keep Claude's name for a tool if the spec's name would grant more.

    For example, in Copilot `browser` drives a real browser, which WebFetch does not.
    """
    ours = {
        each: name
        for name, theirs in _CLAUDE.items()
        if set(theirs) <= set(names) and name != "browser"
        for each in theirs
    }
    return [Capability(name) for name in _unique(ours.get(name, name) for name in names)]


def canonical_name(name: str) -> str:
    """Return one spelling for all the names of a tool."""
    name = current_name(name)
    name = _COPILOT_ALIASES.get(name, name)
    name = "WebFetch" if name == "browser" else name
    return _NEAREST.get(name) or re.sub(r"^mcp__|(/|__)\*$", "", name).replace("/", "__")


def _in_copilot(name: str) -> str:
    if found := re.fullmatch(r"mcp__(.+?)(?:__(.+))?", name):
        return f"{found[1]}/{found[2] or '*'}"
    return _NEAREST.get(name, name)


def _in_claude(name: str, servers: list[str]) -> tuple[str, ...]:
    server, slash, tool = name.partition("/")
    if slash and server in servers and server != ENGRAM:
        return (f"mcp__{server}" if tool == "*" else f"mcp__{server}__{tool}",)
    ours = current_name(name)
    unchanged = (name,) if _CLAUDES_OWN.fullmatch(name) else ()
    return _CLAUDE.get(_COPILOT_ALIASES.get(ours, ours), unchanged)


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def is_read_only(persona: Persona) -> bool:
    """Say whether it may neither change files nor run commands."""
    names = {canonical_name(tool.name) for tool in persona.tools}
    return bool(names) and names.isdisjoint({"edit", "Edit", "execute", "Bash"})
