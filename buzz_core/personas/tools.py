"""What an agent may do, and what its tools are called in a spec, Copilot and Claude Code."""

import re
from collections.abc import Iterable

from buzz_core.personas.model import (
    CLAUDE,
    COPILOT,
    ENGRAM,
    OPENCODE,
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
NONE = "none"
"""The list of an agent that has no tool, since an empty list means that it has all."""
LIST = "glob"
"""The part of `search` that sees the names of files, and not what is in them."""
RIGHTS = ("read", "search", LIST, "edit", "execute", "web", "agent", "todo")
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
    LIST: ("Glob",),
}
_CLAUDE_DENIALS = _CLAUDE | {
    "edit": ("Edit", "Write", "NotebookEdit"),
    "execute": ("Bash", "PowerShell", "Monitor"),
    "web": ("WebSearch", "WebFetch"),
}
_ALIASES = {
    alias.lower(): name
    for name, aliases in {
        "read": "view read/readFile readFile",
        "search": "Grep search/textSearch textSearch",
        LIST: "search/fileSearch search/listDirectory fileSearch listDirectory",
        "edit": "Write MultiEdit",
        "execute": "shell Bash PowerShell runCommands runInTerminal execute/runInTerminal "
        "runCommands/runInTerminal",
        "browser": "WebFetch fetch web/fetch",
        "web": "WebSearch",
        "agent": "Task custom-agent runSubagent agent/runSubagent",
        "todo": "TodoWrite todos",
    }.items()
    for alias in aliases.split()
}
"""Only names that give a right, or half of it. `execute/runTests`, for one, is no shell."""
_PARTS = {"notebookedit": "edit", "notebookread": "read", "monitor": "execute"}
WEB_SEARCH, WEB_FETCH, WRITE = "WebSearch", "WebFetch", "Write"
_HALVES = {WEB_SEARCH: "web", WEB_FETCH: "web", WRITE: "edit"}
"""Tools that are less than their right when alone, and that some other formats have too."""
_HALF_NAMES = {x.lower(): x for x in _HALVES} | {"fetch": WEB_FETCH, "web/fetch": WEB_FETCH}
_CLAUDE_NAMES = {
    name.lower(): name
    for names in (*_CLAUDE_DENIALS.values(), ("MultiEdit", "NotebookRead", "Task"))
    for name in names
}
_PERMISSIONS = {"can_edit_files": "edit", "can_run_commands": "execute", "can_delegate": "agent"}
_CLAUDES_OWN = re.compile(r"[A-Z][A-Za-z]*(\(.*\))?|mcp__[\w*-]+")


def current_name(name: str) -> str:
    if name.startswith("agent-teams-") or name == COMPLETE:
        return EXTENSION + name.removeprefix("agent-teams-")
    return name.lower() if name.lower() in (*STANDARD, LIST) else _LEGACY.get(name, name)


def canonical_name(name: str) -> str:
    """Return one spelling for all the names of a tool."""
    name = _standard(name)
    return "web" if name == "browser" else re.sub(r"^mcp__|(/|__)\*$", "", name).replace("/", "__")


def has_list(persona: Persona) -> bool:
    """In a spec, the tools for jobs and Engram's only add to what it has."""
    names = [tool.name for tool in persona.tools]
    return bool(names) and "*" not in names and not (persona.role and all(map(_only_adds, names)))


def is_limited(persona: Persona) -> bool:
    return has_list(persona) or bool(_denied(persona) or persona.claude_disallowed_tools)


def rights_of(persona: Persona) -> set[str]:
    """Return the rights that it has in whole. One that it has in part does not count."""
    rights = set(RIGHTS)
    if has_list(persona):
        rights &= _listed_rights(persona)
    rights -= (denied := _denied(persona))
    implied = (more for right, more in (("search", LIST), ("edit", "read")) if right in rights)
    return (rights | set(implied)) - denied


def halves_of(persona: Persona) -> set[str]:
    """Return the tools that it has of a right that it does not have in whole."""
    settled = rights_of(persona) | _denied(persona)
    return {half for half in _listed_halves(persona) if _HALVES[half] not in settled}


def denials_of(persona: Persona) -> list[str]:
    """Return all that is taken from it, by name, by a permission or by its mode."""
    withheld = sorted(_withheld(persona) | _withheld_by_mode(persona))
    return _unique([*persona.claude_disallowed_tools, *withheld])


def is_read_only(persona: Persona) -> bool:
    """Say whether it may neither change files nor run commands, even in part."""
    touched = {_touched(x.name) for x in persona.tools} if has_list(persona) else set(RIGHTS)
    # Claude Code denies only the very tool that is named, and not a part of it.
    named = {x for name in persona.claude_disallowed_tools for x in _denials(name, persona)}
    whole = {
        x for x, names in (("edit", {"Edit", "Write"}), ("execute", {"Bash"})) if names <= named
    }
    denied = whole | _withheld(persona) | _withheld_by_mode(persona)
    return (touched - denied).isdisjoint(("edit", "execute"))


def as_list(rights: Iterable[str], others: Iterable[str] = ()) -> list[Capability]:
    """Return the list of tools that gives these rights, or halves of them, and no more."""
    given = set(rights)
    names = [x for x in RIGHTS if x in given and not (x == LIST and "search" in given)]
    names += [half for half, right in _HALVES.items() if half in given and right not in given]
    return [Capability(name) for name in _unique([*names, *others]) or [NONE]]


def server_tools(persona: Persona, has_engram: bool) -> list[tuple[str, str]]:
    """Return each MCP server that it may use, with a tool of that server or else `*`."""
    own = [server.id for server in persona.all_servers]
    named = [x for tool in persona.tools if (x := _of_server(tool.name, own))]
    named += [(id_, "*") for id_ in _whole_servers(persona, has_engram, own)]
    return [x for x in dict.fromkeys(named) if x[0] not in denied_servers(persona)]


def denied_servers(persona: Persona) -> set[str]:
    """Only Claude Code can deny one tool of a server, so elsewhere the whole server is denied."""
    own = [server.id for server in persona.all_servers]
    denied = {x[0] for name in persona.claude_disallowed_tools if (x := _of_server(name, own))}
    named = {x[0] for tool in persona.tools if (x := _of_server(tool.name, own))}
    return {*own, *named, ENGRAM} if "*" in denied else denied


def completes_subtasks(persona: Persona, has_engram: bool) -> bool:
    is_dispatched = bool(persona.receives_from) or persona.engram_mode == "autonomous"
    return has_engram and persona.role == WORKER and is_dispatched


def for_copilot(persona: Persona, has_engram: bool) -> list[str] | None:
    """With `None` the agent has every tool."""
    if has_list(persona):
        names = [_in_copilot(tool.name, halves_of(persona)) for tool in persona.tools]
        if persona.role:
            names = [*(["read"] if "edit" in rights_of(persona) else []), *map(current_name, names)]
    elif persona.role:
        names = [
            "read",
            "search",
            *{WORKER: ["edit"], ORCHESTRATOR: ["todo"]}.get(persona.role, []),
        ]
        names += ["agent"] if persona.delegates else []
        names += [current_name(tool.name) for tool in persona.tools if _only_adds(tool.name)]
    elif is_limited(persona):
        names = [x for x in RIGHTS if x != LIST]
    else:
        return None
    if has_engram:
        names.append(f"{ENGRAM}/*")
        if persona.delegates:
            names += [f"{EXTENSION}handoff", f"{EXTENSION}dispatch-parallel"]
        if completes_subtasks(persona, has_engram):
            names.append(EXTENSION + COMPLETE)
    shared = [server.id for server in persona.mcp_servers]
    names += [f"{id_}/*" for id_ in _whole_servers(persona, False, shared)]
    denied = _denied(persona) | denied_servers(persona) | {""}
    return _unique(x for x in names if denied.isdisjoint((_touched(x), x.partition("/")[0])))


def for_claude(persona: Persona, has_engram: bool) -> list[str] | None:
    """With `None` the agent inherits every tool. Otherwise it has only those listed."""
    if not has_list(persona):
        return None
    servers = [server.id for server in persona.all_servers]
    allowed = (x.name for x in persona.tools if _touched(x.name) not in _withheld(persona))
    names = _unique(each for name in allowed for each in _in_claude(name, servers))
    if persona.role and "Edit" in names:  # Claude Code refuses to edit a file that it has not read.
        names.append("Read")
        if persona.permissions.get("can_create_files"):
            names.append("Write")
    names += [f"mcp__{id_}" for id_ in _whole_servers(persona, has_engram, servers)]
    return _unique(names)


def can_delegate(persona: Persona, has_engram: bool, target: str) -> bool:
    if target == COPILOT:
        names = for_copilot(persona, has_engram)
        return names is None or any(_right(x) == "agent" or x.endswith("-handoff") for x in names)
    if target == CLAUDE and (names := for_claude(persona, has_engram)) is not None:
        return any(re.match(r"(Agent|Task)\b|mcp__(.*dispatch|buzz$)", name) for name in names)
    return target not in (CLAUDE, OPENCODE) or "agent" in rights_of(persona)


def denied_to_claude(persona: Persona) -> list[str]:
    withheld = [] if has_list(persona) else sorted(_withheld(persona))
    names = (*persona.claude_disallowed_tools, *withheld)
    return _unique(x for name in names for x in _denials(name, persona))


def from_claude(names: list[str]) -> list[Capability]:
    """Keep Claude's name for a tool if the spec's name would grant more.

    For example, in Copilot `browser` drives a real browser, which WebFetch does not.
    """
    wider = ("browser", LIST, "" if WEB_FETCH in names else "web")
    ours = {
        each: name
        for name, theirs in _CLAUDE.items()
        if set(theirs) <= set(names) and name not in wider
        for each in theirs
    }
    return [Capability(name) for name in _unique(ours.get(name, name) for name in names) or [NONE]]


def _standard(name: str) -> str:
    return _ALIASES.get(name.lower()) or current_name(name)


def _right(name: str) -> str:
    return "web" if _standard(name) == "browser" else _standard(name)


def _only_adds(name: str) -> bool:
    return current_name(name).startswith((EXTENSION, f"{ENGRAM}/"))


def _listed_halves(persona: Persona) -> set[str]:
    return {half for tool in persona.tools if (half := _HALF_NAMES.get(tool.name.lower()))}


def _listed_rights(persona: Persona) -> set[str]:
    rights = {_right(x.name) for x in persona.tools if x.name.lower() not in _HALF_NAMES}
    given = rights | _listed_halves(persona)
    # To read a file and write it anew is to edit it.
    pairs = {"web": {WEB_SEARCH, WEB_FETCH}, "edit": {"read", WRITE}}
    return rights | {right for right, pair in pairs.items() if pair <= given}


def _touched(name: str) -> str:
    """Return the right that a tool gives the whole or a part of, as `Bash(git:*)` does."""
    return _PARTS.get(name.lower()) or _right(re.split(r"[(/]", name)[0])


def _withheld(persona: Persona) -> set[str]:
    return {right for key, right in _PERMISSIONS.items() if persona.permissions.get(key) is False}


def _withheld_by_mode(persona: Persona) -> set[str]:
    return {"edit", "execute"} if persona.claude_permission_mode.lower() == "plan" else set()


def _denied(persona: Persona) -> set[str]:
    """Return the rights of which any part is denied."""
    denied = {_touched(name) for name in persona.claude_disallowed_tools}
    if "*" in denied:
        return set(RIGHTS)
    if denied & {"read", LIST}:  # Searching shows both the names of files and their text.
        denied.add("search")
    return (denied & set(RIGHTS)) | _withheld(persona) | _withheld_by_mode(persona)


def _denials(name: str, persona: Persona) -> tuple[str, ...]:
    """Claude Code passes over a name that is not spelled as its own."""
    tool, bracket, pattern = name.partition("(")
    own = _CLAUDE_NAMES.get(tool.lower())
    if own and (own == tool or bracket):
        return (own + bracket + pattern,)
    servers = [server.id for server in persona.all_servers]
    if "/" in tool and _of_server(name, servers):
        return _in_claude(name, servers)
    return _CLAUDE_DENIALS.get(name) or _CLAUDE_DENIALS.get(_touched(name), (name,))


def _of_server(name: str, servers: list[str]) -> tuple[str, str] | None:
    if found := re.fullmatch(r"mcp__(.+?)(?:__(.+))?", name):
        return found[1], found[2] or "*"
    server, _, tool = name.partition("/")
    return (server, tool) if tool and server in (*servers, ENGRAM) else None


def _whole_servers(persona: Persona, has_engram: bool, servers: list[str]) -> list[str]:
    """A spec's servers need no place in its list. If it names a tool of one, it has no others."""
    if has_list(persona) and not persona.role:
        return []
    named = {x[0] for tool in persona.tools if (x := _of_server(tool.name, servers))}
    return [x for x in _unique([ENGRAM] * has_engram + servers) if x not in named]


def _in_copilot(name: str, halves: set[str]) -> str:
    """Copilot reads some of Claude Code's names as more than they are, so none is passed on."""
    if (half := _HALF_NAMES.get(name.lower())) in halves and name not in ("fetch", "web/fetch"):
        return "web/fetch" if half == WEB_FETCH else ""
    if name.startswith("mcp__") and (found := _of_server(name, [])):
        return "/".join(found)
    if _CLAUDES_OWN.fullmatch(name) or name in (LIST, NONE):
        return _right(name) if _right(name) in {*RIGHTS, *STANDARD} - {LIST} else ""
    return name


def _in_claude(name: str, servers: list[str]) -> tuple[str, ...]:
    if _CLAUDES_OWN.fullmatch(name) and name.lower() not in STANDARD:
        return (name,)
    if found := _of_server(name, servers):
        return (f"mcp__{found[0]}" if found[1] == "*" else "mcp__{}__{}".format(*found),)
    return _CLAUDE.get(_standard(name), ())


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
