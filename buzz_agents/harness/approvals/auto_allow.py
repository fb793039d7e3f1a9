"""Which tool calls go ahead without the owner. One in a shape that is not known here does not."""

import json
import os
import re
from pathlib import Path

from buzz_agents.config.runtimes import POSTING_SERVER, POSTING_TOOLS
from buzz_agents.harness.acp.tool_calls import ToolCall, paths_of
from buzz_agents.harness.approvals import buzz_calls
from buzz_agents.harness.config.harness_config import HarnessConfig
from buzz_agents.harness.sandboxing.plan import holds_keys

# An argument that changes what a command line runs.
_CHANGES_COMMAND = re.compile(
    r"(?i)(?:^|_)env|^(?:shell|executable|program|interpreter|cmd|args|argv|script|stdin|input)$"
)
_ARGUMENTS_BY_NAME = {
    f"{prefix}{POSTING_SERVER}__{tool}": arguments
    for tool, arguments in POSTING_TOOLS.items()
    for prefix in ("", "mcp__")
}
_WRAPPED_ARGUMENTS = {"server", "tool", "arguments"}  # Codex's.
PATH_KEYS = ("path", "file_path", "filePath", "filepath", "fileName")


def passes_unasked(call: ToolCall) -> bool:
    if call.command is not None:
        is_changed = any(x and _CHANGES_COMMAND.search(k) for k, x in call.arguments.items())
        return not is_changed and buzz_calls.is_harmless(call.command)
    if (known := _ARGUMENTS_BY_NAME.get(call.name)) is None:
        return False
    given = set(call.arguments) if isinstance(call.arguments, dict) else set()
    return is_wrapped_tool(call) or (call.kind == "other" and given <= known)


def is_wrapped_tool(call: ToolCall) -> bool:
    """Codex gives a call of an MCP tool the kind of a command."""
    given = set(call.arguments) if isinstance(call.arguments, dict) else set()
    return call.kind == "execute" and bool(given) and given <= _WRAPPED_ARGUMENTS


def paths_read(call: ToolCall) -> list[str]:
    """Return all that a call to read names, or nothing if that is not certain."""
    arguments = {} if call.arguments is None else call.arguments
    if call.kind != "read" or call.diffs or not isinstance(arguments, dict):
        return []
    named = [arguments[key] for key in PATH_KEYS if arguments.get(key) is not None]
    paths = [*named, *paths_of(call.locations)]
    is_plain = all(isinstance(x, str) and x and x.isprintable() for x in paths)
    is_moved = arguments.get("workdir") or arguments.get("cwd")
    return list(dict.fromkeys(paths)) if is_plain and not is_moved else []


def is_left_to_sandbox(call: ToolCall, config: HarnessConfig) -> bool:
    """A read outside the folder is either granted already, or blocked and put to the owner."""
    if config.sandbox is None:
        return False
    folder = os.path.realpath(config.workdir)
    expanded = map(os.path.expanduser, paths_read(call))
    paths = [Path(os.path.realpath(config.workdir / each)) for each in expanded]
    return bool(paths) and not any(x.is_relative_to(folder) or holds_keys(config, x) for x in paths)


def stays_in_sandbox(call: ToolCall) -> bool:
    """Whether it is a command, or reads or edits files. An MCP server's tool may act anywhere."""
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    names_a_file = bool(call.locations or call.diffs or any(map(arguments.get, PATH_KEYS)))
    if call.kind in ("edit", "delete", "move"):  # Copilot CLI guesses these from a tool's name.
        return names_a_file
    return call.command is not None or call.kind in ("read", "search", "fetch", "think")


def may_write(call: ToolCall) -> bool:
    """Of the built-in runtime's calls. An MCP server's tool is judged as for any other agent."""
    return call.command is not None or call.kind not in ("read", "search", "think", "other")


def edits_within(call: ToolCall, folder: Path) -> bool:
    """Whether it changes files in this folder only, and no hidden ones, which run as code."""
    named = [call.arguments.get(x) for x in PATH_KEYS] if isinstance(call.arguments, dict) else []
    match call.kind, call.arguments:
        case "edit", {"path": str(path), "workdir": str(workdir)} if sum(map(bool, named)) == 1:
            paths = ["~" if path.startswith("~") else str(Path(workdir, path))]
        case "edit", dict() if any(named) and all(isinstance(x, str | None) for x in named):
            # A tool may heed any one of these, so all must be inside.
            paths = [*filter(None, named), *paths_of(call.diffs), *paths_of(call.locations)]
            if call.arguments.get("workdir"):
                return False
        case "edit", {"changes": dict(changes)} if '"move_path": "' not in json.dumps(changes):
            paths = list(changes)
        # With no diff for a file, it may be on its way to anywhere.
        case "edit", None if set(paths_of(call.locations)) == set(paths_of(call.diffs)):
            paths = paths_of(call.diffs)
        case _:
            return False
    inside = os.path.realpath(folder)
    reached = (
        os.path.relpath(os.path.realpath(folder / x.replace("\0", "/..")), inside) for x in paths
    )
    is_from_home = any(path.startswith("~") for path in paths)
    return bool(paths) and not is_from_home and not any("/." in f"/{each}" for each in reached)
