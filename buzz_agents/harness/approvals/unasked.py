"""Which tool calls go ahead without the owner. One in a shape that is not known here does not."""

import json
import os
import re
from pathlib import Path

from buzz_agents.config.runtimes import POSTING_SERVER, POSTING_TOOLS
from buzz_agents.harness.acp.tool_calls import ToolCall, paths_of
from buzz_agents.harness.approvals import buzz_calls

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
_PATH_KEYS = ("path", "file_path", "filePath", "filepath", "fileName")


def passes_unasked(call: ToolCall) -> bool:
    if call.command is not None:
        is_changed = any(x and _CHANGES_COMMAND.search(k) for k, x in call.arguments.items())
        return not is_changed and buzz_calls.is_harmless(call.command)
    if (known := _ARGUMENTS_BY_NAME.get(call.name)) is None:
        return False
    given = set(call.arguments) if isinstance(call.arguments, dict) else set()
    if call.kind == "execute":
        return bool(given) and given <= _WRAPPED_ARGUMENTS
    return call.kind == "other" and given <= known


def edits_within(call: ToolCall, folder: Path) -> bool:
    """Whether it changes files in this folder only, and no hidden ones, which run as code."""
    named = [call.arguments.get(x) for x in _PATH_KEYS] if isinstance(call.arguments, dict) else []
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
