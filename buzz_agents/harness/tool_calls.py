"""Read a runtime's permission request: what would it do, and must the owner be asked?"""

import shlex
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import msgspec

from buzz_agents.harness import plain_calls

_SHELLS = ("bash", "sh", "zsh")
_POSTING_TITLES = ("mcp__buzz__send_message",)
_POSTING_ARGUMENTS = {"channel", "content", "reply_to"}


@dataclass(frozen=True)
class ToolCall:
    title: str
    kind: str
    arguments: Any

    @property
    def command(self) -> str | None:
        """The shell command, if this call runs one."""
        if self.kind != "execute" or not isinstance(self.arguments, dict):
            return None
        match self.arguments.get("command"):
            case str(line):
                return line
            case [str(shell), "-c" | "-lc", str(line)] if PurePath(shell).name in _SHELLS:
                return line
            case list(words):
                return shlex.join(map(str, words))
        return None

    def passes_unasked(self) -> bool:
        if self.command is not None:
            return plain_calls.is_harmless(self.command)
        return (
            self.kind != "execute"
            and self.title in _POSTING_TITLES
            and isinstance(self.arguments, dict)
            and self.arguments.keys() <= _POSTING_ARGUMENTS
        )

    def describe(self) -> tuple[str, str]:
        """Return what it wants, in a few words and then exactly."""
        if self.command is not None:
            return "run a command", self.command
        verb = {"edit": "change a file", "read": "read a file", "delete": "delete a file"}
        details = msgspec.json.format(msgspec.json.encode(self.arguments)).decode()
        exact = self.title if self.arguments is None else f"{self.title}\n{details}"
        return verb.get(self.kind, "use a tool"), exact
