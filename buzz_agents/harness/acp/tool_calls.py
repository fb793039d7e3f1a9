"""A runtime's tool call, and what it would do. ACP leaves its arguments to each runtime."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Codex lets the model name the shell, so one in a folder that the agent can write is no shell.
_SYSTEM_SHELL = re.compile(r"(/bin/|/usr/bin/|/usr/local/bin/|/opt/homebrew/bin/)?(bash|sh|zsh)")
# One word in which a shell would expand nothing.
_INERT_WORD = re.compile(r"""(?:'[^']*'|"(?:[^"$`\\]|\\["\\])*"|[\w./:=,+@%-])+""")
_GOOSE_SHELL = "shell"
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

    def describe(self, folder: Path) -> tuple[str, str]:
        """Return what an agent that works in `folder` wants, in a few words and then exactly."""
        if self.command is not None:
            moves = [f"cd {shlex.quote(x)}" for x in self._places() if folder / x != folder]
            return "run a command", "\n".join([*moves, self.command])
        given = "" if self.arguments is None else _shown(self.arguments)
        # A runtime may tell of a file only beside the arguments.
        places = [x for x in paths_of(self.locations) if _shown(x) not in given]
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


def paths_of(items: Sequence[Mapping[str, Any]]) -> list[str]:
    return [each["path"] for each in items]


def _shown(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)
