"""Read a runtime's permission request: what would it do, and must the owner be asked?

ACP leaves a tool's name and arguments to each runtime. A shape that is not known here is asked.
"""

import re
import shlex
from dataclasses import dataclass
from typing import Any

import msgspec

from buzz_agents.harness import plain_calls
from buzz_agents.harness.environment import POSTING_SERVER

# Codex lets the model name the shell, so one in a folder that the agent can write is no shell.
_SYSTEM_SHELL = re.compile(r"(/bin/|/usr/bin/|/usr/local/bin/|/opt/homebrew/bin/)?(bash|sh|zsh)")
_GOOSE_SHELL = "shell"
_CLAUDE_POSTING = f"mcp__{POSTING_SERVER}__send_message"
_GOOSE_POSTING = f"{POSTING_SERVER}: send message"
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
        posts = self.title in (_CLAUDE_POSTING, _GOOSE_POSTING)
        return posts and self.arguments.keys() <= {"channel", "content", "reply_to"}

    def describe(self) -> tuple[str, str]:
        """Return what it wants, in a few words and then exactly."""
        if self.command is not None:
            return "run a command", self.command
        details = msgspec.json.format(msgspec.json.encode(self.arguments)).decode()
        exact = self.title if self.arguments is None else f"{self.title}\n{details}"
        return _VERBS.get(self.kind, "use a tool"), exact
