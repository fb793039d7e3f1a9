"""A runtime's tool call, and what it would do. ACP leaves its arguments to each runtime."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from buzz_agents.config.runtimes import RuntimeSpec
from buzz_core.protocol.agents.observer import SessionUpdate, convert_payload

# Codex lets the model name the shell, so one in a folder that the agent can write is no shell.
_SYSTEM_SHELL = re.compile(r"(/bin/|/usr/bin/|/usr/local/bin/|/opt/homebrew/bin/)?(bash|sh|zsh)")
# One word in which a shell would expand nothing.
_INERT_WORD = re.compile(r"""(?:'[^']*'|"(?:[^"$`\\]|\\["\\])*"|[\w./:=,+@%-])+""")
_TODO_TOOL = re.compile(r"(?i)(?:^|_)(?:todo|update_plan$)|^Task(?:Create|Update)$")
_MAX_TEXT_CHARACTERS = 100_000
"""Over what an approval can hold, so a text that is cut here is refused there."""
_MAX_OUTPUT_CHARACTERS = 8000
_PLACE_KEYS = ("workdir", "cwd")
_DIFF_KEYS = ("path", "oldText", "newText")
_VERBS = {"edit": "change a file", "read": "read a file", "delete": "delete a file"}


@dataclass(frozen=True)
class ToolCall:
    title: str = ""
    """For display only."""
    kind: str = "other"
    arguments: Any = None
    locations: Sequence[Mapping[str, Any]] = ()
    diffs: Sequence[Mapping[str, Any]] = ()
    """Each of these, and each location, has a `path`. Codex tells of an edit in no other way."""
    name: str = ""
    text: str = ""
    """What the runtime shows with it."""
    status: str = "pending"
    was_asked: bool = False
    output: str = ""
    """The end of what it has printed, if that is not in `text`."""
    blocked: frozenset[str] = frozenset()
    """What it has asked of the sandbox, and not been given."""

    def updated(self, update: SessionUpdate, spec: RuntimeSpec) -> "ToolCall":
        """A request for permission may repeat only some of the arguments, so the rest are kept."""
        name = update.name or self.name or _name_in(update, spec.tool_name_fields)
        kind = spec.tool_kinds.get(name) or update.kind or self.kind
        title = self.title if update.title is None else update.title
        arguments = self.arguments if update.raw_input is None else update.raw_input
        if isinstance(arguments, dict) and isinstance(self.arguments, dict):
            arguments = self.arguments | arguments
        text = text_in(update.content)[:_MAX_TEXT_CHARACTERS] or self.text
        if spec.command_is_title and kind == "execute" and update.raw_input is None:
            arguments = {"command": title, "note": text or None}
        locations = _about_files(update.locations) or self.locations
        diffs = _about_files(update.content) or self.diffs
        status = update.status or self.status
        output = (self.output + _output_in(update))[-_MAX_OUTPUT_CHARACTERS:]
        asked, blocked = self.was_asked, self.blocked
        return ToolCall(
            title, kind, arguments, locations, diffs, name, text, status, asked, output, blocked
        )

    def without_contents(self) -> "ToolCall":
        """What is kept of one that has ended, since a turn may have thousands."""
        arguments = self.arguments
        if self.command is None and isinstance(arguments, dict):
            arguments = {k: x if isinstance(x, bool) else None for k, x in arguments.items()}
        elif isinstance(arguments, dict) and "note" in arguments:  # It holds Gemini CLI's output.
            arguments = arguments | {"note": None}
        diffs = [{"path": path} for path in paths_of(self.diffs)]
        return replace(self, arguments=arguments, diffs=diffs, text="", output="")

    @property
    def is_bookkeeping(self) -> bool:
        """Whether it only keeps the model's to-do list, so that words before it are the answer."""
        has_list = isinstance(self.arguments, dict) and self.arguments.keys() == {"todos"}
        return has_list or bool(_TODO_TOOL.search(self.name))

    @property
    def changes_a_file(self) -> bool:
        """Copilot CLI guesses a kind from the tool's name, so the kind alone does not tell."""
        return self.kind in ("edit", "delete", "move") and bool(self.locations or self.diffs)

    @property
    def runs_in_background(self) -> bool:
        arguments = self.arguments if isinstance(self.arguments, dict) else {}
        return any(value is True and "background" in name for name, value in arguments.items())

    @property
    def plan(self) -> str | None:
        """The plan that it wants to carry out, if this call leaves plan mode."""
        if self.kind != "switch_mode":
            return None
        match self.arguments:
            case {"plan": str(plan)} if plan.strip():
                return plan
        return self.text or None

    @property
    def command(self) -> str | None:
        """The shell command, if this call runs one."""
        if self.kind != "execute":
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
            moves = [f"cd {shlex.quote(x)}" for x in self.places() if folder / x != folder]
            return "run a command", "\n".join([*moves, self.command])
        given = "" if self.arguments is None else _shown(self.arguments)
        # A runtime may tell of a file only beside the arguments.
        places = [x for x in paths_of(self.locations) if _shown(x) not in given]
        diffs = (x for x in self.diffs if _shown(x["path"]) not in given)
        changes = [_shown({key: x.get(key) for key in _DIFF_KEYS}) for x in diffs]
        note = self.text if self.arguments is None else ""
        details = filter(None, [self.title, given, note, *places, *changes])
        return _VERBS.get(self.kind, "use a tool"), "\n".join(details)

    def other_arguments(self, without: Sequence[str] = ()) -> str:
        """Return all that comes with a command and that `describe` leaves out."""
        if self.command is None:
            return ""
        told = ("command", *without, *(_PLACE_KEYS if self.places() else ()))
        return argument_lines({k: x for k, x in self.arguments.items() if k not in told})

    def places(self) -> list[str]:
        """Return a command's folder, if its arguments name just one."""
        named = [self.arguments[key] for key in _PLACE_KEYS if self.arguments.get(key) is not None]
        return named if len(named) == 1 and isinstance(named[0], str) else []


def argument_lines(arguments: Mapping[str, object]) -> str:
    given = ({name: value} for name, value in arguments.items() if value is not None)
    return "\n".join(json.dumps(each, ensure_ascii=False)[1:-1] for each in given)


def _is_quoted(word: str, text: str) -> bool:
    return bool(_INERT_WORD.fullmatch(word)) and shlex.split(word) == [text]


def value_at(update: SessionUpdate, path: str) -> Any:
    value: Any = {"_meta": update.meta, "rawInput": update.raw_input}
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _name_in(update: SessionUpdate, fields: Sequence[str]) -> str:
    parts = [value_at(update, path) for path in fields]
    return "__".join(parts) if all(isinstance(each, str) for each in parts) else ""


def _about_files(items: object) -> list[dict[str, Any]]:
    listed = convert_payload(items, list[dict[str, Any]]) or ()
    return [each for each in listed if isinstance(each.get("path"), str)]


def _output_in(update: SessionUpdate) -> str:
    if isinstance(delta := value_at(update, "_meta.terminal_output_delta.data"), str):  # Codex's.
        return delta
    raw = update.raw_output
    values = raw.values() if isinstance(raw, dict) else [raw]
    return "".join(f"{each}\n" for each in values if isinstance(each, str))


def text_in(content: object) -> str:
    texts = []
    for each in content if isinstance(content, list) else ():
        match each:
            case {"content": {"text": str(text)}}:
                texts.append(text)
    return "\n".join(texts)


def paths_of(items: Sequence[Mapping[str, Any]]) -> list[str]:
    return [each["path"] for each in items]


def _shown(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)
