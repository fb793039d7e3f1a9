"""Read a runtime's permission request: what would it do, and must the owner be asked?

ACP leaves a tool's name and arguments to each runtime. A shape that is not known here is asked.
"""

import json
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from buzz_agents.harness import plain_calls
from buzz_agents.harness.environment import POSTING_SERVER

# Codex lets the model name the shell, so one in a folder that the agent can write is no shell.
_SYSTEM_SHELL = re.compile(r"(/bin/|/usr/bin/|/usr/local/bin/|/opt/homebrew/bin/)?(bash|sh|zsh)")
_GOOSE_SHELL = "shell"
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
_CODEX_MCP = "Approve MCP tool call"
_VERBS = {"edit": "change a file", "read": "read a file", "delete": "delete a file"}


@dataclass(frozen=True)
class ToolCall:
    title: str
    kind: str
    arguments: Any

    @property
    def command(self) -> str | None:
        """The shell command, if this call runs one."""
        if self.kind != "execute" and (self.kind, self.title) != ("other", _GOOSE_SHELL):
            return None
        match self.arguments:
            case {"command": str(line)}:
                return line
            case {"command": [str(shell), "-c" | "-lc", str(line)]} if _SYSTEM_SHELL.fullmatch(
                shell
            ):
                return line
            case {"command": list(words)}:
                return shlex.join(map(str, words))
        return None

    def passes_unasked(self) -> bool:
        if self.command is not None:
            return plain_calls.is_harmless(self.command)
        if self.kind != "other" or not isinstance(self.arguments, dict):
            return False
        if self.title == _CODEX_MCP:
            return self.arguments.get("server_name") == POSTING_SERVER
        known = _ARGUMENTS_BY_TITLE.get(self.title)
        return known is not None and self.arguments.keys() <= known

    def edits_within(self, folder: Path) -> bool:
        """Whether it changes files in this folder only, and no hidden ones, which run as code."""
        match self.kind, self.arguments:
            case "edit", {"path": _, "file_path": _}:  # A tool heeds one, and ignores the other.
                return False
            case "edit", {"path": str(path), "workdir": str(workdir)}:
                paths = ["~" if path.startswith("~") else str(Path(workdir, path))]
            case "edit", {"file_path": str(path)} | {"path": str(path)}:
                paths = [path]
            case "edit", {"changes": dict(changes)} if '"move_path": "' not in json.dumps(changes):
                paths = list(changes)
            case _:
                return False
        inside = os.path.realpath(folder)
        reached = (
            os.path.relpath(os.path.realpath(folder / x.replace("\0", "/..")), inside)
            for x in paths
        )
        is_from_home = any(path.startswith("~") for path in paths)
        return bool(paths) and not is_from_home and not any("/." in f"/{each}" for each in reached)

    def describe(self) -> tuple[str, str]:
        """Return what it wants, in a few words and then exactly."""
        if self.command is not None:
            match self.arguments:
                case {"workdir": str(workdir)} if workdir not in ("", "."):
                    return "run a command", f"cd {shlex.quote(workdir)}\n{self.command}"
            return "run a command", self.command
        details = json.dumps(self.arguments, indent=2, ensure_ascii=False)
        exact = self.title if self.arguments is None else f"{self.title}\n{details}"
        return _VERBS.get(self.kind, "use a tool"), exact
