"""Which tool calls go ahead without the owner. One in a shape that is not known here does not."""

import json
import os
import re
from pathlib import Path

from buzz_agents.harness.acp.tool_calls import ToolCall, paths_of
from buzz_agents.harness.approvals import buzz_calls
from buzz_agents.harness.config.environment import POSTING_SERVER

# An argument that changes what a command line runs.
_CHANGES_COMMAND = re.compile(
    r"(?i)(?:^|_)env|^(?:shell|executable|program|interpreter|cmd|args|argv|script|stdin|input)$"
)
_OUR_TOOLS = {
    "send_message": {"channel", "content", "reply_to"},
    "dispatch_task": {"agent", "description", "within", "channel"},
    "complete_subtask": {"job", "summary", "files"},
}
# As Claude Code, goose and our own runtime name them.
_ARGUMENTS_BY_TITLE = {
    title: arguments
    for name, arguments in _OUR_TOOLS.items()
    for title in (
        f"mcp__{POSTING_SERVER}__{name}",
        f"{POSTING_SERVER}: {name.replace('_', ' ')}",
        f"{POSTING_SERVER}__{name}",
    )
}


def passes_unasked(call: ToolCall) -> bool:
    if call.command is not None:
        is_changed = any(x and _CHANGES_COMMAND.search(k) for k, x in call.arguments.items())
        return not is_changed and buzz_calls.is_harmless(call.command)
    match call.kind, call.arguments:
        case "execute", {"server": str(server), "tool": str(tool)} if tool in _OUR_TOOLS:
            is_bare = call.arguments.keys() <= {"server", "tool", "arguments"}  # Codex's.
            return is_bare and (server, call.title) == (
                POSTING_SERVER,
                f"{server}: {tool}",
            )
    if call.kind != "other" or not isinstance(call.arguments, dict):
        return False
    known = _ARGUMENTS_BY_TITLE.get(call.title)
    return known is not None and call.arguments.keys() <= known


def edits_within(call: ToolCall, folder: Path) -> bool:
    """Whether it changes files in this folder only, and no hidden ones, which run as code."""
    match call.kind, call.arguments:
        case "edit", {"path": _, "file_path": _}:  # A tool heeds one, and ignores the other.
            return False
        case "edit", {"path": str(path), "workdir": str(workdir)}:
            paths = ["~" if path.startswith("~") else str(Path(workdir, path))]
        case "edit", {"file_path": str(path)} | {"path": str(path)}:
            paths = [path]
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
