"""Read a runtime's permission request: what would it do, and must the owner be asked?

ACP leaves a tool's name and arguments to each runtime. A shape that is not known here is asked.
"""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from buzz_agents.harness.approvals import plain_calls
from buzz_agents.harness.config.environment import POSTING_SERVER

# Codex lets the model name the shell, so one in a folder that the agent can write is no shell.
_SYSTEM_SHELL = re.compile(r"(/bin/|/usr/bin/|/usr/local/bin/|/opt/homebrew/bin/)?(bash|sh|zsh)")
# One word in which a shell would expand nothing.
_INERT_WORD = re.compile(r"""(?:'[^']*'|"(?:[^"$`\\]|\\["\\])*"|[\w./:=,+@%-])+""")
_GOOSE_SHELL = "shell"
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
_PLACE_KEYS = ("workdir", "cwd")
_DIFF_KEYS = ("path", "oldText", "newText")
_VERBS = {"edit": "change a file", "read": "read a file", "delete": "delete a file"}


@dataclass(frozen=True)
class ToolCall:
    title: str = ""
    kind: str = "other"
    arguments: Any = None
    locations: Sequence[Mapping[str, Any]] = ()
    diffs: Sequence[Mapping[str, Any]] = ()
    """Each of these, and each location, has a `path`. Codex tells of an edit in no other way."""

    @property
    def command(self) -> str | None:
        """The shell command, if this call runs one."""
        if self.kind != "execute" and (self.kind, self.title) != ("other", _GOOSE_SHELL):
            return None
        match self.arguments:
            case {"command": str(line), "cwd": _} if _is_quoted(line, self.title):
                return self.title  # Codex leaves on some of the quotes that `bash -c` needed.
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
            is_changed = any(x and _CHANGES_COMMAND.search(k) for k, x in self.arguments.items())
            return not is_changed and plain_calls.is_harmless(self.command)
        match self.kind, self.arguments:
            case "execute", {"server": str(server), "tool": str(tool)} if tool in _OUR_TOOLS:
                is_bare = self.arguments.keys() <= {"server", "tool", "arguments"}  # Codex's.
                return is_bare and (server, self.title) == (
                    POSTING_SERVER,
                    f"{server}: {tool}",
                )
        if self.kind != "other" or not isinstance(self.arguments, dict):
            return False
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
            # With no diff for a file, it may be on its way to anywhere.
            case "edit", None if set(_paths(self.locations)) == set(_paths(self.diffs)):
                paths = _paths(self.diffs)
            case _:
                return False
        inside = os.path.realpath(folder)
        reached = (
            os.path.relpath(os.path.realpath(folder / x.replace("\0", "/..")), inside)
            for x in paths
        )
        is_from_home = any(path.startswith("~") for path in paths)
        return bool(paths) and not is_from_home and not any("/." in f"/{each}" for each in reached)

    def describe(self, folder: Path) -> tuple[str, str]:
        """Return what an agent that works in `folder` wants, in a few words and then exactly."""
        if self.command is not None:
            moves = [f"cd {shlex.quote(x)}" for x in self._places() if folder / x != folder]
            return "run a command", "\n".join([*moves, self.command])
        given = "" if self.arguments is None else _shown(self.arguments)
        # A runtime may tell of a file only beside the arguments.
        places = [x for x in _paths(self.locations) if _shown(x) not in given]
        diffs = (x for x in self.diffs if _shown(x["path"]) not in given)
        changes = [_shown({key: x.get(key) for key in _DIFF_KEYS}) for x in diffs]
        details = filter(None, [self.title, given, *places, *changes])
        return _VERBS.get(self.kind, "use a tool"), "\n".join(details)

    def other_arguments(self) -> str:
        """Return all that comes with a command and that `describe` leaves out."""
        if self.command is None:
            return ""
        told = ("command", *_PLACE_KEYS) if self._places() else ("command",)
        rest = {k: x for k, x in self.arguments.items() if k not in told and x is not None}
        return "\n".join(json.dumps({k: x}, ensure_ascii=False)[1:-1] for k, x in rest.items())

    def _places(self) -> list[str]:
        """Return a command's folder, if its arguments name just one."""
        named = [self.arguments[key] for key in _PLACE_KEYS if self.arguments.get(key) is not None]
        return named if len(named) == 1 and isinstance(named[0], str) else []


def _is_quoted(word: str, text: str) -> bool:
    return bool(_INERT_WORD.fullmatch(word)) and shlex.split(word) == [text]


def _paths(items: Sequence[Mapping[str, Any]]) -> list[str]:
    return [each["path"] for each in items]


def _shown(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)
